"""Small 2-D Fourier transforms of many channels at once, as float32 matrix products.

At these sizes BLAS beats an FFT, and a taper or a crop folds into the matrices for nothing.
A spectrum is [row frequency, real or imaginary, column frequency, channel].
"""

import numpy as np
from numpy.typing import NDArray

from onboard.vision.features import Floats


class Fourier:
    """Transforms on a periodic grid of `cells` a side, of maps sampled at positions `at`."""

    def __init__(self, cells: int, at: NDArray, taper: NDArray | float = 1.0) -> None:
        self._side, self._cells, self._rows = len(at), cells, cells // 2 + 1
        self.row_turns = np.arange(self._rows) / cells
        self.column_turns = np.fft.fftfreq(cells)
        down = np.exp(-2j * np.pi * np.outer(self.row_turns, at)) * taper
        across = np.exp(-2j * np.pi * np.outer(self.column_turns, at)) * taper
        down = np.stack([down.real, down.imag], axis=1).reshape(-1, len(at))
        across = np.block([[across.real, -across.imag], [across.imag, across.real]])
        mirrored = np.where((self.row_turns == 0) | (self.row_turns == 0.5), 1, 2).repeat(2)
        self._down, self._across = down.astype(np.float32), across.astype(np.float32)
        self._up = np.ascontiguousarray(down.T * mirrored / cells**2, np.float32)
        self._back = np.ascontiguousarray(self._across.T)

    def forward(self, maps: Floats) -> Floats:
        half = (self._down @ maps.reshape(self._side, -1)).reshape(self._rows, 2 * self._side, -1)
        spectrum = half[..., 0] @ self._back if maps.ndim == 2 else self._across @ half
        return spectrum.reshape(self._rows, 2, self._cells, *maps.shape[2:])

    def inverse(self, spectrum: Floats) -> Floats:
        flat = spectrum.reshape(self._rows, 2 * self._cells, -1)
        half = flat[..., 0] @ self._across if spectrum.ndim == 3 else self._back @ flat
        maps = self._up @ half.reshape(2 * self._rows, -1)
        return maps.reshape(self._side, self._side, *spectrum.shape[3:])


def centred(cells: int) -> NDArray:
    """Cell centres, measured from the middle of the grid."""
    return np.arange(cells) - (cells - 1) / 2


def shifts(cells: int, per_cell: int = 1) -> NDArray:
    """Displacements that a response map covers, with zero at index `len // 2`."""
    return np.arange(cells * per_cell) / per_cell - cells // 2


def hann(cells: int) -> NDArray:
    return np.cos(np.pi * centred(cells) / cells) ** 2
