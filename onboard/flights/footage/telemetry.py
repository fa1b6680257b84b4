"""A log made whole by the user's options, and served as the poses that geolocation asks for."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d

from onboard.errors import InputError
from onboard.flights.footage.doubt import Doubt
from onboard.flights.footage.heights import find_heights
from onboard.flights.logs import log as logs
from onboard.flights.logs.log import FlightLog, Series
from onboard.geometry.geodesy import Origin, metres_per_degree
from onboard.geometry.ground import Ground, Terrain
from onboard.geometry.pose import PoseHistory

GRID_HZ = 10.0
MAX_GAP_S = 2.5  # Bridges a log of one row a second that misses a row.
# Of the height. A rough velocity is not good enough for self-calibration to find the ground by.
ROUGH_GROUND_SHARE = 0.1
SMOOTHING_S = 0.2
COARSE_SMOOTHING_S = 2.0  # For positions that are rounded to several metres.


@dataclass(frozen=True)
class Supplied:
    """Values that the user gives in place of the log's."""

    position: tuple[float, ...] | None = None
    height_m: float | None = None
    ground_m: float | None = None
    heading_deg: float | Literal["compass"] | None = None
    pitch_deg: float | None = None


class Telemetry:
    """The aircraft's poses on the log's clock. `notes` lists every assumption made.

    If it `lacks_angles`, the gimbal's heading or pitch is NaN until `set_angles` gives them.
    """

    def __init__(self, log: FlightLog, supplied: Supplied, terrain: Terrain | None) -> None:
        self.notes: list[str] = []
        _require_complete(log, supplied, terrain)
        self._steady_s = np.arange(-1.0, log.duration_s + 2)
        position = log.position
        if supplied.position and len(position):
            position = Series.of(position.time_s, *supplied.position, *position.values[:, 2:].T)
        elif supplied.position:
            position = Series.of(self._steady_s, *supplied.position, np.nan, np.nan)
        base_msl_m, up_m, self._height_sigma_m, note = find_heights(
            position, log, terrain, height_m=supplied.height_m, ground_m=supplied.ground_m
        )
        self._is_ground_assumed = all(
            each is None for each in (terrain, supplied.height_m, supplied.ground_m)
        )
        if self._is_ground_assumed:
            self.notes.append("The ground is taken as level with take-off; --terrain gives hills.")
        self.notes += filter(None, [note])
        position, up_m = position.where(np.isfinite(up_m)), up_m[np.isfinite(up_m)]
        lat_deg, lon_deg = position.values[len(position) // 2, :2].tolist()
        self.origin = origin = Origin(lat_deg, lon_deg, base_msl_m)
        self.ground = Ground(origin, 0.0, terrain if supplied.height_m is None else None)

        offset_deg = (position.values[:, :2] - (origin.lat_deg, origin.lon_deg) + 180) % 360 - 180
        level_m = offset_deg * metres_per_degree(origin.lat_deg, base_msl_m)
        ned_m = Series.of(position.time_s, *level_m.T, -up_m)
        self.motion = _with_velocity(ned_m, log, supplied.position is None)
        self.attitude, self.gimbal = self._angles(log, supplied)
        self.lacks_angles = bool(np.isnan(self.gimbal.values).any())
        self.zoom = log.zoom
        is_stated = len(log.accuracy_m) and not supplied.position
        self._accuracy_m = log.accuracy_m if is_stated else Series.of([0.0], 0.0)
        self.velocity_is_rough = log.on_gimbal  # DJI's and Autel's logs: it comes from positions.
        self.position_step_m = 0.0 if supplied.position else log.position_step_m
        # A subtitle may be of any moment in its cue. A uniform error deviates by its span over √12.
        has_cues = log.on_video_clock and len(log.position) > 1
        self.time_sigma_s = 1 / log.position.rate_hz / math.sqrt(12) if has_cues else 0.0
        heading_sigma_rad = log.heading_doubt_rad / 2 if supplied.heading_deg is None else 0.0
        self._angle_sigmas_rad = Series.of([0.0], heading_sigma_rad, 0.0)
        self._ground_lower_m = Series.of([0.0], 0.0)
        # The picture can be weighed only against angles that are measured, and often.
        measured = supplied.heading_deg is None and supplied.pitch_deg is None
        is_frequent = self.pointing.rate_hz >= logs.SLOW_ATTITUDE_HZ
        self.is_lively = measured and is_frequent and not self.lacks_angles

        self._poses = PoseHistory(span_s=8 + MAX_GAP_S, max_gap_s=MAX_GAP_S)
        self._served_s = -np.inf

    @property
    def pointing(self) -> Series:
        """The angles of what carries the camera."""
        return self.gimbal if len(self.gimbal) else self.attitude

    def set_angles(self, gimbal: Series, sigmas_rad: Series, ground_lower_m: Series) -> None:
        """What the picture showed: a `Pointing`'s fields."""
        self.gimbal, self._angle_sigmas_rad, self.lacks_angles = gimbal, sigmas_rad, False
        self.attitude = Series.of(gimbal.time_s, 0.0, 0.0, gimbal.values[:, 2])
        self._ground_lower_m = ground_lower_m

    def ground_at(self, time_s: float) -> Ground:
        """Ground that was only assumed gives way to the picture's. The doubt holds both."""
        if not self._is_ground_assumed:
            return self.ground
        return Ground(self.origin, float(self._ground_lower_m.held_at(np.array([time_s]))[0, 0]))

    def accuracy_m(self, time_s: float) -> float:
        """The receiver's own figure, or 0."""
        return float(self._accuracy_m.held_at(np.array([time_s]))[0, 0])

    def doubt_at(self, time_s: float, calibrated_lower_m: float = 0.0) -> Doubt:
        """Self-calibration's ground rests on the velocity, so with a rough one it is doubted."""
        at_s = np.array([time_s])
        down_m, *velocity_mps = self.motion.held_at(at_s)[0, 2:5].tolist()
        speed_mps = math.hypot(*velocity_mps)
        position_m = math.hypot(self.position_step_m / math.sqrt(12), speed_mps * self.time_sigma_s)
        height_m = max(self._height_sigma_m, abs(self._ground_lower_m.held_at(at_s)[0, 0]) / 2)
        if self.velocity_is_rough:
            height_m = max(height_m, abs(calibrated_lower_m) / 2)
        if self.velocity_is_rough and self._is_ground_assumed:  # The picture may show treetops.
            height_m = max(height_m, ROUGH_GROUND_SHARE * abs(down_m))
        return Doubt(position_m, height_m, *self._angle_sigmas_rad.held_at(at_s)[0])

    def poses_around(self, time_s: float) -> PoseHistory:
        """Times must not go back."""
        if time_s + MAX_GAP_S > self._served_s:
            span_s = max(self._served_s, time_s - 8), time_s + MAX_GAP_S + 1
            self._served_s = span_s[1]
            poses = self._poses
            for at_s, row in _rows(self.attitude, *span_s):
                poses.add_attitude(at_s, *row)
            for at_s, row in _rows(self.motion, *span_s):
                poses.add_position(at_s, np.array(row[:3]), np.array(row[3:]))
            for at_s, row in _rows(self.gimbal, *span_s):
                poses.add_gimbal(at_s, row[0], row[1], row[2], from_north=True)
            for at_s, row in _rows(self.zoom, *span_s):
                poses.add_zoom(at_s, row[0])
        return self._poses

    def _angles(self, log: FlightLog, supplied: Supplied) -> tuple[Series, Series]:
        """The airframe's, and a gimbal's with yaw from north."""
        attitude, gimbal = log.attitude_rad, log.gimbal_rad
        if not len(attitude) and not len(gimbal):
            gimbal = Series.of(self._steady_s, 0.0, np.nan, np.nan, True)
        if not len(gimbal):
            if isinstance(supplied.heading_deg, float):
                roll_rad, pitch_rad, _ = attitude.values.T
                yaw_rad = np.radians(supplied.heading_deg)
                attitude = Series.of(attitude.time_s, roll_rad, pitch_rad, yaw_rad)
            if supplied.pitch_deg is None and not log.on_gimbal:
                return attitude, gimbal
            gimbal = Series.of(attitude.time_s, 0.0, np.nan, 0.0, False)  # One that is not logged.

        roll_rad, pitch_rad, yaw_rad, from_north = gimbal.values.T
        if len(attitude):
            nose_rad = np.interp(gimbal.time_s, attitude.time_s, np.unwrap(attitude.values[:, 2]))
            yaw_rad = np.where(from_north, yaw_rad, yaw_rad + nose_rad)
            if supplied.heading_deg == "compass":
                yaw_rad = nose_rad
        if isinstance(supplied.heading_deg, float):
            yaw_rad = np.radians(supplied.heading_deg)
        if supplied.pitch_deg is not None:
            pitch_rad = np.radians(supplied.pitch_deg)
        gimbal = Series.of(gimbal.time_s, roll_rad, pitch_rad, yaw_rad)
        if not len(attitude):
            attitude = Series.of(gimbal.time_s, 0.0, 0.0, yaw_rad)
        return attitude, gimbal


def _require_complete(log: FlightLog, supplied: Supplied, terrain: Terrain | None) -> None:
    gaps = []
    if not len(log.position) and supplied.position is None:
        gaps.append(logs.NO_FIX)
    if not log.has_height and supplied.height_m is None:
        if not log.has_altitude:
            gaps.append(logs.NO_HEIGHT)
        elif supplied.ground_m is None and terrain is None:
            gaps.append(logs.NO_GROUND)
    needs_nose = supplied.heading_deg == "compass" or not log.gimbal_rad.values[:, 3].all()
    if needs_nose and not len(log.attitude_rad) and not isinstance(supplied.heading_deg, float):
        gaps.append("The log has no compass heading. Give the camera's with --heading DEGREES.")
    if gaps:
        raise InputError(" ".join(gaps))


def _with_velocity(ned_m: Series, log: FlightLog, is_logged: bool) -> Series:
    """Add the log's velocities, or else smooth the positions and differentiate them."""
    time_s = ned_m.time_s
    if is_logged and len(velocity := log.velocity_ned_mps):
        at_s = velocity.time_s if velocity.rate_hz > ned_m.rate_hz else time_s
        both = np.hstack([series.at(at_s, MAX_GAP_S) for series in (ned_m, velocity)])
        motion = Series(at_s, both).in_order(6)
        if len(motion) >= 0.9 * np.isfinite(both[:, 0]).sum() > 0:  # Else velocities stop early.
            return motion
    # DJI repeats a position until the next one comes, and may round it to 11 m.
    sigma = GRID_HZ * (COARSE_SMOOTHING_S if log.position_step_m else SMOOTHING_S)
    pieces = []
    for rows in np.split(np.arange(len(time_s)), np.flatnonzero(np.diff(time_s) > MAX_GAP_S) + 1):
        count = int(np.ceil(np.ptp(time_s[rows]) * GRID_HZ)) + 2
        grid_s = time_s[rows[0]] + np.arange(count) / GRID_HZ
        even_m = np.array([np.interp(grid_s, time_s[rows], axis) for axis in ned_m.values[rows].T])
        margin = int(4 * sigma)  # Mirrored through the end point, a steady speed stays steady.
        padded_m = np.pad(even_m, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")
        smooth_m = gaussian_filter1d(padded_m, sigma, axis=1)
        both = np.vstack([smooth_m, np.gradient(smooth_m, axis=1) * GRID_HZ])[:, margin:-margin]
        pieces.append(np.vstack([grid_s, both]))
    return Series.of(*np.hstack(pieces))


def _rows(series: Series, after_s: float, until_s: float) -> list[tuple[float, list[float]]]:
    rows = slice(*np.searchsorted(series.time_s, (after_s, until_s), "right"))
    return list(zip(series.time_s[rows].tolist(), series.values[rows].tolist(), strict=True))
