"""Square patches cut from a frame at a fixed size, so that cost does not grow with the subject."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.vision.image import Image
from onboard.vision.simd import LANES, LINE_BYTES, WORD_ONE, load_words, prefetch, scaled, store

Floats = NDArray[np.float32]
Pair = NDArray[np.float64]  # Across and down.
Patch = NDArray[np.uint8]  # [blue, green or red, row, column]
F, U = np.float32, np.uint64  # Unsigned indices skip numba's test for negatives.
PIXEL_BYTES = 4  # Each pixel is fetched as one integer, with whatever follows it.
UNIT = 128  # Of the bilinear weights, so that a blend fits a 16-bit word.


def sample_patch(image: Image, centre: Pair, step_px: Pair, side: int) -> Patch:
    """Its pixels are `step_px` apart in the image, whose edges repeat outward."""
    pixels = image.ravel()
    pixels.flags.writeable = False  # Or numba would compile once for each kind of array.
    height, width = image.shape[:2]
    return _resample(pixels, width, height, centre, step_px, side)


@njit(cache=True, nogil=True)
def _resample(
    pixels: Image, width: int, height: int, centre: Pair, step_px: Pair, side: int
) -> Patch:
    channels = len(pixels) // (width * height)
    columns = _taps(centre[0], step_px[0], side, width, channels)
    rows = _taps(centre[1], step_px[1], side, height, width * channels)
    first: Any = np.int64(columns[0, 0])
    last: Any = np.int64(columns[-1, 1])
    for row in rows[:, :2]:  # Waiting for memory would take longer than the arithmetic.
        for at in range(first, last + LINE_BYTES, max(LINE_BYTES, (last - first) // side)):
            prefetch(pixels, np.int64(row[0]) + at)
            prefetch(pixels, np.int64(row[1]) + at)
    return _sample(pixels, rows, columns, width * channels, channels > 1)


@njit
def _taps(centre: float, step: float, side: int, length: int, stride: int) -> NDArray:
    """For each sample: the offsets of the two pixels that it blends, and the second's weight."""
    gap = max(int(step / 2 + 0.5), 1)  # Neighbours alone would alias into false edges.
    taps = np.empty((side, 3), U)
    for i in range(side):
        at = centre - 0.5 + step * (i - (side - 1) / 2)
        first = int(np.floor(at - (gap - 1) / 2))
        taps[i, 0] = min(max(first, 0), length - 1) * stride
        taps[i, 1] = min(max(first + gap, 0), length - 1) * stride
        taps[i, 2] = int(UNIT * (at - first) / gap + 0.5)
    return taps


@njit(inline="always")
def _fetch(pixels: Image, at: int) -> Any:
    """Four bytes, which LLVM makes one load."""
    low = np.uint32(pixels[at] | pixels[at + U(1)] << U(8))
    return np.uint32(low | pixels[at + U(2)] << U(16) | pixels[at + U(3)] << U(24))


@njit
def _sample(
    pixels: Image, rows: NDArray, columns: NDArray, row_bytes: int, coloured: bool
) -> Patch:
    side = len(rows)
    length = (PIXEL_BYTES * side + LANES - 1) // LANES * LANES  # Whole vectors.
    wide = length // PIXEL_BYTES
    patch, fetched = np.empty((3, side, side), np.uint8), np.empty((2, wide), np.uint32)
    lines, shares = np.empty((2, length), np.int16), np.empty(length, np.int16)
    starts, last = np.zeros(2 * wide, U), U(row_bytes - PIXEL_BYTES)
    for x in range(side):
        shares[PIXEL_BYTES * x : PIXEL_BYTES * (x + 1)] = columns[x, 2]
        starts[x], starts[wide + x] = min(columns[x, 0], last), min(columns[x, 1], last)
    at_end = columns[-1, 1] > last  # There the fetch begins early, so as not to leave the image.
    held, flat, levels = np.full(2, len(pixels), U), fetched.ravel(), fetched.view(np.uint8)
    for y in range(side):
        # When enlarging, most source rows serve several times.
        upper = 1 if held[1] == rows[y, 0] else 0
        for slot, row in ((upper, rows[y, 0]), (1 - upper, rows[y, 1])):
            if held[slot] != row:
                held[slot] = row
                for i in range(2 * wide):
                    flat[i] = _fetch(pixels, row + starts[i])
                for x in range(side if at_end else 0):
                    for tap in range(2):
                        fetched[tap, x] >>= U(8) * (columns[x, tap] - starts[tap * wide + x])
                for at in range(0, length, LANES):
                    left, right = load_words(levels, at), load_words(levels, length + at)
                    blend = left * UNIT + (right - left) * load_words(shares, at)
                    store(lines, slot * length + at, blend)
        share = min(np.int64(rows[y, 2]) * (WORD_ONE // UNIT), WORD_ONE - 1)
        for at in range(0, length, LANES):
            above = load_words(lines, upper * length + at)
            below = load_words(lines, (1 - upper) * length + at)
            store(levels, at, scaled(above + scaled(below - above, share), WORD_ONE // UNIT))
        blue, green, red = patch[0, y], patch[1, y], patch[2, y]
        for x in range(side):
            pixel = flat[x]
            if coloured:
                blue[x], green[x], red[x] = pixel, pixel >> 8, pixel >> 16
            else:
                blue[x] = green[x] = red[x] = pixel
    return patch


@njit(cache=True, nogil=True)
def halved(patch: Patch) -> Patch:
    """The mean of each 2×2 block."""
    side = patch.shape[1] // 2
    half = np.empty((3, side, side), np.uint8)
    pairs, out = patch.ravel().view(np.uint16), half.ravel()
    for y in range(3 * side):
        for x in range(side):
            a, b = pairs[U(2 * y * side + x)], pairs[U((2 * y + 1) * side + x)]
            out[U(y * side + x)] = ((a & 255) + (a >> 8) + (b & 255) + (b >> 8) + 2) >> 2
    return half


@njit(fastmath=True, error_model="numpy")
def mean_of(values: Floats, top: int, bottom: int, left: int, right: int) -> float:
    """Of a rectangle, as far as the map goes. A slice's `mean` takes several times as long."""
    rows, total, count = range(max(top, 0), min(bottom, len(values))), F(0), 0
    for y in rows:
        row = values[y][max(left, 0) : right]
        count += len(row)
        for x in range(len(row)):
            total += row[x]
    return float(total) / count
