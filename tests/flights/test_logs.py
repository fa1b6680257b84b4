import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onboard.errors import InputError
from onboard.flights.inspection import inspect
from onboard.flights.logs.log import euler_rad
from onboard.geometry.frames import quaternion_from_euler, rotation_from_euler
from tests.flights import made_logs as made


def assert_is_the_flight(log, first_s=0.0, rows=100):
    assert len(log.position) == rows
    assert log.position.time_s[0] == pytest.approx(first_s, abs=1e-3)
    true = np.array([made.state(time_s)[0] for time_s in log.position.time_s])
    np.testing.assert_allclose(log.position.values[:, :2], true[:, :2], rtol=0, atol=2e-7)
    np.testing.assert_allclose(log.position.values[:, 2], made.ALT + true[:, 2], atol=0.01)
    np.testing.assert_allclose(log.position.values[:, 3], true[:, 2], atol=0.01)


def test_a_ulog_with_the_newer_gnss_topic_loses_its_no_fix_rows_too(read):
    log = read(".ulg", made.ulog(10, no_fix_s=2, nested_gnss=True))

    assert_is_the_flight(log, first_s=2.0, rows=80)
    assert log.started.isoformat() == "2023-11-14T22:13:20+00:00"


@pytest.mark.parametrize("suffix", made.MAKERS)
def test_each_format_gives_the_flight_without_its_no_fix_rows(read, suffix):
    log = read(suffix.upper(), made.MAKERS[suffix](10, no_fix_s=2))

    assert_is_the_flight(log, first_s=2.0, rows=80)
    assert log.duration_s == pytest.approx(10, abs=0.11)
    assert any("20 of 100" in warning for warning in log.warnings)
    if suffix != ".srt":
        true = [made.state(time_s)[1] for time_s in log.attitude_rad.time_s]
        np.testing.assert_allclose(log.attitude_rad.values, np.reshape(true, (100, 3)), atol=2e-4)
    if suffix != ".tlog":
        looking = 0, math.radians(-40), math.radians(75), True
        np.testing.assert_allclose(log.gimbal_rad.values[-1], looking, atol=1e-6)


@pytest.mark.parametrize("options", [{"version": 1}, {"signed": True}, {"jitter_s": 0.08}])
def test_a_tlog_is_read_on_the_autopilots_clock_in_any_framing(read, options):
    log = read(".tlog", made.tlog(10, **options))

    assert_is_the_flight(log)
    assert log.warnings == ()


def test_a_packet_that_fails_its_checksum_is_no_position(read):
    content = bytearray(made.tlog(10))
    latitude = round(made.state(5.0)[0][0] * 1e7).to_bytes(4, "little")
    content[content.rindex(latitude)] ^= 0x40

    log = read(".tlog", bytes(content))

    assert_is_the_flight(log, rows=99)
    assert "1 packets fail" in log.warnings[0]


@pytest.mark.parametrize(("flags", "from_north"), [(64, 1), (32, 0), (16, 1), (16 + 32, 0), (0, 0)])
def test_a_gimbals_flags_say_what_its_yaw_counts_from(read, flags, from_north):
    link = made.mavlink2.MAVLink(None, 7, 154)
    turn = quaternion_from_euler(0, -0.5, 2.0)
    status = link.gimbal_device_attitude_status_encode(0, 0, 99, flags, turn, 0, 0, 0, 0)

    log = read(".tlog", made.tlog(2) + made.stamped(link, status, 2.0))

    np.testing.assert_allclose(log.gimbal_rad.values, [(0, -0.5, 2.0, from_north)], atol=1e-6)


@pytest.mark.parametrize(
    "parameters",
    [
        {"MNT1_TYPE": 1.0},
        {"MNT_MODE_OUT": 0.0, "MNT_DO_STAB": np.int32(1).view(np.float32).item()},
    ],
)
def test_a_servo_gimbals_angles_count_from_the_airframe(read, parameters):
    link, (_, (roll, pitch, _)) = made.mavlink2.MAVLink(None, 7, 1), made.state(1.9)
    turn = quaternion_from_euler(0, -0.5, 2.0)
    messages = [link.gimbal_device_attitude_status_encode(0, 0, 6900, 64, turn, 0, 0, 0, 0)]
    messages += [link.param_value_encode(k.encode(), v, 6, 9, 0) for k, v in parameters.items()]

    log = read(".tlog", made.tlog(2) + b"".join(made.stamped(link, it, 1.9) for it in messages))

    *angles, from_north = log.gimbal_rad.values[0]
    expected = rotation_from_euler(roll, pitch, 0) @ rotation_from_euler(0, -0.5, 2.0)
    np.testing.assert_allclose(rotation_from_euler(*angles), expected, atol=1e-5)
    assert not from_north


