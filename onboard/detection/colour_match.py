"""Comparing a few sampled colours with a picture, or with one another, sixteen at a time."""

from typing import Any

import numpy as np
from numba import njit

from onboard.detection.mixture_layout import CHROMA_GAIN
from onboard.vision.image import Image
from onboard.vision.linalg import clamp
from onboard.vision.simd import (
    LANES,
    absolute,
    as_floats,
    lane_numbers,
    load,
    load_words,
    minimum,
    reduce_min,
    store,
    where,
    words,
)

REACH = LANES // 2
WORST_MATCH = 60  # Grey levels. One sample that has changed cannot decide a match.
LUMA_DIVISOR = 2  # Between places, light and shade change brightness.
COST_PER_PX = 0.15  # Grey levels. Among near equals, the smallest shift wins.


@njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
def best_shift(
    planes: Image, places: Any, colours: Any, start: tuple[int, int], costs: Any
) -> tuple[int, int, float]:
    """The shift near `start` at which the places best show the colours, and its mean difference.

    `costs` gets that of every shift tried, with `start` at `[REACH, REACH]`.
    """
    _, height, width = planes.shape
    plane, (dx, dy) = height * width, start
    sums = costs.view(np.int16)  # Whole grey levels, so the sums are exact.
    for row in range(LANES):
        store(sums, row * LANES, words(0))
    for i in range(len(places)):
        x, top = clamp(places[i, 0] + dx - REACH, 0, width - LANES), places[i, 1] + dy - REACH
        luma, red, blue = int(colours[i, 0]), int(colours[i, 1]), int(colours[i, 2])
        inside = 0 <= top <= height - LANES
        for row in range(LANES):
            at = (top + row if inside else clamp(top + row, 0, height - 1)) * width + x
            chroma = absolute(load_words(planes, at + plane) - red)
            chroma += absolute(load_words(planes, at + 2 * plane) - blue)
            cost = absolute(load_words(planes, at) - luma) + chroma * CHROMA_GAIN
            store(sums, row * LANES, load_words(sums, row * LANES) + minimum(cost, WORST_MATCH))
    for row in range(LANES - 1, -1, -1):  # From the end, as the floats are twice as long.
        store(costs, row * LANES, as_floats(load_words(sums, row * LANES)) / len(places))
    sideways, best_x, best_y, best = absolute(lane_numbers() - REACH), 0, 0, np.inf
    for y in range(-REACH, REACH):
        values = load(costs, (REACH + y) * LANES) + (sideways + abs(y)) * COST_PER_PX
        least = reduce_min(values)
        if least < best:
            best_x = int(reduce_min(where(values > least, LANES, lane_numbers()))) - REACH
            best_y, best = y, least
    return dx + best_x, dy + best_y, np.float64(costs[REACH + best_y, REACH + best_x])


@njit(forceinline=True, _nrt=False)
def nearest_colour_distance(known: Any, luma: float, red: float, blue: float) -> float:
    """From a colour to the nearest known one, in grey levels. `known` has rows of Y, Cr and Cb."""
    count, gap = known.shape[1], words(255 * LUMA_DIVISOR)
    for at in range(0, count, LANES):
        chroma = absolute(load_words(known, count + at) - int(red))
        chroma += absolute(load_words(known, 2 * count + at) - int(blue))
        unlike = absolute(load_words(known, at) - int(luma)) + chroma * (CHROMA_GAIN * LUMA_DIVISOR)
        gap = minimum(gap, unlike)
    return reduce_min(gap) / LUMA_DIVISOR
