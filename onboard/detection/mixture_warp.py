"""Carries the background model along with the ground, a row at a time, in cells of 16 pixels."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.detection.mixture_layout import PITCH, VARIANCE
from onboard.vision.linalg import clamp
from onboard.vision.simd import (
    LANES,
    WORD_ONE,
    WORDS,
    as_words,
    between,
    lane_numbers,
    load_words,
    maximum,
    minimum,
    scaled,
    store,
    where,
    words,
)

HALF = WORD_ONE // 2
SPARE_ROWS = 2  # Taps that fall off the picture still read inside the array.
# A carried model is rewritten this many rows up, then down, over rows that have just been read
# and so are still in the cache. It is also the most that the picture may move in one step.
SHIFT_ROWS = 48
_FARTHEST_PX = np.float32(PITCH)  # Off any picture, but within an int32 as a shift.
# A cell, from -1 to 1.
_ALONG = (np.arange(1 - LANES, LANES, 2) * WORD_ONE // LANES).astype(np.int16)


class Warp(NamedTuple):
    """Where one step reads the model and writes it."""

    start: int
    new_start: int
    back_flow: NDArray[np.float32]  # Empty for a still camera.
    dither: float  # Rounding at a new place each time is right on average.
    fields: tuple[int, ...]  # Its length is compiled in, which unrolls the loops over it.


class CellFlows(NamedTuple):
    """The back flow of each cell. Worked out beforehand, it does not hold up the model's loads."""

    shifts: Any  # [y, column, axis], in `WORD_ONE`s of a pixel.
    growths: Any  # [row of cells, column, axis]: across the cell, in `HALF`s of a pixel.


@njit(error_model="numpy")
def cell_flows(flow: Any, height: int) -> CellFlows:
    (rows, columns, _), growths = flow.shape, np.empty(flow.shape, np.int16)
    for row in range(rows):
        for column in range(columns):
            left, right = max(column - 1, 0), min(column + 1, columns - 1)
            for axis in range(2):
                growth = (flow[row, right, axis] - flow[row, left, axis]) / (right - left)
                growths[row, column, axis] = clamp(growth * HALF, 1.0 - WORD_ONE, WORD_ONE - 1.0)
    shifts, flat = np.empty((height, 2 * columns), np.int32), flow.reshape(rows, 2 * columns)
    for y in range(height if rows else 0):
        row, below = _row_of_cells(y, rows)
        for i in range(2 * columns):
            shift_px = flat[row, i] + below * (flat[row + 1, i] - flat[row, i])
            shifts[y, i] = clamp(shift_px, -_FARTHEST_PX, _FARTHEST_PX) * np.float32(WORD_ONE)
    return CellFlows(shifts.reshape(height, columns, 2), growths)


@njit(forceinline=True, _nrt=False)
def _row_of_cells(y: int, rows: int) -> tuple[Any, Any]:
    """The one above a row of pixels, and how far that lies toward the next."""
    place = (y - (LANES - 1) / 2) / LANES
    row = clamp(int(place), 0, rows - 2)
    return row, np.float32(place - row)


