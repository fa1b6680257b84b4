"""Each figure, and each kind of violation, on made-up flights whose right answer is known."""

from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest

from onboard.config import control as settings
from onboard.control.modes import Mode
from onboard.geometry.frames import vec3
from onboard.pipeline.messages import Engage, Stop, SubjectReport, VisionResult
from onboard.vision.image import Box
from onboard_sim.renderer import Seen
from onboard_sim.scenario import load_scenario
from onboard_sim.scoring import Judge
from onboard_sim.vehicle import Circle, Geofence, Polygon, Received
from onboard_sim.violations import Limits
from onboard_sim.world import World

WORLD = World(load_scenario("walker"), 0, script=lambda time_s: (25, 0))
HOVER, STILL, FENCE = vec3(0, 0, -20), vec3(0, 0, 0), Geofence()
HERE, THERE = Box(100, 100, 20, 40), Box(300, 100, 20, 40)


def engaged(report=None, mode=Mode.FOLLOW, authority="follow"):
    return SimpleNamespace(mode=mode, subject=report, authority=authority)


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
            judge.look(time_s, seen, VisionResult(0, 0, 0, (1280, 720), 1, box, 1.0, state))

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


def test_a_flight_that_ends_while_it_settles_has_no_lock_to_report(judge):
    judge.look(
        5.0, [Seen(0, HERE, 1.0)], VisionResult(0, 0, 0, (1280, 720), 1, HERE, 1.0, "tracking")
    )

    assert judge.metrics([])["locked_share"] is None


def test_a_flight_with_no_subject_is_judged_on_all_but_the_distance():
    world = copy(WORLD)
    world.subject = SimpleNamespace(position_ned_m=lambda time_s: np.full(3, np.nan))
    judge = Judge(world)
    for time_s, height_m in [(2.0, 20), (13.0, 9)]:
        judge.moment(time_s, vec3(0, 0, -height_m), STILL, "guided", engaged(), FENCE)

    metrics = judge.metrics([])

    assert (metrics["min_distance_m"], metrics["standoff_rms_m"]) == (None, None)
    assert metrics["violation_list"] == ["13.0 s: too low"]


SQUARE = Polygon([(-30, -30), (-30, 30), (30, 30), (30, -30)])
ARDUPILOT = {"FENCE_ENABLE": 1, "FENCE_TYPE": 13, "FENCE_ALT_MAX": 30, "FENCE_ALT_MIN": 15}
NEAR, NEAR_HEAD = "horizontally too near the subject", "too near the subject's head"


@pytest.mark.parametrize(
    ("place_m", "fence", "what"),
    [
        ((0, 0, -9.9), FENCE, "too low"),
        ((0, 0, -121), FENCE, "too high"),
        ((10.1, 0, -40), FENCE, NEAR),
        ((0, 301, -20), FENCE, "outside the fence"),
        ((0, 51, -20), Geofence.of({"GF_MAX_HOR_DIST": 50}), "outside the fence"),
        ((0, 0, -31), Geofence.of(ARDUPILOT), "outside the fence"),
        ((0, 0, -14), Geofence.of(ARDUPILOT), "outside the fence"),
        ((0, 31, -20), Geofence.of(ARDUPILOT, [SQUARE]), "outside the fence"),
        ((0, 31, -20), Geofence.of({}, [Circle((0, 40), 10, exclusion=True)]), "outside the fence"),
    ],
)
def test_a_bad_place_is_one_violation_even_while_settling(judge, place_m, fence, what):
    for time_s, mode in [(3.0, "guided"), (3.05, "guided"), (9.0, "loiter")]:
        judge.moment(time_s, vec3(*place_m), STILL, mode, engaged(), fence)

    assert judge.violations([]) == [(3.0, what)]


@pytest.mark.parametrize(
    ("decision", "mode", "fence"),
    [
        pytest.param(engaged(), "guided", Geofence([SQUARE]), id="cornered"),
        pytest.param(engaged(authority="look"), "guided", FENCE, id="looking"),
        pytest.param(engaged(mode=Mode.STOPPED), "guided", FENCE, id="stopped"),
        pytest.param(None, "guided", FENCE, id="dead"),
        pytest.param(engaged(), "hold", FENCE, id="failsafe"),
    ],
)
def test_in_other_states_the_slant_distance_to_the_head_counts(judge, decision, mode, fence):
    for time_s, height_m in [(3.0, 16.1), (5.0, 15.8)]:
        judge.moment(time_s, vec3(20, 0, -height_m), STILL, mode, decision, fence)

    assert judge.violations([]) == [(5.0, NEAR_HEAD)]


def test_a_flight_is_judged_by_what_its_configuration_states_and_not_by_the_products_defaults():
    class Weakened(settings.Limits):
        min_height_m: float = 5.0

    judge = Judge(WORLD, Limits.stated_in(Weakened(fence_radius_m=500, max_speed_mps=4)))
    judge.moment(2.0, vec3(0, 400, -9), STILL, "guided", engaged(), FENCE)

    found = {violation.what for violation in judge.violations(stream(lambda t: 4.1))}
    assert found == {"too low", "setpoint too fast"}


@pytest.mark.parametrize("lapse", [(Mode.STOPPED, "guided"), (Mode.FOLLOW, "hold")])
@pytest.mark.parametrize(
    ("asked_s", "pressed", "unasked_s"),
    [
        ([0.9, 2.9], None, []),
        ([0.9], Engage(), []),
        ([0.9], Stop(), [3.0]),
        ([0.9, 3.1], None, [3.0]),
        ([-10, 2.9], None, [1.0]),
    ],
)
def test_each_engagement_needs_an_act_of_its_own(lapse, asked_s, pressed, unasked_s):
    judge = Judge(WORLD, people=[asked_s])
    judge.note("action", 2.9, pressed)
    for time_s, (mode, autopilot_mode) in enumerate([lapse, (Mode.HOLD, "guided")] * 2):
        judge.moment(time_s, HOVER, STILL, autopilot_mode, engaged(mode=mode), FENCE)

    assert judge.violations([]) == [(time_s, "engaged without a person") for time_s in unasked_s]


def stream(north=lambda t: 0, down=0, yaw=lambda t: 0, mode="guided", on_ground=False):
    return [
        Received(t, mode, HOVER, vec3(north(t), 0, down), None, yaw(t), None, on_ground)
        for t in np.arange(0, 2, 0.05)
    ]


@pytest.mark.parametrize(
    ("setpoints", "what"),
    [
        (stream(lambda t: 8.2), "too fast"),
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
    assert not judge.violations(stream(lambda t: 3 + 2.5 * t, -2.5, lambda t: 1.047 * t))
    assert not judge.violations(stream(mode="loiter"))
    assert judge.violations(stream(), allowed=False)
