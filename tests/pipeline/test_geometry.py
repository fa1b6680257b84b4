"""Subjects, ground and mountings that lead a follower astray."""

from dataclasses import replace
from math import atan, atan2, degrees, hypot, radians, tan

import numpy as np
import pytest
from pymavlink.dialects.v20 import all as mavlink

from onboard.control.modes import Mode
from onboard.geometry.frames import (
    euler_from_rotation,
    quaternion_from_euler,
    rotation_from_quaternion,
    vec3,
)
from onboard_sim import faults
from onboard_sim.camera import LENSES, CameraConditions
from onboard_sim.flight import Flight
from onboard_sim.vehicle import Conditions
from tests.pipeline.support import (
    assert_holds,
    assert_safe,
    both,
    circling,
    fly,
    following,
    heading_deg,
    leaving,
    looks,
    mode,
    modes_since,
    moments,
    pose,
    standing,
    strayed_m,
    told,
    top_speed_mps,
    travelled_m,
    turn_deg,
)

CALM = Conditions(wind_mps=0.0)


def off_the_nose_deg(flight):
    north_m, east_m, _ = flight.world.subject.position_ned_m(flight.now_s) - pose(flight)[0]
    return turn_deg(degrees(atan2(east_m, north_m)), heading_deg(flight))


@both
def test_the_aircraft_backs_away_from_a_subject_that_runs_at_it(autopilot):
    flight = following(autopilot, leaving(-4.0), at_s=18)

    assert min(moment.distance_m for moment in moments(flight)) > 17
    assert_safe(flight)


@pytest.mark.parametrize(("autopilot", "seed"), [("px4", 1), ("ardupilot", 3)])
def test_setting_off_keeps_the_subject_in_a_camera_that_points_lower_than_is_said(autopilot, seed):
    low = CameraConditions(0.0, (0, -6, 0))
    flight = fly(
        autopilot, leaving(6.0), scene={"camera": "fixed"}, seed=seed, camera_conditions=low
    ).run_until(16)

    assert mode(flight) is Mode.FOLLOW
    assert sum(look.subject is None for look in looks(flight)) < 5


def test_a_subject_that_passes_beneath_causes_no_spin_and_the_pilot_is_warned():
    flight = fly("px4", leaving(-6.0), {"limits.fence_radius_m": 20})
    turned_deg, heading = 0.0, heading_deg(flight)

    for tenth in range(1, 200):
        flight.run_until(tenth / 10)
        turned_deg += turn_deg(heading_deg(flight), heading)
        heading = heading_deg(flight)

    assert min(moment.distance_m for moment in moments(flight)) < 12
    assert turned_deg < 240
    assert told(flight, "Cannot keep the distance")
    assert_safe(flight)


def test_a_subject_that_stops_and_reverses_causes_no_swing_round():
    def there_and_back(time_s):
        along_m = 25 + travelled_m(time_s, 3.0) - travelled_m(time_s - 5, 3.0)
        return np.multiply((0.6, 0.8), along_m - travelled_m(time_s - 9, 3.0))

    flight = following(script=there_and_back, scene={"camera": "fixed"}, at_s=5.5)
    heading = heading_deg(flight)

    for second in range(6, 22):
        assert turn_deg(heading_deg(flight.run_until(second)), heading) < 15

    assert modes_since(flight, 5.5) == {Mode.FOLLOW}
    assert_safe(flight)


def test_a_subject_that_circles_the_aircraft_stays_in_front_of_it():
    config, scene = {"authority": "look"}, {"camera": "fixed"}
    flight = fly("px4", circling(7.0), config, scene=scene, conditions=CALM)

    for second in range(8, 30):
        assert off_the_nose_deg(flight.run_until(second)) < 15

    assert strayed_m(flight, 5) < 5
    assert_safe(flight)


