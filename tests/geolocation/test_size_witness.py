"""The subject's size against the range that a ray gives."""

import numpy as np
import pytest

from onboard.geolocation.fix import Fix
from onboard.geolocation.size_witness import SizeWitness
from onboard.geolocation.subject_filter import Subject
from onboard.geometry.frames import vec3
from onboard.geometry.sight import radius_95_m
from tests.pipeline.support import fly, leaving, moments, over_slope

RAY_NED = vec3(0.48, 0.64, 0.6)


def fix_at(time_s, range_m, size_m, sigma_share):
    along_m = sigma_share * range_m * RAY_NED[:2]
    lasting_m2 = np.outer(along_m, along_m) + 0.1 * np.eye(2)
    seen = {"range_m": range_m, "ray_ned": RAY_NED, "size_m": size_m}
    return Fix(time_s, range_m * RAY_NED, np.eye(2), lasting_m2, **seen)


def witnessed(witness, fix):
    """The subject by this fix alone, and as checked."""
    radius_m = radius_95_m(fix.lasting_covariance)
    subject = Subject(fix.position_ned_m, vec3(0, 0, 0), radius_m, radius_m)
    witness.add(fix)
    return subject, witness.checked(subject)


def after_a_change(size_m, sigma_share):
    """The same, two seconds after a subject of one metre took this size."""
    witness = SizeWitness()
    for tenth in range(40):
        fix = fix_at(tenth / 10, 40.0, (1.0, 1.0) if tenth < 20 else size_m, sigma_share)
        pair = witnessed(witness, fix)
    return pair


@pytest.mark.parametrize("size_m", [(0.92, 0.92), (1.08, 1.08), (3, 1), (1, 1.3), (2, 0.8), None])
def test_a_size_that_agrees_or_grows_on_one_side_alone_changes_nothing(size_m):
    cast, checked = after_a_change(size_m, 0.2)

    assert checked is cast


@pytest.mark.parametrize("side_m", [0.7, 1.5])
def test_a_loose_box_hardly_moves_or_widens_a_sure_ray(side_m):
    cast, checked = after_a_change((side_m, side_m), 0.03)

    assert np.linalg.norm(checked.position_ned_m) == pytest.approx(40, abs=1)
    assert checked.error_m < 1.5 * cast.error_m


def test_a_box_that_shrinks_never_puts_the_subject_farther_off():
    cast, checked = after_a_change((0.1, 0.1), 0.15)

    assert (checked.position_ned_m == cast.position_ned_m).all()
    assert 1.8 < checked.error_m / cast.error_m < 2.5


def test_a_box_that_grows_brings_it_nearer_and_the_radius_holds_both_accounts():
    cast, checked = after_a_change((1.6, 1.6), 0.2)

    assert np.linalg.norm(checked.position_ned_m) < 32
    assert np.linalg.norm(checked.position_ned_m - cast.position_ned_m) < checked.error_m


def test_a_range_that_calibration_has_mended_is_not_held_against_the_ray():
    witness = SizeWitness()
    for tenth in range(60):
        too_long, sigma_share = np.interp(tenth, (20, 50), (1.3, 1.0)), 0.2 - 0.003 * tenth
        fix = fix_at(tenth / 10, 40 * too_long, (too_long,) * 2, sigma_share)
        cast, checked = witnessed(witness, fix)

    assert checked is cast


def watched_from_a_hover(slope):
    """The last moment of someone who has run to 63 m, over ground that no terrain file shows."""
    scene = {"authority": "look", "terrain_file": False}
    return moments(over_slope(fly(script=leaving(6.0), scene=scene), slope).run_until(13))[-1]


def test_someone_who_climbs_unmapped_ground_is_not_placed_far_beyond():
    last = watched_from_a_hover(0.25)

    assert last.raw_relative_m > 30 and last.relative_m < 8


def test_someone_who_descends_it_widens_the_radius_to_about_the_error():
    last = watched_from_a_hover(-0.3)

    assert last.radius_m > 0.9 * last.relative_m > 20
