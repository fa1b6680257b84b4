"""MAVLink telemetry logs, as ground stations save them."""

from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from onboard.errors import InputError
from onboard.flights.logs.binary import THINNED, Offsets, Table
from onboard.flights.logs.log import FlightLog, Floats, Series, euler_rad, start_of
from onboard.flights.logs.packets import Packets
from onboard.flights.logs.servos import from_the_horizon
from onboard.link.gimbal_attitude import release_of, yaw_is_from_north

WANTED = {
    "HEARTBEAT": "type",
    "AUTOPILOT_VERSION": "flight_sw_version",
    "GPS_RAW_INT": "fix_type lat lon alt h_acc",
    "GPS2_RAW": "fix_type",
    "GLOBAL_POSITION_INT": "time_boot_ms lat lon alt relative_alt vx vy vz",
    "LOCAL_POSITION_NED": "time_boot_ms vx vy vz",
    "ATTITUDE": "time_boot_ms roll pitch yaw",
    "ATTITUDE_QUATERNION": "time_boot_ms q1 q2 q3 q4",
    "GIMBAL_DEVICE_ATTITUDE_STATUS": "time_boot_ms flags q",
    "MOUNT_ORIENTATION": "time_boot_ms roll pitch yaw yaw_absolute",
    "MOUNT_STATUS": "pointing_a pointing_b pointing_c",
}
MAX_LINK_JITTER_S = 2.0
MIN_SETBACK_S = 1.0  # Of a sender's clock, for a restart.
MIN_RUN_PACKETS = 5  # Fewer, at the log's end, may just be late.


def read(path: Path) -> FlightLog:
    packets = Packets(path, WANTED)
    tables = packets.tables
    sound_us = np.concatenate([table["clock"] for table in tables.values()])
    if not len(sound_us):
        raise InputError(
            f"{path} holds no MAVLink telemetry. Give the .tlog that the ground station saved."
        )
    start_us, end_us = packets.span_us(float(np.median(sound_us)))
    warnings = [THINNED] * packets.is_thinned
    if packets.damaged:
        warnings.append(f"{packets.damaged} packets fail their checksum and are left out.")
    if packets.trailing_bytes:
        warnings.append(f"The log ends uncleanly: {packets.trailing_bytes} bytes hold no packet.")

    senders = tables["GLOBAL_POSITION_INT"]["source"]
    if not len(senders):
        senders = np.concatenate([table["source"] for table in tables.values()])
    sender = int(np.bincount(senders).argmax())
    if len(systems := np.unique(tables["GLOBAL_POSITION_INT"]["source"] >> 8)) > 1:
        warnings.append(f"Of {len(systems)} vehicles, system {sender >> 8} sends most and is read.")
    for name, table in tables.items():
        # A gimbal is a component of its own; all else must come from the autopilot.
        ours = table["source"] >> 8 == sender >> 8
        if name.startswith(("GIMBAL", "MOUNT")) and ours.any():
            ours = table["source"] == np.bincount(table["source"][ours]).argmax()
        else:
            ours = table["source"] == sender
        tables[name] = table = {key: column[ours] for key, column in table.items()}
        table["time_s"] = _sent_s((table["clock"] - start_us) / 1e6, table)
    if len(_restarts(tables["ATTITUDE"]["clock"] / 1e6, tables["ATTITUDE"]["time_boot_ms"] / 1e3)):
        warnings.append("The autopilot restarts during the log.")
    if mavlink.MAV_TYPE_SUBMARINE in tables["HEARTBEAT"]["type"]:
        warnings.append("The vehicle is a submarine, not an aircraft.")

    gimbal = _gimbal(tables)
    if len(gimbal) and not gimbal.values[:, :3].any():
        warnings.append("The gimbal's angles never leave zero, so they are not used.")
        gimbal = Series()
    attitude, versions = _attitude(tables), tables["AUTOPILOT_VERSION"]["flight_sw_version"]
    release = release_of(int(versions[-1])) if len(versions) else None
    gnss = tables["GPS_RAW_INT"]
    return FlightLog(
        "tlog",
        (end_us - start_us) / 1e6,
        _position(tables),
        _velocity(tables),
        attitude,
        from_the_horizon(gimbal, attitude, packets.parameters[sender], release),
        warnings=tuple(warnings),
        started=start_of(np.zeros(1), np.array([start_us / 1e6])),
        accuracy_m=Series.of(gnss["time_s"], gnss["h_acc"] / 1e3),
    )


