"""The search window's features: HOG, brightness, hue and the colour likelihood."""

import numpy as np
from numba import njit

from onboard.tracking.appearance.channel_dft import forward_channels, outward, waves
from onboard.tracking.appearance.colour_histogram import look_up
from onboard.tracking.appearance.dft import CELLS
from onboard.tracking.appearance.hog import CELL_PX, SPARE, hog_features
from onboard.tracking.appearance.patch import F, Floats, Patch, halved
from onboard.tracking.appearance.saliency import saliency

WINDOW_PX = CELLS * CELL_PX
MEAN_LIKELIHOOD = 0.3  # Of a typical window. It is subtracted, to centre the colour maps on zero.
SALIENCY_GAIN, SALIENCY_FLOOR = 1.15, 0.1

_HANN = waves(CELLS, np.cos(np.pi * outward(CELLS // 2) / CELLS) ** 2)


def describe(patch: Patch, colour_table: Floats) -> tuple[Floats, Floats]:
    """The spectrum of the window's features, and the colour likelihood at each half cell."""
    half, features = halved(patch), hog_features(patch)
    likelihood = _add_colours(features, look_up(half, colour_table), saliency(half))
    return forward_channels(features, _HANN, _HANN), likelihood


@njit(cache=True, nogil=True, fastmath=True)
def _add_colours(features: Floats, likelihood: Floats, salient: Floats) -> Floats:
    """A road or a wave of the same colour runs out of the window, and so is not salient."""
    likely = likelihood * (salient * F(SALIENCY_GAIN) + F(SALIENCY_FLOOR))
    for y in range(CELLS):
        above, below = likely[2 * y], likely[2 * y + 1]
        for x in range(CELLS):
            total = above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1]
            features[y, x, SPARE] = total * F(0.25) - F(MEAN_LIKELIHOOD)
    return likely
