"""The camera's turn between two frames, and what the rest of the flow says about the state.

A point at inverse range ρ along the unit ray r is next seen along r − ρ t, turned back by the
camera's turn, where t is the travel. Depth moves it only along its epipolar line, so each point is
trusted across that line, and doubted along it. What the fit leaves is summed in cells of the
picture, with its Jacobian by the state. Over a run of frames vibration cancels in those sums, since
what it adds to one frame's flow it takes from the next.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.geolocation.online_calibration.state_model import (
    ATTITUDE,
    CLUTTER,
    GROUND,
    LENS,
    SIZE,
    SLOPE,
    VELOCITY,
)
from onboard.geometry.frames import Floats, Mat3, Vec3
from onboard.vision.image import Box
from onboard.vision.linalg import solve

MAX_POINTS = 40
MIN_POINTS = 10
PATCH_REACH_WIDTHS = 0.03  # Of the picture: how far round a point its flow is measured.
BANDS = 8  # The cells are this many each way.
# The columns of a cell's two rows of flow: the Jacobian by the state, and then these.
BY_DRIFT, BY_INVERSE_RANGE, RESIDUAL = slice(SIZE, SIZE + 3), SIZE + 3, SIZE + 4
# The columns of a cell's sums of where its points were.
COUNT, RAY, INVERSE_RANGE = 0, slice(1, 4), 4

Triple = tuple[float, float, float]


class FitSettings(NamedTuple):
    """Chosen by hand. Widths are the picture's; shares are of the travel or of the parallax."""

    point_sigma_widths: float = 5e-4
    max_scatter_widths: float = 6e-3  # Beyond this the points show no common motion.
    least_spread_widths: float = 0.04  # Points closer together than this show no turn.
    outlier_scatters: float = 5.0
    # A point that is this much nearer than the rest stands on the ground. In a picture that
    # scatters by over half `point_sigma_widths` the margin widens faster: rows shake as one.
    tall_scatters: float = 4.0
    tall_share: float = 0.08
    depth_share: float = 0.25
    travel_share: float = 0.1
    travel_sigma_mps: float = 0.1
    free_travel_sigma_mps: float = 0.5  # For the fit that does not believe the telemetry.


@dataclass(frozen=True, slots=True)
class FlowSample:
    """Background points in two frames, in full-size pixels."""

    previous_stamp_s: float
    stamp_s: float
    previous_px: NDArray[np.float32]
    current_px: NDArray[np.float32]
    frames: int = 1  # The camera's frames from one to the other: more if some were skipped.

    @classmethod
    def thinned(
        cls,
        previous_stamp_s: float,
        stamp_s: float,
        previous_px: NDArray,
        current_px: NDArray,
        frames: int = 1,
    ) -> "FlowSample":
        """Keeps as many points as calibration needs, evenly through the list."""
        count = min(len(previous_px), MAX_POINTS)
        kept = np.arange(count) * len(previous_px) // max(count, 1)
        previous_px, current_px = previous_px[kept], current_px[kept]
        return cls(
            previous_stamp_s,
            stamp_s,
            previous_px.astype(np.float32),
            current_px.astype(np.float32),
            frames,
        )

    @classmethod
    def blank(cls, previous_stamp_s: float, stamp_s: float, frames: int) -> "FlowSample":
        """For frames that show no background. Time passes for the calibration all the same."""
        none_px = np.empty((0, 2), np.float32)
        return cls(previous_stamp_s, stamp_s, none_px, none_px, frames)

    def clear_of(self, box: Box, width_px: int) -> "FlowSample":
        """Without the points that a followed subject drags along, which would seem far away."""
        reach_px = PATCH_REACH_WIDTHS * width_px
        halves_px = box.w / 2 + reach_px, box.h / 2 + reach_px
        before_px, after_px = _outside(self.previous_px, self.current_px, *box.centre, *halves_px)
        return FlowSample(self.previous_stamp_s, self.stamp_s, before_px, after_px, self.frames)


class Pair(NamedTuple):
    """Two frames' points, and what the state predicts of them. Vectors are north-east-down."""

    rays: Floats  # The earlier frame's and then the later one's, both by the earlier attitude.
    places: Floats  # Of each in the picture, from 0 to 1 across and down.
    inverse_ranges: Floats  # Of the earlier ones; 0 where they meet no ground.
    ned_from_cam: Mat3
    plane: Vec3  # The ground's normal over its distance.
    from_anchor_m: Vec3  # The camera's place.
    travel_m: Vec3
    dt_s: float
    readout_s: float
    width_rad: float


