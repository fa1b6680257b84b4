import cv2
import numpy as np
import pytest

from onboard.detection.mover import Mover
from onboard.tracking.tracker import Expected, Tracker
from tests.tracking.scene import HEIGHT, WIDTH, Scene, box_around, sprite


def walking(i):
    return box_around(80 + 3 * i, 160)


def settled(scene, **arguments):
    """A tracker that has followed `walking` for 30 frames."""
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 30):
        assert tracker.update(scene.frame(walking(i)), **arguments).state == "tracking"
    return tracker


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_a_removed_subject_is_doubted_at_once_and_lost_after_a_second(fps):
    scene = Scene(fps)
    tracker = settled(scene, dt_s=1 / fps)
    results = [tracker.update(scene.frame(), dt_s=1 / fps) for _ in range(2 * fps)]
    assert {result.state for result in results[: fps - 1]} == {"coasting"}
    assert {result.state for result in results[fps:]} == {"lost"}
    assert max(result.confidence for result in results) < 0.5


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_is_never_tracked(level):
    tracker = settled(Scene())
    blank = np.full((HEIGHT, WIDTH, 3), level, np.uint8)
    assert "tracking" not in {tracker.update(blank).state for _ in range(40)}


def test_a_selection_of_nothing_is_not_called_tracking():
    blank = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    assert Tracker(blank, walking(0)).update(blank).state != "tracking"


@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_a_subject_that_leaves_by_an_edge_is_lost_and_found_on_its_return(way):
    scene = Scene(5)
    steps = (WIDTH if way[0] else HEIGHT) // 2 // 6 + 12
    path = [
        box_around(WIDTH / 2 + 6 * i * way[0], HEIGHT / 2 + 6 * i * way[1]) for i in range(steps)
    ]
    tracker = Tracker(scene.frame(path[0]), path[0])
    states = [tracker.update(scene.frame(box)).state for box in path + path[-1:] * 30]
    assert "tracking" not in states[steps - 5 :]
    assert states[-1] == "lost"
    *_, result = (tracker.update(scene.frame(box)) for box in reversed(path))
    assert result.state == "tracking"
    assert result.box.overlap(path[0]) > 0.6


def test_the_box_coasts_on_with_a_hidden_subject():
    scene = Scene()
    tracker = settled(scene)
    *_, result = (tracker.update(scene.frame()) for _ in range(10))
    assert result.box.overlap(walking(39)) > 0.5


def test_a_subject_far_from_where_it_vanished_is_confirmed_before_it_is_trusted():
    scene, far = Scene(6), box_around(400, 60)
    tracker = settled(scene)
    for _ in range(60):
        tracker.update(scene.frame())
    results = [tracker.update(scene.frame(far)) for _ in range(30)]
    assert "tracking" not in {result.state for result in results[:3]}
    assert results[-1].state == "tracking"
    assert results[-1].box.overlap(far) > 0.6


def test_something_else_in_its_place_is_not_taken_for_it():
    scene, other = Scene(7), sprite(99, (210, 190, 60))
    tracker = settled(scene)
    for _ in range(10):
        tracker.update(scene.frame())
    states = {tracker.update(scene.frame(other=(walking(i), other))).state for i in range(40, 90)}
    assert "tracking" not in states


def test_a_twin_outside_the_ground_gate_is_passed_over():
    scene = Scene(8)
    tracker = settled(scene)
    for i in range(30, 100):
        twin, shown = walking(i)._replace(y=40), [walking(i)] * (i >= 90)
        result = tracker.update(scene.frame(twin, *shown), expected=Expected(walking(i), 30))
        assert result.state != "tracking" or result.box.overlap(walking(i)) > 0.5
    assert result.state == "tracking"


def test_a_twin_that_turns_up_far_from_the_subjects_course_is_made_to_wait():
    scene, twin = Scene(10), box_around(440, 30)
    tracker = settled(scene)
    for i in range(30, 100):
        shown = [twin] * (i > 65) + [walking(i)] * (i >= 90)
        result = tracker.update(scene.frame(*shown), expected=Expected(walking(i), 400))
        assert result.state != "tracking" or result.box.overlap(walking(i)) > 0.5
    assert result.state == "tracking"


@pytest.mark.parametrize("twin_step_px", [0, 3])
@pytest.mark.parametrize("with_movers", [True, False])
def test_a_twin_seen_beside_the_subject_is_never_taken_for_it(twin_step_px, with_movers):
    scene = Scene(9)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 100):
        twin, shown = (
            box_around(170 + twin_step_px * (i - 30), 70),
            [walking(i)] * (not 30 < i < 85),
        )
        movers = [Mover(number, box, 1.0) for number, box in enumerate([twin, *shown], 1)]
        result = tracker.update(scene.frame(twin, *shown), movers=movers * with_movers)
        assert result.state != "tracking" or result.box.overlap(walking(i)) > 0.5
    assert result.state == "tracking"


