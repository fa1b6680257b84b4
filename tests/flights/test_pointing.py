"""A gimbal's angles from the picture, on sweeps whose every angle is known."""

import math

import numpy as np
import pytest

from onboard.errors import InputError
from onboard.flights.footage.motion import PictureMotion
from onboard.flights.footage.pointing import find_pointing
from onboard.flights.footage.telemetry import Supplied, Telemetry
from onboard.flights.logs.log import FlightLog, Series
from onboard.flights.trace import Place
from onboard.geometry.frames import MOUNT_FROM_CAM, rotation_from_euler
from onboard.geometry.geodesy import Origin
from onboard.geometry.lens import Lens

ORIGIN = Origin(-33.9, 151.1, 50.0)
LENS = Lens.from_fov(1280, 720, 70)
GRID_PX = np.stack(np.meshgrid(np.linspace(80, 1200, 7), np.linspace(200, 680, 5)), -1)
TIME_S = np.arange(0, 40, 0.1)


def ramp(start_s, end_s):
    return (1 - np.cos(np.pi * np.clip((TIME_S - start_s) / (end_s - start_s), 0, 1))) / 2


def sweep(speed_mps=6.0, crab_deg=0.0, pitch_deg=-45.0, turns=True):
    """Out, a hover of 6 s, and back. Places, headings and pitches."""
    speeds_mps = speed_mps * (1 - ramp(14, 17) - ramp(23, 26))
    places_m = np.cumsum(speeds_mps)[:, None] * 0.1 * (0.6, -0.8, 0) - (0, 0, 40)
    yaw_rad = math.atan2(-0.8, 0.6) + math.radians(crab_deg) + turns * np.pi * ramp(17, 23)
    return places_m, yaw_rad, np.radians(pitch_deg + 0 * TIME_S)


def pointed(flight, decimals=7, supplied=None, lens=LENS, log_flight=None, nose=False, trees_m=0):
    places_m, yaw_rad, pitch_rad = flight
    rng, before_px = np.random.default_rng(1), GRID_PX.reshape(-1, 2)
    cameras = [
        rotation_from_euler(0, *each) @ MOUNT_FROM_CAM
        for each in zip(pitch_rad, yaw_rad, strict=True)
    ]
    picture, bumps_m = PictureMotion(lens), rng.normal(0, 1, (len(TIME_S), len(before_px), 1))
    bumps_m -= trees_m
    for i in range(len(TIME_S) - 1):
        rays = LENS.rays_cam(before_px) @ cameras[i].T
        ground_m = places_m[i] + rays * (bumps_m[i] - places_m[i, 2]) / rays[:, 2:]
        after_px = LENS.pixels((ground_m - places_m[i + 1]) @ cameras[i + 1])
        picture.add(*TIME_S[i : i + 2], before_px, after_px + rng.normal(0, 0.25, after_px.shape))
    logged_m = (log_flight or flight)[0][::10] + rng.normal(0, 0.15, (len(TIME_S) // 10, 3))
    degrees = np.array([ORIGIN.geodetic(place)[:2] for place in logged_m]).round(decimals)
    position = Series.of(TIME_S[::10], *degrees.T, np.nan, -logged_m[:, 2])
    attitude = Series.of(TIME_S, 0.1, -0.1, yaw_rad) if nose else Series()
    log = FlightLog("srt", 40, position, attitude_rad=attitude, on_gimbal=True).cleaned()
    return find_pointing(picture, Telemetry(log, supplied or Supplied(), None), 0.0)


def assert_is_right_and_honest(found, flight, most_deg):
    time_s = found.gimbal_rad.time_s
    true_rad = np.column_stack([np.interp(time_s, TIME_S, angle) for angle in flight[1:]])
    errors_rad = np.abs((found.gimbal_rad.values[:, [2, 1]] - true_rad + np.pi) % math.tau - np.pi)
    assert len(time_s) > 190 and np.degrees(np.median(errors_rad, axis=0)).max() < most_deg
    allowed_rad = 2 * found.sigmas_rad.held_at(time_s) + math.radians(1)
    assert (errors_rad < allowed_rad).mean(axis=0).min() > 0.95


@pytest.mark.parametrize(
    "way",
    [{}, {"crab_deg": 90}, {"turns": False}, {"pitch_deg": -90}, {"pitch_deg": -25},
     {"pitch_deg": -30 - 50 * ramp(18, 22)}, {"pitch_deg": -80 + 40 * ramp(5, 12)}],
)  # fmt: skip
def test_a_sweeps_heading_and_pitch_are_found(way):
    assert_is_right_and_honest(pointed(sweep(**way)), sweep(**way), 2)


def test_positions_in_steps_of_11_m_serve():
    assert_is_right_and_honest(pointed(sweep(), decimals=4), sweep(), 5)


def test_a_logged_heading_leaves_only_the_pitch_to_find():
    found = pointed(sweep(), nose=True)

    assert_is_right_and_honest(found, sweep(), 2)
    assert "heading" not in found.note


@pytest.mark.parametrize("decimals", [4, 7])
@pytest.mark.parametrize("supplied", [None, Supplied(pitch_deg=-45.0)])
def test_a_hover_shows_no_heading(decimals, supplied):
    with pytest.raises(InputError, match=r"only if the aircraft travels.*--heading"):
        pointed(sweep(speed_mps=0.0), decimals, supplied)


def test_a_picture_that_streams_at_another_speed_is_refused():
    with pytest.raises(InputError, match="does not fit the track"):
        pointed(sweep(speed_mps=2.0), log_flight=sweep())


def test_ground_that_lies_lower_than_take_off_is_measured():
    places_m, *angles = sweep()

    found = pointed((places_m - (0, 0, 12), *angles), log_flight=sweep())

    assert np.median(found.ground_lower_m.values) == pytest.approx(12, abs=2)


def test_the_ground_is_found_beneath_a_wood_that_is_thicker_on_one_side():
    rng, thickness = np.random.default_rng(2), 0.7 - 0.5 * GRID_PX.reshape(-1, 2)[:, :1] / 1280
    shape = len(TIME_S) // 10, *thickness.shape  # A point stays on its tree for a second.
    trees_m = (rng.uniform(8, 16, shape) * (rng.random(shape) < thickness)).repeat(10, axis=0)

    found = pointed(sweep(), trees_m=trees_m)

    assert_is_right_and_honest(found, sweep(), 2)
    assert np.median(found.ground_lower_m.values) == pytest.approx(0, abs=2)


def test_a_ground_measured_by_a_rough_velocity_is_doubted_as_far_as_it_moved():
    position = Series.of(TIME_S, ORIGIN.lat_deg, ORIGIN.lon_deg, np.nan, 25.0)
    log = FlightLog("srt", 40, position, on_gimbal=True).cleaned()
    doubt = Telemetry(log, Supplied(heading_deg=0.0, pitch_deg=-45.0), None).doubt_at(5, 20.0)
    aircraft, too_far = (Place(*ORIGIN.geodetic(each), 5.0) for each in [(0, 0, -25), (45, 0, 20)])

    assert doubt.widened(too_far, aircraft).error_m > 45 - 25
