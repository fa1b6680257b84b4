"""Against a real ArduPilot or PX4 SITL, whose address is in ONBOARD_SITL."""

import os
from cmath import rect
from itertools import groupby
from math import hypot

import numpy as np
import pytest

from onboard.control.modes import Mode
from onboard.control.stopping import RunOn
from onboard_sim.realtime.commands import connected, fly_connected
from onboard_sim.realtime.debrief import debrief
from onboard_sim.scenario import Leg, load_scenario
from onboard_sim.vehicle.geofence import Circle, Polygon

URLS = os.environ.get("ONBOARD_SITL", "").split()
FENCES = {
    "ardupilot": lambda radius_m: {
        "FENCE_ENABLE": int(radius_m > 0),
        "FENCE_RADIUS": radius_m or 150.0,
    },
    "px4": lambda radius_m: {"GF_MAX_HOR_DIST": radius_m},
}

pytestmark = [
    pytest.mark.skipif(not URLS, reason="needs a running SITL: put its address in ONBOARD_SITL"),
    pytest.mark.parametrize("url", URLS or [""]),
    pytest.mark.timeout(600),
]


def behind_a_cyclist(url, *legs):
    plan = {"legs": legs, "camera": "gimbal", "trees_per_hectare": 0, "other_movers": 0}
    return connected(load_scenario("cyclist").model_copy(update=plan), url)


def speed_mps(flight):
    return hypot(*flight.pose.velocity_ned_mps)


def reach(flight, scenario_s):
    assert flight.run_until(lambda: flight.scenario_s > scenario_s, 60), flight.service.log


@pytest.mark.parametrize("scenario", ["cyclist", "car"])
def test_it_follows_with_a_fixed_camera_and_with_a_gimbal(url, scenario, tmp_path):
    metrics = fly_connected(load_scenario(scenario), url, tmp_path)

    assert metrics["locked_share"] >= 0.95
    assert metrics["violation_list"] == []
    assert metrics["following_share"] > 0.9


def test_the_pilot_takes_over_and_handing_back_resumes_nothing(url):
    with behind_a_cyclist(url, Leg(seconds=60, speed_mps=4)) as (flight, crew):
        reach(flight, 12)
        assert speed_mps(flight) > 2

        flight.pilot.switch("loiter")
        assert flight.run_until(lambda: crew.sitl.mode == "loiter", 5)
        taken_s = flight.now_s
        flight.run_for(3)
        flight.pilot.switch("guided")
        flight.run_for(7)

        assert crew.sitl.setpoints[-1].time_s < taken_s + 0.3
        assert speed_mps(flight) < 0.6
        assert any("pilot has control" in text for _, text in flight.pilot.texts)
        flight.finish()
        assert debrief(flight).figures["violation_list"] == []


def test_a_killed_service_leaves_a_short_run_on_and_returns_idle(url):
    legs = Leg(seconds=8, speed_mps=8), Leg(seconds=20, speed_mps=8, turn_deg=120)
    with behind_a_cyclist(url, *legs) as (flight, crew):
        reach(flight, 20)
        speed, killed = speed_mps(flight), len(flight.fixes)
        assert speed > 6, flight.service.log

        flight.service.kill()
        killed_s, flight.operator = flight.now_s, False
        flight.start_service()
        flight.run_for(12)
        assert flight.run_until(lambda: flight.service.ready, 60)
        flight.run_for(4)

        places_m = np.array([fix.position_ned_m[:2] for fix in flight.fixes[killed:]])
        run_on_m = np.linalg.norm(places_m - places_m[0], axis=1).max()
        asked = hypot(*crew.sitl.setpoints[-1].velocity_ned_mps[:2])
        print(f"run-on {run_on_m:.1f} m from {speed:.1f} m/s, with {asked:.1f} m/s asked")
        assert run_on_m < RunOn(timeout_s=0.5, brake_mps2=2.5).distance_m(speed) + 1
        assert speed_mps(flight) < 0.6
        assert crew.sitl.setpoints[-1].time_s < killed_s + 0.3
        assert crew.sitl.mode in ("guided", "hold")


