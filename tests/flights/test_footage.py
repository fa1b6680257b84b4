import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest

from onboard.errors import InputError
from onboard.files.video import VideoReader, VideoWriter
from onboard.flights.footage.replay import Footage, replay_footage
from onboard.flights.footage.telemetry import Supplied
from onboard.flights.logs import read_log
from onboard.flights.logs.log import Series
from onboard.geometry.geodesy import Origin
from onboard.vision.image import Box
from onboard_sim.filming import LOG_EPOCH_S
from tests.flights import made_logs as made
from tests.flights.test_replay import places_m, rows_of


def replayed(footage, out):
    return replay_footage(footage, out, video=False, on_progress=lambda *_: None)


def test_a_simulated_video_is_placed_in_its_log_and_geolocated_as_it_was_live(filmed, tmp_path):
    # The ground station began its log well before the flight.
    early_s, first_exposed_s = 43.21, 1 / 30
    link = made.mavlink2.MAVLink(None, 255, 190)
    stamp = struct.pack(">Q", round((LOG_EPOCH_S - early_s) * 1e6))
    opening = stamp + link.heartbeat_encode(6, 8, 0, 0, 0).pack(link)
    log = tmp_path / "flight.tlog"
    log.write_bytes(opening + (filmed / "flight.tlog").read_bytes())
    seen = next(row for row in rows_of(filmed / "truth.csv") if row["time_s"] == "2.500")
    box = Box(*(float(seen[side]) for side in "xywh"))
    footage = Footage(filmed / "camera.mp4", log, Supplied(), box=box, at_s=2.46)

    summary = replayed(replace(footage, calibration=filmed / "lens.yaml"), tmp_path)

    assert summary["offset_s"] == pytest.approx(early_s + first_exposed_s, abs=1 / 30)
    assert summary["mount_deg"] == pytest.approx((0, -32, 0), abs=4)
    live_s, live_m, origin = places_m(rows_of(filmed / "subject.csv"))
    times_s, found_m, _ = places_m(rows_of(tmp_path / "subject.csv"), origin)
    at_live_m = np.array([np.interp(live_s, times_s + first_exposed_s, m) for m in found_m.T]).T
    apart_m = np.median(np.hypot(*(at_live_m - live_m).T)[live_s > 10])
    assert apart_m < 0.5


@pytest.fixture(scope="module")
def hovering(tmp_path_factory):
    """Looking straight down from 32 m, top of the picture east, at 0.1 m a pixel.

    A square sets off from the middle and goes right, so south, at 3 m/s.
    """
    folder = tmp_path_factory.mktemp("hovering")
    rng = np.random.default_rng(0)
    ground = np.kron(rng.integers(60, 140, (90, 160, 1), np.uint8), np.ones((4, 4, 3), np.uint8))
    square = np.kron(rng.integers(200, 256, (4, 4, 1), np.uint8), np.ones((4, 4, 3), np.uint8))
    with VideoWriter(folder / "clip.mp4", 15) as video:
        for frame in range(60):
            image = ground.copy()
            image[172:188, 312 + 2 * frame : 328 + 2 * frame] = square
            video.write(image)
    text = "GPS (8.2000, 47.3000, 17), D 2.21m, H 32.00m, H.S n/a"
    (folder / "clip.SRT").write_text("".join(made.cue(i, i, i + 1, text) for i in range(4)))
    supplied = Supplied(heading_deg=90.0, pitch_deg=-90.0)
    return Footage(folder / "clip.mp4", folder / "clip.SRT", supplied, hfov_deg=90)


def test_without_a_box_every_mover_is_mapped(hovering, tmp_path):
    summary = replayed(hovering, tmp_path)

    rows = rows_of(tmp_path / "subject.csv")
    assert summary["movers"] == len({row["id"] for row in rows})
    rows.sort(key=lambda row: float(row["time_s"]))
    times_s, found_m, _ = places_m(rows, Origin(47.3, 8.2, 0))
    assert times_s[-1] > 3  # The time of the last fix.
    assert found_m[-1] == pytest.approx((-3 * times_s[-1], 0), abs=1.5)


def test_a_gap_in_the_log_is_named_with_its_option(hovering, tmp_path, onboard_cli):
    out = tmp_path / "out"

    done = onboard_cli("replay", hovering.video, "--log", hovering.log, "--hfov", 90, "--out", out)

    assert done.returncode == 2 and "--heading" in done.stderr and "Traceback" not in done.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"offset_s": 500.0}, "check --offset"),
        ({"hfov_deg": None}, "--calibration"),
        ({"box": Box(700, 10, 20, 20)}, "outside the 640×360"),
        ({"box": Box(10, 10, 20, 20), "at_s": 99.0}, "--at"),
    ],
)
def test_bad_options_say_their_fix(hovering, tmp_path, changes, fix):
    with pytest.raises(InputError, match=fix):
        replayed(replace(hovering, **changes), tmp_path)


