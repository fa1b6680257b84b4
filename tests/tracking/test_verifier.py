import cv2
import numpy as np
import pytest

from onboard.tracking.tracker import Expected, Tracker
from onboard.vision.camera_motion import NO_POINTS, CameraMotion
from tests.tracking.scene import Scene, box_around, sprite


def walking(i):
    return box_around(80 + 3 * i, 160)


def test_a_plain_subject_is_held_with_high_confidence():
    scene = Scene()
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    assert min(tracker.update(scene.frame(walking(i))).confidence for i in range(1, 90)) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_clutter_of_the_subjects_colours_is_not_claimed_after_a_cut(seed):
    scene = Scene(seed)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 30):
        tracker.update(scene.frame(walking(i)))
    rng = np.random.default_rng(seed)
    clutter = np.full((40, 60, 3), (150, 140, 130), np.uint8)
    clutter[rng.random((40, 60)) < 0.25] = 50, 60, 210
    elsewhere = cv2.resize(clutter, scene.frame().shape[1::-1])
    assert "tracking" not in {tracker.update(elsewhere).state for _ in range(90)}


def test_a_subject_that_shrinks_to_a_speck_is_lost():
    scene = Scene(1)
    boxes = [box_around(100 + i, 160, *[max(30 * 0.98**i, 4)] * 2) for i in range(170)]
    tracker = Tracker(scene.frame(boxes[0]), boxes[0])
    states = [tracker.update(scene.frame(box)).state for box in boxes[1:]]
    assert set(states[:55]) == {"tracking"}
    assert states[-1] == "lost"


@pytest.mark.parametrize("seed", range(3))
def test_a_post_that_the_subject_vanishes_behind_is_not_followed(seed):
    """The post has the subject's own colour, and stood there all along."""
    scene, post = Scene(seed), (walking(50), sprite(seed + 50))
    tracker = Tracker(scene.frame(walking(0), other=post), walking(0))
    results = [tracker.update(scene.frame(walking(min(i, 50)), other=post)) for i in range(1, 160)]
    assert {result.state for result in results[:35]} == {"tracking"}
    assert "tracking" not in {result.state for result in results[90:]}


def test_a_subject_that_stops_is_not_taken_for_scenery():
    scene = Scene(2)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    states = {tracker.update(scene.frame(walking(min(i, 50)))).state for i in range(1, 160)}
    assert states == {"tracking"}


def test_the_box_keeps_to_the_subjects_size_in_metres():
    """At a steady range, all but a sliver of the subject fades into the ground."""
    scene = Scene(3)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 100):
        share = np.interp(i, (20, 80), (1, 0.4))
        shown = box_around(*walking(i).centre, 28 * share, 40 * share)
        result = tracker.update(scene.frame(shown), expected=Expected(walking(i), 30, 24.0))
    assert result.box.overlap(walking(99)) > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_trunk_is_not_followed_though_parallax_makes_it_seem_to_move(seed):
    """The camera's motion is that of the treetops, and is out by a pixel a frame for the ground."""
    scene, trunk = Scene(seed), (walking(50), sprite(seed + 50))
    treetops = CameraMotion(
        np.array([[1, 0, 0], [0, 1, 1.0], [0, 0, 1]]), NO_POINTS, NO_POINTS, (0, 0)
    )
    tracker = Tracker(scene.frame(walking(0), other=trunk), walking(0))
    frames = (scene.frame(walking(min(i, 50)), other=trunk) for i in range(1, 120))
    states = [tracker.update(frame, motion=treetops).state for frame in frames]
    assert set(states[:35]) == {"tracking"}
    assert "tracking" not in states[62:]


def test_a_twin_riding_just_ahead_does_not_make_the_subject_scenery():
    scene, frames = Scene(4), range(110)
    shots = (scene.frame(walking(i), walking(i + 20)) for i in frames)
    tracker = Tracker(next(shots), walking(0))
    assert {tracker.update(shot).state for shot in shots} == {"tracking"}


def test_the_box_does_not_stretch_faster_than_a_subject_could():
    """As when its far end catches on the ground."""
    scene = Scene(3)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 90):
        shown = box_around(*walking(i).centre, 28, np.interp(i, (60, 85), (40, 70)))
        result = tracker.update(scene.frame(shown), expected=Expected(walking(i), 30, 24.0))
    assert result.box.h < 52


@pytest.mark.parametrize("likeness", [0.58, 0.6, 0.62, 0.64])
def test_a_box_that_stops_dead_on_a_doubtful_match_is_given_up(likeness):
    """What it sticks on has just come into sight, so no earlier frame shows it."""
    scene = Scene(5)
    looks = cv2.addWeighted(scene.subject, likeness, sprite(55, (60, 70, 150)), 1 - likeness, 0)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 70):
        frame = scene.frame(walking(i)) if i < 40 else scene.frame(other=(walking(40), looks))
        result = tracker.update(frame, expected=Expected(walking(i), 60, 24.0))
    assert result.state != "tracking" or result.confidence > 0.7


@pytest.mark.parametrize("likeness", [0.6, 0.62, 0.64])
def test_a_subject_that_changes_its_looks_goes_on_and_stops_later_is_kept(likeness):
    scene = Scene(5)
    looks = cv2.addWeighted(scene.subject, likeness, sprite(55, (60, 70, 150)), 1 - likeness, 0)
    tracker = Tracker(scene.frame(walking(0)), walking(0))
    for i in range(1, 130):
        box = walking(min(i, 90))
        frame = scene.frame(box) if i < 40 else scene.frame(other=(box, looks))
        result = tracker.update(frame, expected=Expected(box, 60, 24.0))
        assert i < 60 or result.state == "tracking"
