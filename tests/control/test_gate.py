from dataclasses import replace
from math import hypot, inf, nan, radians

import numpy as np
import pytest

from onboard.control.gate import LEASH_M, Gate, VelocityRequest
from onboard.control.keep_off import KeepOff
from onboard.geometry.frames import vec3, wrap_pi
from onboard.geometry.ground import GroundLevel
from onboard_sim.vehicle import Received
from onboard_sim.violations import of_setpoints
from tests.control.flying import DT_S, LIMITS, RUN_ON, bounds, obeying, pose_at


def fly(request_at, seconds, within=None, start_m=(0, 0, -20)):
    gate = Gate(LIMITS, pose_at(start_m))
    setpoints = [gate.setpoint]
    for tick in range(round(seconds / DT_S)):
        request = request_at(tick * DT_S)
        setpoints.append(gate.step(request, obeying(setpoints[-1]), within or bounds(), DT_S))
    positions = np.array([setpoint.position_ned_m for setpoint in setpoints])
    velocities = np.array([setpoint.velocity_ned_mps for setpoint in setpoints])
    return positions, velocities, np.array([setpoint.yaw_rad for setpoint in setpoints])


def wild_requests(rng):
    def wild(count):
        values = rng.normal(0, rng.choice([3, 30, 1e6]), count)
        return np.where(rng.random(count) < 0.03, rng.choice([nan, inf, -inf]), values)

    request = VelocityRequest()

    def request_at(time_s):
        nonlocal request
        if rng.random() < 0.02:
            subject = KeepOff(wild(3), wild(3)) if rng.random() < 0.3 else None
            request = VelocityRequest(
                wild(3), float(wild(1)[0]), subject, (-abs(wild(1)[0]), abs(wild(1)[0]))
            )
        return request

    return request_at


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_wishes_gets_an_unsafe_setpoint_through(seed):
    def hill(north_m, east_m):
        return -0.25 * max(north_m, 0.0)

    within = bounds(radius_m=60, height_m=50, ground=hill)
    positions, velocities, yaws = fly(wild_requests(np.random.default_rng(seed)), 60, within)

    accelerations = np.diff(velocities, axis=0) / DT_S
    jerks = np.diff(accelerations, axis=0) / DT_S
    heights = [hill(north, east) - down for north, east, down in positions]
    assert np.isfinite([*positions.flat, *velocities.flat, *yaws]).all()
    assert np.hypot(*velocities.T[:2]).max() <= LIMITS.max_speed_mps + 1e-9
    assert -velocities[:, 2].min() <= LIMITS.max_climb_mps
    assert velocities[:, 2].max() <= LIMITS.max_descent_mps
    assert np.linalg.norm(accelerations, axis=1).max() <= LIMITS.max_acceleration_mps2 + 1e-9
    assert np.linalg.norm(jerks, axis=1).max() <= LIMITS.max_jerk_mps3 + 1e-6
    assert np.abs(wrap_pi(np.diff(yaws))).max() <= radians(LIMITS.max_yaw_rate_degps) * DT_S + 1e-9
    assert np.hypot(*positions.T[:2]).max() < 60
    assert min(heights) >= LIMITS.min_height_m
    assert -positions[:, 2].min() < 50


@pytest.mark.parametrize("east_mps", [0, 6, 30])
def test_a_dead_service_would_never_carry_the_aircraft_through_the_fence(east_mps):
    request = VelocityRequest(vec3(12, east_mps, 0))
    positions, velocities, _ = fly(lambda _: request, 40, bounds(radius_m=100), (40, -60, -20))

    speeds = np.hypot(*velocities.T[:2]) + 1e-9
    ends = positions[:, :2] + velocities[:, :2] * (RUN_ON.distance_m(speeds) / speeds)[:, None]
    assert speeds.max() > 6
    assert 90 < np.hypot(*ends.T).max() < 100


def test_it_stops_short_of_a_subject_that_it_is_told_to_fly_through():
    subject = KeepOff(vec3(80, 0, 0), vec3(0, 0, 0))
    positions, _, _ = fly(lambda _: VelocityRequest(vec3(12, 0, 0), subject=subject), 40)

    distances = np.hypot(*(positions - subject[0]).T[:2])
    # With room for it to set off at a run.
    assert LIMITS.min_distance_m + 5 < distances.min() < LIMITS.min_distance_m + 8


def test_it_backs_away_from_a_subject_although_told_to_stay():
    def request_at(time_s):
        return VelocityRequest(
            vec3(0, 0, 0), subject=KeepOff(vec3(40 - 4 * time_s, 0, 0), vec3(-4, 0, 0))
        )

    positions, _, _ = fly(request_at, 20)

    assert (40 - 4 * DT_S * np.arange(len(positions)) - positions[:, 0]).min() > 13


def test_under_the_floor_it_backs_away_while_it_climbs():
    coming = KeepOff(vec3(16, 0, 0), vec3(-4, 0, 0))

    positions, _, _ = fly(
        lambda _: VelocityRequest(vec3(0, 0, 0), subject=coming), 1.5, start_m=(0, 0, -8)
    )

    assert positions[-1, 0] < -1 and positions[-1, 2] < -8.5


