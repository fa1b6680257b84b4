"""Airdata's CSV export of a DJI flight record, in feet or metres."""

import csv
import io
import re
from pathlib import Path

import numpy as np

from onboard.errors import InputError
from onboard.flights.logs.log import FlightLog, Floats, Series, read_text

UNITS = {
    "millisecond": 1e-3,
    "milliseconds": 1e-3,
    "ms": 1e-3,
    "second": 1.0,
    "seconds": 1.0,
    "feet": 0.3048,
    "ft": 0.3048,
    "meters": 1.0,
    "metres": 1.0,
    "m": 1.0,
    "degrees": np.pi / 180,
}
HEADER = re.compile(r"^.*?latitude[\"\s]*([,;\t|]).*$", re.IGNORECASE | re.MULTILINE)
GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.'\s]\d{3})+$")
MIN_SATELLITES = 4
COMPASS_DISAGREEMENT_DEG = 5.0


def read(path: Path) -> FlightLog:
    sheet = _Sheet(path)
    time_s = sheet.measure("time")
    if not np.isfinite(time_s).any():
        raise InputError(f"{path} has no rows with a time(millisecond). Export it from Airdata.")
    time_s -= np.nanmin(time_s)
    lat_deg, lon_deg = sheet.numbers("latitude"), sheet.numbers("longitude")
    satellites = sheet.numbers("satellites")
    if (satellites > 0).any():  # Some aircraft do not report them.
        lat_deg[satellites < MIN_SATELLITES] = np.nan
    position = Series.of(
        time_s,
        lat_deg,
        lon_deg,
        sheet.measure("altitude_above_sealevel", "altitude"),
        sheet.measure("height_above_takeoff", "ascent"),
    )
    body_rad = [sheet.measure(name) for name in ("roll", "pitch", "compass_heading")]
    gimbal_rad = [sheet.measure(f"gimbal_{name}") for name in ("roll", "pitch", "heading")]
    if (
        _key("gimbal_roll") not in sheet.columns
    ):  # Older exports leave out what the gimbal holds level.
        gimbal_rad[0] = np.zeros(len(time_s))

    warnings = list(sheet.warnings)
    apart_deg = (np.degrees(gimbal_rad[2] - body_rad[2]) + 180) % 360 - 180
    if np.isfinite(apart_deg).any():
        usual_deg = np.nanmedian(apart_deg)
        if abs(usual_deg) > COMPASS_DISAGREEMENT_DEG:
            warnings.append(
                f"The gimbal's heading stays about {usual_deg:+.0f}° from the compass's. If the "
                "camera looked along the nose, that is the gimbal's error: give --heading compass."
            )
    filming = Series.of(time_s, sheet.numbers("isvideo")).in_order(1)
    edges = np.flatnonzero(np.diff(filming.values[:, 0] > 0, prepend=False, append=False))
    spans_s = filming.time_s[edges.reshape(-1, 2) - (0, 1)].round(3)
    return FlightLog(
        "airdata",
        round(float(np.nanmax(time_s)), 3),
        position.where(np.isfinite(time_s)),
        attitude_rad=Series.of(time_s, *body_rad),
        gimbal_rad=Series.of(time_s, *gimbal_rad, True),
        video_spans_s=tuple(map(tuple, spans_s.tolist())),
        warnings=tuple(warnings),
    )


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name)


class _Sheet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        text = read_text(path)
        header = HEADER.search(text[:20_000])
        if header is None or "longitude" not in header[0].lower():
            raise InputError(
                f"{path} has no latitude and longitude columns. "
                "Give Airdata's CSV export of the flight, saved as UTF-8."
            )
        self.decimal_mark = "." if header[1] == "," else ","
        lines = io.StringIO(text[header.start() :])
        try:
            names, *rows = csv.reader(lines, delimiter=header[1], skipinitialspace=True)
        except csv.Error as error:
            raise InputError(f"{path} is not CSV: {error}. Export it again.") from error
        self.columns: dict[str, tuple[int, str]] = {}
        for index, title in enumerate(names):
            name, _, unit = title.lower().partition("(")
            self.columns.setdefault(_key(name), (index, unit.strip(" )")))
        # A short row may have been cut in the middle of a number.
        self.rows = [row if len(row) >= len(names) else row[:-1] for row in rows if row != names]
        self.rows = [row for row in self.rows if any(row)]

    def measure(self, *names: str) -> Floats:
        """The first of these columns that is present, in seconds, metres or radians."""
        name = next((name for name in names if _key(name) in self.columns), None)
        if name is None:
            return np.full(len(self.rows), np.nan)
        unit = self.columns[_key(name)][1]
        if unit not in UNITS:
            raise InputError(
                f"{self.path}: the column {name!r} has the unit {unit!r}. "
                f"Put one of these in brackets after its name: {', '.join(UNITS)}."
            )
        return self.numbers(name) * UNITS[unit]

    def numbers(self, name: str) -> Floats:
        """NaN for an absent column, an empty cell or text."""
        values = np.full(len(self.rows), np.nan)
        index, unit = self.columns.get(_key(name), (None, ""))
        if index is None:
            return values
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        if UNITS.get(unit) == 1e-3:  # Whole numbers, so a mark can only group their thousands.
            cells = [re.sub(r"\D", "", cell) if GROUPED.match(cell) else cell for cell in cells]
        unread = []
        for row, cell in enumerate(cells):
            try:
                values[row] = float(cell.replace(self.decimal_mark, ".").replace("−", "-"))
            except ValueError:
                if any(map(str.isdigit, cell)):
                    unread.append(cell)
        if len(unread) > len(cells) / 10:
            raise InputError(
                f"{self.path}: the column {name!r} holds {unread[0][:40]!r}, which is not a plain "
                "number. Use the file as Airdata exported it."
            )
        if unread:
            self.warnings.append(f"{len(unread)} cells of {name} are not numbers and are left out.")
        values[np.isinf(values)] = np.nan
        return values
