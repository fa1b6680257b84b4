"""A subject that is too near the horizon for one ray."""

from math import radians

import numpy as np
import pytest

from onboard.control.autopilot import Autopilot
from onboard.geolocation.fix import Bearing
from onboard.geolocation.triangulation import Triangulator
from onboard.geometry.frames import rotation_from_vector, vec3
from onboard.pipeline.messages import Select, VisionResult
from onboard.pipeline.subject_estimator import SubjectEstimator
from tests.geolocation.flight import LENS, MOUNT, Flight

TURN_SIGMA_RAD = radians(2)


def reports(seed, aircraft_mps, subject_mps, height_m=1.75):
    """The miss and the radius of each place that 12 s of bearings give."""
    rng, triangulator, found = np.random.default_rng(seed), Triangulator(), []
    error = rotation_from_vector(*rng.normal(0, TURN_SIGMA_RAD, 3))
    start_m = vec3(rng.uniform(80, 160), rng.uniform(20, 60), 6)
    for time_s in range(13):
        camera_m, subject_m = (
            time_s * vec3(*aircraft_mps, 0),
            start_m + time_s * vec3(*subject_mps, 0),
        )
        range_m = np.linalg.norm(subject_m - camera_m)
        ray = error @ (subject_m - camera_m) / range_m + rng.normal(0, radians(0.15), 3)
        turn_rad2 = TURN_SIGMA_RAD**2 * np.eye(3)
        triangulator.add(Bearing(time_s, camera_m, ray, height_m / range_m, turn_rad2, 0.0))
        if subject := triangulator.at(time_s):
            found.append((np.hypot(*(subject.position_ned_m - subject_m)[:2]), subject.error_m))
    return np.reshape(found, (-1, 2))


@pytest.mark.parametrize(("height_m", "within_m"), [(1.2, 12), (1.75, 8), (2.5, 12)])
def test_a_standing_subject_is_placed_once_the_aircraft_has_moved(height_m, within_m):
    miss_m, radius_m = np.array(
        [reports(seed, (4, -5), (0, 0), height_m)[-1] for seed in range(8)]
    ).T

    assert np.median(miss_m) < within_m
    assert (miss_m < radius_m).all()


@pytest.mark.parametrize("subject_mps", [(0, 1.4), (0, -1.4), (2, -2.5), (-4, 5), (3, -4), (8, 0)])
def test_a_moving_subject_is_refused_or_inside_its_radius(subject_mps):
    found = np.vstack([reports(seed, (4, -5), subject_mps) for seed in range(4)])

    assert (found[:, 0] > found[:, 1]).sum() <= 0.05 * len(found)


def test_a_hover_places_nothing():
    assert not len(reports(0, (0, 0), (0, 0))) and not len(reports(0, (0.1, 0), (0, 1.4)))


def test_a_place_from_bearings_is_reported_and_not_flown_to():
    mount = MOUNT.model_copy(update={"pitch_deg": 0})
    flight = Flight(rocking=0, speed_mps=0, mount=mount, mount_deg=(0, 0, 0))
    flight.motion = lambda t: (vec3(0, 8 * t, -5), vec3(0, 8, 0))
    autopilot = Autopilot(navigating=True, home_ned_m=vec3(0, 0, 0), poses=flight.poses)
    estimator = SubjectEstimator(mount, lambda size: LENS, autopilot)
    estimator.select(Select(0.5, 0.5, 0.1, 0.1), 0.0)

    for index in range(90):
        flight.step()
        now_s, box = flight.stamp_s, flight.box(90, 20)
        sighting = VisionResult(index, now_s, now_s, (1280, 720), 1, box, 0.9, "tracking")
        estimator.perceive(sighting, flight.ground, now_s)

    subject, _ = estimator.reported(now_s)
    assert subject.position_ned_m[:2] == pytest.approx((90, 20), abs=5)
    assert estimator.subject(now_s) is None
    assert "below the horizon" in estimator.doubt(None, vec3(0, 0, -5), now_s)