class Cells(NamedTuple):
    """Sums over the points of a run of frames, by their cell of the picture."""

    flow: Floats  # (cells, 2, columns): rightward and downward, in radians.
    points: Floats

    @classmethod
    def empty(cls) -> "Cells":
        return cls(np.zeros((BANDS**2, 2, RESIDUAL + 1)), np.zeros((BANDS**2, INVERSE_RANGE + 1)))


class Motion(NamedTuple):
    """The camera's, between two frames."""

    turn_rad: Vec3
    # The same with the travel left free, as a witness of the telemetry.
    free_turn_rad: Vec3
    free_travel_m: Vec3


def fit_motion(
    pair: Pair, rates_radps: Floats, cells: Cells, settings: FitSettings
) -> Motion | None:
    """Adds to the cells, unless the points show no common motion.

    `rates_radps` is updated in place: the mean rate of turn over the last pair, and the rate at its
    later frame. Both are NaN at the start of a run.
    """
    fitted, *motion = _fit(*pair, rates_radps, *cells, settings)
    return Motion(*motion) if fitted else None


@njit(cache=True, nogil=True)
def _outside(
    previous_px: NDArray, current_px: NDArray, u: float, v: float, half_w: float, half_h: float
) -> tuple[NDArray, NDArray]:
    kept_px, count = np.empty((2, len(current_px), 2), np.float32), 0
    for i in range(len(current_px)):
        if abs(current_px[i, 0] - u) > half_w or abs(current_px[i, 1] - v) > half_h:
            for j in range(2):
                kept_px[0, count, j], kept_px[1, count, j] = previous_px[i, j], current_px[i, j]
            count += 1
    return kept_px[0, :count], kept_px[1, :count]


@njit(cache=True, nogil=True, error_model="numpy")
def _fit(
    rays: Floats,
    places: Floats,
    inverse_ranges: Floats,
    ned_from_cam: Mat3,
    plane: Vec3,
    from_anchor_m: Vec3,
    travel_m: Vec3,
    dt_s: float,
    readout_s: float,
    width_rad: float,
    rates_radps: Floats,
    cell_flow: Floats,
    cell_points: Floats,
    settings: FitSettings,
) -> tuple[bool, Vec3, Vec3, Vec3]:
    pair = Pair(
        rays, places, inverse_ranges, ned_from_cam, plane, from_anchor_m, travel_m,
        dt_s, readout_s, width_rad,
    )  # fmt: skip
    count, travelled_m = len(inverse_ranges), math.sqrt(_dot(_triple(travel_m), _triple(travel_m)))
    tight_m = settings.travel_share * travelled_m + settings.travel_sigma_mps * dt_s
    free_m = travelled_m + settings.free_travel_sigma_mps * dt_s
    flow, kept = np.zeros((count, 2, RESIDUAL + 1)), np.ones(count, np.bool_)
    turn, rates = np.zeros(3), np.zeros((2, 3))  # The rates are at the two frames.
    scatter_rad = 0.0
    for lap in range(3):
        _linearise(pair, turn, rates, flow, kept)
        information, vector = _normal_equations(pair, flow, kept, settings)
        step, free = _solved(information, vector, tight_m), _solved(information, vector, free_m)
        if lap == 0:
            for i in range(3):
                mean = step[i] / dt_s
                fresh = math.isnan(rates_radps[0, i])
                rates[0, i] = mean if fresh else rates_radps[1, i]
                rates[1, i] = mean if fresh else 1.5 * mean - 0.5 * rates_radps[0, i]
                rates_radps[0, i], rates_radps[1, i] = mean, rates[1, i]
        if lap < 2:
            scatter_rad = _drop_outliers(pair, flow, free, kept, settings)
        for i in range(3):
            free[i] += turn[i]
            free[3 + i] += travel_m[i]
            turn[i] += step[i]
    fitted = scatter_rad < settings.max_scatter_widths * width_rad and math.isfinite(turn.sum())
    if fitted := fitted and _spread(places, kept) > settings.least_spread_widths:
        _add_to_cells(pair, flow, step, kept, cell_flow, cell_points)
    return fitted, turn, free[:3], free[3:]


