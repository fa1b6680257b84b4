import cv2
import numpy as np
import pytest

from bench.mover_scores import Tally, emptied, rows_of
from onboard import MotionDetector
from onboard.detection.kalman_track import StatusSettings
from onboard.detection.multi_tracker import MultiTrackerSettings
from onboard.detection.settings import DetectorTuning
from onboard.errors import InputError
from onboard.vision.image import Box
from onboard_sim.camera import Camera
from onboard_sim.rail import trailing
from onboard_sim.scenario import load_scenario
from onboard_sim.world import World
from tests.tracking.scene import HEIGHT, WIDTH, Scene, box_around, sprite

either_camera = pytest.mark.parametrize("fixed", [False, True])


def watch(frames, fixed=False, fps=30):
    detector = MotionDetector(fixed)
    return [detector.update(frame, index / fps) for index, frame in enumerate(frames)]


def numbers(seen):
    return {mover.id for movers in seen for mover in movers}


@pytest.mark.parametrize("fps", [10, 30, 60])
@pytest.mark.parametrize("form", [None, cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2BGRA])
def test_a_mover_under_a_panning_camera_gets_one_box_and_its_speed_over_the_ground(fps, form):
    scene, times_s = Scene(), np.arange(3 * fps) / fps
    scene.subject = sprite(0, (150, 180, 240))
    boxes = [box_around(100 + 60 * t, 160) for t in times_s]
    frames = [scene.frame(b, pan=(round(30 * t), 0)) for b, t in zip(boxes, times_s, strict=True)]
    seen = watch([f if form is None else cv2.cvtColor(f, form) for f in frames], fps=fps)[fps:]
    assert {len(movers) for movers in seen} == {1}
    assert len(numbers(seen)) == 1
    assert np.median([m.box.overlap(b) for (m,), b in zip(seen, boxes[fps:], strict=True)]) > 0.6
    velocity = np.mean([mover.velocity_px_per_s for (mover,) in seen], axis=0)
    assert velocity == pytest.approx((90, 0), abs=8)