def test_a_video_that_does_not_match_its_log_asks_for_the_offset(hovering, tmp_path):
    (tmp_path / "other.tlog").write_bytes(made.tlog(30))

    with pytest.raises(InputError, match="--offset SECONDS"):
        replayed(replace(hovering, log=tmp_path / "other.tlog", supplied=Supplied()), tmp_path)


def test_airdatas_only_recording_of_the_right_length_gives_the_offset(hovering, tmp_path):
    titles = "time(ms),latitude,longitude,ascent(m),gimbal_heading(deg),gimbal_pitch(deg),isVideo\n"
    rows = (f"{100 * tick},47.3,8.2,32,90,-90,{int(30 <= tick <= 70)}\n" for tick in range(300))
    (tmp_path / "flight.csv").write_text(titles + "".join(rows))

    summary = replayed(
        replace(hovering, log=tmp_path / "flight.csv", supplied=Supplied()), tmp_path
    )

    assert summary["offset_s"] == 3.0 and "give or take 1 s" in summary["summary"]


def logged(
    hovering, tmp_path, fields="", seconds=4, height="rel_alt: 32.0 abs_alt: 332.0", north=0
):
    """The hover, with subtitles that give its angles. `north` is degrees for each cue."""
    texts = (
        f"{fields} [latitude: {47.3 + north * tick:.7f}] [longitude: 8.200000] [{height}] "
        "[gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]"
        for tick in range(3 * seconds)
    )
    cues = (made.cue(tick, tick / 3, (tick + 1) / 3, text) for tick, text in enumerate(texts))
    (tmp_path / "clip.srt").write_text("".join(cues))
    return replace(
        hovering, log=tmp_path / "clip.srt", supplied=Supplied(), box=Box(312, 172, 16, 16)
    )


def last_miss_m(footage, out):
    """How far the last place is from the square's, and its radius."""
    replayed(footage, out)
    rows = rows_of(out / "subject.csv")
    times_s, found_m, _ = places_m(rows, Origin(47.3, 8.2, 0))
    return np.hypot(*(found_m[-1] - (-3 * times_s[-1], 0))), float(rows[-1]["error_m"])


@pytest.mark.parametrize("seconds", [2, 15])
def test_subtitles_of_another_length_are_not_taken_to_start_with_the_video(
    hovering, tmp_path, seconds
):
    with pytest.raises(InputError, match=rf"lasts 4.0 s and its subtitles {seconds}.0 s.*--offset"):
        replayed(logged(hovering, tmp_path, seconds=seconds), tmp_path)


def test_pixels_that_are_not_square_are_honoured(hovering, tmp_path):
    with VideoWriter(tmp_path / "tall.mp4", 15, 2) as video:
        for _, image in VideoReader(hovering.video):
            video.write(cv2.resize(np.rot90(image), (180, 640), interpolation=cv2.INTER_AREA))
    tall = {"video": tmp_path / "tall.mp4", "box": Box(86, 312, 8, 16), "hfov_deg": 58.7}
    footage = replace(logged(hovering, tmp_path), supplied=Supplied(heading_deg=180.0), **tall)

    assert last_miss_m(footage, tmp_path)[0] < 1


@pytest.mark.parametrize("hfov_deg", [90, 126.9])
def test_a_steady_digital_zoom_is_counted_once_whichever_lens_is_given(
    hovering, tmp_path, hfov_deg
):
    footage = logged(hovering, tmp_path, "[focal_len : 100] [dzoom_ratio: 20000, delta:0]")

    assert last_miss_m(replace(footage, hfov_deg=hfov_deg), tmp_path)[0] < 1


def test_the_radius_holds_a_barometer_that_disagrees_with_the_ground(hovering, tmp_path):
    footage = logged(hovering, tmp_path, height="rel_alt: 32.0 abs_alt: 380.0")

    miss_m, radius_m = last_miss_m(replace(footage, supplied=Supplied(ground_m=300)), tmp_path)

    assert 10 < miss_m < radius_m


def test_the_radius_holds_a_poor_fix_that_the_log_reports(hovering, tmp_path, monkeypatch):
    footage = logged(hovering, tmp_path)
    poor = replace(read_log(footage.log), accuracy_m=Series.of([0.0], 9.0))
    monkeypatch.setattr("onboard.flights.footage.replay.read_log", lambda path: poor)

    _, radius_m = last_miss_m(footage, tmp_path)

    assert 2.45 * 9 < radius_m < 35


def test_positions_that_the_picture_contradicts_are_not_written(filmed, tmp_path):
    footage = Footage(
        filmed / "camera.mp4",
        filmed / "flight.tlog",
        Supplied(),
        calibration=filmed / "lens.yaml",
        offset_s=0.0,
        mount_deg=(0, -32, 120),
    )

    with pytest.raises(InputError, match="The picture contradicts"):
        replayed(footage, tmp_path)

    assert not list(tmp_path.iterdir())


def test_the_video_is_never_overwritten(hovering, tmp_path):
    video = tmp_path / "flight.mp4"
    video.write_bytes(hovering.video.read_bytes())

    with pytest.raises(InputError, match="overwrite"):
        replayed(replace(hovering, video=video), tmp_path)
