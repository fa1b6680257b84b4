"""A logistic classifier of blobs: movers against parallax, water and foliage.

A mover is compact, and has colours that its quiet surroundings lack. An earlier picture does not
show it at any place where a still point, of any height, could have been.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from onboard.detection.blobs import RING, SAMPLES, Subtraction
from onboard.detection.colour_match import REACH, WORST_MATCH, best_shift, nearest_colour_distance
from onboard.detection.ground_flow import TALLEST, back_flow_at
from onboard.detection.mixture_layout import PER_SIGMA
from onboard.vision.image import Image
from onboard.vision.simd import (
    LANES,
    absolute,
    lane_numbers,
    lanes,
    load,
    minimum,
    reduce_min,
    where,
)

CONTRAST, RESIDUAL = 5, 6  # The places of the two features that are dear to measure.
AFFINE_BASE_PX = 8  # The flow near a blob is taken as affine, from three points this far apart.

_angles = np.arange(RING) * 2.39996  # The golden angle spreads points evenly.
_AROUND = np.column_stack([np.cos(_angles), np.sin(_angles)])
_AROUND /= np.abs(_AROUND).max(axis=1, keepdims=True)  # Onto a square.


class BlobWeights(NamedTuple):
    """Log-odds for a unit of each feature. `python -m bench.mover_weights` fits such a set.

    These are rounded from an earlier fit to simulated and real flights, whose samples are not kept.
    """

    log_area: float = 1.5
    elongation: float = -1.8
    clutter: float = -7.0
    log_noise: float = -2.0
    at_edge: float = -0.8
    log_contrast: float = 3.0
    log_residual: float = 2.8
    bias: float = -1.7


class FeatureSettings(NamedTuple):
    """The features' definitions. Each logarithm is 0 at a usual value. Weights depend on these."""

    usual_area_px2: float = 40.0
    most_area_px2: float = 1000.0
    free_elongation: float = 0.8  # A person's.
    usual_noise_levels: float = 5.0
    edge_px: int = 3
    usual_contrast_levels: float = 15.0
    contrast_floor_levels: float = 3.0
    usual_residual_levels: float = 30.0
    residual_floor_levels: float = 5.0
    # The ring of colours starts this far out, and is `band_px + band_share × √area` wide.
    ring_gap_px: float = 1.5
    band_px: float = 8.0
    band_share: float = 0.5
    # Clutter is the share of pixels beyond `clutter_sigmas`, at `scale × the ring + band_px`.
    clutter_scale: float = 2.5
    clutter_sigmas: float = 1.7
    slow_px: float = 1.5  # A shift this small is measured again, over a longer time.
    followed_cost_share: float = 0.9  # A match near its old pixels must be this much better.
    # The wedge that something tall may come from: its half width at the tip, and its slope.
    wedge_px: float = 0.6
    wedge_slope: float = 0.45


class TrimSettings(NamedTuple):
    """How a moving camera's box is shrunk to its own colours. Tuned on the clips."""

    least_area_px2: float = 40.0
    contrast_share: float = 0.45  # Of the blob's greatest, for a pixel to be its own...
    most_contrast_levels: float = 20.0  # ...or this much.
    samples_across: int = 24
    least_samples: int = 6
    least_column_share: float = 0.15  # Of the fullest, for a column to pay for its place.
    least_row_share: float = 0.1


class FixedCameraSettings(NamedTuple):
    """A steady background makes a large, plain difference count for more. Tuned on clips."""

    log_odds_share: float = 0.6
    usual_area_px2: float = 100.0
    usual_sigmas: float = 6.0
    bias: float = 0.5


class ClassifierSettings(NamedTuple):
    """Everything that is tuned or fitted in `score_blobs`."""

    weights: BlobWeights = BlobWeights()
    features: FeatureSettings = FeatureSettings()
    trim: TrimSettings = TrimSettings()
    fixed_camera: FixedCameraSettings = FixedCameraSettings()
    # A cascade: a blob below each of these log-odds is spared the next dear feature.
    least_for_contrast: float = -8.0
    least_for_residual: float = -7.0


class History(NamedTuple):
    """Two earlier pictures' planes, and a ring of the recent back flows."""

    last: Image
    older: Image
    flows: Any
    newest: int
    long_lag: int  # The older picture is this many back...
    long_steps: float  # ...and this many times as old as the last.


