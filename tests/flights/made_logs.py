"""Logs of a known flight, written as each format's own software would."""

import math
import struct
from datetime import datetime, timedelta

import numpy as np
from pymavlink.dialects.v10 import ardupilotmega as mavlink1
from pymavlink.dialects.v20 import ardupilotmega as mavlink2

from onboard.geometry.frames import quaternion_from_euler

LAT, LON, ALT = 47.25, -122.5, 140.0
ACCURACY_M = 1.4
EPOCH_US = 1_700_000_000_000_000


def state(time_s):
    """Latitude, longitude, height; roll, pitch and yaw in radians."""
    return (
        (LAT + 2e-5 * time_s + 3e-6, LON - 1e-5 * time_s, 20 + math.sin(time_s)),
        (0.1 * math.sin(time_s), -0.2, 1.0 + 0.3 * math.cos(time_s)),
    )


def stamped(link, message, time_s):
    return struct.pack(">Q", EPOCH_US + round(time_s * 1e6)) + message.pack(link)


def tlog(seconds, version=2, signed=False, no_fix_s=0, jitter_s=0.0, filler=0):
    mavlink = mavlink2 if version == 2 else mavlink1
    link, radio = mavlink.MAVLink(None, 7, 1), mavlink.MAVLink(None, 51, 68)
    if signed:
        link.signing.secret_key, link.signing.sign_outgoing = bytes(32), True
    rng, parts = np.random.default_rng(0), []
    accuracy = (0, round(ACCURACY_M * 1e3)) if version == 2 else ()
    other = radio.radio_status_encode(0xFD, 0xFE, 9, 0xFD, 0xFE, 30, 0)
    for tick in range(seconds * 10):
        time_s, boot_ms = tick / 10, 5000 + 100 * tick
        (lat, lon, height_m), angles = state(time_s)
        fixed = time_s >= no_fix_s
        place = round((lat if fixed else lat + 0.01) * 1e7), round(lon * 1e7)
        alt_mm, height_mm = round((ALT + height_m) * 1e3), round(height_m * 1e3)
        at_s = time_s + (jitter_s * rng.random() if tick % 5 else 0)
        for message in (
            link.gps_raw_int_encode(0, 3 if fixed else 1, *place, alt_mm, 1, 1, 0, 0, 9, *accuracy),
            link.global_position_int_encode(boot_ms, *place, alt_mm, height_mm, 222, -75, 0, 0),
            link.attitude_encode(boot_ms, *angles, 0, 0, 0),
        ):
            parts.append(stamped(link, message, at_s))
        parts.append(stamped(radio, other, at_s) * (1 + filler))
    return b"".join(parts)


def dataflash(seconds, no_fix_s=0, filler=0, servo_release=None):
    forms = {
        "GPS": (1, "QBBLLeBHI", "<QBBiiiBHI", "TimeUS,I,Status,Lat,Lng,Alt,U,GWk,GMS"),
        "GPA": (8, "QBC", "<QBH", "TimeUS,I,HAcc"),
        "POS": (2, "QLLff", "<Qiiff", "TimeUS,Lat,Lng,Alt,RelHomeAlt"),
        "ATT": (3, "QccC", "<QhhH", "TimeUS,Roll,Pitch,Yaw"),
        "MNT": (4, "QBffff", "<QBffff", "TimeUS,I,Roll,Pitch,YawB,YawE"),
        "MSG": (5, "QZ", "<Q64s", "TimeUS,Message"),
        "VER": (6, "QBB", "<QBB", "TimeUS,Maj,Min"),
        "PARM": (7, "QNf", "<Q16sf", "TimeUS,Name,Value"),
    }

    def record(name, *values):
        return bytes((0xA3, 0x95, forms[name][0])) + struct.pack(forms[name][2], *values)

    parts = [
        b"\xa3\x95\x80"
        + struct.pack(
            "<BB4s16s64s",
            kind,
            struct.calcsize(layout) + 3,
            *(text.encode() for text in (name, codes, fields)),
        )
        for name, (kind, codes, layout, fields) in forms.items()
    ]
    if servo_release:
        parts += [record("VER", 1, *servo_release), record("PARM", 1, b"MNT1_TYPE", 1)]
    for tick in range(seconds * 10):
        time_s, boot_us = tick / 10, 5_000_000 + 100_000 * tick
        (lat, lon, height_m), angles = state(time_s)
        fixed = time_s >= no_fix_s
        place = round((lat if fixed else lat + 0.01) * 1e7), round(lon * 1e7)
        alt_cm, week = round((ALT + height_m) * 100), (2200, 1000 + 100 * tick)
        parts += [
            record("GPS", boot_us, 0, 3 if fixed else 1, *place, alt_cm, 1, *week),
            record("GPS", boot_us, 1, 1, 0, 0, 0, 0, *week),
            record("GPA", boot_us, 0, round(ACCURACY_M * 100) if fixed else 65535),
            record("POS", boot_us, *place, ALT + height_m, height_m),
            record("ATT", boot_us, *(round(math.degrees(each) * 100) for each in angles)),
            record("MNT", boot_us, 0, 0, -40, math.nan, 75),
            record("MSG", boot_us, b"\xa3\x95\x03 looks like a header") * (1 + filler),
        ]
    return b"".join(parts)