@njit(forceinline=True, _nrt=False, error_model="numpy")
def warp_row(
    model: Any, warp: Warp, flows: CellFlows, shape: tuple[int, int], y: int, gradients: Any
) -> None:
    """Bring each cell's Gaussians from where they were, and note their `squared_gradient`.

    The first one's colour is interpolated, and all else is taken from the nearest pixel.
    """
    (height, width), fields, dither = shape, len(warp.fields), int(warp.dither * WORD_ONE)
    stride, shifts = fields * PITCH, flows.shifts[y]
    growth = flows.growths[_row_of_cells(y, len(flows.growths))[0]]
    for column in range(len(shifts)):
        x = column * LANES
        home = warp.new_start + y * stride + x
        x0, across = divmod(x * WORD_ONE + shifts[column, 0], WORD_ONE)
        y0, down = divmod(y * WORD_ONE + shifts[column, 1], WORD_ONE)
        if not (-LANES <= x0 < width and 0 <= y0 < height and abs(y0 - y) < SHIFT_ROWS - 3):
            for field in range(fields):
                store(model, home + field * PITCH, words(0))
            store(gradients, x, words(0))
            continue
        nearest_x = x0 + (across + dither) // WORD_ONE
        nearest_y = min(y0 + (down + dither) // WORD_ONE, height - 1)
        source, nearest = warp.start + y0 * stride + x0, warp.start + nearest_y * stride + nearest_x
        for lane in range(0, LANES, WORDS):
            u, v = (
                _offsets(across, growth[column, 0], lane),
                _offsets(down, growth[column, 1], lane),
            )
            for field in range(VARIANCE):
                at = field * PITCH + lane
                store(model, home + at, _bicubic(model, source + at, stride, u, v))
        for at in range(VARIANCE * PITCH, stride, PITCH):
            store(model, home + at, load_words(model, nearest + at))
        store(gradients, x, squared_gradient(model, nearest, stride))
        if not (0 < x0 < width - LANES - 1 and 0 < y0 < height - 2):
            # Where taps left the picture, take the nearest pixel. Beyond it, know nothing.
            xs = as_words(lane_numbers())
            clear = (xs + x0 > 0) & (xs + x0 < (width - 2 if 0 < y0 < height - 2 else 0))
            inside = (xs + nearest_x > -1) & (xs + nearest_x < width)
            for at in range(0, stride, PITCH):
                whole, smooth = load_words(model, nearest + at), load_words(model, home + at)
                mended = where(clear, smooth, whole) if at < VARIANCE * PITCH else inside & whole
                store(model, home + at, mended)


@njit(forceinline=True, _nrt=False)
def _offsets(middle: int, growth: int, lane: int) -> Any:
    """From half way between two taps, where a cell's middle is `middle / WORD_ONE` past one."""
    u = scaled(load_words(_ALONG, lane, WORDS), growth) + (middle - HALF)
    # The whole cell shares its taps, so its ends may reach a little beyond them.
    return minimum(maximum(u, -3 * HALF // 2), 3 * HALF // 2)


@njit(forceinline=True, _nrt=False)
def _bicubic(model: Any, at: int, stride: int, u: Any, v: Any) -> Any:
    """Linear weights would blur the model a little more with every frame."""
    upright = _cubic(v)
    first, fourth = _column(model, at - 1, stride, upright), _column(model, at + 2, stride, upright)
    second, third = between(first, fourth)
    return _weighted((first, second, third, fourth), _cubic(u))


@njit(forceinline=True, _nrt=False)
def _cubic(u: Any) -> Any:
    """Catmull-Rom weights."""
    bow = scaled(scaled(u, u), HALF) - HALF // 4
    even, odd = scaled(bow, HALF), scaled(bow, u)
    first, fourth = even - odd, even + odd
    lean = u + first - fourth - fourth
    return first, HALF - bow - lean, HALF + lean, fourth


@njit(forceinline=True, _nrt=False)
def _weighted(values: Any, weights: Any) -> Any:
    """The negative weights come first, or a bright sum would saturate on the way."""
    outer = scaled(values[0], weights[0]) + scaled(values[3], weights[3])
    return outer + scaled(values[1], weights[1]) + scaled(values[2], weights[2])


@njit(forceinline=True, _nrt=False)
def _column(model: Any, at: int, stride: int, weights: Any) -> Any:
    above, upper = load_words(model, at - stride, WORDS), load_words(model, at, WORDS)
    lower, below = load_words(model, at + stride, WORDS), load_words(model, at + 2 * stride, WORDS)
    return _weighted((above, upper, lower, below), weights)


@njit(forceinline=True, _nrt=False)
def squared_gradient(model: Any, at: int, stride: int) -> Any:
    """Of the background's brightness, over two pixels."""
    across = maximum(load_words(model, at + 1) - load_words(model, at - 1), 1 - WORD_ONE)
    down = maximum(load_words(model, at + stride) - load_words(model, at - stride), 1 - WORD_ONE)
    return scaled(across, across) + scaled(down, down)