@njit(cache=True, nogil=True, error_model="numpy")
def score_blobs(
    blobs: Any,
    labels: Any,
    now: Subtraction,
    history: History,
    fixed_camera: bool,
    settings: ClassifierSettings,
) -> None:
    """Fill in each blob's features, shift and log-odds, and for a moving camera trim its box."""
    weights, scales, fixed = settings.weights, settings.features, settings.fixed_camera
    for blob in blobs:
        log_odds = 0.0
        for index, feature in enumerate(_cheap_features(blob, labels, now, scales)):
            blob.features[index] = feature
            log_odds += weights[index] * feature
        log_odds += weights.bias

        blob.colour_contrast = greatest_contrast = 0.0
        if log_odds > settings.least_for_contrast:
            greatest_contrast = _measure_contrast(blob)
        contrast = blob.colour_contrast + scales.contrast_floor_levels
        blob.features[CONTRAST] = feature = np.log(contrast / scales.usual_contrast_levels)
        log_odds += weights.log_contrast * feature

        blob.shift[0] = blob.shift[1] = blob.features[RESIDUAL] = 0
        if log_odds > settings.least_for_residual:
            residual = _measure_motion(blob, history, scales) + scales.residual_floor_levels
            blob.features[RESIDUAL] = feature = np.log(residual / scales.usual_residual_levels)
            log_odds += weights.log_residual * feature

        if fixed_camera:
            plain = np.log(blob.area / fixed.usual_area_px2)
            plain += 2 * np.log(blob.sigmas / fixed.usual_sigmas + 0.01)  # Never of zero.
            log_odds = fixed.log_odds_share * log_odds + plain + fixed.bias
        elif log_odds > settings.least_for_residual and blob.area > settings.trim.least_area_px2:
            _trim(blob, greatest_contrast, now.planes, labels, settings.trim)
        blob.log_odds = log_odds


@njit(forceinline=True, error_model="numpy")
def _cheap_features(
    blob: Any, labels: Any, now: Subtraction, settings: FeatureSettings
) -> tuple[float, ...]:
    """The first five of `BlobWeights`. It also samples the blob's ring."""
    (height, width), box = labels.shape, blob.outer_box
    return (
        np.log(min(blob.area, settings.most_area_px2) / settings.usual_area_px2),
        max(blob.elongation - settings.free_elongation, 0.0),
        np.sqrt(_sample_surroundings(blob, labels, now, settings)),
        np.log(now.noise / settings.usual_noise_levels),
        1.0 if min(box[0], box[1], width - box[2], height - box[3]) < settings.edge_px else 0.0,
    )


@njit(_nrt=False, error_model="numpy")
def _sample_surroundings(
    blob: Any, labels: Any, now: Subtraction, settings: FeatureSettings
) -> float:
    """Sample the colours close around it. Returns the share of restless pixels further out."""
    ring, planes, distance, (height, width) = blob.ring, now.planes, now.distance, labels.shape
    left, top, right, bottom = blob.outer_box
    band, label = settings.band_px + settings.band_share * np.sqrt(blob.area), blob.label
    close = further = restless = 0
    for i in range(RING):
        near = settings.ring_gap_px + band * (i + 0.5) / RING
        for out in near, settings.clutter_scale * near + settings.band_px:
            x = int((left + right) / 2 + ((right - left) / 2 + out) * _AROUND[i, 0])
            y = int((top + bottom) / 2 + ((bottom - top) / 2 + out) * _AROUND[i, 1])
            if not (0 <= x < width and 0 <= y < height):
                continue
            u, v = np.uint32(x), np.uint32(y)  # Unsigned indices skip the test for negatives.
            around = labels[v, u] != label
            if out > near:
                restless += around & (distance[v, u] > settings.clutter_sigmas * PER_SIGMA)
                further += around
            else:
                for plane in range(3):
                    ring[plane, np.uint32(close)] = planes[plane, v, u]
                close += around
    for plane in range(3):  # With no surroundings at all, it has no contrast.
        for i in range(close, RING):
            ring[plane, i] = ring[plane, 0] if close else blob.colours[0, plane]
    return restless / further if further else 1.0


@njit(forceinline=True)
def _measure_contrast(blob: Any) -> float:
    """Add up its samples' mean colour distance from its ring. Returns the greatest."""
    greatest = 0.0
    for i in range(SAMPLES):
        luma, red, blue = blob.colours[i, 0], blob.colours[i, 1], blob.colours[i, 2]
        levels = nearest_colour_distance(blob.ring, luma, red, blue)
        blob.colour_contrast += min(levels, WORST_MATCH) / SAMPLES
        greatest = max(greatest, levels)
    return greatest