def test_the_aircraft_stops_inside_the_autopilots_fence_and_keeps_looking(url):
    with behind_a_cyclist(url, Leg(seconds=60, speed_mps=5)) as (flight, crew):
        fence = FENCES[crew.sitl.autopilot]
        crew.set_parameters(fence(60.0))
        try:
            reach(flight, 30)
            mode, out_m = crew.sitl.mode, hypot(*flight.pose.position_ned_m[:2])
            flight.finish()
            found = debrief(flight)
        finally:
            crew.set_parameters(fence(0.0))

    print(f"stopped {out_m:.1f} m from home, in a fence of 60 m")
    assert mode == "guided" and 45 < out_m < 60
    assert found.judge.looks[-1].locked
    assert Mode.FOLLOW in {decision.mode for decision in found.decisions[-60:]}
    assert any("fence" in text for _, text in flight.pilot.texts)
    assert found.figures["violation_list"] == []


def test_a_polygon_with_an_exclusion_zone_is_kept_though_no_parameter_tells_of_it(url):
    with behind_a_cyclist(url, Leg(seconds=60, speed_mps=5)) as (flight, crew):

        def place(ahead_m, right_m):
            place_m = complex(ahead_m, right_m) * rect(1, flight.world.start_yaw_rad)
            return place_m.real, place_m.imag

        corners_m = [place(-40, -60), place(75, -60), place(85, 60), place(-40, 60)]
        zones = Polygon(corners_m), Circle(place(40, 12), 12, exclusion=True)
        commanded = crew.sitl.autopilot == "ardupilot"
        crew.upload_zones(zones)
        try:
            if commanded:
                crew.enable_fence(True)
                assert crew.sitl.parameters["FENCE_ENABLE"] == 0
            reach(flight, 32)
            mode = crew.sitl.mode
            flight.finish()
            found = debrief(flight, zones)
        finally:
            if commanded:
                crew.enable_fence(False)
            crew.upload_zones(())

    places_m = [complex(*fix.position_ned_m[:2]) for fix in flight.fixes]
    rooms_m = [min(map(zone.room_m, places_m)) for zone in zones]
    print("least room: {:.1f} m in the polygon, {:.1f} m from the exclusion".format(*rooms_m))
    assert mode == "guided" and 0 < min(rooms_m) < 10
    assert any("fence" in text for _, text in flight.pilot.texts)
    assert found.figures["violation_list"] == []


def test_a_takeover_in_a_gap_in_telemetry_resumes_nothing(url, monkeypatch):
    with behind_a_cyclist(url, Leg(seconds=60, speed_mps=4)) as (flight, crew):
        reach(flight, 12)
        assert speed_mps(flight) > 2
        sitl, advance = crew.sitl, crew.sitl.advance

        with monkeypatch.context() as patch:
            patch.setattr(sitl, "advance", lambda to_s: advance(to_s)[:0])
            end_s = flight.now_s + 0.6
            for mode in ("loiter", "guided"):
                flight.pilot.switch(mode)
                assert flight.run_until(lambda mode=mode: sitl.mode == mode, 5)
            flight.run_for(end_s - flight.now_s)
        heard_s = flight.now_s
        flight.run_for(7)

        assert sitl.setpoints[-1].time_s < heard_s + 0.2
        assert speed_mps(flight) < 0.6


@pytest.mark.parametrize(("both_ways", "cut_s"), [(True, 1.5), (False, 0.6)])
def test_a_link_that_comes_back_undoes_no_failsafe(url, both_ways, cut_s, monkeypatch):
    with behind_a_cyclist(url, Leg(seconds=60, speed_mps=7)) as (flight, crew):
        reach(flight, 14)
        speed, cut = speed_mps(flight), len(flight.fixes)
        assert speed > 5
        sitl, advance = crew.sitl, crew.sitl.advance

        with monkeypatch.context() as patch:
            patch.setattr(sitl, "receive", lambda data: None)
            if both_ways:
                patch.setattr(sitl, "advance", lambda to_s: advance(to_s)[:0])
            flight.run_for(cut_s)
        flight.run_for(10)

        modes = [mode for mode, _ in groupby(fix.mode for fix in flight.fixes[cut:])]
        assert modes == (["guided", "hold"] if sitl.autopilot == "px4" else ["guided"])
        if both_ways:
            places_m = np.array([fix.position_ned_m[:2] for fix in flight.fixes[cut:]])
            run_on_m = np.linalg.norm(places_m - places_m[0], axis=1).max()
            print(f"run-on {run_on_m:.1f} m from {speed:.1f} m/s")
            assert run_on_m < RunOn(timeout_s=0.5, brake_mps2=2.5).distance_m(speed) + 1
            assert speed_mps(flight) < 0.6