def test_a_fast_subject_that_turns_while_hidden_is_found_far_from_its_course():
    scene = Scene(11)
    tracker = settled(scene)
    for i in range(30, 110):
        turned = box_around(200 + i, 40 + i / 2)
        expected = Expected(box_around(170 + 4 * (i - 30), 290), 400, 30.0, speed_mps=7.0)
        result = tracker.update(scene.frame(*[turned] * (i >= 95)), expected=expected)
    assert result.state == "tracking"
    assert result.box.overlap(turned) > 0.5


@pytest.mark.parametrize("seed", range(2))
def test_a_twin_that_keeps_pace_with_a_fast_subject_is_known_when_that_hides(seed):
    scene = Scene(seed)

    def shot(i, hidden):
        """The camera follows both at 8 spans a second."""
        return scene.frame(twin, *[rider] * (not hidden), pan=(0, 390 - 9 * i))

    rider, twin = box_around(200, 160), box_around(310, 160)
    tracker, expected = Tracker(shot(0, False), rider), Expected(rider, 150, 30.0, 7.0)
    for i in range(1, 86):
        result = tracker.update(shot(i, 20 < i < 76), expected=expected)
        assert result.state != "tracking" or result.box.overlap(rider) > 0.5
    assert result.state == "tracking"


def test_a_twin_that_comes_the_other_way_is_not_taken_for_the_subject():
    scene = Scene(12)
    tracker = settled(scene)
    oncoming = (scene.frame(*[box_around(215 - 3 * i, 200)] * (i > 2)) for i in range(25))
    assert "tracking" not in {tracker.update(frame).state for frame in oncoming}


def test_in_flight_a_speck_far_from_the_course_is_not_taken_for_the_subject():
    scene, speck = Scene(13), lambda x, y: box_around(x, y, 8, 9)
    tracker = Tracker(scene.frame(speck(100, 160)), speck(100, 160))
    for i in range(1, 150):
        expected = Expected(speck(100 + i / 2, 160), 300, 8.0, 7.0)
        shown = [expected.box] * (i < 30) + [speck(120 + i / 2, 120)] * (i > 110)
        result = tracker.update(scene.frame(*shown), expected=expected)
        assert (result.state == "tracking") == (i < 30)


@pytest.mark.parametrize("seed", range(3))
def test_a_twin_at_the_subjects_elbow_is_not_taken_while_a_bush_hides_that(seed):
    scene = Scene(seed)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 80):
        box = walking(i)
        shown = [box._replace(x=box.x + 33, y=box.y - 12)] + [box] * (not 50 < i < 60)
        result = tracker.update(scene.frame(*shown), expected=Expected(box, 90, 30.0, 3.0))
        assert result.state != "tracking" or result.box.overlap(box) > 0.5
    assert result.state == "tracking"


@pytest.mark.parametrize("seed", range(3))
def test_a_twin_that_no_subject_could_have_reached_is_not_taken(seed):
    """It comes out as the subject hides, so it was never seen beside it."""
    scene = Scene(seed)
    tracker = settled(scene)
    for i in range(30, 70):
        box = walking(i)
        shown = [box._replace(y=box.y + 65)] + [box] * (i > 42)
        result = tracker.update(scene.frame(*shown), expected=Expected(box, 90, 30.0, 3.0))
        assert result.state != "tracking" or result.box.overlap(box) > 0.5
    assert result.state == "tracking"


@pytest.mark.parametrize("seed", range(3))
def test_the_place_where_the_subject_stood_is_not_taken_for_it(seed):
    """It stood before a sign of its own colour, which its box took in."""
    scene, stand = Scene(seed), box_around(200, 160)
    sign = box_around(200, 160, 40, 52), sprite(seed + 20)

    def shot(*boxes):
        behind = scene.frame(other=sign)
        for x, y, w, h in boxes:
            behind[y : y + h, x : x + w] = cv2.resize(scene.subject, (w, h))
        return behind

    tracker = Tracker(shot(stand), box_around(200, 160, 34, 46))
    for i in range(-30, 100):
        box = stand._replace(x=stand.x + 6 * max(i, 0))
        result = tracker.update(shot(*[box] * (i < 12)))
        assert i < 30 or result.state != "tracking"


@pytest.mark.parametrize("seed", range(3))
def test_a_post_far_off_is_not_taken_on_the_few_frames_in_which_it_matches_well(seed):
    scene = Scene(seed)
    tracker, post = settled(scene), sprite(seed + 20)
    likest = cv2.addWeighted(post, 0.6, scene.subject, 0.4, 0)
    for i in range(200):
        frame = scene.frame(other=(box_around(380, 60), likest if i % 40 > 36 else post))
        assert tracker.update(frame).state != "tracking"