def ulog(seconds, no_fix_s=0, filler=0, nested_gnss=False):
    topics = {
        "vehicle_attitude": ("float[4] q;", "<Q4f"),
        "vehicle_global_position": ("double lat;double lon;float alt;", "<Qddf"),
        "vehicle_gps_position": (
            "int32_t lat;int32_t lon;int32_t alt;uint8_t fix_type;uint64_t time_utc_usec;",
            "<QiiiBQ",
        ),
        "home_position": ("float alt;", "<Qf"),
        "gimbal_device_attitude_status": ("float[4] q;uint16_t device_flags;", "<Q4fH"),
        "sensor_combined": ("float[10] values;", "<Q40x"),
    }
    if nested_gnss:
        fields = "double latitude;double longitude;double altitude_msl;uint8_t fix_type;"
        topics["sensor_gnss"] = (f"{fields}uint64_t time_utc_usec;", None)
        topics["vehicle_gnss"] = ("sensor_gnss receiver;", "<QQdddBQ")

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    def data(name, *values):
        body = struct.pack("<H", list(topics).index(name)) + struct.pack(topics[name][1], *values)
        return message("D", body)

    parts = [b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 5_000_000)]
    parts += [message("F", f"{k}:uint64_t timestamp;{v[0]}".encode()) for k, v in topics.items()]
    parts += [message("A", struct.pack("<BH", 0, i) + k.encode()) for i, k in enumerate(topics)]
    parts.append(data("home_position", 5_000_000, ALT))
    looking = quaternion_from_euler(0, math.radians(-40), math.radians(75))
    for tick in range(seconds * 10):
        time_s, boot_us = tick / 10, 5_000_000 + 100_000 * tick
        (lat, lon, height_m), angles = state(time_s)
        fix_type, utc_us = (
            (3, 1_700_000_000_000_000 + 100_000 * tick) if time_s >= no_fix_s else (0, 0)
        )
        gnss = ("vehicle_gps_position", boot_us, 1, 1, round((ALT + height_m) * 1e3))
        if nested_gnss:
            gnss = ("vehicle_gnss", boot_us, boot_us, lat, lon, ALT + height_m)
        parts += [
            data("vehicle_attitude", boot_us, *quaternion_from_euler(*angles)),
            data("vehicle_global_position", boot_us, lat, lon, ALT + height_m),
            data(*gnss, fix_type, utc_us),
            data("gimbal_device_attitude_status", boot_us, *looking, 64),
            data("sensor_combined", boot_us) * (1 + filler),
        ]
    return b"".join(parts)


def cue(number, start_s, end_s, text):
    def clock(time_s):
        ms = round(time_s * 1000)
        return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    return f"{number}\n{clock(start_s)} --> {clock(end_s)}\n{text}\n\n"


