"""Accuracy on real footage. Each floor is a little under what was measured when it was set."""

from functools import partial
from itertools import islice

import numpy as np
import pytest

from bench import tracking
from bench.clips import load_clips
from bench.tracking import Entrant, claims_when_gone, ours, race, tapped
from onboard.files.video import VideoReader
from onboard.tracking.tracker import Tracker
from onboard.vision.image import Box

SHORT = "BMX3", "Gull1", "Surfing06", "Crossing", "Man", "car16_1", "wakeboard7", "S0601"


@pytest.fixture(scope="module")
def clips(data):
    return [clip for clip in load_clips(data) if clip.folder.name.endswith(SHORT)]


def test_accuracy_from_a_box_and_from_a_tap(clips):
    entrants = {"box": Entrant(partial(ours, None)), "tap": Entrant(partial(tapped, None))}
    races = [race(clip, entrants) for clip in clips]
    box, tap = ([each[name].score for each in races] for name in entrants)
    assert len(box) == len(SHORT)
    assert np.mean([each.auc for each in box]) > 0.66
    assert np.mean([each.false_lock for each in box]) < 0.02
    assert np.mean([each.reported for each in box]) > 0.9
    assert np.mean([each.sure for each in box]) > 0.5
    assert np.mean([each.sure_and_wrong for each in box]) < 0.005
    assert np.mean([each.auc for each in tap]) > 0.58
    assert np.mean([each.false_lock for each in tap]) < 0.02


def test_a_subject_that_is_gone_is_not_claimed(clips, monkeypatch):
    monkeypatch.setattr(tracking, "GONE_FRAMES", 40)
    cuts = zip(clips, clips[3:] + clips[:3], strict=True)
    assert np.mean([claims_when_gone(*cut, [partial(ours, None)]) for cut in cuts]) < 0.02


def test_a_passer_by_in_white_does_not_carry_off_the_box_of_someone_in_blue(data):
    folder, start = data / "clips/uav123_person9", 110
    truth = np.loadtxt(folder / "groundtruth.txt", delimiter=",")[start:]
    frames = (image for i, (_, image) in enumerate(VideoReader(folder / "video.mp4")) if i >= start)
    tracker = Tracker(next(frames), truth[0])
    results = [tracker.update(image, dt_s=0.1) for image in frames]
    wrong = [
        result.state == "tracking" and not result.box.overlap(Box(*box))
        for result, box in zip(results, truth[1:], strict=True)
    ]
    assert sum(wrong) <= 10
    assert results[-1].box.overlap(Box(*truth[-1])) > 0.3


def test_a_car_that_comes_out_from_behind_a_lamp_is_preferred_to_its_like_in_the_next_lane(data):
    folder = data / "clips/uavdt_S1606"
    frames = (image for _, image in islice(VideoReader(folder / "video.mp4"), 200))
    truth = np.loadtxt(folder / "groundtruth.txt", delimiter=",")
    tracker = Tracker(next(frames), truth[0])
    *_, last = map(tracker.update, frames)
    assert last.state == "tracking"
    assert last.box.overlap(Box(*truth[199])) > 0.5
