"""The kernelised correlation filter of Henriques et al. (2015), with a Gaussian kernel."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.vision.features import Floats
from onboard.vision.fourier import Fourier, centred, hann, shifts

CELLS = 24
_FEATURES = Fourier(CELLS, centred(CELLS), hann(CELLS))
_MAPS = Fourier(CELLS, shifts(CELLS))
_BELL = np.exp(-0.5 * (shifts(CELLS) / 0.8) ** 2).astype(np.float32)
_LABEL = _MAPS.forward(np.outer(_BELL, _BELL))[:, :1]
_TAPER = np.outer(hann(CELLS), hann(CELLS)).astype(np.float32)[..., None]


class Sample:
    """A window's features, ready to be compared."""

    def __init__(self, features: Floats) -> None:
        self.spectrum = _FEATURES.forward(features)


class Kcf:
    def __init__(self, sample: Sample) -> None:
        self._template = sample.spectrum.copy()
        self._weights = self._solve(sample)

    def learn(self, sample: Sample, rate: float) -> None:
        self._template += rate * (sample.spectrum - self._template)
        self._weights += rate * (self._solve(sample) - self._weights)

    def respond(self, sample: Sample) -> Floats:
        return _MAPS.inverse(_kernel(self._template, sample.spectrum) * self._weights)

    @staticmethod
    def _solve(sample: Sample) -> Floats:
        return _LABEL / (_kernel(sample.spectrum, sample.spectrum)[:, :1] + 1e-4)


def _kernel(a: Floats, b: Floats) -> Floats:
    cross = _MAPS.inverse(correlate(a, b))
    own = _MAPS.inverse(correlate(a, a) + correlate(b, b))[CELLS // 2, CELLS // 2]
    return _MAPS.forward(np.exp(np.minimum(2 * cross - own, 0) / (0.25 * CELLS**2 * 32)))


@njit(cache=True, nogil=True, fastmath=True)
def correlate(a: Floats, b: Floats) -> Floats:
    """The spectrum of the cross-correlation of two spectra, summed over channels."""
    rows, _, columns, channels = a.shape
    out = np.empty((rows, 2, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            real = imaginary = np.float32(0)
            for c in range(channels):
                real += a[y, 0, x, c] * b[y, 0, x, c] + a[y, 1, x, c] * b[y, 1, x, c]
                imaginary += a[y, 0, x, c] * b[y, 1, x, c] - a[y, 1, x, c] * b[y, 0, x, c]
            out[y, 0, x], out[y, 1, x] = real, imaginary
    return out


def summit(response: Floats) -> tuple[NDArray, float]:
    """The highest point as (across, down) from the middle, between samples, and its height."""
    side = len(response)
    y, x = divmod(int(response.argmax()), side)
    top = float(response[y, x])
    sides = (
        (response[y, x - 1], response[y, (x + 1) % side]),
        (response[y - 1, x], response[(y + 1) % side, x]),
    )
    fine = [0.5 * (after - before) / max(2 * top - before - after, 1e-9) for before, after in sides]
    return np.array([x + fine[0], y + fine[1]], float) - side // 2, top
