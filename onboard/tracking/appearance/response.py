"""The response: where in a window the subject is, at every half cell.

It is a weighted sum of maps, as Staple (Bertinetto et al. 2016) sums two: the correlation filters',
and the colour likelihood and any motion averaged over a box. A Gaussian prior about the predicted
place multiplies it.
"""

import numpy as np
from numba import njit

from onboard.tracking.appearance.dft import CELLS, fourier, inverse, shifts, subpixel_peak
from onboard.tracking.appearance.patch import F, Floats, Pair, mean_of
from onboard.tracking.appearance.window import MEAN_LIKELIHOOD
from onboard.vision.simd import LANES, load, store

SIDE = 2 * CELLS
# Chosen on the tuning clips, and compiled into the kernel.
PRIOR_SIGMA_CELLS = 12.5
BOX_SHARE = 0.87  # Votes are averaged over this much of each of the box's sides.
SURROUND_WEIGHT = 0.8  # Votes that carry on beyond the box are for something larger.
NO_MOTION = np.empty((0, 0), F)

_FINE = fourier(shifts(2))
_BELL = np.exp(-0.5 * (shifts(2) / PRIOR_SIGMA_CELLS) ** 2).astype(F)
_PRIOR = np.outer(_BELL, _BELL)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def find_peak(
    spectra: tuple[Floats, ...],
    weights: Floats,
    likelihood: Floats,
    colour_weight: float,
    motion: Floats,
    size: Pair,
    cell_px: Pair,
) -> tuple[Pair, float, float]:
    """The peak's pixels from the middle, the filters' response there, and the colour contrast."""
    summed = spectra[0] * weights[0]
    for i in range(1, len(spectra)):
        summed += spectra[i] * weights[i]
    filters = inverse(_FINE, summed)
    # In half cells to each side, since the middle of the map lies between its samples.
    w = min(max(round(BOX_SHARE * size[0] / cell_px[0]), 1), CELLS)
    h = min(max(round(BOX_SHARE * size[1] / cell_px[1]), 1), CELLS)
    votes = likelihood * F(colour_weight)
    if len(motion):
        votes += motion
    sums, floor = _integral(votes), F(colour_weight * MEAN_LIKELIHOOD)
    inside, around = _box_means(sums, w, h), _box_means(sums, w // 2 * 4 + 1, h // 2 * 4 + 1)
    response = np.empty_like(filters)
    for at in range(0, SIDE * SIDE, LANES):
        vote = load(inside, at) - (load(around, at) - floor) * SURROUND_WEIGHT
        store(response, at, (load(filters, at) + vote) * load(_PRIOR, at))
    half_cells, (y, x) = subpixel_peak(response)
    in_box = mean_of(likelihood, y - h, y + h, x - w, x + w)
    return half_cells * cell_px / 2, filters[y, x], in_box - mean_of(likelihood, 0, SIDE, 0, SIDE)


@njit(fastmath=True)
def _integral(votes: Floats) -> Floats:
    """The sum above and to the left of each corner, with a side's margin to left and right."""
    sums = np.zeros((SIDE + 1, 3 * SIDE + LANES), F)
    for y in range(SIDE):
        row, total = sums[y + 1, SIDE + 1 :], F(0)
        for x in range(SIDE):
            total += votes[y, x]
            row[x] = total
        row[SIDE:] = total
    width = sums.shape[1]
    for at in range(width, sums.size, LANES):
        store(sums, at, load(sums, at) + load(sums, at - width))
    return sums


@njit(fastmath=True, error_model="numpy")
def _box_means(sums: Floats, w: int, h: int) -> Floats:
    """Over `w` and `h` to each side of every place, as far as the map goes."""
    means, shares, w = np.empty((SIDE, SIDE), F), np.empty(SIDE, F), min(w, SIDE)
    for x in range(SIDE):
        shares[x] = 1 / (min(x + w, SIDE) - max(x - w, 0))
    for y in range(SIDE):
        top, bottom = max(y - h, 0), min(y + h, SIDE)
        above, below = top * sums.shape[1] + SIDE, bottom * sums.shape[1] + SIDE
        for x in range(0, SIDE, LANES):
            right = load(sums, below + x + w) - load(sums, above + x + w)
            left = load(sums, below + x - w) - load(sums, above + x - w)
            store(means, y * SIDE + x, (right - left) * load(shares, x) * (1 / (bottom - top)))
    return means
