"""Where the subject ends, from what stands out, what moves with it and what has its colours.

Correlation filters measure change, so their errors add up. This measures the box itself.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.vision.features import F, Floats, Pair
from onboard.vision.frame import Image

SIDE_PX = 48  # Of the patch.
BOX_PX = 24  # Of the padded box in it.
MOTION_WEIGHT = 2.0
MOTION_RATE = 0.3
LEVEL = 0.28  # An edge lies this far from the background's level up to the subject's.
REACH = 1.7
SLACK = 0.2

# Brightness and doubled chroma, since shading changes the first far more than the others.
_OPPONENT = np.array([[0.2, 0.5, 0.3, 0], [1, -0.66, -0.34, 128], [-0.16, -0.84, 1, 128]])


class Outline:
    """Edges are [across or down, before or after the middle], in half-boxes outward."""

    def __init__(self, foreground: Floats, half: Pair) -> None:
        edges, self._steadiness = find_edges(foreground, half, LEVEL, REACH)
        self._margin = edges.clip(-SLACK, SLACK)  # How loosely the first box was drawn.
        self._moving = np.zeros((SIDE_PX, SIDE_PX), F)

    def favour_moving(self, salient: Floats, patch: Image, ground: Image, own: Image) -> Floats:
        """Weigh pixels by which predicts them better: the last frame moved as `ground` or `own`.

        The two agree on a still subject and on blank ground, which are left as they were.
        """
        as_ground, as_own = (_mismatch(patch, earlier) for earlier in (ground, own))
        evidence = (as_ground - as_own) / (as_ground + as_own + 6)
        self._moving = self._moving + MOTION_RATE * (evidence - self._moving)
        return np.minimum(salient * np.exp(MOTION_WEIGHT * self._moving), 1)

    def measure(self, foreground: Floats, half: Pair) -> NDArray:
        """How far each edge should move, scaled down where it is or has lately been unclear."""
        edges, clarity = find_edges(foreground, half, LEVEL, REACH)
        self._steadiness = self._steadiness + 0.1 * (clarity - self._steadiness)
        return (edges - self._margin).clip(-0.5, 0.5) * clarity * self._steadiness


def salience(patch: Image) -> Floats:
    """From 0 to 1, how cut off from the patch's border each pixel is, relative to the middle."""
    distance = barrier_distance(patch)
    core = slice(SIDE_PX // 2 - 9, SIDE_PX // 2 + 9)
    return np.minimum(distance * (1 / (1.5 * cv2.mean(distance[core, core])[0] + 3)), 1)


def barrier_distance(patch: Image) -> Floats:
    """The least range of colour that a path from the border must cross (Zhang et al. 2015)."""
    return _barrier_distance(cv2.transform(patch, _OPPONENT))


def _mismatch(a: Image, b: Image) -> Floats:
    grey = cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_BGR2GRAY)
    return cv2.boxFilter(grey, cv2.CV_32F, (3, 3)) * 3


@njit(cache=True, nogil=True)
def _barrier_distance(patch: Image) -> Floats:
    """Three raster scans, each pixel taking the better path of the two neighbours behind it."""
    side = len(patch)
    lowest, highest = patch.copy(), patch.copy()
    distance = np.zeros((side, side), F)
    distance[1:-1, 1:-1] = 1000
    for way in (1, -1, 1):
        for i in range(1, side - 1):
            row = i if way > 0 else side - 1 - i
            for j in range(1, side - 1):
                column = j if way > 0 else side - 1 - j
                y, x = np.uint32(row), np.uint32(column)  # Unsigned indices are not tested.
                for up in range(2):
                    v, u = np.uint32(row - way * up), np.uint32(column - way * (1 - up))
                    barrier = 0
                    for c in range(3):
                        barrier += np.int64(max(highest[v, u, c], patch[y, x, c]))
                        barrier -= np.int64(min(lowest[v, u, c], patch[y, x, c]))
                    if barrier < distance[y, x]:
                        distance[y, x] = barrier
                        for c in range(3):
                            highest[y, x, c] = max(highest[v, u, c], patch[y, x, c])
                            lowest[y, x, c] = min(lowest[v, u, c], patch[y, x, c])
    return distance


@njit(inline="always")
def _mean(values: NDArray, start: int, stop: int) -> float:
    total = 1e-6
    for i in range(start, stop):
        total += values[i]
    return total / (stop - start)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def find_edges(
    foreground: Floats, half: Pair, level: float, reach: float
) -> tuple[NDArray, NDArray]:
    """Where the foreground ends on each side of the middle, and how sharply, from 0 to 1."""
    middle = len(foreground) // 2
    edges, clarity = np.empty((2, 2)), np.empty((2, 2))
    profiles = np.empty((2, middle))
    for axis in range(2):
        span, own = min(int(1.1 * half[1 - axis] + 1), middle), half[axis]
        for side in range(2):
            for i in range(middle):
                at = middle + i if side else middle - 1 - i
                most = total = F(0)
                for j in range(middle - span, middle + span):
                    value = foreground[at, j] if axis else foreground[j, at]
                    most, total = max(most, value), total + value
                profiles[side, i] = 0.85 * most + 0.15 * total / (2 * span)  # Limbs count.
        core = max(int(0.7 * own), 1)
        inside = (_mean(profiles[0], 0, core) + _mean(profiles[1], 0, core)) / 2
        end = max(min(int(own * reach), middle - 2), 1)
        for side in range(2):
            profile = profiles[side]
            outside = _mean(profile, min(int(1.2 * own), end - 1), end + 1)
            threshold = outside + level * (inside - outside)
            best, edge, gathered = -1e9, 1, 0.0
            for i in range(end):
                gathered += profile[i] - threshold
                if gathered > best:
                    best, edge = gathered, i + 1
            last, following = profile[edge - 1], profile[edge]
            crosses = last > threshold > following
            fine = (last - threshold) / (last - following) - 0.5 if crosses else 0.0
            edges[axis, side] = (edge + fine) / own - 1
            beyond = _mean(profile, edge, min(edge + 5, middle))
            clarity[axis, side] = max(0.0, 1 - beyond / _mean(profile, max(edge - 5, 0), edge))
    return edges, clarity
