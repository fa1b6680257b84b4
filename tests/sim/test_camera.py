"""The pictures agree with their truth, and carry each of the standard conditions."""

from functools import partial
from itertools import islice
from math import degrees, radians

import cv2
import numpy as np
import pytest

from onboard.geometry.frames import rotation_from_euler, vec3
from onboard_sim.camera import Camera, CameraConditions
from onboard_sim.rail import RailPose, trailing
from onboard_sim.render import cards
from onboard_sim.scenario import load_scenario
from onboard_sim.textures import card_textures
from onboard_sim.world import World

BARE = {"trees_per_hectare": 0, "buildings_per_hectare": 0, "other_movers": 0}
GREY = np.full((129, 129, 3), 128, np.uint8)
SPOTS = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (321, 321, 3), "u1"), (0, 0), 2)
SPOTS = cv2.normalize(SPOTS, None, 0, 200, cv2.NORM_MINMAX)


def world(name, seed=0, **changes):
    return World(load_scenario(name).model_copy(update=changes), seed)


def moving(north_m=0.0, yaw_rad=0.0, pitch_rad=0.0, north_mps=0.0, yaw_radps=0.0):
    def pose_at(time_s):
        body = rotation_from_euler(0, pitch_rad, yaw_rad + yaw_radps * time_s)
        return RailPose(vec3(north_m + north_mps * time_s, 0, -20), body, None)

    return pose_at


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def followed(before, after, points_px, guesses_px):
    found, _, _ = cv2.calcOpticalFlowPyrLK(
        grey(before),
        grey(after),
        np.float32(points_px),
        np.float32(guesses_px),
        winSize=(31, 31),
        maxLevel=2,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return found.reshape(-1, 2)


def opencv_pixels(camera, pose, points_ned_m):
    optics, (*ned_from_cam, eye_m) = camera.optics, camera.view(0.0, pose)[0]
    matrix = np.array([[optics.focal_px, 0, optics.cx], [0, optics.focal_px, optics.cy], [0, 0, 1]])
    in_cam, none = (points_ned_m - eye_m) @ np.array(ned_from_cam), np.zeros(3)
    distortion = np.array([optics.k1, optics.k2, 0, 0])
    return cv2.projectPoints(in_cam, none, none, matrix, distortion)[0].reshape(-1, 2)


@pytest.mark.parametrize("slope", [0, 0.15])
def test_the_ground_moves_as_opencvs_camera_model_says(slope):
    hill = world("walker", slope=slope, **BARE)
    camera = Camera(hill, photo=SPOTS, photo_texel_m=0.05)
    here = moving(0, hill.start_yaw_rad, -0.1)
    there = moving(1.0, hill.start_yaw_rad + 0.04, -0.12)
    ahead_m, right_m = np.meshgrid([14, 18, 21, 29, 33], [-14, -9, -4, 4, 9, 14])
    places_m = (ahead_m + 1j * right_m).ravel() * np.exp(1j * hill.start_yaw_rad)
    north_m, east_m = places_m.real, places_m.imag
    points_m = np.column_stack([north_m, east_m, hill.ground.downs_m(north_m, east_m)])
    before_px, after_px = (opencv_pixels(camera, pose, points_m) for pose in (here, there))

    pictures = [camera.shoot(0.0, pose).image for pose in (here, there)]

    misses_px = followed(*pictures, before_px, after_px + 2) - after_px
    assert np.abs(after_px - before_px).max() > 30
    assert np.median(np.hypot(*misses_px.T)) < 0.25


@pytest.mark.parametrize(("name", "wide_deg"), [("walker", 90), ("car", 66)])
def test_the_calibration_is_near_the_lens_but_not_the_lens(name, wide_deg):
    camera = Camera(world(name))

    assert camera.calibration.hfov_deg == pytest.approx(wide_deg, abs=0.5)
    assert camera.calibration.fx != camera.optics.focal_px


def test_a_turn_skews_and_smears_the_picture():
    camera = Camera(world("walker", **BARE), CameraConditions(0.0), SPOTS, 0.04)
    rate_radps, points_px = 1.5, np.array([[640.0, 250.0], [640.0, 650.0]])
    still, turning = (
        camera.shoot(0.0, moving(pitch_rad=-0.2, yaw_radps=rate)).image for rate in (0, rate_radps)
    )

    shifts_px = (followed(still, turning, points_px, points_px) - points_px)[:, 0]

    focal_px, tilt_rad = camera.optics.focal_px, radians(32) + 0.2
    rows = points_px[:, 1] - 360
    sweep_px_per_s = -rate_radps * (focal_px * np.cos(tilt_rad) - rows * np.sin(tilt_rad))
    assert shifts_px == pytest.approx(sweep_px_per_s * 0.02 * rows / 720, abs=0.4)
    edges = [cv2.Sobel(grey(p)[150:300, 500:800], cv2.CV_32F, 1, 0).std() for p in (still, turning)]
    assert edges[1] < 0.75 * edges[0]


def test_there_is_fresh_noise_and_the_exposure_changes():
    camera = Camera(world("walker", **BARE), photo=GREY)

    patches = [camera.shoot(t, moving()).image[600:, :300].astype(float) for t in range(0, 60, 4)]

    assert patches[0].std() == pytest.approx(2.5, abs=0.2)
    assert abs(np.corrcoef(patches[0].ravel(), patches[1].ravel())[0, 1]) < 0.05
    assert np.ptp([patch.mean() for patch in patches]) > 20


def test_the_horizon_and_the_sky_are_drawn():
    image = Camera(world("walker")).shoot(0.0, moving(pitch_rad=0.6)).image

    (sky_blue, _, sky_red), (blue, green, _) = (image[row].mean(axis=0) for row in (20, 700))
    assert sky_blue > sky_red + 40
    assert green > blue + 20


def test_frames_come_late_and_unevenly_from_a_crooked_mount():
    exposed_s, arrived_s = np.array(list(islice(Camera(world("car")).timetable(), 3000))).T
    short = [world("walker", seed, duration_s=1) for seed in range(60)]
    mounts_deg = np.array([Camera(drawn).mount_deg for drawn in short])

    assert np.diff(exposed_s) == pytest.approx(1 / 30)
    assert np.mean(arrived_s - exposed_s) == pytest.approx(0.08, abs=0.001)
    assert np.std(arrived_s - exposed_s) == pytest.approx(0.01, abs=0.001)
    assert mounts_deg.mean(axis=0) == pytest.approx((0, -32, 0), abs=0.4)
    assert mounts_deg.std(axis=0) == pytest.approx(1, abs=0.3)
    forward = Camera(short[0]).view(0.0, moving())[0, :3, 2]
    assert degrees(np.arcsin(-forward[2])) == pytest.approx(mounts_deg[0, 1])


@pytest.mark.parametrize("name", ["walker", "cyclist", "car"])
def test_the_true_box_fits_the_subjects_pixels_from_any_side(name):
    drawn = world(name, **BARE)
    camera = Camera(drawn, photo=np.full_like(GREY, (0, 240, 0)))
    for bearing_rad in (0, 1.3, 3, 4):
        shot = camera.shoot(2.0, partial(trailing, drawn, bearing_rad=bearing_rad))

        # Neither the green ground nor a shadow on it has any blue or red.
        x, y, w, h = shot.seen[0].box
        patch = shot.image[round(y) - 8 : round(y + h) + 8, round(x) - 8 : round(x + w) + 8]
        found = cv2.boundingRect(np.uint8(patch[..., 0].astype(int) + patch[..., 2] > 26))
        assert found == pytest.approx((8, 8, w, h), abs=3)
        assert shot.seen[0].visible > 0.99


@pytest.mark.parametrize("seed", [0, 1])
def test_trees_hide_the_subject_for_three_seconds_while_its_double_shows(seed):
    drawn = world("occlusion", seed)
    camera = Camera(drawn)

    shots = [camera.shoot(t, partial(trailing, drawn)) for t in np.arange(31, 37, 0.2)]

    hidden = [shot for shot in shots if shot.seen[0].visible < 0.25]
    assert 2.8 <= 0.2 * len(hidden) <= 3.6
    subject, double = hidden[len(hidden) // 2].seen[:2]
    assert (double.mover, subject.visible) == (1, pytest.approx(0, abs=0.02))
    assert double.visible > 0.9
    assert abs(double.box.x - subject.box.x) < 150
    assert drawn.movers[1].palette == pytest.approx(drawn.subject.palette, rel=0.1)


def test_a_wall_seen_edge_on_stays_within_its_corners():
    rng, card = np.random.default_rng(0), np.zeros((1, cards.COLUMNS))
    card[0, cards.TINT : cards.TINT + 3] = 1
    for _ in range(300):
        sliver_px = np.array([(100, 20), (100, 20), (130, 90), (130, 90)]) + rng.normal(
            0, 1, (4, 2)
        )
        canvas = np.zeros((128, 256), np.uint32)

        cards.draw_cards(canvas, np.array([[0, 30, *sliver_px.ravel()]]), card, card_textures())

        assert not canvas[:, :90].any() and not canvas[:, 140:].any()
