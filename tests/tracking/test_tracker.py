import cv2
import numpy as np
import pytest

import onboard
from onboard.errors import InputError
from onboard.tracking.settings import TrackerTuning, VerifierTuning
from onboard.vision.image import Box
from onboard_sim.flight import Flight
from tests.tracking.scene import HEIGHT, WIDTH, Scene, box_around, sprite


def overlaps(frames, boxes):
    """Zero for a frame that is not called tracking."""
    frames = iter(frames)
    tracker = onboard.Tracker(next(frames), boxes[0])
    results = [tracker.update(frame) for frame in frames]
    return [
        r.box.overlap(b) * (r.state == "tracking") for r, b in zip(results, boxes[1:], strict=True)
    ]


def borrowed(frames):
    """One buffer, overwritten for each frame, as a camera's is."""
    buffer = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    for frame in frames:
        buffer[:] = frame
        yield buffer


FORMATS = {
    "bgr": lambda image: image,
    "bgrx": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
    "grey": lambda image: image[..., 2].copy(),
    "one channel": lambda image: image[..., 2:],
    "strided": lambda image: image[..., ::-1],
}
CURVE = [box_around(100 + 5 * i, 160 + 60 * np.sin(i / 8)) for i in range(50)]


@pytest.mark.parametrize("form", FORMATS)
def test_follows_in_every_pixel_format(form):
    scene = Scene()
    assert min(overlaps((FORMATS[form](scene.frame(box)) for box in CURVE), CURVE)) > 0.7


def test_keeps_no_reference_to_a_frame():
    scene = Scene()
    frames = [scene.frame(box) for box in CURVE]
    assert overlaps(borrowed(frames), CURVE) == overlaps(frames, CURVE)


@pytest.mark.parametrize("side", [8, 20, 160])
def test_follows_subjects_from_8_px_to_half_the_frame(side):
    scene = Scene(side)
    boxes = [box_around(150 + 2 * i, 150 + i / 2, side, side) for i in range(50)]
    assert min(overlaps(map(scene.frame, boxes), boxes)) > 0.55


@pytest.mark.parametrize("growth", [(3, 3), (0.4, 0.4), (2, 1)])
def test_the_box_follows_size_and_shape(growth):
    scene = Scene(1)
    sizes = [40 * np.power(growth, i / 79) for i in range(80)]
    boxes = [box_around(150 + 2 * i, 160, *size) for i, size in enumerate(sizes)]
    assert min(overlaps(map(scene.frame, boxes), boxes)) > 0.65


def test_a_jolt_of_three_box_widths_does_not_break_the_lock():
    scene = Scene(2)
    pans = [(0, 0)] * 5 + [(60, -20)] * 5
    boxes = [box_around(240 + i - x, 160 - y, 20, 20) for i, (x, y) in enumerate(pans)]
    frames = (scene.frame(box, pan=pan) for box, pan in zip(boxes, pans, strict=True))
    assert min(overlaps(frames, boxes)) > 0.7


def test_frames_that_arrive_in_pairs_do_not_break_the_lock():
    scene = Scene()
    tracker = onboard.Tracker(scene.frame(CURVE[0]), CURVE[0])
    for i, box in enumerate(CURVE[1:]):
        result = tracker.update(scene.frame(box), dt_s=(0.0005, 0.033, 0.033, 0.066)[i % 4])
        assert result.state == "tracking"
        assert result.box.overlap(box) > 0.7


def test_a_still_subject_does_not_drift():
    scene, boxes = Scene(3), [box_around(240, 160)] * 300
    assert min(overlaps(map(scene.frame, boxes), boxes)) > 0.8


@pytest.mark.parametrize("gap_px", [2, 8])
def test_a_still_subject_is_not_carried_off_by_what_passes_as_it_is_selected(gap_px):
    scene, boxes = Scene(5), [box_around(240, 160)] * 30
    passing = (box_around(268 + gap_px, 130 + 3 * i) for i in range(30))
    frames = (scene.frame(boxes[0], other=(box, sprite(6, (200, 190, 60)))) for box in passing)
    assert min(overlaps(frames, boxes)) > 0.7


def test_follows_over_ground_with_no_corners():
    frames = [np.full((HEIGHT, WIDTH), 90, np.uint8) for _ in CURVE]
    for frame, (x, y, w, h) in zip(frames, CURVE, strict=True):
        frame[y : y + h, x : x + w] = 200
    assert min(overlaps(frames, CURVE)) > 0.7


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((10, 10, 0, 20), "no area"),
        ((10, 10, 20, -5), "no area"),
        ((10, np.nan, 20, 20), "no area"),
        ((WIDTH, 10, 20, 20), "outside the 480×320 frame"),
        ((-30, 10, 20, 20), "outside"),
        ((10, 10, 20), "four numbers"),
        (None, "four numbers"),
    ],
)
def test_a_bad_box_is_refused_with_its_cause(box, cause):
    with pytest.raises(InputError, match=cause):
        onboard.Tracker(Scene().frame(), box)


def test_a_bad_frame_is_refused_and_tracking_goes_on():
    frame = Scene().frame(CURVE[0])
    tracker = onboard.Tracker(frame, CURVE[0])
    for bad in (None, frame.astype(np.float32), frame[:100]):
        with pytest.raises(InputError):
            tracker.update(bad)
    assert tracker.update(frame).box.overlap(CURVE[0]) > 0.9


def test_a_thousand_selections_of_any_size_stay_where_they_were_put():
    rng = np.random.default_rng(0)
    frame = cv2.GaussianBlur(rng.integers(0, 256, (120, 160, 3), np.uint8), (0, 0), 1)
    odd = [(5, 5, 1, 1), (0.5, 0.25, 0.1, 90.5), (-20, -20, 400, 400), (159.5, 119.5, 9, 9)]
    drawn = [(*rng.uniform(0, (159, 119)), *np.exp(rng.uniform(0, 5.5, 2))) for _ in range(1000)]
    for index, box in enumerate(odd + drawn):
        tracker = onboard.Tracker(frame, box)
        if index < 200:
            result = tracker.update(frame)
            assert result.box.overlap(Box(*box)) > 0
            assert 0 <= result.confidence <= 1


def test_tuning_belongs_to_one_tracker():
    scene = Scene()
    first, second = map(scene.frame, CURVE[:2])
    fussy = onboard.Tracker(
        first, CURVE[0], tuning=TrackerTuning(verifier=VerifierTuning(hold_score=9))
    )
    usual = onboard.Tracker(first, CURVE[0])
    assert [each.update(second).state for each in (fussy, usual)] == ["coasting", "tracking"]


def test_a_cyclists_shadow_stays_out_of_the_box():
    flight, overlap = Flight("cyclist", seed=1).run_until(25), []
    flight.watchers.append(
        lambda frame, seen: overlap.append(seen.box.overlap(flight.truth_of(frame).seen[0].box))
    )
    flight.run_until(28)
    assert np.median(overlap) > 0.55