def _restarts(received_s: Floats, boot_s: Floats) -> Offsets:
    """The first packet after each restart of their sender.

    A late packet also sets the sender's clock back, but the next timely one restores it.
    """
    rows = np.flatnonzero(np.diff(boot_s) < -MIN_SETBACK_S) + 1
    ahead_s = boot_s - received_s
    best_later_s = np.maximum.accumulate(ahead_s[::-1])[::-1]
    before_s = np.minimum(ahead_s[rows - 1], ahead_s[np.maximum(rows - 2, 0)])
    stays_back = best_later_s[rows] < before_s - MIN_SETBACK_S
    booted_in_gap = boot_s[rows] <= received_s[rows] - received_s[rows - 1]
    return rows[booted_in_gap | (stays_back & (rows <= len(boot_s) - MIN_RUN_PACKETS))]


def _sent_s(received_s: Floats, table: Table) -> Floats:
    """The sender's own clock, moved onto the log's by the packets that came quickest.

    Arrival times carry the radio's jitter, which would blur every angle.
    """
    if "time_boot_ms" not in table or not len(received_s):
        return received_s
    boot_s = table["time_boot_ms"] / 1e3
    sent_s = received_s.copy()
    for run in np.split(np.arange(len(boot_s)), _restarts(received_s, boot_s)):
        quickest_s, usual_s = np.quantile(received_s[run] - boot_s[run], (0.02, 0.9))
        if usual_s - quickest_s < MAX_LINK_JITTER_S:  # Else one clock stands still or steps.
            sent_s[run] = boot_s[run] + quickest_s
    return sent_s


def _position(tables: dict[str, Table]) -> Series:
    fused, gnss = tables["GLOBAL_POSITION_INT"], tables["GPS_RAW_INT"]
    source = fused if len(fused["time_s"]) else gnss
    arrived_s = source["clock"] / 1e6  # The receiver's messages have no boot time.
    fixes = [
        Series.of(table["clock"] / 1e6, table["fix_type"]) for table in (gnss, tables["GPS2_RAW"])
    ]
    fixed = [
        fix.held_at(arrived_s)[:, 0] >= mavlink.GPS_FIX_TYPE_3D_FIX for fix in fixes if len(fix)
    ]
    lat_deg = np.where(np.any(fixed, axis=0) if fixed else True, source["lat"] / 1e7, np.nan)
    height_m = source.get("relative_alt", np.nan) / 1e3
    return Series.of(source["time_s"], lat_deg, source["lon"] / 1e7, source["alt"] / 1e3, height_m)


def _velocity(tables: dict[str, Table]) -> Series:
    """From whichever message comes more often."""
    local, fused = tables["LOCAL_POSITION_NED"], tables["GLOBAL_POSITION_INT"]
    table, unit_mps = (local, 1.0) if len(local["vx"]) > len(fused["vx"]) else (fused, 0.01)
    return Series.of(table["time_s"], *(table[axis] * unit_mps for axis in ("vx", "vy", "vz")))


def _attitude(tables: dict[str, Table]) -> Series:
    angles, turns = tables["ATTITUDE"], tables["ATTITUDE_QUATERNION"]
    if len(angles["time_s"]) >= len(turns["time_s"]):
        return Series.of(angles["time_s"], angles["roll"], angles["pitch"], angles["yaw"])
    return Series.of(turns["time_s"], *euler_rad(*(turns[f"q{part}"] for part in "1234")))


def _gimbal(tables: dict[str, Table]) -> Series:
    table = tables["GIMBAL_DEVICE_ATTITUDE_STATUS"]
    if len(table["time_s"]):
        from_north = np.array([yaw_is_from_north(int(flags)) for flags in table["flags"]])
        return Series.of(table["time_s"], *euler_rad(*table["q"].T), from_north)
    table = tables["MOUNT_ORIENTATION"]
    if len(table["time_s"]):
        from_north = np.isnan(table["yaw"])
        yaw_deg = np.where(from_north, table["yaw_absolute"], table["yaw"])
        angles_rad = np.radians([table["roll"], table["pitch"], yaw_deg])
        return Series.of(table["time_s"], *angles_rad, from_north)
    table = tables["MOUNT_STATUS"]
    angles_rad = np.radians([table[f"pointing_{axis}"] / 100 for axis in "bac"])
    return Series.of(table["time_s"], *angles_rad, False)