def test_ardupilot_4_5_reports_a_servo_gimbal_from_the_horizon(read):
    link = made.mavlink2.MAVLink(None, 7, 1)
    turn, hashes = quaternion_from_euler(0, -0.5, 2.0), [bytes(8)] * 3
    messages = [
        link.gimbal_device_attitude_status_encode(0, 0, 6900, 44, turn, 0, 0, 0, 0),
        link.param_value_encode(b"MNT1_TYPE", 1.0, 6, 9, 0),
        link.autopilot_version_encode(0, 0x040504FF, 0, 0, 0, *hashes, 0, 0, 0),
    ]

    log = read(".tlog", made.tlog(2) + b"".join(made.stamped(link, it, 1.9) for it in messages))

    np.testing.assert_allclose(log.gimbal_rad.values[0], (0, -0.5, 2.0, False), atol=1e-5)


@pytest.mark.parametrize(("suffix", "make"), [(".tlog", made.tlog), (".bin", made.dataflash)])
def test_the_receivers_accuracy_is_read_where_it_gives_one(read, suffix, make):
    log = read(suffix, make(2, no_fix_s=0.5))

    assert len(log.accuracy_m) >= 15
    np.testing.assert_allclose(log.accuracy_m.values, made.ACCURACY_M)


@pytest.mark.parametrize(("release", "tilts"), [((4, 5), False), ((4, 6), True)])
def test_a_dataflash_logs_release_says_what_its_servo_gimbal_counts_from(read, release, tilts):
    log = read(".bin", made.dataflash(2, servo_release=release))

    _, (roll, pitch, _) = made.state(1.9)
    airframe = rotation_from_euler(roll, pitch, 0) if tilts else np.eye(3)
    expected = airframe @ rotation_from_euler(0, math.radians(-40), math.radians(75))
    found = rotation_from_euler(*log.gimbal_rad.values[-1, :3])
    np.testing.assert_allclose(found, expected, atol=1e-3)


@given(st.floats(-3, 3), st.sampled_from([-math.pi / 2, -1.2, 0.0, 0.7]), st.floats(-3, 3))
@settings(max_examples=30)
def test_angles_from_a_quaternion_give_its_rotation_even_straight_down(roll, pitch, yaw):
    found = euler_rad(*np.array(quaternion_from_euler(roll, pitch, yaw)))

    expected = rotation_from_euler(roll, pitch, yaw)
    np.testing.assert_allclose(rotation_from_euler(*found), expected, atol=1e-6)


SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "blank rows": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.", ",", text.replace(",", ";")),
    "title": lambda text: "Flight 12\n" + text,
}


@pytest.mark.parametrize("suffix", [".srt", ".csv"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_text_logs_read_the_same_however_they_were_saved(read, suffix, way):
    assert_is_the_flight(read(suffix, SAVED_AS[way](made.MAKERS[suffix](10).decode())))


def test_airdata_reads_metres_and_its_spans_of_video(read):
    log = read(".csv", made.airdata(10, unit="meters"))

    assert_is_the_flight(log)
    assert log.video_spans_s == ((3.0, 7.0),)


def test_a_height_in_no_stated_unit_is_refused(read):
    with pytest.raises(InputError, match=r"height_above_takeoff.*unit"):
        read(".csv", made.airdata(1).replace(b"takeoff(feet)", b"takeoff"))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("HOME(8.1,47.1) 2017.8.5 14:11:51\nGPS(8.2,47.3,16) BAROMETER:21.5", (47.3, 8.2, 21.5)),
        ("HOME(8.1,47.1)\nGPS(8.2,47.3,16) Hb:21.5 Hs:1.9", (47.3, 8.2, 21.5)),
        ("GPS(47.3,8.2,0.0M) BAROMETER:21.5M", (47.3, 8.2, 21.5)),
        ("EV 0, GPS (8.2, 47.3, 17), D 2.21m, H -21.50m, H.S n/a, V.S n/a", (47.3, 8.2, -21.5)),
        ("GPS (47.3, -122.5, 17), D 2.21m, H 21.50m,", (47.3, -122.5, 21.5)),
        ("[latitude : 47.3] [longtitude : 8.2] [altitude: 90.5]", (47.3, 8.2, math.nan)),
    ],
)
def test_each_subtitle_dialect_gives_latitude_longitude_and_height(read, text, row):
    log = read(".srt", made.cue(1, 0, 1, text))

    np.testing.assert_array_equal(log.position.values[0, [0, 1, 3]], row)


