import numpy as np
import pytest

from onboard.geolocation.geolocator import Fix
from onboard.geolocation.subject_filter import SubjectFilter
from onboard.geometry.frames import vec3
from tests.geolocation.flight import Flight

NOISE_M = 0.12


def fix(time_s, north_m, east_m=0.0, **more):
    return Fix(time_s, vec3(north_m, east_m, 0), NOISE_M**2 * np.eye(2), np.zeros((2, 2)), **more)


def speed_errors_mps(speeds_mps):
    """Of the filter's estimate, for a subject that goes north at these speeds, one a frame."""
    rng, subject, errors = np.random.default_rng(0), SubjectFilter(), []
    for frame, north_m in enumerate(np.cumsum(speeds_mps) / 30):
        assert subject.update(fix(frame / 30, *rng.normal((north_m, 0), NOISE_M)))
        errors.append(subject.at(frame / 30).velocity_ned_mps - (speeds_mps[frame], 0, 0))
    return np.linalg.norm(errors, axis=1)


def test_a_steady_speed_is_found_within_a_second_and_stays_smooth():
    errors_mps = speed_errors_mps(np.full(600, 6.0))

    assert errors_mps[30] < 0.5
    assert np.median(errors_mps[90:]) < 0.12


def test_a_hard_reversal_is_followed_closely():
    errors_mps = speed_errors_mps(np.clip(3 - 1.5 * (np.arange(450) / 30 - 5), -3, 3))

    assert errors_mps[90:].max() < 0.9
    assert errors_mps[210:260].mean() < 1.5 * 0.25  # A quarter of a second behind.


def test_a_stray_fix_is_refused_but_a_small_lasting_jump_is_taken_without_a_dash():
    subject = SubjectFilter()
    for frame in range(60):
        subject.update(fix(frame / 30, 0))

    taken = [subject.update(fix(frame / 30, 2.5)) for frame in range(60, 100)]

    assert not any(taken[:15])
    assert all(taken[-10:])
    assert subject.at(3.3).position_ned_m[0] == pytest.approx(2.5, abs=0.1)
    assert abs(subject.at(3.3).velocity_ned_mps[0]) < 0.1


@pytest.mark.parametrize("sliding_mps2", [9.0, 15.0])
def test_a_box_that_slides_off_faster_than_anyone_can_start_leaves_no_phantom(sliding_mps2):
    subject = SubjectFilter()
    for time_s in np.arange(0, 5, 1 / 30):
        subject.update(fix(time_s, -3 * time_s, sliding_mps2 * max(time_s - 3, 0) ** 2 / 2))
        if subject.leapt:
            break

    assert subject.at(time_s).velocity_ned_mps == pytest.approx((-3, 0, 0), abs=1.5)


def test_a_box_that_leaps_farther_than_the_subject_could_is_never_believed():
    subject = SubjectFilter()
    for frame in range(60):
        subject.update(fix(frame / 30, 0))

    taken = [subject.update(fix(frame / 30, 8)) for frame in range(60, 90)]

    assert subject.leapt and not any(taken)


@pytest.mark.parametrize("noise_m", [0.03, 0.12, 0.3])
@pytest.mark.parametrize("manoeuvre", ["stop", "swerve"])
def test_an_emergency_stop_and_a_swerve_are_followed_without_refusing_a_fix(manoeuvre, noise_m):
    since_s = np.maximum(np.arange(240) / 30 - 4, 0)
    stopping, swerving = np.maximum(10 - 7 * since_s, 0) + 0j, 8 * np.exp(0.5j * since_s)
    velocities_mps = stopping if manoeuvre == "stop" else swerving  # At 7 and at 4 m/s².
    rng, subject, errors_mps = np.random.default_rng(1), SubjectFilter(), []
    for frame, place_m in enumerate(np.cumsum(velocities_mps) / 30):
        seen_m = vec3(*rng.normal((place_m.real, place_m.imag), noise_m), 0)
        assert subject.update(Fix(frame / 30, seen_m, noise_m**2 * np.eye(2), np.zeros((2, 2))))
        found_mps = complex(*subject.at(frame / 30).velocity_ned_mps[:2])
        errors_mps.append(abs(found_mps - velocities_mps[frame]))

    assert max(errors_mps[60:]) < 7 * 0.55  # It is never more than 0.55 s behind.
    assert np.median(errors_mps[120:]) < 1


def test_a_hidden_subject_goes_on_up_the_slope_and_its_radius_grows():
    subject = SubjectFilter()
    assert subject.at(0) is None
    for frame in range(91):
        subject.update(fix(frame / 30, frame / 10, slope=(-0.15, 0), aircraft_sigma_m=1.5))

    seen, hidden = subject.at(3.0), subject.at(6.0)

    assert hidden.position_ned_m == pytest.approx([18, 0, -1.35], abs=0.1)
    assert hidden.velocity_ned_mps == pytest.approx([3, 0, -0.45], abs=0.05)
    assert seen.error_m == pytest.approx(2.448 * 1.5, abs=0.05)
    assert seen.relative_error_m < 0.3
    assert hidden.relative_error_m > 1.5 * 3**2 / 2


def test_a_box_that_stalls_at_a_tree_does_not_stop_the_prediction():
    subject = SubjectFilter()
    for frame in range(106):
        subject.update(fix(frame / 30, min(frame, 90) / 10))

    for _ in range(5):
        subject.miss()

    assert subject.at(6.0).position_ned_m[0] == pytest.approx(18, abs=0.5)


@pytest.mark.parametrize(
    "errors", [{"ground_down_m": 10}, {"heading_bias_deg": 12}, {"mount_deg": (5, -27, 5)}]
)
def test_what_calibration_corrects_is_not_taken_for_motion(errors):
    flight, subject = Flight(speed_mps=3, rocking=0.5, **errors), SubjectFilter()
    flight.step()
    place, misses_m, speeds_mps = flight.ahead(40), [], []
    for _ in range(150):
        flight.step()
        subject.update(flight.locate(flight.box(*place)))
        estimate = subject.at(flight.time_s)
        misses_m.append(np.hypot(*(estimate.position_ned_m[:2] - place)))
        speeds_mps.append(np.linalg.norm(estimate.velocity_ned_mps))

    assert misses_m[10] > 7
    assert misses_m[-1] < misses_m[10] / 3
    assert max(speeds_mps[30:]) < 1.2


def test_a_still_subject_stays_put_under_a_rocking_aircraft_with_a_late_camera():
    flight, subject = Flight(speed_mps=0, rocking=1.5, delay_s=0.25), SubjectFilter()
    flight.fly(8)
    estimates, raw_m = [], []
    for _ in range(300):
        flight.step()
        subject.update(found := flight.locate(flight.box(25, 0)))
        raw_m.append(found.raw_ned_m)
        estimates.append(subject.at(flight.stamp_s))

    places_m = np.array([each.position_ned_m for each in estimates[60:]])
    assert np.ptp(places_m, axis=0).max() < min(np.ptp(raw_m, axis=0).max() / 4, 1)
    assert max(np.linalg.norm(each.velocity_ned_mps) for each in estimates[60:]) < 0.35
    assert np.hypot(*(places_m[-1] - (25, 0, 0))[:2]) < estimates[-1].relative_error_m
