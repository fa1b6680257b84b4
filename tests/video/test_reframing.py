"""The level, steady cut, against the truth of where the camera looked."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from bench.reframe import Filmed, film, score
from onboard.cli.replay import app
from onboard.errors import InputError
from onboard.files.video import VideoReader
from onboard.geometry.frames import MOUNT_FROM_CAM, rotation_from_euler
from onboard.geometry.lens import Lens
from onboard.video.reframing.cut import Cut
from onboard.video.reframing.exposure import BAND_ROWS, BANDS, Exposure
from onboard.video.reframing.path import ned_from_cut, plan_path
from onboard.video.reframing.reframer import Reframer
from onboard.video.reframing.shake import find_shake
from onboard_sim.flight import Flight

VERSION_1 = Path(__file__).parents[1] / "flights" / "version1.mcap"
LENS = Lens.from_fov(320, 180, 70)
STILL = np.zeros((BANDS, 3))


def looking(roll_rad=0.0, pitch_rad=-0.5, yaw_rad=0.0):
    return rotation_from_euler(roll_rad, pitch_rad, yaw_rad) @ MOUNT_FROM_CAM


def test_a_rough_flight_is_cut_level_with_the_subject_in_the_middle(tmp_path):
    flight = Flight("walker", seed=3, boxes=True, conditions="field")
    filmed, reframer = Filmed(tmp_path, flight.camera.optics, []), Reframer(tmp_path, (90, 160))

    def watch(frame, result):
        estimator = flight.companion.pipeline.estimator
        autopilot = flight.companion.protocol.autopilot
        reframer.add(frame.index, frame.stamp_s, estimator, autopilot.poses)
        filmed.truths.append(flight.truth_of(frame))

    flight.watchers.append(watch)
    flight.run_until(30)  # A walker takes this long to show how the camera is rolled.
    figures = score(filmed, reframer.plan([None] * len(filmed.truths)))

    assert figures["horizon_deg"] < min(1.0, figures["source_horizon_deg"] / 2)
    assert figures["middle"] >= 0.95
    assert figures["filled"] == 1


def test_noise_and_vibration_that_the_attitude_misses_are_taken_from_the_picture():
    rng = np.random.default_rng(0)
    wide = Lens.from_fov(640, 480, 100)
    scene = cv2.resize(rng.integers(0, 256, (120, 160, 3), np.uint8), (640, 480))
    pixels = np.indices((180, 320))[::-1].reshape(2, -1).T
    told, images, truths = [], [], []
    for time_s in np.arange(30) / 30:
        attitude = looking(yaw_rad=0.1 * time_s)
        vibration = 0.002 * np.sin(12 * BAND_ROWS[:, None] + rng.uniform(0, 7, 3))
        truths.append(Exposure(time_s, LENS, attitude, vibration))
        seen = wide.pixels(truths[-1].rays_ned(pixels) @ looking()).astype(np.float32)
        images.append(cv2.remap(scene, seen.reshape(180, 320, 2), None, cv2.INTER_CUBIC))
        noise = Rotation.from_rotvec(rng.normal(0, 0.003, 3)).as_matrix()
        told.append(Exposure(time_s, LENS, attitude @ noise, STILL))

    def jitter(turns):
        found = [
            Exposure(t.time_s, LENS, t.ned_from_cam, r) for t, r in zip(told, turns, strict=True)
        ]
        probes = pixels[::97]
        errors = [
            a.rays_ned(probes) - b.rays_ned(probes) for a, b in zip(found, truths, strict=True)
        ]
        return np.diff(errors, 2, axis=0).std()

    assert jitter(find_shake(told, images)) < jitter([STILL] * 30) / 6


@pytest.mark.parametrize("pitch_rad", [-0.5, -np.pi / 2])
@pytest.mark.parametrize("aspect", [16 / 9, 9 / 16])
def test_the_cut_stays_in_the_picture_as_the_subject_leaves_it(aspect, pitch_rad):
    times_s = np.arange(120) / 10
    exposures = [  # It turns through south.
        Exposure(t, LENS, looking(0.15 * np.sin(2 * t), pitch_rad, 2.5 + 0.1 * t), STILL)
        for t in times_s
    ]
    subjects = np.vstack([e.rays_ned(np.array([[160 + 15 * e.time_s, 60]])) for e in exposures])

    path = plan_path(exposures, subjects, aspect)

    lenses = [Lens(2, 2, 1 / (aspect * reach), 1 / reach, 0, 0) for reach in np.exp(path[:, 2])]
    cuts = map(Cut, range(120), exposures, ned_from_cut(path), lenses)
    corners = np.array([cut.source_px([(-1, -1), (1, -1), (-1, 1), (1, 1)]) for cut in cuts])
    assert ((corners >= 0) & (corners <= (319, 179))).all()
    assert abs(np.diff(path[:, 0])).max() < 0.1


def replayed(out, size, flight=VERSION_1):
    arguments = flight, "--out", out, "--no-video", "--reframe", size
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_writes_a_film_of_the_size_asked_for(tmp_path):
    filmed = film("walker", 1, tmp_path, 1.5, photo=False)

    said = replayed(tmp_path, "90X160", filmed.path).stdout

    video = VideoReader(tmp_path / "reframed.mp4")
    assert (video.size, round(video.fps)) == ((90, 160), 30)
    assert len(filmed.truths) / 2 < sum(image.std() > 5 for _, image in video) <= len(filmed.truths)
    assert "No subject was tracked" in said and "may lean" in said


def test_a_recording_with_too_few_pictures_says_so(tmp_path):
    assert "There is no reframed.mp4" in replayed(tmp_path, "90x160").stdout


@pytest.mark.parametrize("size", ["720p", "", "0x0", "721x1280", "9000x9000", "1280x720"])
def test_a_bad_size_or_a_film_that_is_not_ours_stops_it_before_any_work(tmp_path, size):
    (tmp_path / "reframed.mp4").write_text("An edit.")

    with pytest.raises(InputError, match=r"reframed\.mp4" if size == "1280x720" else "reframe "):
        replayed(tmp_path, size)

    assert [path.read_text() for path in tmp_path.iterdir()] == ["An edit."]