def srt(seconds, no_fix_s=0, fps=10):
    cues = []
    for tick in range(seconds * fps):
        (lat, lon, height_m), _ = state(tick / fps)
        lat, lon = (lat, lon) if tick / fps >= no_fix_s else (0, 0)
        text = (
            f'<font size="28">FrameCnt: {tick + 1}, DiffTime: 100ms\n'
            f"[iso: 100] [focal_len: 24.00] [latitude: {lat:.7f}] [longitude: {lon:.7f}] "
            f"[rel_alt: {height_m:.3f} abs_alt: {ALT + height_m:.3f}] "
            "[gb_yaw: 75.0 gb_pitch: -40.0 gb_roll: 0.0] </font>"
        )
        cues.append(cue(tick + 1, tick / fps, (tick + 1) / fps, text))
    return "".join(cues).encode()


def airdata(seconds, no_fix_s=0, unit="feet"):
    per_m = 1 / 0.3048 if unit == "feet" else 1
    lines = [
        f"time(millisecond),latitude,longitude,height_above_takeoff({unit}),"
        f"altitude_above_seaLevel({unit}),satellites, compass_heading(degrees), pitch(degrees),"
        " roll(degrees),isVideo,gimbal_heading(degrees),gimbal_pitch(degrees),message"
    ]
    for tick in range(seconds * 10):
        (lat, lon, height_m), angles = state(tick / 10)
        roll, pitch, yaw = map(math.degrees, angles)
        lines.append(
            f"{100 * tick},{lat:.8f},{lon:.8f},{height_m * per_m:.3f},"
            f"{(ALT + height_m) * per_m:.3f},{12 if tick / 10 >= no_fix_s else 2},"
            f"{yaw:.2f},{pitch:.2f},{roll:.2f},{int(30 <= tick <= 70)},75,-40,"
        )
    return ("\n".join(lines) + "\n").encode()


def litchi(seconds):
    lines = [
        "latitude,longitude,altitude(feet),time(millisecond),satellites,home_latitude,"
        "home_longitude,pitch(deg),roll(deg),yaw(deg),isTakingVideo,gimbalPitchRaw,gimbalRollRaw,"
        "gimbalYawRaw"
    ]
    for tick in range(seconds * 10):
        (lat, lon, height_m), angles = state(tick / 10)
        roll, pitch, yaw = map(math.degrees, angles)
        lines.append(
            f"{lat:.8f},{lon:.8f},{height_m / 0.3048:.3f},{100 * tick},12,{LAT},{LON},{pitch:.1f},"
            f"{roll:.1f},{yaw:.1f},{int(30 <= tick <= 70)},-400,0,{yaw * 10:.0f}"
        )
    return "\n".join(lines) + "\n"


def txtlog(seconds):
    """It passes midnight after 5 s."""
    lines = [
        "CUSTOM.updateTime,CUSTOM.isVideo,OSD.latitude,OSD.longitude,OSD.height [m],OSD.pitch,"
        "OSD.roll,OSD.yaw,OSD.gpsNum,GIMBAL.pitch,GIMBAL.roll,GIMBAL.yaw,HOME.latitude,"
        "HOME.longitude"
    ]
    for tick in range(seconds * 10):
        (lat, lon, height_m), angles = state(tick / 10)
        roll, pitch, yaw = map(math.degrees, angles)
        clock = datetime(2020, 5, 31, 23, 59, 55) + timedelta(milliseconds=100 * tick)
        lines.append(
            f"{clock:%Y/%m/%d %H:%M:%S.%f}"[:-3] + f",{'Recording' * (30 <= tick <= 70)},{lat:.8f},"
            f"{lon:.8f},{height_m:.2f},{pitch:.1f},{roll:.1f},{yaw:.1f},12,-40,0,"
            f"{yaw:.1f},{LAT},{LON}"
        )
    return "\n".join(lines) + "\n"


MAKERS = {".tlog": tlog, ".bin": dataflash, ".ulg": ulog, ".srt": srt, ".csv": airdata}
