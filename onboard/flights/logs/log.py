"""What every log is read into, and the checks that all of them get."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from onboard.geometry.geodesy import UNKNOWN_ACCURACY_M

Floats = NDArray[np.float64]

METRES_PER_DEGREE = 111_200.0  # Only for telling a glitch from a flight.
FOUR_DECIMALS_M = 1e-4 * METRES_PER_DEGREE
MAX_RANGE_M = 500_000.0
MAX_SPEED_MPS = 120.0
MAX_DURATION_S = 86_400.0
LONG_GAP_S = 3.0
SLOW_ATTITUDE_HZ = 3.5
MIN_SATELLITES = 4
FOOT_M = 0.3048
TEXT_BLOCK_CHARS = 1 << 22
DATED_UNIX_S = (1e9, 4e9)  # 2001 to 2096. A clock that was never set reads 1970 or 1980.


@dataclass(frozen=True, slots=True)
class Series:
    """Rows of values, each with its time in seconds from the start of the log."""

    time_s: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty((0, 4)))

    @classmethod
    def of(cls, time_s: ArrayLike, *columns: ArrayLike) -> "Series":
        """A column may be one number, which then stands for every row."""
        with np.errstate(invalid="ignore"):  # A damaged log can hold signalling NaNs.
            table = np.column_stack(np.broadcast_arrays(time_s, *columns)).astype(float)
        return cls(table[:, 0], table[:, 1:])

    def __len__(self) -> int:
        return len(self.time_s)

    def where(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Series":
        return Series(self.time_s[rows], self.values[rows])

    def in_order(self, needed_columns: int) -> "Series":
        """Sorted by time, without repeats or rows that lack one of the first columns."""
        finite = np.isfinite(self.values[:, :needed_columns]).all(axis=1)
        whole = self.where(finite & (np.abs(self.time_s) <= MAX_DURATION_S))
        last = len(whole) - 1 - np.unique(whole.time_s[::-1], return_index=True)[1]
        return whole.where(last)

    @property
    def rate_hz(self) -> float:
        return float(1 / np.median(np.diff(self.time_s))) if len(self) > 1 else 0.0

    def at(self, time_s: Floats, max_gap_s: float) -> Floats:
        """Interpolated rows; NaN beyond the ends and across gaps."""
        columns = [np.interp(time_s, self.time_s, each, np.nan, np.nan) for each in self.values.T]
        rows, after = np.column_stack(columns), np.searchsorted(self.time_s, time_s)
        steps_s = np.diff(self.time_s, prepend=self.time_s[0], append=self.time_s[-1])
        between = time_s != self.time_s[np.minimum(after, len(self) - 1)]
        rows[between & (steps_s[after] > max_gap_s)] = np.nan
        return rows

    def held_at(self, time_s: Floats) -> Floats:
        """The newest row at each time, or the first before there is one."""
        return self.values[np.maximum(np.searchsorted(self.time_s, time_s, "right") - 1, 0)]


@dataclass(frozen=True, slots=True)
class FlightLog:
    """An aircraft's positions and angles against time, from a log of any format."""

    kind: str
    duration_s: float
    # Latitude, longitude, metres above sea level, metres above take-off. Heights may be NaN.
    position: Series
    velocity_ned_mps: Series = field(default_factory=Series)
    attitude_rad: Series = field(default_factory=Series)  # Roll, pitch, yaw.
    # Roll and pitch from the horizon; yaw; 1 if that is from north, 0 if from the nose.
    gimbal_rad: Series = field(default_factory=Series)
    zoom: Series = field(default_factory=Series)  # 1 at the widest in the log.
    video_spans_s: tuple[tuple[float, float], ...] = ()  # When the camera was recording.
    on_video_clock: bool = False
    warnings: tuple[str, ...] = ()
    started: datetime | None = None  # At time 0. Without a zone if that is unknown.
    home: tuple[float, float] | None = None  # The take-off point's latitude and longitude.
    is_barometric: bool = False  # Its altitudes, which may then be 100 m from sea level's.
    on_gimbal: bool = False  # The camera is, whether or not its angles are logged.
    heading_doubt_rad: float = 0.0  # How far apart the log's accounts of the camera's heading are.
    position_step_m: float = 0.0  # What positions are rounded to, if that is coarse.
    # At the widest in the log: the digital zoom, and the 35 mm equivalent focal length with it.
    digital_zoom: float = 1.0
    focal_mm: float = float("nan")
    accuracy_m: Series = field(default_factory=Series)  # The receiver's own, horizontally.

    def cleaned(self) -> "FlightLog":
        """Without the rows that cannot be true, and with a warning for each thing amiss."""
        position, dropped = _possible_fixes(self.position.in_order(0))
        degrees = position.values[:, :2] * 1e4
        is_whole = np.allclose(degrees, degrees.round(), rtol=0, atol=1e-6)
        is_coarse = is_whole and np.diff(degrees, axis=0).any()  # One round place may be chance.
        accuracy = self.accuracy_m.in_order(1)
        stated_m = accuracy.values[:, 0]
        log = replace(
            self,
            accuracy_m=accuracy.where((stated_m > 0) & (stated_m < UNKNOWN_ACCURACY_M)),
            position_step_m=FOUR_DECIMALS_M if is_coarse else self.position_step_m,
            position=position,
            velocity_ned_mps=self.velocity_ned_mps.in_order(3),
            attitude_rad=self.attitude_rad.in_order(3),
            gimbal_rad=self.gimbal_rad.in_order(3),
            zoom=self.zoom.in_order(1),
        )
        return replace(log, warnings=(*log.gaps(), *dropped, *self.warnings, *log._weaknesses()))

    @property
    def has_height(self) -> bool:
        return bool(np.isfinite(self.position.values[:, 3]).any())

    @property
    def has_altitude(self) -> bool:
        return bool(np.isfinite(self.position.values[:, 2]).any())

    def gaps(self) -> list[str]:
        """What geolocation needs and the log lacks, each with the option that fills it."""
        gaps = []
        if not len(self.position):
            gaps.append(NO_FIX)
        elif not self.has_height:
            gaps.append(NO_GROUND if self.has_altitude else NO_HEIGHT)
        if not len(self.attitude_rad) and not len(self.gimbal_rad):
            gaps.append(NO_HEADING)
        return gaps

    def _weaknesses(self) -> list[str]:
        found = []
        for name, series in (("position", self.position), ("attitude", self.attitude_rad)):
            if len(series) < 2:
                continue
            steps_s = np.diff(series.time_s)
            worst = int(steps_s.argmax())
            if steps_s[worst] > LONG_GAP_S:
                found.append(
                    f"The longest gap in {name} is {steps_s[worst]:.1f} s, "
                    f"from {series.time_s[worst]:.1f} s."
                )
            if (early_s := self.duration_s - series.time_s[-1]) > 10:
                found.append(f"The {name} stops {early_s:.0f} s before the log does.")
        pointing = self.gimbal_rad if len(self.gimbal_rad) else self.attitude_rad
        if 0 < pointing.rate_hz < SLOW_ATTITUDE_HZ:
            found.append(
                f"Angles come only {pointing.rate_hz:.1f} times a second, "
                "so positions will be rough while the camera turns."
            )
        if len(self.gimbal_rad) and self.gimbal_rad.values[:, 1].min() > np.radians(-3):
            found.append("The gimbal's pitch never looks below the horizon.")
        if self.position_step_m:
            found.append(f"Positions are rounded, to steps of {self.position_step_m:.0f} m.")
        if len(self.zoom) and (most := self.zoom.values.max()) > 1.01:
            found.append(f"The zoom changes, up to {most:.1f} times. Calibrate at its widest.")
        return found


