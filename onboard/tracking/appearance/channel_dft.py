"""2-D Fourier transforms of all 16 channels at once, a channel in each SIMD lane.

The grid is symmetric about its middle, so a cosine sees only the sum of two opposite cells, and a
sine only their difference. That leaves a third of a matrix product's work, and a taper or a crop
folds into the waves for nothing.
A spectrum is [row frequency, real or imaginary, column frequency, channel].
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.patch import F, Floats
from onboard.vision.simd import LANES, aligned, lanes, load, store


def outward(count: int) -> NDArray:
    """Cell centres on one side of the middle."""
    return np.arange(count) + 0.5


def waves(cells: int, taper: NDArray) -> Floats:
    """[frequency, cell, cosine or sine], of period `cells`. The taper runs from the middle out."""
    angle = 2 * np.pi / cells * np.outer(np.arange(cells // 2 + 1), outward(len(taper)))
    return np.stack([np.cos(angle) * taper, np.sin(angle) * taper], axis=-1).astype(F)


@njit(cache=True, nogil=True, fastmath=True)
def forward_channels(maps: Floats, down: Floats, across: Floats) -> Floats:
    """The spectrum of maps as [row, column, channel], times the waves' tapers."""
    rows, height, width = len(down), len(maps), maps.shape[1]
    cells, line = 2 * (rows - 1), width * LANES
    half = np.empty((rows, 2, width, LANES), F)
    spectrum, pairs = np.empty((rows, 2, cells, LANES), F), aligned(2 * cells * LANES, F)
    for x in range(0, line, LANES):
        _fold(maps, x, line, height, pairs, 0)
        for k in range(rows):
            cos, sin = _sums(down[k], pairs, 0)
            store(half, 2 * k * line + x, cos)
            store(half, (2 * k + 1) * line + x, sin)
    for k in range(rows):
        _fold(half, 2 * k * line, LANES, width, pairs, 0)
        _fold(half, (2 * k + 1) * line, LANES, width, pairs, line)
        real, imaginary = 2 * k * cells * LANES, (2 * k + 1) * cells * LANES
        for i in range(rows):
            cos_cos, cos_sin = _sums(across[i], pairs, 0)
            sin_cos, sin_sin = _sums(across[i], pairs, line)
            if i < rows - 1:
                store(spectrum, real + i * LANES, cos_cos - sin_sin)
                store(spectrum, imaginary + i * LANES, 0 - cos_sin - sin_cos)
            if i > 0:  # The negative frequency.
                store(spectrum, real + (cells - i) * LANES, cos_cos + sin_sin)
                store(spectrum, imaginary + (cells - i) * LANES, cos_sin - sin_cos)
    return spectrum


@njit(cache=True, nogil=True, fastmath=True)
def inverse_channels(spectrum: Floats, down: Floats, across: Floats) -> Floats:
    """The maps of a spectrum, as far out as the waves go, and times their tapers."""
    rows, _, cells, _ = spectrum.shape
    height, width = 2 * down.shape[1], 2 * across.shape[1]
    column = 2 * rows * LANES
    half, maps = np.empty((width, rows, 2, LANES), F), np.empty((height, width, LANES), F)
    pairs = aligned(2 * column, F)
    for k in range(rows):
        real, imaginary = 2 * k * cells * LANES, (2 * k + 1) * cells * LANES
        gain = F((1 if k in (0, rows - 1) else 2) / cells**2)  # For the mirrored half.
        for i in range(rows):
            plus, minus = i * LANES, (cells - i) % cells * LANES
            plus_gain, minus_gain = gain * F(i < rows - 1), gain * F(i > 0)
            a, b = (
                load(spectrum, real + plus) * plus_gain,
                load(spectrum, real + minus) * minus_gain,
            )
            store(pairs, 2 * plus, a + b)
            store(pairs, column + 2 * plus + LANES, b - a)
            a = load(spectrum, imaginary + plus) * plus_gain
            b = load(spectrum, imaginary + minus) * minus_gain
            store(pairs, 2 * plus + LANES, b - a)
            store(pairs, column + 2 * plus, 0 - a - b)
        for part in range(2):
            _unfold(across, pairs, part * column, half, (2 * k + part) * LANES, column)
    for x in range(width):
        _unfold(down, half, x * column, maps, x * LANES, width * LANES)
    return maps


@njit(inline="always")
def _sums(wave: Floats, pairs: Floats, at: int) -> tuple[Any, Any]:
    """The first of each pair times the cosine, and the second times the sine, each summed."""
    cos = sin = lanes(0)
    for i in range(len(wave)):
        cos += load(pairs, at + 2 * i * LANES) * wave[i, 0]
        sin += load(pairs, at + (2 * i + 1) * LANES) * wave[i, 1]
    return cos, sin


@njit(fastmath=True, _nrt=False)
def _fold(maps: Floats, at: int, stride: int, count: int, pairs: Floats, to: int) -> None:
    """The sum and the difference of opposite cells in a row or column, from the middle out."""
    for i in range(count // 2):
        after = load(maps, at + (count // 2 + i) * stride)
        before = load(maps, at + (count // 2 - 1 - i) * stride)
        store(pairs, to + 2 * i * LANES, after + before)
        store(pairs, to + (2 * i + 1) * LANES, after - before)


@njit(fastmath=True, _nrt=False)
def _unfold(waves: Floats, pairs: Floats, at: int, maps: Floats, to: int, stride: int) -> None:
    """A row or column, from the weights of its cosines and sines."""
    middle = waves.shape[1]
    for i in range(middle):
        cos, sin = _sums(waves[:, i], pairs, at)
        store(maps, to + (middle + i) * stride, cos + sin)
        store(maps, to + (middle - 1 - i) * stride, cos - sin)