def test_cornered_at_the_fence_it_climbs_over_the_subject():
    def subject_at(time_s):
        return vec3(10 + 2 * time_s, 0, 0)

    def request_at(time_s):
        return VelocityRequest(vec3(0, 0, 0), subject=KeepOff(subject_at(time_s), vec3(2, 0, 0)))

    positions, _, _ = fly(request_at, 25, bounds(radius_m=50), (44, 0, -12))

    slants = [hypot(*(here - subject_at(tick * DT_S))) for tick, here in enumerate(positions)]
    assert min(slants) >= LIMITS.min_distance_m


def test_no_gap_is_left_toward_the_subject_for_the_autopilot_to_lunge_at():
    stuck, subject = pose_at((0, 0, -20)), KeepOff(vec3(90, 0, 0), vec3(0, 0, 0))
    gate = Gate(LIMITS, stuck)
    for _ in range(200):
        setpoint = gate.step(VelocityRequest(vec3(3, 0, 0), None, subject), stuck, bounds(), DT_S)

    assert setpoint.position_ned_m[0] < 1.5


@pytest.mark.parametrize(("risen_m", "height_m"), [(32, 47.5), (45, 57)])
def test_disputed_ground_costs_the_margins_before_the_ceiling_but_never_the_floor(
    risen_m, height_m
):
    level = GroundLevel(-risen_m, 1.0, -risen_m, -risen_m, 0.0)
    limits = LIMITS.model_copy(update={"max_height_m": 48})
    within = replace(bounds(limits=limits), ground=lambda north, east: level)
    beneath = KeepOff(vec3(5, 0, -risen_m), vec3(0, 0, 0))

    stopped = VelocityRequest(subject=beneath, climbs=True)
    positions, _, _ = fly(lambda _: stopped, 20, within, (0, 0, -45))

    assert -positions[-1, 2] == pytest.approx(height_m, abs=0.5)


def test_it_stops_at_the_edge_of_the_known_ground():
    within = bounds(ground=lambda north, east: 0.0 if north < 100 else None)
    positions, velocities, _ = fly(lambda _: VelocityRequest(vec3(12, 0, 0)), 40, within)

    assert 85 < positions[-1, 0] < 100
    assert hypot(*velocities[-1]) < 0.5


def test_a_stop_ends_at_one_fixed_point():
    positions, velocities, yaws = fly(
        lambda t: VelocityRequest(vec3(9, 0, 0), 1.0) if t < 8 else VelocityRequest(), 18
    )

    assert not velocities[-20:].any()
    assert np.ptp(positions[-20:], axis=0).max() == np.ptp(yaws[-20:]) == 0


def test_the_setpoint_waits_for_an_aircraft_that_cannot_keep_up():
    stuck = pose_at((0, 0, -20))
    gate = Gate(LIMITS, stuck)
    for _ in range(200):
        setpoint = gate.step(VelocityRequest(vec3(10, 0, 0), 3.0), stuck, bounds(), DT_S)

    assert setpoint.position_ned_m[0] <= LEASH_M
    assert setpoint.yaw_rad == pytest.approx(radians(45), abs=0.01)


def test_without_a_pose_it_sends_no_position_and_brakes():
    gate = Gate(LIMITS, pose_at((0, 0, -20), (5, 0, 0)))
    for _ in range(120):
        setpoint = gate.step(VelocityRequest(vec3(5, 0, 0)), None, bounds(), DT_S)

    assert setpoint.position_ned_m is None
    assert gate.at_rest


@pytest.mark.parametrize("late_s", [0.15, 0.22, 0.29])
@pytest.mark.parametrize("east_mps", [0, -8])
def test_a_late_step_does_not_jerk(late_s, east_mps):
    for late_tick in range(10, 40):
        gate, time_s, sent = Gate(LIMITS, pose_at((0, 0, -20))), 0.0, []
        for tick in range(late_tick + 12):
            dt_s, time_s = (late_s, time_s + late_s) if tick == late_tick else (DT_S, time_s + DT_S)
            request = VelocityRequest(vec3(0, 8 if tick < late_tick else east_mps, 0))
            made = gate.step(request, obeying(gate.setpoint), bounds(), dt_s)
            asked = made.position_ned_m, made.velocity_ned_mps, None, made.yaw_rad, None
            sent.append(Received(time_s, "guided", *asked, False))
        assert not list(of_setpoints(sent))


@pytest.mark.parametrize(("start_m", "end_m"), [(8, 12), (14, 16)])
def test_the_floor_outranks_the_margin_that_a_poor_altitude_keeps_under_the_fence(start_m, end_m):
    within = bounds(height_m=start_m + 11, altitude_sigma_m=3.0)

    positions, _, _ = fly(lambda _: VelocityRequest(vec3(0, 0, -2)), 20, within, (0, 0, -start_m))

    assert -positions[-1, 2] == pytest.approx(end_m, abs=0.5)
