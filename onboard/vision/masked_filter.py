"""A linear filter no larger than the subject, trained against the real background around it.

KCF's template is the whole window, so it remembers ground that the subject is about to leave.
This one is held to the box, as in BACF (Galoogahi et al. 2017). It takes one ADMM step a frame,
from where the last frame left off, and leans least on whatever in the template keeps changing.
"""

import numpy as np
from numba import njit

from onboard.vision.features import F, Floats, Pair
from onboard.vision.fourier import Fourier, centred, correlate, recentred
from onboard.vision.kcf import CELLS, LABEL, Template

STIFFNESS = 60.0  # How hard a step is tied to the last filter.
DISTRUST = 3.0  # The weight of the template's variance.
MEMORY = 0.8  # The share of the multiplier that survives a step, since the problem moves.


class MaskedFilter:
    def __init__(self, template: Template, box_cells: Pair) -> None:
        at = centred(2 * int(np.ceil(box_cells.max() / 2)))
        across, down = (np.clip(side / 2 + 0.5 - abs(at), 0, 1) for side in box_cells)
        self._support = Fourier(CELLS, at)
        self._mask = np.outer(down, across).astype(F)[..., None]
        self._filter = np.zeros_like(template.mean)
        self._free = np.zeros_like(template.mean)  # The unmasked solution plus the multiplier.
        for _ in range(8):
            self.learn(template)

    def learn(self, template: Template) -> None:
        tuning = F(STIFFNESS), F(DISTRUST), F(MEMORY)
        self._free = self._free.copy()
        _solve(template.mean, template.variance, LABEL, self._filter, self._free, *tuning)
        self._filter = self._support.forward(self._support.inverse(self._free) * self._mask)

    def recentre(self, shift_cells: Pair) -> None:
        self._filter, self._free = (recentred(a, shift_cells) for a in (self._filter, self._free))

    def respond(self, spectrum: Floats) -> Floats:
        """The spectrum of the response to a window."""
        return correlate(self._filter, spectrum)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(
    mean: Floats,
    variance: Floats,
    label: Floats,
    masked: Floats,
    free: Floats,
    stiffness: float,
    distrust: float,
    memory: float,
) -> None:
    """At each frequency the system is diagonal plus rank one, which Sherman-Morrison inverts."""
    rows, _, columns, channels = mean.shape
    for y in range(rows):
        for x in range(columns):
            power = real = imaginary = F(0)
            for c in range(channels):
                inverse = F(1) / (distrust * variance[y, x, c] + stiffness)
                dual_re = memory * (free[y, 0, x, c] - masked[y, 0, x, c])
                dual_im = memory * (free[y, 1, x, c] - masked[y, 1, x, c])
                prior_re = stiffness * (masked[y, 0, x, c] - dual_re) * inverse
                prior_im = stiffness * (masked[y, 1, x, c] - dual_im) * inverse
                a, b = mean[y, 0, x, c], mean[y, 1, x, c]
                power += (a * a + b * b) * inverse
                real += a * prior_re + b * prior_im
                imaginary += a * prior_im - b * prior_re
                free[y, 0, x, c], free[y, 1, x, c] = prior_re + dual_re, prior_im + dual_im
            miss_re, miss_im = (label[y, 0, x] - real) / (F(1) + power), -imaginary / (F(1) + power)
            for c in range(channels):
                inverse = F(1) / (distrust * variance[y, x, c] + stiffness)
                a, b = mean[y, 0, x, c] * inverse, mean[y, 1, x, c] * inverse
                free[y, 0, x, c] += a * miss_re - b * miss_im
                free[y, 1, x, c] += a * miss_im + b * miss_re