def test_the_subject_is_placed_by_the_real_heading_of_an_aircraft_that_lags():
    flight = fly("ardupilot", circling(5.0), {"authority": "look"}, scene={"camera": "fixed"})
    firmware = flight.vehicle.firmware
    firmware.TUNE = replace(firmware.TUNE, yaw_rate_radps=radians(8))

    flight.run_until(14)

    assert off_the_nose_deg(flight) > 15
    assert max(moment.relative_m for moment in moments(flight, 8)) < 3
    assert_safe(flight)


@pytest.mark.parametrize(
    ("autopilot", "fence"),
    [("ardupilot", {"FENCE_ENABLE": 1, "FENCE_RADIUS": 45.0}), ("px4", {"GF_MAX_HOR_DIST": 45.0})],
)
def test_the_aircraft_stops_inside_the_fence_keeps_looking_and_says_why(autopilot, fence):
    flight = fly(autopilot, leaving(5.0))
    flight.vehicle.parameters.update(fence)

    flight.run_until(22)

    assert flight.vehicle.mode == "guided"
    assert 33 < hypot(*pose(flight).position_ned_m[:2]) < 45
    assert looks(flight)[-1].locked and off_the_nose_deg(flight) < 10
    assert told(flight, "fence")
    assert_safe(flight)


def test_a_subject_that_outruns_the_aircraft_is_not_chased_past_the_limit():
    flight = fly("px4", leaving(8.0), {"limits.max_speed_mps": 4})

    flight.run_until(15)

    assert 3.5 < top_speed_mps(flight, 0) < 5
    assert looks(flight)[-1].locked
    assert told(flight, "outrunning")
    assert_safe(flight)


@pytest.mark.parametrize(("autopilot", "seed"), [("ardupilot", 5), ("px4", 14)])
def test_a_fixed_camera_keeps_a_cyclist_who_sets_off_into_the_wind(autopilot, seed):
    flight = Flight("cyclist", autopilot, seed, boxes=True).run_until(22)

    assert all(look.subject for look in looks(flight))
    # 15 m, the 15 m in which it notices and stops from 6 m/s, and the range's doubt.
    assert 29 < moments(flight)[-1].distance_m < 34
    assert_safe(flight)


def test_a_subject_near_the_horizon_causes_no_dash():
    flight = fly(script=lambda time_s: (180.0, 240.0), scene={"camera": "fixed"})

    flight.run_until(10)

    assert flight.decisions[-1].selected
    assert Mode.FOLLOW not in modes_since(flight, 0)
    assert strayed_m(flight, 0) < 3
    assert_safe(flight)


def test_height_is_kept_up_a_steep_slope_that_the_terrain_file_shows():
    pytest.importorskip("rasterio")

    flight = following(script=leaving(5.0), scene={"slope": 0.2}, at_s=22)

    assert -pose(flight).position_ned_m[2] > 28
    assert min(moment.height_m for moment in moments(flight)) > 17
    assert_safe(flight)


@pytest.mark.parametrize("ground_above_home_m", [10.0, -10.0])
def test_ground_far_from_homes_height_causes_no_dash_and_flatness_is_announced(ground_above_home_m):
    flight = fly(script=standing, config={"follow.height_m": None, "follow.distance_m": None})
    flight.vehicle.firmware.home_down_m = ground_above_home_m

    flight.run_until(16)

    if ground_above_home_m > 0:
        assert top_speed_mps(flight, 0) < 3.5
        assert min(moment.distance_m for moment in moments(flight)) > 15
    else:  # It seems too low and too near, so the only quick move is up and away.
        assert min(moment.distance_m for moment in moments(flight)) > 24
        assert min(moment.height_m for moment in moments(flight)) > 19
        assert max(moment.distance_m for moment in moments(flight)) < 2 * 25  # As it halves ranges.
    assert told(flight, "assumed flat") or told(flight, "Climb above")
    assert_safe(flight)


def test_origin_home_ground_and_geoid_may_all_differ_in_height():
    flight = fly("px4")
    flight.vehicle.move_origin(vec3(300, -200, 35))

    flight.run_until(14)

    subject = flight.decisions[-1].subject
    assert subject.alt_msl_m == pytest.approx(flight.world.origin.alt_msl_m, abs=3)
    assert np.median([moment.relative_m for moment in moments(flight, 9)]) < 2.5
    assert all(abs(moment.height_m - 20) < 2.5 for moment in moments(flight))
    assert mode(flight) is Mode.FOLLOW
    assert_safe(flight)