NO_FIX = (
    "The log has no position: no row has a GNSS fix. "
    "If the aircraft hovered, give its place with --position LAT,LON."
)
NO_HEIGHT = "The log has no height or altitude. Give the height above ground with --height METRES."
NO_GROUND = (
    "The log has an altitude but no height above take-off. "
    "Give the ground's altitude with --ground METRES or --terrain FILE, or give --height METRES."
)
NO_HEADING = (
    "The log has no attitude, heading or gimbal angles. "
    "Replay takes them from the picture's motion if the aircraft travels. For a camera that kept "
    "one direction, you can give it with --heading DEGREES and --pitch DEGREES."
)


def _possible_fixes(position: Series) -> tuple[Series, list[str]]:
    """Readers mark a row that has no fix with a latitude of NaN."""
    warnings = []
    lat_deg, lon_deg = np.abs(position.values[:, :2].T)
    fixed = np.isfinite(lat_deg) & np.isfinite(lon_deg) & (np.maximum(lat_deg, lon_deg) > 1e-3)
    on_earth = fixed & (lat_deg <= 90) & (lon_deg <= 180)
    if count := np.count_nonzero(~fixed):
        warnings.append(f"{count} of {len(position)} position rows have no fix and are left out.")
    if count := np.count_nonzero(fixed & ~on_earth):
        warnings.append(
            f"{count} rows have a latitude past 90° or a longitude past 180° and are left out. "
            "Are latitude and longitude swapped?"
        )
    position = position.where(on_earth)
    if len(position) < 3:
        return position, warnings

    degrees = position.values[:, :2]
    middle = np.quantile(degrees, 0.5, axis=0, method="lower")
    offset_deg = (degrees - middle + 180) % 360 - 180
    offset_m = offset_deg * METRES_PER_DEGREE * (1, np.cos(np.radians(middle[0])))
    around = sliding_window_view(np.pad(offset_m, ((2, 2), (0, 0)), "reflect"), 5, axis=0)
    times_s = np.pad(position.time_s, 2, "edge")
    reach_m = 100 + MAX_SPEED_MPS * (times_s[4:] - times_s[:-4])
    sound = np.hypot(*(offset_m - np.median(around, axis=2)).T) < reach_m
    sound &= np.hypot(*offset_m.T) < MAX_RANGE_M
    if count := np.count_nonzero(~sound):
        warnings.append(
            f"{count} rows jump far from the flight (a glitch, or swapped latitude and longitude) "
            "and are left out."
        )
    return position.where(sound), warnings


