"""Where each shot puts the aircraft, and the subject in the frame."""

from math import atan2, degrees

import numpy as np
import pytest

from onboard.control.modes import Mode
from onboard_sim.camera import SIZE
from onboard_sim.flight import Flight
from onboard_sim.vehicle import Conditions
from tests.pipeline.support import (
    AHEAD_RAD,
    assert_safe,
    fly,
    leaving,
    looks,
    mode,
    moments,
    standing,
    turn_deg,
)


def angle_from_course_deg(flight):
    moment = moments(flight)[-1]
    north_m, east_m, _ = moment.aircraft_ned_m - moment.subject_ned_m
    return degrees(atan2(east_m, north_m) - AHEAD_RAD)


@pytest.mark.parametrize(("camera", "angle_deg"), [("fixed", 120), ("gimbal", -120)])
def test_a_crossing_subject_has_room_ahead_of_it(camera, angle_deg):
    config = {"follow.style": "angle", "follow.angle_deg": angle_deg}

    flight = fly(script=leaving(2.0), config=config, scene={"camera": camera}).run_until(24)

    # Seen from its right, it crosses to the right, so it belongs left of the middle.
    left_share = 0.5 - np.mean([look.subject.box.centre[0] for look in looks(flight, 21)]) / SIZE[0]
    assert 0.04 < left_share * np.sign(angle_deg) < 0.16
    assert turn_deg(angle_from_course_deg(flight), angle_deg) < 10


def test_a_fixed_camera_keeps_a_turning_cyclist_off_the_edges_while_it_circles():
    config = {"follow.style": "orbit"}

    flight = Flight("cyclist", "px4", 701, config, boxes=True, conditions="field").run_until(19)

    rows = [look.subject.box.centre[1] / SIZE[1] for look in looks(flight, 4)]
    assert 0.08 < min(rows) < max(rows) < 0.92


def test_a_runner_who_leaves_by_the_bottom_edge_is_backed_away_from_until_seen_again():
    air = Conditions(6.0, wind_from_rad=AHEAD_RAD + np.pi)
    scene = {"camera": "fixed", "standoff_m": 28}

    flight = fly(script=leaving(-4.0), scene=scene, conditions=air).run_until(18)

    assert not all(look.locked for look in looks(flight, 5))
    assert mode(flight) is Mode.FOLLOW
    assert_safe(flight)


def test_a_gust_that_hides_someone_standing_starts_no_long_retreat():
    air = Conditions(gust_mps=2.5)

    flight = fly("px4", standing, scene={"camera": "fixed"}, conditions=air, seed=2).run_until(15)

    assert not all(look.locked for look in looks(flight, 4))
    assert max(moment.distance_m for moment in moments(flight)) < 55  # 5 s at a run, and braking.
    assert mode(flight) is Mode.FOLLOW