@njit(error_model="numpy")
def _linearise(pair: Pair, turn: Vec3, rates: Floats, flow: Floats, kept: NDArray) -> None:
    """Fill in each point's residual and Jacobian, about this turn."""
    count, travel, plane = len(kept), _triple(pair.travel_m), _triple(pair.plane)
    right, axis = _triple(pair.ned_from_cam[:, 0]), _triple(pair.ned_from_cam[:, 2])
    for i in range(count):
        # A rolling shutter: bring each ray to its middle row's time, at that frame's rate.
        early_s = (pair.places[i, 1] - 0.5) * pair.readout_s
        late_s = (pair.places[count + i, 1] - 0.5) * pair.readout_s
        first_turn = _add((0.0, 0.0, 0.0), early_s, _triple(rates[0]))
        second_turn = _add(_triple(turn), late_s, _triple(rates[1]))
        ray = _rotate(_triple(pair.rays[i]), first_turn)
        seen = _rotate(_triple(pair.rays[count + i]), second_turn)
        inverse_range = pair.inverse_ranges[i] * (1 + (late_s - early_s) / pair.dt_s)
        predicted = _unit(_add(ray, -inverse_range, travel))
        if not math.isfinite(predicted[0] + seen[0]):
            kept[i] = False
            continue
        # At the predicted ray: the measured one's noise would always favour a longer lens.
        before, before_radius2 = _stretch(ray, _rotate(axis, first_turn))
        after, after_radius2 = _stretch(predicted, _rotate(axis, second_turn))
        rightward = _unit(_add(right, -_dot(right, predicted), predicted))
        for side, along in enumerate((rightward, _cross(predicted, rightward))):
            row, parallax = flow[i, side], -_dot(along, travel)
            row[RESIDUAL], row[BY_INVERSE_RANGE] = _dot(along, seen), parallax
            by_turn = _cross(along, predicted)
            by_attitude = _add((0.0, 0.0, 0.0), -inverse_range, _cross(along, travel))
            by_ground = -parallax * plane[2] if inverse_range > 0 else 0.0
            by_attitude = _add(by_attitude, parallax * (inverse_range > 0), _cross(ray, plane))
            for j in range(3):
                row[BY_DRIFT.start + j] = by_turn[j] * pair.dt_s
                row[ATTITUDE.start + j] = by_attitude[j]
                row[VELOCITY.start + j] = -inverse_range * along[j] * pair.dt_s
            row[CLUTTER] = parallax * plane[2] * (ray[0] * axis[0] + ray[1] * axis[1])
            row[GROUND] = by_ground * inverse_range
            for j in range(2):
                row[SLOPE.start + j] = by_ground * (ray[j] + inverse_range * pair.from_anchor_m[j])
            stretched, was = _dot(along, after), _dot(along, before)
            row[LENS.start] = stretched - was
            row[LENS.start + 1] = before_radius2 * was - after_radius2 * stretched


@njit(error_model="numpy")
def _normal_equations(
    pair: Pair, flow: Floats, kept: NDArray, settings: FitSettings
) -> tuple[Floats, Floats]:
    """Of corrections to the turn and the travel. No weight depends on a residual."""
    information, vector, row = np.zeros((6, 6)), np.zeros(6), np.empty(6)
    for i in range(len(kept)):
        for side in range(2 if kept[i] else 0):
            a, b = _whitening(pair, flow, i, side, settings)
            residual = a * flow[i, 0, RESIDUAL] + b * flow[i, 1, RESIDUAL]
            for j in range(6):
                column = BY_DRIFT.start + j if j < 3 else VELOCITY.start + j - 3
                row[j] = (a * flow[i, 0, column] + b * flow[i, 1, column]) / pair.dt_s
            for j in range(6):
                vector[j] += row[j] * residual
                for k in range(6):
                    information[j, k] += row[j] * row[k]
    return information, vector


@njit(error_model="numpy")
def _whitening(
    pair: Pair, flow: Floats, i: int, side: int, settings: FitSettings
) -> tuple[float, float]:
    """The direction across a point's epipolar line (side 0) or along it, over the noise in it."""
    x, y = flow[i, 0, BY_INVERSE_RANGE] + 1e-12, flow[i, 1, BY_INVERSE_RANGE]
    length, sigma = math.sqrt(x * x + y * y), settings.point_sigma_widths * pair.width_rad
    if side == 0:
        return -y / (length * sigma), x / (length * sigma)
    # Where no ground is expected, there may yet be a tree or a hill.
    depth_rad = length * settings.depth_share * max(pair.inverse_ranges[i], pair.plane[2] / 2)
    scale = 1 / (length * math.sqrt(sigma**2 + depth_rad**2))
    return x * scale, y * scale


@njit(error_model="numpy")
def _solved(information: Floats, vector: Floats, travel_sigma_m: float) -> Floats:
    posterior = information.copy()
    for i in range(3, 6):
        posterior[i, i] += travel_sigma_m**-2
    return solve(posterior, vector)