def euler_rad(w: Floats, x: Floats, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """Roll, pitch and yaw of columns of quaternions."""
    with np.errstate(invalid="ignore", over="ignore"):
        # Half-angle sums stay exact when a gimbal looks straight down.
        w, x, y, z = (np.asarray(part, float) for part in (w, x, y, z))
        plus, minus = np.arctan2(z + x, w - y), np.arctan2(z - x, w + y)
        pitch_rad = 2 * np.arctan2(np.hypot(w + y, z - x), np.hypot(w - y, z + x)) - np.pi / 2
        roll_rad, yaw_rad = (np.array([plus - minus, plus + minus]) + np.pi) % (2 * np.pi) - np.pi
    return roll_rad, pitch_rad, yaw_rad


def text_blocks(path: Path) -> Iterator[str]:
    """Whole lines. The spaces, digits and minus signs that editors bring become the plain ones."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while block := file.read(TEXT_BLOCK_CHARS) + file.readline(TEXT_BLOCK_CHARS):
            yield unicodedata.normalize("NFKC", block).replace("\u2212", "-")


def first_place(lat_deg: Floats, lon_deg: Floats) -> tuple[float, float] | None:
    """The first row that is on Earth, and is not the zeros of no fix."""
    sound = (np.abs(lat_deg) < 90) & (np.abs(lon_deg) <= 180) & (np.abs(lat_deg) > 1e-3)
    rows = np.flatnonzero(sound)
    return (float(lat_deg[rows[0]]), float(lon_deg[rows[0]])) if len(rows) else None


def start_of(time_s: Floats, unix_s: Floats) -> datetime | None:
    """The time of day at which a log begins, by those of its rows that have a date."""
    starts_s = unix_s - time_s
    starts_s = starts_s[(DATED_UNIX_S[0] < starts_s) & (starts_s < DATED_UNIX_S[1])]
    return datetime.fromtimestamp(np.median(starts_s), timezone.utc) if len(starts_s) else None


def above_first_fix(lat_deg: Floats, alt_msl_m: Floats) -> Floats:
    """Height above take-off, for a log that names no home: such logs start on the ground."""
    fixed = np.flatnonzero(np.isfinite(lat_deg) & (lat_deg != 0))
    return alt_msl_m - (alt_msl_m[fixed[0]] if len(fixed) else np.nan)


HOME_ASSUMED = "The log names no home, so heights count from its first fix."
