"""Fourier transforms of one small map, as matrix products, and operations on spectra.

At this size a product beats an FFT, and can sample the map more finely for nothing.
A spectrum is [row frequency, real or imaginary, column frequency], and then any channels.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.patch import F, Floats, Pair
from onboard.vision.simd import LANES, any_of, lanes, load, reduce_sum, store

CELLS = 24  # The period of every map.
_THIRD = CELLS // 3


class Fourier(NamedTuple):
    """The matrices of the forward and the inverse transform."""

    down: Floats
    across: Floats
    back: Floats
    up: Floats


def shifts(per_cell: int = 1) -> NDArray:
    """Displacements that a response map covers, with zero at index `len // 2`."""
    return np.arange(CELLS * per_cell) / per_cell - CELLS // 2


def fourier(at: NDArray) -> Fourier:
    """For maps sampled at positions `at`."""
    row_turns = np.arange(CELLS // 2 + 1) / CELLS
    down = np.exp(-2j * np.pi * np.outer(row_turns, at))
    back = np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(CELLS), at))
    down = np.stack([down.real, down.imag], axis=1).reshape(-1, len(at))
    back = np.block([[back.real, -back.imag], [back.imag, back.real]])
    mirrored = np.where((row_turns == 0) | (row_turns == 0.5), 1, 2).repeat(2)
    up = down.T * mirrored / CELLS**2
    return Fourier(*(np.ascontiguousarray(each, F) for each in (down, back.T, back, up)))


@njit(cache=True, nogil=True)
def forward(matrices: Fourier, values: Floats) -> Floats:
    half = _product(matrices.down, values).reshape(-1, 2 * len(values))
    return _product(half, matrices.across).reshape(-1, 2, CELLS)


@njit(cache=True, nogil=True)
def inverse(matrices: Fourier, spectrum: Floats) -> Floats:
    half = _product(spectrum.reshape(-1, 2 * CELLS), matrices.back)
    return _product(matrices.up, half.reshape(2 * len(half), -1))


@njit(fastmath=True)
def _product(left: Floats, right: Floats) -> Floats:
    """A call to BLAS would take longer. The width is a multiple of `CELLS`."""
    width = right.shape[1]
    out = np.empty((len(left), width), F)
    for y in range(len(left)):
        for x in range(0, width, CELLS):
            a = b = c = lanes(0, _THIRD)
            for i in range(len(right)):
                at, factor = i * width + x, left[y, i]
                a += load(right, at, _THIRD) * factor
                b += load(right, at + _THIRD, _THIRD) * factor
                c += load(right, at + 2 * _THIRD, _THIRD) * factor
            store(out, y * width + x, a)
            store(out, y * width + x + _THIRD, b)
            store(out, y * width + x + 2 * _THIRD, c)
    return out


@njit(cache=True, nogil=True, fastmath=True)
def correlate(a: Floats, b: Floats) -> Floats:
    """The spectrum of the cross-correlation of two spectra, summed over channels."""
    rows, _, columns, _ = a.shape
    out, half = np.empty((rows, 2, columns), np.float32), columns * LANES
    for y in range(rows):
        for x in range(columns):
            at = 2 * y * half + x * LANES
            a_re, a_im, b_re, b_im = (
                load(a, at),
                load(a, at + half),
                load(b, at),
                load(b, at + half),
            )
            out[y, 0, x] = reduce_sum(a_re * b_re + a_im * b_im)
            out[y, 1, x] = reduce_sum(a_re * b_im - a_im * b_re)
    return out


@njit(cache=True, nogil=True, fastmath=True)
def power(spectrum: Floats) -> float:
    """The sum of the squares of its maps, by Parseval's theorem."""
    rows, _, columns, _ = spectrum.shape
    summed = np.float32(0)
    for y in range(rows):
        row, squares = spectrum[y].ravel(), np.float32(0)
        for i in range(len(row)):
            squares += row[i] * row[i]
        summed += squares if y in (0, rows - 1) else squares + squares
    return float(summed) / columns**2


@njit(cache=True, nogil=True, fastmath=True)
def recentred(spectrum: Floats, shift_cells: Pair) -> Floats:
    """The spectrum of the same maps, moved so that `shift_cells` from the middle is the middle."""
    rows, _, columns, _ = spectrum.shape
    out, half = np.empty_like(spectrum), columns * LANES
    down, across = (
        np.exp(2j * np.pi * shift_cells[1] / columns),
        np.exp(2j * np.pi * shift_cells[0] / columns),
    )
    first = np.exp(-1j * np.pi * shift_cells[0])
    for y in range(rows):
        turn = first
        for i in range(columns):  # From the most negative frequency.
            at = 2 * y * half + (i + columns // 2 if i < columns // 2 else i - columns // 2) * LANES
            real, imaginary = load(spectrum, at), load(spectrum, at + half)
            store(out, at, real * turn.real - imaginary * turn.imag)
            store(out, at + half, real * turn.imag + imaginary * turn.real)
            turn *= across
        first *= down
    return out


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def subpixel_peak(response: Floats) -> tuple[Pair, tuple[int, int]]:
    """The highest point as (across, down) from the middle, by a parabola, and its index."""
    side = len(response)
    y, x = divmod(_argmax(response), side)
    dx = _vertex(response[y, x - 1], response[y, x], response[y, (x + 1) % side])
    dy = _vertex(response[y - 1, x], response[y, x], response[(y + 1) % side, x])
    return np.array([x + dx - side // 2, y + dy - side // 2]), (y, x)


@njit(fastmath=True)
def _argmax(values: Floats) -> int:
    """Flat. Several times quicker than numba's own."""
    flat, best = values.ravel(), 0
    for at in range(0, len(flat), LANES):
        if at + LANES > len(flat) or any_of(load(flat, at) > flat[best]):
            for i in range(at, min(at + LANES, len(flat))):
                best = i if flat[i] > flat[best] else best
    return best


@njit(inline="always")
def _vertex(before: float, peak: float, after: float) -> float:
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-9)
