"""ArduPilot's DataFlash logs, whose FMT records describe all the others."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink.DFReader import FORMAT_TO_STRUCT

from onboard.errors import InputError
from onboard.flights.logs import binary
from onboard.flights.logs.log import (
    HOME_ASSUMED,
    MAX_DURATION_S,
    FlightLog,
    Floats,
    Series,
    above_first_fix,
    start_of,
)
from onboard.flights.logs.servos import from_the_horizon

FMT_TYPE = 0x80
FMT = struct.Struct("<3xBB4s16s64s")
FIX_3D = 3
# Before TimeUS there was TimeMS, which in GPS meant the time of week beside T.
CLOCKS_HZ = {"TimeUS": 1e6, "T": 1e3, "TimeMS": 1e3}
GPS_EPOCH_UNIX_S = 315_964_800 - 18  # Less the leap seconds since, as ArduPilot counts them.
WEEK_S = 604_800
ANGLES = "Roll Pitch Yaw"
WANTED = {
    "GPS": "Status Lat Lng Alt RelAlt U GWk GMS Week TimeMS",
    "GPA": "HAcc",
    "POS": "Lat Lng Alt RelHomeAlt RelAlt",
    "ATT": ANGLES,
    "AHR2": ANGLES,
    "MNT": "Roll Pitch YawB YawE",
    "CTUN": "Alt",
    "VER": "Maj Min",
}

Table = dict[str, Floats]  # A column for each numeric field, plus `time_s`.


def read(path: Path) -> FlightLog:
    records = _Records(path)
    gnss = records.table("GPS", "Status", "Lat", "Lng", "Alt")
    fused = records.table("POS", "Lat", "Lng", "Alt")
    angles = records.table("ATT", "Roll", "Pitch", "Yaw")
    if not len(angles["time_s"]):
        angles = records.table("AHR2", "Roll", "Pitch", "Yaw")
    mount = records.table("MNT", "Roll", "Pitch", "YawB", "YawE")
    climb, accuracy = records.table("CTUN", "Alt"), records.table("GPA", "HAcc")
    times_s = np.concatenate([table["time_s"] for table in (gnss, fused, angles)])
    if not len(times_s):
        raise InputError(
            f"{path} holds no ArduPilot position or attitude records. "
            "Give the .bin file from the autopilot's card."
        )
    middle_s = np.quantile(times_s, 0.5, method="lower")
    times_s = times_s[np.abs(times_s - middle_s) < MAX_DURATION_S / 2]
    for table in (gnss, fused, angles, mount, climb, accuracy):
        table["time_s"] -= times_s.min()

    warnings = [binary.THINNED] * records.is_thinned
    if records.stray_bytes:
        warnings.append(f"The log is cut short or damaged: {records.stray_bytes} bytes are unread.")
    # The fused position is the better one, unless it is logged too seldom to follow a turn.
    source = fused if len(fused["time_s"]) >= max(len(gnss["time_s"]) / 2, 1) else gnss
    time_s, lat_deg = source["time_s"], source["Lat"]
    if len(fixes := Series.of(gnss["time_s"], gnss["Status"]).in_order(1)):
        lat_deg = np.where(fixes.held_at(time_s)[:, 0] >= FIX_3D, lat_deg, np.nan)
    if "RelHomeAlt" in source or "RelAlt" in source:
        height_m = source["RelHomeAlt" if "RelHomeAlt" in source else "RelAlt"]
    elif len(fused["time_s"]) and "RelHomeAlt" in fused:
        height_m = np.interp(time_s, fused["time_s"], fused["RelHomeAlt"])
    elif len(climb["time_s"]):
        height_m = np.interp(time_s, climb["time_s"], climb["Alt"])
    else:
        height_m = above_first_fix(lat_deg, source["Alt"])
        warnings.append(HOME_ASSUMED)

    from_north = np.isnan(mount["YawB"])
    yaw_deg = np.where(from_north, mount["YawE"], mount["YawB"])
    mount_rad = np.radians([mount["Roll"], mount["Pitch"], yaw_deg])
    gimbal = Series.of(mount["time_s"], *mount_rad, from_north)
    body_rad = np.radians([angles["Roll"], angles["Pitch"], angles["Yaw"]])
    attitude = Series.of(angles["time_s"], *body_rad)
    version = records.table("VER", "Maj", "Min")
    release = (int(version["Maj"][0]), int(version["Min"][0])) if len(version["Maj"]) else None
    return FlightLog(
        "dataflash",
        float(np.ptp(times_s)),
        Series.of(time_s, lat_deg, source["Lng"], source["Alt"], height_m),
        attitude_rad=attitude,
        gimbal_rad=from_the_horizon(gimbal, attitude, records.parameters, release),
        warnings=tuple(warnings),
        started=start_of(gnss["time_s"], _unix_s(gnss)),
        accuracy_m=Series.of(accuracy["time_s"], accuracy["HAcc"]),
    )


def _unix_s(gnss: Table) -> Floats:
    week, week_ms = ("GWk", "GMS") if "GWk" in gnss else ("Week", "TimeMS")
    gps_s = gnss.get(week, np.nan) * WEEK_S + gnss.get(week_ms, np.nan) / 1e3
    return np.where(gnss["Status"] >= FIX_3D, GPS_EPOCH_UNIX_S + gps_s, np.nan)


class _Records:
    """The wanted fields of a whole log's records, and its parameters."""

    def __init__(self, path: Path) -> None:
        self.parameters: dict[str, float] = {}
        self.stray_bytes = path.stat().st_size
        self._sizes = np.zeros(256, np.intp)
        self._sizes[FMT_TYPE] = FMT.size
        self._formats: dict[str, tuple[int, np.dtype, dict[str, float]]] = {}
        self._gathered = {name: binary.Gathered() for name in WANTED}
        for block in binary.blocks(path):
            self._gather(block.data, self._starts(block))
        self.stray_bytes = max(self.stray_bytes, 0)
        self.is_thinned = any(each.period for each in self._gathered.values())

    def table(self, name: str, *needed: str) -> Table:
        """The first instance's records; no rows if this firmware lacks a needed field."""
        records = self._gathered.pop(name).table()
        if not set(needed) <= set(records):
            return {field: np.empty(0) for field in ("time_s", *needed)}
        scales = self._formats[name][2]
        sources, clock = records.pop("source"), records.pop("clock")
        # Of two receivers, take the one that the autopilot used most.
        used = sources[records["U"] == 1] if "U" in records else []
        kept = sources == (np.median(used) // 1 if len(used) else 0)
        with np.errstate(invalid="ignore"):
            table = {key: each[kept].astype(float) * scales[key] for key, each in records.items()}
        return table | {"time_s": clock[kept] / 1e6}

    def _starts(self, block: binary.Block) -> binary.Offsets:
        """Where the block's own records start. It learns their formats on the way."""
        data, sizes = block.data, self._sizes
        at = np.flatnonzero(data[:-2] == 0xA3)
        at = at[data[at + 1] == 0x95]
        types = data[at + 2]
        for start in at[(types == FMT_TYPE) & (at + FMT.size <= len(data))]:
            kind, size, *texts = FMT.unpack_from(data.data, start)
            name, codes, fields = (text.split(b"\0")[0].decode("latin-1") for text in texts)
            if sizes[kind] or not set(codes) <= set(FORMAT_TO_STRUCT):
                continue
            parts = [FORMAT_TO_STRUCT[code] for code in codes]
            if struct.calcsize("<" + "".join(part[0] for part in parts)) + 3 == size:
                sizes[kind] = size
                self._formats.setdefault(name, (kind, *_layout(fields.split(","), parts)))

        # There is no checksum, and a header's bytes turn up inside records by chance.
        # A real record starts where one ends, and ends where one starts.
        ends = at + sizes[types]
        whole = (ends > at) & (ends <= len(data))
        leads = whole & binary.is_among(ends, at)
        follows = binary.is_among(at, np.sort(ends[leads]))
        follows[:1] = True
        real = block.owns(at) & follows & (leads | (whole & (ends == len(data))))
        self.stray_bytes -= int(sizes[types[real]].sum())
        return at[real]

    def _gather(self, data: binary.Bytes, at: binary.Offsets) -> None:
        types = data[at + 2]
        for name in self._formats.keys() & {*WANTED, "PARM"}:
            kind, layout, scales = self._formats[name]
            if not layout.itemsize:
                continue
            records = binary.rows(data, at[types == kind] + 3, layout.itemsize).view(layout)[:, 0]
            if name == "PARM":
                if {"Name", "Value"} <= set(layout.names or ()) and "Name" not in scales:
                    pairs = records[["Name", "Value"]].tolist()
                    self.parameters |= {key.decode("latin-1"): value for key, value in pairs}
            elif clock := next((field for field in CLOCKS_HZ if field in scales), None):
                records = records[np.isfinite(records[clock])]
                fields = scales.keys() & WANTED[name].split()
                table = {field: records[field].copy() for field in fields}
                table["clock"] = records[clock] * (1e6 / CLOCKS_HZ[clock])
                table["source"] = (
                    records["I"].copy() if "I" in scales else np.zeros(len(records), np.uint8)
                )
                self._gathered[name].add(table)


def _layout(
    fields: list[str], parts: list[tuple[str, float | None, type]]
) -> tuple[np.dtype, dict[str, float]]:
    """The fields of a record, and the factor that scales each numeric one."""
    places: Any = {}
    scales, offset = {}, 0
    for field, (code, scale, kind) in zip(fields, parts, strict=False):
        if kind is str:
            places[field] = "S" + code[:-1], offset
        else:
            places[field], scales[field] = ("<" + code, offset), scale or 1.0
        offset += struct.calcsize("<" + code)
    return np.dtype(places), scales
