"""The minimum distance, the fence and the speed, against subjects and air that do their worst."""

from dataclasses import replace
from math import hypot, pi

import numpy as np
import pytest

from onboard.control.modes import Mode
from onboard.pipeline.messages import Stop
from onboard_sim import faults
from onboard_sim.campaign.verdict import fly_sortie
from onboard_sim.vehicle import Conditions
from onboard_sim.vehicle.geofence import Circle, Polygon
from tests.pipeline.support import (
    AHEAD_RAD,
    assert_safe,
    both,
    fly,
    following,
    leaving,
    mode,
    modes_since,
    moments,
    speed_mps,
    standing,
    told,
    travelled_m,
)

LOW = {"height_m": 12.0, "standoff_m": 20.0}


def least_distance_m(flight):
    return min(moment.distance_m for moment in moments(flight))


@both
@pytest.mark.parametrize("scene", [{}, LOW], ids=["usual", "low"])
def test_the_distance_holds_when_a_rider_falls(autopilot, scene):
    times_s = np.arange(0, 70, 0.01)
    speeds_mps = np.minimum((times_s - 5) * 1.4, 7 - np.maximum(times_s - 17, 0) * 7).clip(0, 7)
    along_m = 25 + 0.01 * speeds_mps.cumsum()
    flight = fly(autopilot, lambda s: (np.interp(s, times_s, along_m), 0.0), scene=scene)

    flight.run_until(24)

    assert least_distance_m(flight) > 15
    assert max(moment.distance_m for moment in moments(flight)) < 48  # It did keep up.
    assert told(flight, "room for the subject to stop")
    assert_safe(flight)


@pytest.mark.parametrize(("fault", "until_s"), [("hidden", 13), ("frozen", 13), ("frozen", 99)])
def test_a_blind_hold_does_not_park_in_the_path_of_a_runner(fault, until_s):
    flight = following(script=leaving(-4.0), scene=LOW)
    if fault == "hidden":
        flight.hidden = lambda time_s: 9 < time_s < until_s
    else:
        flight.video = faults.during(9, until_s, faults.cut)

    flight.run_until(26)

    assert Mode.HOLD in modes_since(flight, 9)
    assert least_distance_m(flight) > 15
    assert_safe(flight)


def test_a_stopped_aircraft_stays_put_and_climbs_clear_of_a_subject_that_walks_beneath():
    flight = following(script=leaving(-2.0), scene=LOW, at_s=5)

    flight.companion.act(Stop(), flight.now_s)
    flight.run_until(22)

    assert least_distance_m(flight) < 5
    assert max(hypot(*moment.aircraft_ned_m[:2]) for moment in moments(flight)) < 4
    assert_safe(flight)


@pytest.mark.parametrize(("height_m", "clears"), [(None, True), (13, False)])
def test_unless_set_lower_it_follows_from_where_a_dead_service_would_clear_a_head(height_m, clears):
    flight = fly(script=standing, config={"follow.height_m": height_m}, scene=LOW).run_until(14)

    assert (moments(flight)[-1].height_m > 16.5) == clears


@pytest.mark.parametrize(("lasts_s", "needs_a_person"), [(99, True), (0.3, False)])
def test_a_box_that_leaps_and_stays_needs_a_person(lasts_s, needs_a_person):
    flight = following(script=standing, scene={"height_m": 14.0}, at_s=7)

    def leapt(seen, now_s):
        ((u, v),) = flight.camera.pixels(flight.truth_of(seen).view, np.array([[36.0, 48.0, 0.0]]))
        box = seen.box and seen.box._replace(x=u - 6, y=v - 30, w=12, h=30)
        return replace(seen, box=box) if now_s < 7 + lasts_s else seen

    flight.vision = leapt
    flight.run_until(15)

    assert (Mode.FOLLOW not in modes_since(flight, 8)) == needs_a_person
    assert told(flight, "Select again") == needs_a_person
    reports = [d.subject for d in flight.decisions if d.time_s > 7 and d.subject]
    assert max(hypot(*(r.position_ned_m[:2] - (15, 20))) for r in reports) < 8
    assert max(hypot(*moment.aircraft_ned_m[:2]) for moment in moments(flight)) < 5
    assert_safe(flight)


