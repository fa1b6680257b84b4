"""The kernelised correlation filter (KCF) of Henriques et al. (2015), with a Gaussian kernel.

With x the template, z a window, y the label and F the Fourier transform:

    k(x, z)  = exp(-(|x|^2 + |z|^2 - 2 F^-1(sum over channels of conj(Fx) Fz)) / sigma^2)
    alpha    = Fy / (F k(x, x) + lambda)
    response = F^-1(F k(x, z) alpha)

Unlike the paper, only x is averaged over time, and alpha is solved afresh from it.
"""

import numpy as np
from numba import njit

from onboard.tracking.appearance.dft import (
    CELLS,
    correlate,
    forward,
    fourier,
    inverse,
    power,
    recentred,
    shifts,
)
from onboard.tracking.appearance.patch import F, Floats, Pair
from onboard.vision.simd import LANES, load, store

# Chosen on the tuning clips.
LABEL_SIGMA_CELLS = 0.85
KERNEL_SIGMA = 0.7  # In feature units, per cell.
RIDGE_LAMBDA = 1e-2

_MAPS = fourier(shifts())
_BELL = np.exp(-0.5 * (shifts() / LABEL_SIGMA_CELLS) ** 2)
# Symmetric, so it is real.
LABEL = np.fft.fft2(np.fft.ifftshift(np.outer(_BELL, _BELL)))[: CELLS // 2 + 1, None].real.astype(F)


class Template:
    """The running mean of the window's spectrum, and how much each part of it varies."""

    def __init__(self, spectrum: Floats) -> None:
        self.mean = spectrum
        self.variance = np.zeros_like(spectrum[:, 0])

    def update(self, spectrum: Floats, shift_cells: Pair, rate: float) -> None:
        """The subject lies `shift_cells` from the middle: a phase ramp saves a second sample."""
        self.mean, self.variance = _blend(self.mean, self.variance, spectrum, shift_cells, rate)

    def recentre(self, shift_cells: Pair) -> None:
        self.mean = recentred(self.mean, shift_cells)


class Kcf:
    """Ridge regression over every cyclic shift of a template."""

    def __init__(self, template: Floats) -> None:
        self._template = template
        self._energy, self._alpha = _solve(template)

    def detect(self, spectrum: Floats) -> Floats:
        """The spectrum of the response to a window."""
        return _detect(self._template, self._energy, self._alpha, spectrum)


@njit(cache=True, nogil=True, fastmath=True)
def _solve(template: Floats) -> tuple[float, Floats]:
    energy = power(template)
    k_xx = _gaussian_kernel(template, template, 2 * energy)
    return energy, LABEL / (k_xx[:, :1] + F(RIDGE_LAMBDA))


@njit(cache=True, nogil=True, fastmath=True)
def _detect(template: Floats, energy: float, alpha: Floats, spectrum: Floats) -> Floats:
    return _gaussian_kernel(template, spectrum, energy + power(spectrum)) * alpha


@njit(fastmath=True)
def _gaussian_kernel(one: Floats, other: Floats, energy: float) -> Floats:
    cross = inverse(_MAPS, correlate(one, other))
    return forward(_MAPS, np.exp((cross + cross - F(energy)) * F((KERNEL_SIGMA * CELLS) ** -2)))


@njit(cache=True, nogil=True, fastmath=True)
def _blend(
    mean: Floats, variance: Floats, spectrum: Floats, shift_cells: Pair, rate: float
) -> tuple[Floats, Floats]:
    new = recentred(spectrum, shift_cells)
    new_variance = np.empty_like(variance)
    half = variance[0].size
    for y in range(len(mean)):
        for x in range(0, half, LANES):
            at = 2 * y * half + x
            real, imaginary = (
                load(new, at) - load(mean, at),
                load(new, at + half) - load(mean, at + half),
            )
            store(new, at, load(mean, at) + real * rate)
            store(new, at + half, load(mean, at + half) + imaginary * rate)
            # The small term keeps a channel that never varies from turning denormal, and slow.
            square, old = real * real + imaginary * imaginary + 1e-12, load(variance, y * half + x)
            store(new_variance, y * half + x, old + (square - old) * rate)
    return new, new_variance