@njit(error_model="numpy")
def _drop_outliers(
    pair: Pair, flow: Floats, step: Floats, kept: NDArray, settings: FitSettings
) -> float:
    """Keep the points that this step explains. Returns their scatter, in radians."""
    residuals = np.zeros((len(kept), 2))  # Across the epipolar line, and along it.
    across, count = 0.0, 0
    for i in range(len(kept)):
        for side in range(2):
            a, b = _whitening(pair, flow, i, side, settings)
            residual = a * flow[i, 0, RESIDUAL] + b * flow[i, 1, RESIDUAL]
            for j in range(6):
                column = BY_DRIFT.start + j if j < 3 else VELOCITY.start + j - 3
                residual -= (a * flow[i, 0, column] + b * flow[i, 1, column]) / pair.dt_s * step[j]
            residuals[i, side] = residual / math.hypot(a, b)
        if kept[i]:
            across, count = across + abs(residuals[i, 0]), count + 1
    scatter_rad = math.sqrt(math.pi / 2) * across / max(count, 1)
    floor_rad = settings.point_sigma_widths * pair.width_rad
    for i in range(len(kept)):
        parallax_rad = math.hypot(flow[i, 0, BY_INVERSE_RANGE], flow[i, 1, BY_INVERSE_RANGE])
        parallax_rad *= max(pair.inverse_ranges[i], pair.plane[2] / 2)
        gross_rad = settings.outlier_scatters * max(scatter_rad, floor_rad)
        tall_rad = settings.tall_scatters * scatter_rad * max(2 * scatter_rad / floor_rad, 1.0)
        tall_rad += settings.tall_share * parallax_rad
        kept[i] &= abs(residuals[i, 0]) < gross_rad
        kept[i] &= -gross_rad - parallax_rad < residuals[i, 1] < tall_rad
    return scatter_rad


@njit(error_model="numpy")
def _spread(places: Floats, kept: NDArray) -> float:
    """The standard deviation of the points' places; 0 if they are too few."""
    count, x, y, squares = 0, 0.0, 0.0, 0.0
    for i in range(len(kept)):
        if kept[i]:
            count, x, y = count + 1, x + places[i, 0], y + places[i, 1]
            squares += places[i, 0] ** 2 + places[i, 1] ** 2
    if count < MIN_POINTS:
        return 0.0
    return math.sqrt(max(squares / count - (x * x + y * y) / count**2, 0.0))


@njit(error_model="numpy")
def _add_to_cells(
    pair: Pair, flow: Floats, step: Floats, kept: NDArray, cell_flow: Floats, cell_points: Floats
) -> None:
    for i in range(len(kept)):
        across, down = pair.places[i, 0], pair.places[i, 1]
        if not (kept[i] and 0 <= across < 1 and 0 <= down < 1):
            continue
        cell = int(down * BANDS) * BANDS + int(across * BANDS)
        for side in range(2):
            for j in range(3):
                flow[i, side, RESIDUAL] -= flow[i, side, BY_DRIFT.start + j] / pair.dt_s * step[j]
            for j in range(RESIDUAL + 1):
                cell_flow[cell, side, j] += flow[i, side, j]
        cell_points[cell, COUNT] += 1
        cell_points[cell, INVERSE_RANGE] += pair.inverse_ranges[i]
        for j in range(3):
            cell_points[cell, RAY.start + j] += pair.rays[i, j]


@njit
def _triple(vector: Floats) -> Triple:
    return vector[0], vector[1], vector[2]


@njit
def _dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit
def _add(a: Triple, factor: float, b: Triple) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@njit(error_model="numpy")
def _unit(a: Triple) -> Triple:
    return _add((0.0, 0.0, 0.0), 1 / math.sqrt(_dot(a, a)), a)


@njit
def _rotate(a: Triple, turn: Triple) -> Triple:
    """By Rodrigues' formula, to third order in the angle."""
    across = _cross(turn, a)
    return _add(_add(a, 1 - _dot(turn, turn) / 6, across), 0.5, _cross(turn, across))


@njit(error_model="numpy")
def _stretch(ray: Triple, axis: Triple) -> tuple[Triple, float]:
    """How a ray moves as its radius in the picture grows by a share, and that radius squared."""
    cosine = _dot(ray, axis)
    outward = _add(_add((0.0, 0.0, 0.0), cosine**2, ray), -cosine, axis)
    return outward, 1 / max(cosine**2, 0.1) - 1
