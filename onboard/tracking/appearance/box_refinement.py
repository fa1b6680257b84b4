"""Box refinement: where the subject ends, from what is salient and has its colours.

Correlation filters measure change, so their errors add up. This measures the box itself.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.patch import F, Floats, Pair, Patch
from onboard.vision.simd import LANES, absolute, any_of, load

SIDE_PX = 48  # Of the patch.
BOX_PX = 24  # Of the padded box in it.
# Chosen on the tuning clips. Lengths are in half-boxes from the middle.
LEVEL = 0.28  # An edge lies this far from the background's level up to the subject's.
CORE, OUTSIDE, REACH = (
    0.7,
    1.2,
    1.9,
)  # The subject's level is read to the first, the ground's after.
PROFILE_WIDTH = 1.1
MAX_WEIGHT, MEAN_WEIGHT = 0.85, 0.15  # Of a profile's row: by its maximum, thin limbs count.
CLARITY_PX = 5
MAX_MARGIN, MAX_STEP = 0.2, 0.5
STEADINESS_RATE = 0.1
WHOLE_CLARITY = (
    0.8  # Of the four edges' mean. Below it the subject may be part of something larger.
)
# A shadow keeps up with someone standing, and would widen their box. Chosen on simulated flights.
SHADOW_WEIGHT = 0.5  # Not less: thin wheels look like shadow too.
SHADOW_DARKEST = 0.3  # Of the ground's brightness.
SHADOW_NOISE, SHADOW_HUE_SHARE = 4, 0.03  # Its hue may be off by these levels and this share.
MIN_FOREGROUND = 0.05


class BoxRefiner:
    """Measures edges, as [across or down, before or after the middle], in half-boxes outward."""

    def __init__(self, patch: Patch, foreground: Floats, half: Pair, upright: bool) -> None:
        self._upright = upright
        edges, self._steadiness = self._edges(patch, foreground, half)
        self._margin = edges.clip(-MAX_MARGIN, MAX_MARGIN)  # How loose the first box was.

    def update(self, patch: Patch, foreground: Floats, half: Pair) -> NDArray:
        """How far each edge should move, scaled down where it is or has lately been unclear."""
        edges, clarity = self._edges(patch, foreground, half)
        moves, self._steadiness = _moves(edges - self._margin, clarity, self._steadiness)
        return moves

    def _edges(self, patch: Patch, foreground: Floats, half: Pair) -> tuple[NDArray, NDArray]:
        lit = _dim_shadows(patch, foreground) if self._upright else foreground
        return find_edges(lit, foreground, half)


@njit(cache=True, nogil=True, fastmath=True)
def foreground(likelihood: Floats, salient: Floats) -> Floats:
    """Their product, blurred by a 3×3 binomial. It is zero on the border, as saliency is."""
    both, blurred = likelihood * salient, np.zeros_like(salient)
    column = np.empty(SIDE_PX, F)
    for y in range(1, SIDE_PX - 1):
        for x in range(SIDE_PX):
            column[x] = both[y - 1, x] + F(2) * both[y, x] + both[y + 1, x]
        for x in range(SIDE_PX - 2):
            blurred[y, x + 1] = (column[x] + F(2) * column[x + 1] + column[x + 2]) * F(1 / 16)
    return blurred


@njit(cache=True, nogil=True)
def _moves(errors: NDArray, clarity: NDArray, steadiness: NDArray) -> tuple[NDArray, NDArray]:
    steadiness = steadiness + STEADINESS_RATE * (clarity - steadiness)
    trust = clarity * steadiness * min(steadiness.mean() / WHOLE_CLARITY, 1) ** 2
    return np.minimum(np.maximum(errors, -MAX_STEP), MAX_STEP) * trust, steadiness


@njit(cache=True, nogil=True, error_model="numpy")
def _dim_shadows(patch: Patch, foreground: Floats) -> Floats:
    """Weigh down each pixel that is a darker copy of one on the patch's border."""
    border, lit = np.empty((3, LANES), F), foreground.copy()
    for i in range(LANES):
        along, end = (2 * (i // 4) + 1) * SIDE_PX // 8, (SIDE_PX - 1) * (i % 2)
        for plane in range(3):
            border[plane, i] = patch[plane, along, end] if i % 4 < 2 else patch[plane, end, along]
    blue, green, red = load(border, 0), load(border, LANES), load(border, 2 * LANES)
    share = 1 / (blue + green + red + 1)
    for y in range(SIDE_PX):
        for x in range(SIDE_PX):
            if lit[y, x] > MIN_FOREGROUND:
                b, g, r = F(patch[0, y, x]), F(patch[1, y, x]), F(patch[2, y, x])
                ratio = (b + g + r) * share
                hue_error = absolute(ratio * blue - b) + absolute(ratio * red - r)
                same_hue = hue_error < SHADOW_NOISE + SHADOW_HUE_SHARE * (b + g + r)
                if any_of((ratio > SHADOW_DARKEST) & (ratio < 1) & same_hue):
                    lit[y, x] *= SHADOW_WEIGHT
    return lit


@njit(inline="always")
def _mean(values: NDArray, start: int, stop: int) -> float:
    total = 1e-6
    for i in range(start, stop):
        total += values[i]
    return total / (stop - start)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def find_edges(lit: Floats, foreground: Floats, half: Pair) -> tuple[NDArray, NDArray]:
    """Where the foreground ends on each side of the middle, and how sharply, from 0 to 1.

    Left and right are read from `lit`. Below the body, what looks like shadow is often legs.
    """
    middle = len(foreground) // 2
    edges, clarity = np.empty((2, 2)), np.empty((2, 2))
    profiles = np.empty((2, middle))
    for axis in range(2):
        span, own = min(int(PROFILE_WIDTH * half[1 - axis] + 1), middle), half[axis]
        for side in range(2):
            for i in range(middle):
                at = middle + i if side else middle - 1 - i
                most = total = F(0)
                for j in range(middle - span, middle + span):
                    value = foreground[at, j] if axis else lit[j, at]
                    most, total = max(most, value), total + value
                profiles[side, i] = MAX_WEIGHT * most + MEAN_WEIGHT * total / (2 * span)
        core = max(int(CORE * own), 1)
        inside = (_mean(profiles[0], 0, core) + _mean(profiles[1], 0, core)) / 2
        for side in range(2):
            edges[axis, side], clarity[axis, side] = _edge(profiles[side], own, inside)
    return edges, clarity


@njit(inline="always")
def _edge(profile: NDArray, half_px: float, inside: float) -> tuple[float, float]:
    """The edge that leaves most of a profile above the threshold inside it, and its clarity."""
    end = max(min(int(half_px * REACH), len(profile) - 2), 1)
    outside = _mean(profile, min(int(OUTSIDE * half_px), end - 1), end + 1)
    threshold = outside + LEVEL * (inside - outside)
    best, edge, gathered = -1e9, 1, 0.0
    for i in range(end):
        gathered += profile[i] - threshold
        if gathered > best:
            best, edge = gathered, i + 1
    last, following = profile[edge - 1], profile[edge]
    fine = (last - threshold) / (last - following) - 0.5 if last > threshold > following else 0.0
    beyond = _mean(profile, edge, min(edge + CLARITY_PX, len(profile)))
    within = _mean(profile, max(edge - CLARITY_PX, 0), edge)
    return (edge + fine) / half_px - 1, max(0.0, 1 - beyond / within)