@pytest.mark.parametrize(
    "text",
    [
        "GPS(N/A,N/A,3) BAROMETER:0.0",
        "[latitude: 0.000000] [longitude: 0.000000]",
        "[latitude: -122.5] [longitude: 47.3]",
        "[latitude: 47.3] [longitude: -12",
    ],
)
def test_a_cue_without_a_whole_possible_fix_gives_no_position(read, text):
    log = read(".srt", made.cue(1, 0, 1, text).rstrip())

    assert len(log.position) == 0
    assert "--position" in log.warnings[0]


def test_swapped_rows_are_left_out_even_when_they_are_on_earth(read):
    places = [(8.2, 47.3) if 10 <= second < 18 else (47.3, 8.2) for second in range(30)]
    texts = [f"[latitude: {lat}] [longitude: {lon}]" for lat, lon in places]

    log = read(".srt", "".join(made.cue(i, i, i + 1, text) for i, text in enumerate(texts)))

    assert log.position.values[:, 0].tolist() == [47.3] * 22
    assert any("swapped" in warning for warning in log.warnings)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", made.MAKERS)
def test_a_damaged_log_is_read_or_refused_but_never_crashes(tmp_path, suffix):
    whole, rng = made.MAKERS[suffix](2), np.random.default_rng(1)
    path = tmp_path / f"flight{suffix}"
    readable = 0
    for _ in range(60):
        content = np.frombuffer(whole, np.uint8)[: rng.integers(len(whole) + 1)].copy()
        hits = rng.random(len(content)) < rng.choice([0, 0.002, 0.05])
        content[hits] = rng.integers(0, 256, hits.sum())
        path.write_bytes(content.tobytes())
        try:
            json.dumps(inspect(path), allow_nan=False)
            readable += 1
        except InputError as error:
            assert str(path) in str(error)
    assert readable > 20


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.srt", made.cue(1, 0, 1, "H 5m").replace("--> 00:", "--> 90:")),
        ("a.csv", "time(millisecond),latitude,longitude,ascent(m)\n0,47,8,9\n1e20,47,8,9\n"),
    ],
)
def test_a_log_of_over_a_day_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)

    with pytest.raises(InputError, match="the limit is a day"):
        inspect(tmp_path / name)


def test_the_sample_logs_give_their_reference_values(data):
    files = json.loads((data / "files" / "expected.json").read_text())["files"]
    samples = {name: it for name, it in files.items() if name.startswith(("logs", "srt", "csv"))}
    assert len(samples) == 30
    for name, expected in samples.items():
        found = inspect(data / "files" / name)

        duration_s = expected.get("duration_s", expected.get("end_s"))
        if name.endswith("no_global_position.ulg"):
            duration_s = 6.5  # The reference counts one stray timestamp.
        assert found["duration_s"] == pytest.approx(duration_s, abs=0.05), name
        fixes = expected.get("position") or expected.get("gps") or expected
        if "lat" not in fixes.get("first", {}):
            assert found["first"] is None and "no position" in found["warnings"][0], name
            continue
        if name.endswith("copter_3_3.bin"):
            fixes["first"] = {"lat": -35.3623714, "lon": 149.1658533}  # The first with a fix.
        for end in ("first", "last"):
            for axis in ("lat", "lon"):
                assert found[end][axis] == pytest.approx(fixes[end][axis], abs=1e-5), name


def test_inspect_names_each_gap_and_the_option_that_fills_it(onboard_cli, tmp_path):
    path = tmp_path / "clip.SRT"
    path.write_text(made.cue(1, 0, 1.5, "[latitude : 47.31234] [longtitude : 8.2]"))

    found = json.loads(onboard_cli("inspect", path, "--json").stdout)

    assert (found["kind"], found["duration_s"]) == ("srt", 1.5)
    assert (found["first"]["lat"], found["last"]["lon"]) == (47.31234, 8.2)
    assert "--height" in found["warnings"][0] and "--heading" in found["warnings"][1]