@both
def test_it_keeps_out_of_a_zone_that_the_subject_crosses_and_inside_a_polygon(autopilot):
    flight = fly(autopilot, leaving(6.0))
    bay = Polygon([(-30, -30), (90, -30), (90, 80), (60, 80), (-30, 120)])
    flight.vehicle.set_zones(bay, Circle((26, 30), 8, exclusion=True))
    flight.vehicle.parameters.update({"FENCE_ENABLE": 1} if autopilot == "ardupilot" else {})

    flight.run_until(36)

    here_m = complex(*moments(flight)[-1].aircraft_ned_m[:2])
    assert 2 < bay.room_m(here_m) < 12
    assert abs(here_m) > 80
    assert flight.vehicle.mode == "guided"
    assert_safe(flight)


def test_a_subject_that_outruns_the_autopilots_own_limit_is_announced():
    flight = fly("px4", leaving(7.0))
    flight.vehicle.parameters["MPC_XY_VEL_MAX"] = 5.0

    flight.run_until(15)

    assert max(hypot(*s.velocity_ned_mps[:2]) for s in flight.vehicle.setpoints) <= 5
    assert told(flight, "outrunning")


@pytest.mark.parametrize(("wind_mps", "strong"), [(3.0, False), (10.0, True)])
def test_a_strong_wind_toward_the_fence_is_announced_and_widens_the_margin(wind_mps, strong):
    air = Conditions(wind_mps, wind_from_rad=AHEAD_RAD + pi, gust_mps=wind_mps / 4)
    flight = fly(script=leaving(6.0), config={"limits.fence_radius_m": 60}, conditions=air)

    flight.run_until(26)

    room_m = 60 - max(hypot(*moment.aircraft_ned_m[:2]) for moment in moments(flight))
    assert told(flight, "Strong wind") == strong
    assert (room_m > 9) == strong
    assert_safe(flight)


def test_cornered_by_a_straight_fence_it_steps_aside():
    def coming(time_s):
        return 25 - travelled_m(time_s, 3.0), 2.0

    flight = fly("px4", coming)
    flight.vehicle.set_zones(Polygon([(-25, -200), (-25, 200), (200, 200), (200, -200)]))

    flight.run_until(28)

    assert least_distance_m(flight) > 13
    assert mode(flight) is Mode.FOLLOW
    assert_safe(flight)


HARD_SEEDS = {
    20018: "a rangefinder reads short under a ceiling",
    20159: "the range is 6 m too long",
    20260: "a car stops hard as the camera freezes",
    30146: "an erratic rangefinder is believed for a while",
    30213: "the altitude creeps, and the rangefinder is useless",
    40533: "late video drags the estimate away from a runner",
    40877: "a rider sets off at an aircraft that is closing a gap",
    40887: "a short rangefinder leaves no room under the ceiling",
    70118: "only treetops are within the rangefinder's reach",
    70215: "a range sticks at speed, and looks like a slope",
}


@pytest.mark.parametrize("seed", [*range(2000, 2005), *HARD_SEEDS], ids=HARD_SEEDS.get)
def test_a_sample_of_the_campaign_breaks_no_limit(seed):
    verdict = fly_sortie(seed)

    assert verdict.failures == []
    assert verdict.faults or verdict.followed_s >= 0.85 * verdict.allowed_s


@both
def test_catching_up_does_not_carry_the_aircraft_itself_past_the_speed_limit(autopilot):
    flight = fly(autopilot, leaving(7.5), {"limits.max_speed_mps": 8}, conditions=Conditions(0.0))

    speeds_mps = [speed_mps(flight.run_until(tenth / 10)) for tenth in range(50, 180)]

    assert 7.5 < max(speeds_mps) < 8.6


@pytest.mark.parametrize("forgotten", [False, True])
def test_with_the_subject_lost_for_good_it_climbs_clear_of_anyones_head(forgotten):
    flight = following(script=leaving(1.5), scene=LOW, at_s=6)

    flight.hidden = lambda time_s: True
    if forgotten:
        flight.run_until(6.5).vehicle.reset_estimate(4, 0)
    flight.run_until(19)

    assert mode(flight) is Mode.STOPPED
    assert 17 < moments(flight)[-1].height_m < 24