@either_camera
def test_a_still_scene_stays_quiet_through_shake_and_changes_of_exposure(fixed):
    scene, rng = Scene(), np.random.default_rng(1)
    post = box_around(200, 150)
    frames = []
    for index in range(90):
        x, y = rng.integers(-3, 4, 2)
        frame = scene.frame(post._replace(x=post.x - x, y=post.y - y), pan=(x, y))
        frames.append(cv2.convertScaleAbs(frame, alpha=(1, 1.3, 0.7)[index // 30]))
    assert not numbers(watch(frames, fixed))


def test_a_hovering_camera_may_drift_slowly():
    picture = Scene().frame(box_around(200, 150), box_around(300, 90))
    frames = (
        cv2.warpAffine(
            picture, np.array([[1, 0, 0.08 * i], [0, 1, 0]]), (WIDTH, HEIGHT), borderMode=1
        )
        for i in range(150)
    )
    assert not numbers(watch(frames, fixed=True))


@either_camera
def test_a_plain_mover_on_ground_with_no_corners_is_found(fixed):
    frames = [np.full((240, 320), 90, np.uint8) for _ in range(40)]
    for index, frame in enumerate(frames):
        cv2.circle(frame, (40 + 4 * index, 120), 9, 220, -1)
    (mover,) = watch(frames, fixed)[-1]
    assert mover.box.centre == pytest.approx((196, 120), abs=4)


@either_camera
def test_after_a_cut_or_a_new_size_it_starts_afresh_with_new_numbers(fixed):
    scene, detector, seen = Scene(), MotionDetector(fixed), []
    for change in (lambda f: f, lambda f: 255 - f, lambda f: cv2.resize(f, (333, 251))):
        frames = (change(scene.frame(box_around(80 + 5 * i, 160))) for i in range(40))
        seen.append(numbers([detector.update(frame) for frame in frames][25:]))
    assert [len(each) for each in seen] == [1, 1, 1]
    assert len(set.union(*seen)) == 3


@either_camera
def test_a_flash_of_two_frames_is_no_mover(fixed):
    scene = Scene()
    frames = [scene.frame(*[box_around(10 * i, 160)][: i in (20, 21)]) for i in range(40)]
    assert not numbers(watch(frames, fixed))


@either_camera
@pytest.mark.parametrize("step_px", [0.3, 14])
def test_slow_and_fast_movers_are_both_found(fixed, step_px):
    scene = Scene()
    boxes = [box_around(30 + step_px * i, 160, 16, 20) for i in range(int(min(420 / step_px, 120)))]
    (mover,) = watch([scene.frame(), *(scene.frame(box) for box in boxes)], fixed)[-1]
    assert mover.box.overlap(boxes[-1]) > 0.4


def test_numbers_survive_a_crossing():
    scene, blue = Scene(), sprite(5, (220, 120, 40))
    pairs = [(box_around(80 + 4 * i, 160), box_around(400 - 4 * i, 172)) for i in range(80)]
    seen = watch([scene.frame(red, other=(other, blue)) for red, other in pairs], fixed=True)
    before, after = (sorted(seen[i], key=lambda mover: mover.box.x) for i in (20, 79))
    assert len(before) == 2
    assert [mover.id for mover in before] == [mover.id for mover in reversed(after)]


def test_a_mover_coasts_through_a_short_hiding():
    scene = Scene()
    frames = [
        scene.frame(*[box_around(60 + 4 * i, 160)][: not (i < 3 or 40 <= i < 52)])
        for i in range(70)
    ]
    seen = watch(frames, fixed=True)
    assert (len(seen[39]), len(seen[50]), len(seen[69]), len(numbers(seen))) == (1, 0, 1, 1)


def test_what_leaves_its_first_place_leaves_no_ghost():
    scene = Scene()
    boxes = [box_around(100 + 5 * max(i - 60, 0), 160) for i in range(100)]
    (mover,) = watch([scene.frame(box) for box in boxes], fixed=True)[-1]
    assert mover.box.overlap(boxes[-1]) > 0.7


def test_the_mask_and_the_box_leave_out_the_shadow():
    scene, detector = Scene(), MotionDetector(fixed_camera=True)
    for index in range(50):
        box = box_around(60 + 5 * index, 160)
        frame = scene.frame(box) if index else scene.frame()
        shadow = np.s_[box.y + 25 : box.y + box.h, box.x + box.w : box.x + box.w + 40]
        frame[shadow] = frame[shadow] * (0.6 if index else 1)
        movers = detector.update(frame)
    mask = detector.mask()
    assert mask[box.y : box.y + box.h, box.x : box.x + box.w].mean() > 0.9 * 255
    assert mask[shadow].mean() < 0.1 * 255
    assert movers[0].box.overlap(box) > 0.75


@pytest.mark.parametrize("first_mask", [0, 10, 11])
def test_a_mask_is_of_the_frame_as_it_was_given_though_it_is_then_drawn_on(first_mask):
    scene, detectors = Scene(), (MotionDetector(), MotionDetector())
    for index in range(20):
        frame = scene.frame(box_around(60 + 2 * index, 160))
        copy = frame.copy()
        detectors[0].update(frame)
        detectors[1].update(copy)
        copy[100:220] = 255
        if index >= first_mask:
            assert np.array_equal(mask := detectors[0].mask(), detectors[1].mask())
    assert mask.any()


def test_two_hundred_movers_are_followed_at_once():
    rng = np.random.default_rng(0)
    ground = cv2.resize(Scene().frame(), (1280, 720))
    detector, colours = MotionDetector(fixed_camera=True), rng.integers(170, 256, (200, 3))
    for index in range(40):
        frame = ground.copy()
        lefts = [90 + n % 20 * 56 + index * (2, -1, 1, -2)[n // 20 % 4] for n in range(200)]
        boxes = [Box(left, 20 + n // 20 * 68, 12, 22) for n, left in enumerate(lefts)]
        for box, colour in zip(boxes if index else (), colours, strict=False):
            frame[box.y : box.y + box.h, box.x : box.x + box.w] = colour
        movers = detector.update(frame)
    assert len(movers) == 200
    assert all(max(mover.box.overlap(box) for mover in movers) > 0.5 for box in boxes)


@either_camera
@pytest.mark.parametrize("shape", [(32, 32), (33, 2000, 3), (1500, 40, 1), (97, 131, 4)])
def test_any_frames_of_any_shape_give_finite_boxes(fixed, shape):
    rng, detector = np.random.default_rng(0), MotionDetector(fixed)
    frame = rng.integers(0, 256, shape, np.uint8)
    for time_s in rng.normal(np.arange(40) / 30, 0.03):
        frame = np.roll(frame, rng.integers(-2, 3), axis=0)
        y, x = rng.integers(shape[:2])
        frame[y : y + 20, x : x + 20] = rng.integers(256)
        assert np.isfinite(rows_of(detector.update(frame, time_s))).all()
        assert detector.mask().shape == shape[:2]


def test_a_setting_changes_one_detector_and_no_other():
    patient = DetectorTuning(tracks=MultiTrackerSettings(status=StatusSettings(confirm_hits=20)))
    scene, detectors = Scene(), (MotionDetector(True, settings=patient), MotionDetector(True))
    frames = [scene.frame(), *(scene.frame(box_around(60 + 5 * i, 160)) for i in range(30))]

    late, soon = ([len(detector.update(f)) for f in frames].index(1) for detector in detectors)

    assert (late, soon) == (20, 3)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="float64"):
        MotionDetector().update(np.zeros((90, 160)))
    with pytest.raises(InputError, match="nan"):
        MotionDetector().update(np.zeros((90, 160), np.uint8), float("nan"))


@pytest.mark.parametrize("anyone", [True, False])
def test_among_trees_and_buildings_only_movers_are_found(anyone):
    flown = World(load_scenario("cyclist"), 7)
    world = flown if anyone else emptied(flown)
    camera, detector, tally = Camera(world), MotionDetector(), Tally(world)
    for time_s in 20 + np.arange(150) / 30:
        shot = camera.shoot(time_s, lambda at_s: trailing(flown, at_s))
        movers = detector.update(shot.image, time_s)
        if time_s > 20.5:
            tally.add(rows_of(movers), shot.seen, time_s)
    if anyone:
        assert sum(tally.found) > 0.85 * len(tally.found) > 100
        assert np.mean(tally.verdicts) > 0.9
    else:
        assert not tally.verdicts