def gimbal_reporting(flight, flags, from_north):
    """Restate ArduPilot's reports, whose yaw is from the nose."""

    def change(message, now_s):
        if message.get_type() == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            roll, pitch, yaw = euler_from_rotation(rotation_from_quaternion(*message.q))
            yaw += from_north * flight.vehicle.estimator.yaw_rad
            message.q, message.flags = quaternion_from_euler(roll, pitch, yaw), flags
        return message

    return faults.rewritten(change)


@pytest.mark.parametrize(
    ("flags", "from_north", "roll_deg"),
    [
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME, True, 0),
        (0, False, 0),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME, False, 180),
    ],
    ids=["earth frame", "old vehicle frame", "inverted"],
)
def test_every_form_of_gimbal_report_places_the_subject(flags, from_north, roll_deg):
    mounted = CameraConditions(mount_offset_deg=(roll_deg, 0, 0))
    flight = fly("ardupilot", circling(), {"mount.roll_deg": roll_deg}, camera_conditions=mounted)
    flight.downlink = gimbal_reporting(flight, flags, from_north)

    flight.run_until(11)

    assert modes_since(flight, 6) == {Mode.FOLLOW}
    assert np.median([moment.relative_m for moment in moments(flight, 7)]) < 2.5
    assert_safe(flight)


@pytest.mark.parametrize(
    ("camera", "config"),
    [
        pytest.param("fixed", {"mount.roll_deg": 180}, id="upside down"),
        pytest.param("fixed", {"mount.pitch_deg": 32}, id="pitch sign"),
        pytest.param("fixed", {"mount.yaw_deg": 180}, id="facing backward"),
        pytest.param("gimbal", {"lens": {"hfov_deg": 35}}, id="zoomed out"),
        pytest.param("fixed", {"lens": {"hfov_deg": 120}}, id="another lens"),
        pytest.param("gimbal", None, id="gimbal frame"),
    ],
)
def test_picture_motion_that_contradicts_the_attitude_ends_the_follow(camera, config):
    flight = fly("ardupilot", circling(3.0), config, scene={"camera": camera})
    if config is None:
        flight.downlink = gimbal_reporting(flight, mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK, False)

    flight.run_until(17)

    assert Mode.FOLLOW not in modes_since(flight, 14)
    assert_holds(flight, 1)
    assert_safe(flight)


def test_a_reported_zoom_is_allowed_for(monkeypatch):
    zoomed_deg = 2 * degrees(atan(tan(radians(33)) / 2.5))
    monkeypatch.setitem(LENSES, "gimbal", (zoomed_deg, 0.0, 0.0))
    flight = fly("px4", circling(2.0), {"lens": {"hfov_deg": 66, "max_zoom": 4}})
    flight.vehicle.gimbal.zoom_percent = 50

    flight.run_until(9)

    assert modes_since(flight, 6) == {Mode.FOLLOW}
    assert np.median([moment.raw_relative_m for moment in moments(flight, 5)]) < 4
    assert all(abs(d.calibration.focal_scale - 1) < 0.06 for d in flight.decisions[10:])
    assert_safe(flight)


@pytest.mark.parametrize(
    ("autopilot", "name", "value"),
    [("ardupilot", "MNT1_TYPE", 1), ("px4", "MNT_DO_STAB", 1), ("px4", "MNT_DO_STAB", 2)],
)
def test_a_servo_gimbal_that_reports_from_the_airframe_places_the_subject(autopilot, name, value):
    flight = fly(autopilot, standing)
    flight.vehicle.parameters[name] = value

    flight.run_until(6)

    assert mode(flight) is Mode.FOLLOW
    assert np.median([moment.raw_relative_m for moment in moments(flight, 4)]) < 4
