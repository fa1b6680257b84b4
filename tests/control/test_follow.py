from math import atan2, degrees, hypot, radians

import numpy as np
import pytest

from onboard.config.control import FollowSettings
from onboard.control.follow import FollowLaw, yaw_toward
from onboard.control.framing import Tilt
from onboard.control.gate import Gate, VelocityRequest
from onboard.control.keep_off import KeepOff
from onboard.control.wind import Wind
from onboard.geometry.frames import vec3, wrap_pi
from tests.control.flying import DT_S, LIMITS, bounds, obeying, pose_at


def follow(velocity_at, seconds, start_m=(-25, 0, -20), within=None, **settings):
    """The aircraft's offsets from the subject, and its last position."""
    within = within or bounds()
    gate, law, subject_m, offsets = Gate(LIMITS, pose_at(start_m)), FollowLaw(), vec3(0, 0, 0), []
    for tick in range(round(seconds / DT_S)):
        subject_mps = vec3(*velocity_at(tick * DT_S))
        subject_m = subject_m + DT_S * subject_mps
        subject = subject_m, subject_mps
        wanted = law.velocity_ned_mps(
            FollowSettings(**settings), gate.setpoint, *subject, within, DT_S
        )
        gate.step(
            VelocityRequest(wanted, subject=KeepOff(*subject)), obeying(gate.setpoint), within, DT_S
        )
        offsets.append(gate.setpoint.position_ned_m - subject_m)
    return np.array(offsets)


def bearing_deg(offset_m):
    return degrees(atan2(offset_m[1], offset_m[0])) % 360


@pytest.mark.parametrize(
    ("settings", "expected_deg"),
    [
        ({"style": "trail"}, 270),
        ({"style": "bearing"}, 200),
        ({"style": "bearing", "bearing_deg": 30}, 30),
        ({"style": "alongside"}, 180),
        ({"style": "lead"}, 90),
        ({"style": "angle"}, 200),
        ({"style": "angle", "angle_deg": -45}, 45),
    ],
)
def test_each_style_settles_at_its_bearing_and_goes_around_to_get_there(settings, expected_deg):
    start_m = 30 * np.cos(radians(200)), 30 * np.sin(radians(200)), -20
    offsets = follow(lambda t: (0, min(t, 3), 0), 60, start_m, **settings)

    assert bearing_deg(offsets[-1]) == pytest.approx(expected_deg, abs=3)
    assert np.abs(np.hypot(*offsets.T[:2]) - 30).max() < 2


def test_an_orbit_goes_clockwise_at_its_speed():
    """It takes 2 s to gather that speed, and the gate lags by 0.6 s."""
    offsets = follow(lambda _: (0, 0, 0), 20, style="orbit", orbit_mps=2.0)

    assert bearing_deg(offsets[-1]) - 180 == pytest.approx(degrees(2 * 18.4 / 25), abs=4)


@pytest.mark.parametrize("style", ["trail", "alongside"])
def test_a_subject_that_reverses_causes_no_swing_round(style):
    start_m = (-25, 0, -20) if style == "trail" else (0, 25, -20)
    offsets = follow(lambda t: (np.clip(10 - t, -1.5, 1.5), 0, 0), 25, start_m, style=style)

    assert np.ptp([bearing_deg(offset) for offset in offsets]) < 10


def test_by_default_it_keeps_the_distance_and_height_that_the_pilot_chose():
    offsets = follow(lambda t: (min(t, 2), 0, 0), 30, (-60, 0, -45))

    assert offsets[-1] == pytest.approx([-60, 0, -45], abs=0.2)


def test_height_follows_a_slope_and_never_dips_below_the_setting():
    within = bounds(ground=lambda north, east: -0.15 * max(north, 0.0))
    offsets = follow(lambda t: (min(t, 3), 0, -0.15 * min(t, 3)), 40, within=within, height_m=20)

    above_ground_m = -offsets[400:, 2] - 0.15 * offsets[400:, 0]
    assert above_ground_m.min() > 19.5
    assert above_ground_m.max() < 22


def test_yaw_crosses_south_the_short_way_and_freezes_overhead():
    still = vec3(0, 0, 0)

    assert 0 < wrap_pi(yaw_toward(vec3(-20, -5, 30), still, 0.0) - radians(170)) < radians(30)
    assert yaw_toward(vec3(1, -2, 20), still, 0.0) is None


def test_a_side_facing_camera_turns_the_nose_away():
    assert yaw_toward(vec3(0, 25, 20), vec3(0, 0, 0), radians(90)) == pytest.approx(0)


def test_drag_leaves_less_tilt_for_accelerating_with_the_subject_in_frame():
    view_rad, offset_m, still = (radians(3), radians(61)), vec3(25, 0, 20), vec3(0, 0, 0)
    level = Tilt(pose_at((0, 0, 0)), Wind(), offset_m, view_rad).forward_mps2(still)
    leaning = pose_at((0, 0, 0), pitch_rad=radians(-18))
    wind = Wind()
    wind.update(leaning)
    least_mps2, most_mps2 = Tilt(leaning, wind, offset_m, view_rad).forward_mps2(still)

    nose_down_deg = degrees(np.arctan(np.tan(radians(18)) + most_mps2 / 9.81))
    assert 3 + nose_down_deg == pytest.approx(degrees(atan2(20, 25)) - 58 / 6)
    assert most_mps2 < level[1]
    assert hypot(least_mps2) > hypot(level[0])
