"""Histograms of oriented gradients (HOG; Dalal and Triggs 2005), with colour: 16 channels a cell.

As in Felzenszwalb et al. (2010), each pixel's gradient comes from its steepest colour, and a cell
is normalised by each of its four 2×2 blocks, clipped and summed. There are 12 signed orientations,
so that with four more channels a cell fills one SIMD vector.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.patch import F, Floats, Patch, U, halved
from onboard.vision.simd import (
    LANES,
    WORD_ONE,
    WORDS,
    absolute,
    as_floats,
    as_words,
    load,
    load_words,
    maximum,
    minimum,
    reduce_sum,
    scaled,
    sqrt,
    store,
    where,
    words,
)

CELL_PX = 4
ORIENTATIONS = 12
SPARE, LIGHT = 12, 13  # Channels: one for the caller to fill, brightness, and then two of hue.
# Chosen on the tuning clips, and compiled into the kernels.
MIN_VOTE_COSINE = 0.8  # Of the widest angle from which an orientation bin takes a vote.
OPPOSITE_SHARE = 0.25  # An edge is much the same when the ground behind it changes.
ENERGY_FLOOR = 4e3  # Contrast is normalised only above it, so that noise stays faint.
CLIP = 0.25
EDGE_GAIN, HUE_GAIN = 0.7, 3.6  # Beside brightness.
DARK_LEVEL = 60  # Of the three colours' sum. Hue fades out below it, where it is mostly noise.
RED_BLUE_NORM, GREEN_NORM = 0.71, 0.41  # 1/√2 and 1/√6: the opponent axes have unit length.

UNIT = 24  # Of gradients and votes, which are 16-bit words. A full cell's just fit.

_TURNS = 2 * np.pi * np.arange(LANES) / ORIENTATIONS
_COS, _SIN = (
    np.rint((WORD_ONE - 1) * wave(_TURNS) * (np.arange(LANES) < ORIENTATIONS)).astype(np.int16)
    for wave in (np.cos, np.sin)
)
_HALVES = np.equal.outer((0, 1), np.arange(LANES) // (ORIENTATIONS // 2))  # Of the orientations.
_OPPOSITE = (OPPOSITE_SHARE * WORD_ONE * _HALVES).astype(np.int16)
_EIGHTH = WORD_ONE // 8


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def hog_features(patch: Patch) -> Floats:
    """Features as [row, column, channel]. The patch's side is a multiple of 16."""
    features = _normalised(_histograms(patch))
    means = halved(halved(patch))
    for y in range(len(features)):
        for x in range(len(features)):
            blue, green, red = F(means[0, y, x]), F(means[1, y, x]), F(means[2, y, x])
            light = blue + green + red
            hue_scale = F(HUE_GAIN) / (light + F(DARK_LEVEL))
            features[y, x, LIGHT] = light * F(1 / (3 * 255)) - F(0.5)
            features[y, x, LIGHT + 1] = (red - blue) * hue_scale * F(RED_BLUE_NORM)
            features[y, x, LIGHT + 2] = (red + blue - green - green) * hue_scale * F(GREEN_NORM)
    return features


@njit(fastmath=True, error_model="numpy")
def _histograms(patch: Patch) -> NDArray[np.int16]:
    """Gradient magnitude by orientation, shared bilinearly between neighbouring cells."""
    side = patch.shape[1]
    cells = side // CELL_PX
    histograms = np.zeros((cells, cells, LANES), np.int16)
    slopes = np.empty((3, side), np.int16)
    cos, sin = load_words(_COS, 0), load_words(_SIN, 0)
    for y in range(2, side - 2):
        for x in range(0, side, WORDS):
            across = down = best = words(0, WORDS)
            for colour in range(3):
                at = (colour * side + y) * side + x
                dx = load_words(patch, at + 1, WORDS) - load_words(patch, at - 1, WORDS)
                dy = load_words(patch, at + side, WORDS) - load_words(patch, at - side, WORDS)
                steepness = absolute(dx) + absolute(dy)
                steeper = steepness > best
                across, down = where(steeper, dx, across), where(steeper, dy, down)
                best = maximum(steepness, best)
            store(slopes, x, across * UNIT)
            store(slopes, side + x, down * UNIT)
            a, b = as_floats(across), as_floats(down)
            store(
                slopes, 2 * side + x, as_words(sqrt(a * a + b * b) * (MIN_VOTE_COSINE * UNIT) + 0.5)
            )
        # Pixel centres lie at 1/8, 3/8, 5/8 and 7/8 of the way from one cell to the next.
        lower = (2 * ((y - 2) & 3) + 1) * _EIGHTH
        right = words(0)
        for cell in range(cells):
            total = ramp = words(0)  # The ramp weighs the pixels by 4, 3, 2 and 1.
            for i in range(CELL_PX if cell < cells - 1 else 0):
                u = U(2 + CELL_PX * cell + i)
                # Projecting on each direction needs no arctangent, and shares between directions.
                along = scaled(cos, slopes[0, u]) + scaled(sin, slopes[1, u])
                total += maximum(along - slopes[2, u], 0)
                ramp += total
            left = scaled(ramp - total + ramp, _EIGHTH)
            votes, right = left + right, total - left
            at, below = (((y - 2) >> 2) * cells + cell) * LANES, scaled(votes, lower)
            store(histograms, at, load_words(histograms, at) + (votes - below))
            at += cells * LANES
            store(histograms, at, load_words(histograms, at) + below)
    return histograms


@njit(fastmath=True, error_model="numpy")
def _normalised(histograms: NDArray[np.int16]) -> Floats:
    """Each cell divided by the contrast of each block of four that it is in, and clipped."""
    cells, half = len(histograms), ORIENTATIONS // 2
    features, energy = np.empty(histograms.shape, F), np.zeros((cells + 2, cells + 2), F)
    padded = np.zeros(histograms.size + 2 * half, np.int16)
    for at in range(0, histograms.size, LANES):
        store(padded, at + half, load_words(histograms, at))
    first_half, second_half = load_words(_OPPOSITE, 0), load_words(_OPPOSITE, LANES)
    for y in range(cells):
        for x in range(cells):
            at = (y * cells + x) * LANES
            opposite = scaled(load_words(padded, at + 2 * half), first_half)
            opposite += scaled(load_words(padded, at), second_half)
            cell = as_floats(load_words(histograms, at) + opposite) * (1 / UNIT)
            store(features, at, cell)
            energy[y + 1, x + 1] = reduce_sum(cell * cell)
    gain = np.empty((cells + 1, cells + 1), F)
    for y in range(cells + 1):
        for x in range(cells + 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            gain[y, x] = F(1) / np.sqrt(block + F(ENERGY_FLOOR))
    for y in range(cells):
        for x in range(cells):
            at = (y * cells + x) * LANES
            cell = load(features, at)
            above = minimum(cell * gain[y, x], CLIP) + minimum(cell * gain[y, x + 1], CLIP)
            below = minimum(cell * gain[y + 1, x], CLIP) + minimum(cell * gain[y + 1, x + 1], CLIP)
            store(features, at, (above + below) * EDGE_GAIN)
    return features
