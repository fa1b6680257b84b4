"""Saliency by the minimum barrier distance (Zhang et al. 2015) from a patch's border."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.patch import F, Floats, Patch, mean_of
from onboard.vision.simd import (
    LANES,
    WORDS,
    as_floats,
    as_words,
    load,
    load_words,
    maximum,
    minimum,
    store,
    where,
)

# Chosen on the tuning clips, and compiled into the kernels.
CORE_PX = 9  # To each side of the middle.
FULL_RATIO, NOISE_LEVELS = 1.5, 3  # Saliency is 1 at this multiple of the core's, plus the noise.
UNIT = 8  # Of colours, which are 16-bit words.
FAR = 16000  # Beyond any colour or distance.

Words = NDArray[np.int16]


@njit(cache=True, nogil=True, fastmath=True)
def saliency(patch: Patch) -> Floats:
    """The barrier distance, scaled to between 0 and 1 by that of the patch's middle."""
    distance = barrier_distance(patch)
    start, stop = len(distance) // 2 - CORE_PX, len(distance) // 2 + CORE_PX
    gain = 1 / (FULL_RATIO * mean_of(distance, start, stop, start, stop) + NOISE_LEVELS)
    for at in range(0, distance.size, LANES):
        store(distance, at, minimum(load(distance, at) * gain, 1))
    return distance


@njit(cache=True, nogil=True, fastmath=True)
def barrier_distance(patch: Patch) -> Floats:
    """The least range of colour that a path from the border must cross.

    Paths fan out from each side and never turn back, so that a whole row is done at once. The
    patch's side is a multiple of 16.
    """
    side = patch.shape[1]
    planes, turned = np.empty(patch.shape, np.int16), np.empty(patch.shape, np.int16)
    for at in range(0, side * side, LANES):
        blue, green = load(patch, at), load(patch, side * side + at)
        red = load(patch, 2 * side * side + at)
        # Brightness and doubled chroma, since shading changes the first far more than the others.
        store(planes, at, as_words((blue * 0.2 + green * 0.5 + red * 0.3) * UNIT))
        store(planes, side * side + at, as_words((blue - green * 0.66 - red * 0.34) * UNIT))
        store(planes, 2 * side * side + at, as_words((red - green * 0.84 - blue * 0.16) * UNIT))
    for c in range(3):
        for y in range(side):
            for x in range(side):
                turned[c, y, x] = planes[c, x, y]
    upright, sideways, distance = _sweep(planes), _sweep(turned), np.empty((side, side), F)
    for y in range(side):
        for x in range(side):
            upright[y, x] = min(upright[y, x], sideways[x, y])
    for at in range(0, side * side, LANES):
        store(distance, at, as_floats(load_words(upright, at)) * (1 / UNIT))
    return distance


@njit(inline="always")
def _widened(ranges: Words, at: int, width: int, colours: tuple) -> tuple:
    """The lowest and highest of each colour on a path that goes on to `colours`, and their span."""
    a, b, c = colours
    low = (
        minimum(load_words(ranges, at, WORDS), a),
        minimum(load_words(ranges, at + width, WORDS), b),
        minimum(load_words(ranges, at + 2 * width, WORDS), c),
    )
    at += 3 * width
    high = (
        maximum(load_words(ranges, at, WORDS), a),
        maximum(load_words(ranges, at + width, WORDS), b),
        maximum(load_words(ranges, at + 2 * width, WORDS), c),
    )
    return low, high, high[0] - low[0] + high[1] - low[1] + high[2] - low[2]


@njit(fastmath=True)
def _sweep(planes: Words) -> Words:
    """Downward and then upward, each pixel extends the best of the three paths behind it."""
    side = planes.shape[1]
    width = side + 2
    distance = np.full((side, side), FAR, np.int16)
    ranges = np.empty((2, 6, width), np.int16)  # For this row and the last.
    for way in (1, -1):
        ranges[:, :3], ranges[:, 3:] = FAR, -FAR  # Empty: a path may begin here.
        for i in range(side):
            y = i if way > 0 else side - 1 - i
            old, new = (i & 1) * 6 * width, (1 - (i & 1)) * 6 * width
            for x in range(0, side, WORDS):
                at = y * side + x
                colours = (
                    load_words(planes, at, WORDS),
                    load_words(planes, at + side * side, WORDS),
                    load_words(planes, at + 2 * side * side, WORDS),
                )
                low, high, least = _widened(ranges, old + x + 1, width, colours)
                for aside in (0, 2):
                    lo, hi, span = _widened(ranges, old + x + aside, width, colours)
                    better, least = span < least, minimum(span, least)
                    low = (
                        where(better, lo[0], low[0]),
                        where(better, lo[1], low[1]),
                        where(better, lo[2], low[2]),
                    )
                    high = (
                        where(better, hi[0], high[0]),
                        where(better, hi[1], high[1]),
                        where(better, hi[2], high[2]),
                    )
                for c in range(3):
                    store(ranges, new + c * width + x + 1, low[c])
                    store(ranges, new + (3 + c) * width + x + 1, high[c])
                store(distance, at, minimum(load_words(distance, at, WORDS), least))
    return distance