@njit(cache=True, nogil=True, error_model="numpy")
def _measure_motion(blob: Any, history: History, settings: FeatureSettings) -> float:
    """Find its shift over the ground. Returns the residual of the best match as a still thing."""
    were, costs = np.empty((SAMPLES, 2), np.int32), np.empty((LANES, LANES), np.float32)
    for lag in 1, history.long_lag:
        earlier = history.last if lag == 1 else history.older
        _carry_back(blob.samples, history, lag, were)
        # A subject that the camera follows is far from its ground, but near its old pixels.
        kept_x = blob.samples[SAMPLES // 2, 0] - were[SAMPLES // 2, 0]
        kept_y = blob.samples[SAMPLES // 2, 1] - were[SAMPLES // 2, 1]
        kept = 0, 0, np.inf
        if lag == 1 and max(abs(kept_x), abs(kept_y)) > REACH // 2:
            kept = best_shift(earlier, were, blob.colours, (kept_x, kept_y), costs)
        dx, dy, cost = best_shift(earlier, were, blob.colours, (0, 0), costs)
        if kept[2] < settings.followed_cost_share * cost:
            dx, dy, _ = kept
        if np.hypot(dx, dy) > settings.slow_px or history.long_lag == 1:
            break
    steps = history.long_steps if lag > 1 else 1.0
    blob.shift[0], blob.shift[1] = -dx / steps, -dy / steps
    return _best_still_match(costs, blob.parallax[0] * steps, blob.parallax[1] * steps, settings)


@njit(_nrt=False, error_model="numpy")
def _carry_back(points: Any, history: History, lag: int, places: Any) -> None:
    """Where the ground under the points was, `lag` pictures ago. They are close together."""
    x, y = float(points[len(points) // 2, 0]), float(points[len(points) // 2, 1])
    ax, ay, bx, by, cx, cy = (
        x + 0.0,
        y + 0.0,
        x + AFFINE_BASE_PX,
        y + 0.0,
        x + 0.0,
        y + AFFINE_BASE_PX,
    )
    for step in range(lag):
        flow = history.flows[(history.newest - step) % len(history.flows)]
        a, b, c = back_flow_at(flow, ax, ay), back_flow_at(flow, bx, by), back_flow_at(flow, cx, cy)
        ax, ay, bx, by, cx, cy = ax + a[0], ay + a[1], bx + b[0], by + b[1], cx + c[0], cy + c[1]
    for i in range(len(points)):
        across, down = (points[i, 0] - x) / AFFINE_BASE_PX, (points[i, 1] - y) / AFFINE_BASE_PX
        places[i, 0] = np.floor(ax + across * (bx - ax) + down * (cx - ax) + 0.5)
        places[i, 1] = np.floor(ay + across * (by - ay) + down * (cy - ay) + 0.5)


@njit(_nrt=False, error_model="numpy")
def _best_still_match(
    costs: Any, parallax_x: float, parallax_y: float, settings: FeatureSettings
) -> float:
    """The least cost on the ground, or in the wedge that something tall would have come from."""
    length, best = np.hypot(parallax_x, parallax_y) + 1e-6, costs[REACH, REACH]
    x, y, longest = parallax_x / length, parallax_y / length, TALLEST * length + 0.5
    sideways, least = REACH - lane_numbers(), lanes(best)
    for row in range(LANES):
        along, aside = sideways * x + (REACH - row) * y, absolute(sideways * y - (REACH - row) * x)
        inside = (
            (along > 0)
            & (along < longest)
            & (aside < settings.wedge_px + settings.wedge_slope * along)
        )
        least = where(inside, minimum(least, load(costs, row * LANES)), least)
    return reduce_min(least)


@njit(cache=True, nogil=True)
def _trim(
    blob: Any, greatest_contrast: float, planes: Image, labels: Any, settings: TrimSettings
) -> None:
    """Shrink a box to the colours that its ring lacks, leaving out wakes and uncovered ground."""
    left, top = int(blob.box[0]), int(blob.box[1])
    right, bottom = int(blob.box[2]), int(blob.box[3])
    least = min(settings.contrast_share * greatest_contrast, settings.most_contrast_levels)
    step = 1 + int(np.sqrt(blob.area) / settings.samples_across)
    counts = np.zeros((2, max(right - left, bottom - top) // step + 1))
    ring, label = blob.ring, blob.label
    for row in range(len(range(top, bottom, step))):
        for column in range(len(range(left, right, step))):
            u, v = np.uint32(left + column * step), np.uint32(top + row * step)
            if labels[v, u] == label:
                luma, red, blue = planes[0, v, u], planes[1, v, u], planes[2, v, u]
                own = nearest_colour_distance(ring, luma, red, blue) > least
                counts[0, column] += own
                counts[1, row] += own
    if counts[0].sum() < settings.least_samples:
        return
    for axis in range(2):  # The maximum subarray of columns, then of rows (Kadane's algorithm).
        line, origin = counts[axis], blob.box[axis]
        price = (settings.least_row_share if axis else settings.least_column_share) * line.max()
        best, gain, start = 0.0, 0.0, 0
        for at in range(len(line)):
            if gain <= 0:
                gain, start = 0.0, at
            gain += line[at] - price
            if gain > best:
                best = gain
                blob.box[axis], blob.box[axis + 2] = origin + start * step, origin + (at + 1) * step
