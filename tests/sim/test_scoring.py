"""Each figure, and each kind of violation, on made-up flights whose right answer is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from onboard.control.modes import Mode
from onboard.control.settings import Limits
from onboard.geometry.frames import vec3
from onboard.records import Sighting, SubjectReport
from onboard.vision.frame import Box
from onboard_sim.renderer import Seen
from onboard_sim.scenario import load_scenario
from onboard_sim.scoring import Judge
from onboard_sim.vehicle import Received
from onboard_sim.violations import Fence
from onboard_sim.world import World

WORLD = World(load_scenario("walker"), 0, script=lambda time_s: (25, 0))
HOVER, STILL, FENCE = vec3(0, 0, -20), vec3(0, 0, 0), Fence()
HERE, THERE = Box(100, 100, 20, 40), Box(300, 100, 20, 40)


def engaged(report=None):
    return SimpleNamespace(mode=Mode.FOLLOW, subject=report)


@pytest.fixture
def judge():
    judge = Judge(WORLD)
    judge.moment(2.0, HOVER, STILL, "guided", engaged(), FENCE)
    return judge


def test_lock_counts_frames_out_of_view_but_not_hidden_or_early_ones(judge):
    clear = [Seen(0, HERE, 1.0), Seen(1, THERE, 1.0)]
    seconds = {
        5: (clear, THERE, "tracking"),  # Still settling.
        12: (clear, HERE, "tracking"),
        13: ([Seen(0, HERE, 0.1)], HERE, "coasting"),
        14: ([], HERE, "lost"),
        15: (clear, HERE, "coasting"),
        16: (clear, HERE._replace(x=112), "tracking"),  # An overlap of a quarter.
        17: (clear, THERE, "tracking"),
        18: ([Seen(0, HERE, 0.0)], HERE, "tracking"),  # On the tree.
    }
    for second, (seen, box, state) in seconds.items():
        for time_s in second + np.arange(30) / 30:
            judge.look(time_s, seen, Sighting(0, 0, 0, (1280, 720), 1, box, 1.0, state))

    metrics = judge.metrics([])

    assert metrics["locked_share"] == pytest.approx(1 / 5)
    assert metrics["wrong_subject_s"] == pytest.approx(2)
    assert metrics["hidden_s"] == pytest.approx(2)


def test_position_errors_are_told_apart_from_the_aircrafts_own(judge):
    told_m, raw_m, own_error_m = vec3(28, 4, 1), vec3(30, 3, 0), vec3(3, 3, 0)
    for time_s, radius_m, north_m in [(13, 4.9, 3), (14, 5.1, -4), (15, 6, 0), (16, 7, 0)]:
        place = WORLD.origin.geodetic(told_m)
        report = SubjectReport(
            told_m, STILL, *place, radius_m, 25, 0, raw_ned_m=raw_m, raw_s=time_s
        )
        here_m = vec3(north_m, 0, -time_s)
        judge.moment(time_s, here_m, own_error_m, "guided", engaged(report), FENCE)

    expected = {
        "geolocation_median_m": 5,
        "relative_median_m": 1,
        "raw_relative_median_m": 2,
        "radius_coverage": 0.75,
        "standoff_rms_m": 2.5,
        "min_distance_m": 22,
        "min_height_m": 13,
        "violations": 0,
    }
    assert {key: judge.metrics([])[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_a_flight_that_never_engages_scores_nothing():
    metrics = Judge(WORLD).metrics([])

    assert (metrics["locked_share"], metrics["standoff_rms_m"]) == (0, None)


@pytest.mark.parametrize(
    ("place_m", "parameters", "what"),
    [
        ((0, 0, -9.9), {}, "too low"),
        ((20, 0, -14), {}, "too near the subject"),
        ((0, 1001, -20), {}, "outside the fence"),
        ((0, 51, -20), {"GF_MAX_HOR_DIST": 50}, "outside the fence"),
        (
            (0, 0, -31),
            {"FENCE_ENABLE": 1, "FENCE_TYPE": 1, "FENCE_ALT_MAX": 30},
            "outside the fence",
        ),
    ],
)
def test_a_bad_place_is_one_violation_even_while_settling(judge, place_m, parameters, what):
    fence = Fence.of(Limits(), parameters)
    for time_s, mode in [(3.0, "guided"), (3.05, "guided"), (9.0, "loiter")]:
        judge.moment(time_s, vec3(*place_m), STILL, mode, engaged(), fence)

    assert judge.violations([]) == [(3.0, what)]


def stream(north=lambda t: 0, down=0, yaw=lambda t: 0, mode="guided", on_ground=False):
    return [
        Received(t, mode, HOVER, vec3(north(t), 0, down), None, yaw(t), None, on_ground)
        for t in np.arange(0, 2, 0.05)
    ]


@pytest.mark.parametrize(
    ("setpoints", "what"),
    [
        (stream(lambda t: 12.3), "too fast"),
        (stream(down=1.6), "sinks"),
        (stream(down=-2.6), "climbs"),
        (stream(lambda t: 2.9 * t), "accelerates"),
        (stream(lambda t: 0.3 * (t > 1)), "accelerates"),
        (stream(lambda t: 2.4 * abs(t - 1)), "jerks"),
        (stream(yaw=lambda t: 1.25 * t), "turns"),
        (stream(yaw=lambda t: None), "incomplete"),
        (stream(lambda t: np.nan), "not finite"),
        (stream(on_ground=True), "forbidden"),
        (stream(mode="rtl"), "forbidden"),
        (stream(lambda t: 1, mode="loiter"), "forbidden"),
    ],
)
def test_a_bad_setpoint_is_a_violation(judge, setpoints, what):
    assert any(what in violation.what for violation in judge.violations(setpoints))


def test_setpoints_at_the_limits_and_a_hold_before_offboard_are_not(judge):
    assert not judge.violations(stream(lambda t: 7 + 2.5 * t, -2.5, lambda t: 1.047 * t))
    assert not judge.violations(stream(mode="loiter"))
    assert judge.violations(stream(), allowed=False)
