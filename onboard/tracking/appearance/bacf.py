"""The background-aware correlation filter (BACF) of Galoogahi et al. (2017), solved by ADMM.

KCF's template is the whole window, so it remembers ground that the subject is about to leave.
This linear filter is zero outside the box, and is trained against the real background around it.

With x the template's mean spectrum, v its variance, y the label, g the unconstrained filter, h the
masked one and u the scaled Lagrange multiplier, one step is:

    g = argmin |y - g^H x|^2 + VARIANCE_WEIGHT g^H diag(v) g + ADMM_MU |g - h + u|^2
    h = mask * (g + u), in space
    u = DUAL_DECAY (u + g - h)

At each frequency the first is diagonal plus rank one, which Sherman-Morrison inverts. Unlike the
paper, it takes one step a frame from where the last left off, keeps mu fixed, and has the variance
term, so that it leans least on whatever keeps changing.
"""

import math

import numpy as np
from numba import njit

from onboard.tracking.appearance.channel_dft import (
    forward_channels,
    inverse_channels,
    outward,
    waves,
)
from onboard.tracking.appearance.dft import CELLS, correlate, recentred
from onboard.tracking.appearance.kcf import LABEL, Template
from onboard.tracking.appearance.patch import F, Floats, Pair
from onboard.vision.simd import LANES, load, reduce_sum, store

# Chosen on the tuning clips, and compiled into the kernel.
ADMM_MU = 35.0
VARIANCE_WEIGHT = 3.0
DUAL_DECAY = 0.7  # The share of the multiplier that survives a step, since the problem moves.
FIRST_STEPS = 8


class Bacf:
    """The filter h and the sum g + u, as spectra."""

    def __init__(self, template: Template, box_cells: Pair) -> None:
        masks = (np.clip(s / 2 + 0.5 - outward(math.ceil(s / 2)), 0, 1) for s in box_cells[::-1])
        # Down and across. The inverse and the forward transform each apply the mask's root.
        self._support = tuple(waves(CELLS, np.sqrt(mask)) for mask in masks)
        self._filter = np.zeros_like(template.mean)
        self._free = np.zeros_like(template.mean)  # g + u.
        for _ in range(FIRST_STEPS):
            self.update(template)

    def update(self, template: Template) -> None:
        self._free = _admm_step(template.mean, template.variance, LABEL, self._filter, self._free)
        self._filter = forward_channels(
            inverse_channels(self._free, *self._support), *self._support
        )

    def recentre(self, shift_cells: Pair) -> None:
        self._filter, self._free = (recentred(a, shift_cells) for a in (self._filter, self._free))

    def detect(self, spectrum: Floats) -> Floats:
        """The spectrum of the response to a window."""
        return correlate(self._filter, spectrum)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _admm_step(
    mean: Floats,
    variance: Floats,
    label: Floats,
    masked: Floats,
    free: Floats,
) -> Floats:
    """The new g + u, from h (`masked`) and the last g + u (`free`)."""
    rows, _, columns, _ = mean.shape
    solved, half = np.empty_like(free), columns * LANES
    for y in range(rows):
        for x in range(columns):
            re = 2 * y * half + x * LANES
            im = re + half
            inverse = 1 / (load(variance, y * half + x * LANES) * VARIANCE_WEIGHT + ADMM_MU)
            dual_re = (load(free, re) - load(masked, re)) * DUAL_DECAY
            dual_im = (load(free, im) - load(masked, im)) * DUAL_DECAY
            prior_re = (load(masked, re) - dual_re) * inverse * ADMM_MU
            prior_im = (load(masked, im) - dual_im) * inverse * ADMM_MU
            a, b = load(mean, re), load(mean, im)
            share = F(1) / (F(1) + reduce_sum((a * a + b * b) * inverse))
            residual_re = (label[y, 0, x] - reduce_sum(a * prior_re + b * prior_im)) * share
            residual_im = reduce_sum(b * prior_re - a * prior_im) * share
            store(solved, re, prior_re + dual_re + (a * residual_re - b * residual_im) * inverse)
            store(solved, im, prior_im + dual_im + (a * residual_im + b * residual_re) * inverse)
    return solved
