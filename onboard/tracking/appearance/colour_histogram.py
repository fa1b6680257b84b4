"""The subject's and the ground's colour histograms, of 16×16×16 bins. Grey serves as colour.

A colour's likelihood is subject / (subject + ground), as in Possegger et al. (2015).
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from onboard.tracking.appearance.patch import F, Floats, Pair, Patch

BINS = 16**3
# Chosen on the tuning clips, and compiled into the kernels.
SALIENT_DISCOUNT = 0.7  # What stands out beside the box may be more of the subject.
RECENT_RATE, LASTING_RATE = 0.2, 0.02  # New ground counts at once, and old ground for long.
FIRST_SHARE = 0.45  # The first frame's colours are never forgotten.
GROUND_FROM = 1.05  # In half-boxes from the middle.
KERNEL_RADIUS_SQUARED = 1.8  # Of the Epanechnikov weight on the subject's pixels, in half-boxes.
PRIOR_SUBJECT, PRIOR_BOTH = 1e-5, 1e-4  # An unseen colour has a likelihood of their ratio.
MIN_SEPARATION = 0.05


class ColourSample(NamedTuple):
    """The histograms of one box and of the ground round it. Each sums to 1."""

    subject: Floats
    ground: Floats


def sample_colours(patch: Patch, half: Pair, salient: Floats) -> ColourSample:
    """The box is in the middle of the patch, `half` to each side."""
    return ColourSample(*_count(patch, half, salient))


class ColourHistogram:
    """Running histograms of the subject and the ground, and the likelihood of each colour."""

    def __init__(self, sample: ColourSample) -> None:
        self._first = sample.subject
        self._counts = np.stack([sample.subject, sample.ground, sample.ground])
        self.update(sample, 0.0)

    def update(self, sample: ColourSample, rate: float) -> None:
        self.sample = sample  # The last that it learnt from.
        self._counts, self.table = _blend(self._first, self._counts, *sample, rate)

    def similarity(self, sample: ColourSample) -> tuple[float, float]:
        """The Bhattacharyya coefficients with the subject and the recent ground, from 0 to 1."""
        subject, ground, _ = self._counts
        return _bhattacharyya(subject, sample.subject), _bhattacharyya(ground, sample.ground)

    def separation(self, sample: ColourSample) -> float:
        """How much likelier the sample's box is than its ground, as a share of its own last's."""
        now, own = (float((s.subject - s.ground) @ self.table) for s in (sample, self.sample))
        return now / max(own, MIN_SEPARATION)

    def likelihood(self, patch: Patch) -> Floats:
        """For each pixel, the chance from its colour alone that it is the subject's."""
        return look_up(patch, self.table)


@njit(cache=True, nogil=True, fastmath=True)
def _bhattacharyya(one: Floats, other: Floats) -> float:
    total = F(0)
    for i in range(BINS):
        total += np.sqrt(one[i] * other[i])
    return float(total)


@njit
def _bins(patch: Patch) -> np.ndarray:
    blue, green, red = patch[0].ravel(), patch[1].ravel(), patch[2].ravel()
    bins = np.empty(len(blue), np.uint16)
    for i in range(len(bins)):
        bins[i] = (blue[i] >> 4 << 8) | (green[i] >> 4 << 4) | red[i] >> 4
    return bins.reshape(patch.shape[1:])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _count(patch: Patch, half: Pair, salient: Floats) -> tuple[Floats, Floats]:
    # Not zero: a bin that faded for long enough would turn denormal, and slow.
    subject, ground = np.full(BINS, F(1e-9)), np.full(BINS, F(1e-9))
    inside = outside = F(1e-3)
    bins = _bins(patch)
    middle, across, down = F((len(bins) - 1) / 2), F(1 / half[0]), F(1 / half[1])
    for y in range(len(bins)):
        for x in range(len(bins)):
            u, v = abs(F(x) - middle) * across, abs(F(y) - middle) * down
            if max(u, v) > F(GROUND_FROM):
                weight = F(1) - F(SALIENT_DISCOUNT) * salient[y, x]
                ground[bins[y, x]] += weight
                outside += weight
            else:
                weight = (
                    max(F(0), F(1) - (u * u + v * v) * F(1 / KERNEL_RADIUS_SQUARED))
                    * salient[y, x] ** 2
                )
                subject[bins[y, x]] += weight
                inside += weight
    for i in range(BINS):
        subject[i] /= inside
        ground[i] /= outside
    return subject, ground


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _blend(
    first: Floats, counts: Floats, subject: Floats, ground: Floats, rate: float
) -> tuple[Floats, Floats]:
    """`counts` has rows for the subject, the recent ground and the lasting ground."""
    new, table = np.empty_like(counts), np.empty_like(first)
    for row, seen, share in (0, subject, rate), (1, ground, RECENT_RATE), (2, ground, LASTING_RATE):
        for i in range(BINS):
            new[row, i] = counts[row, i] + F(share) * (seen[i] - counts[row, i])
    for i in range(BINS):
        own = new[0, i] + F(FIRST_SHARE) * (first[i] - new[0, i])
        table[i] = (own + F(PRIOR_SUBJECT)) / (own + max(new[1, i], new[2, i]) + F(PRIOR_BOTH))
    return new, table


@njit(cache=True, nogil=True)
def look_up(patch: Patch, table: Floats) -> Floats:
    """`ColourHistogram.likelihood`, for kernels."""
    bins = _bins(patch)
    out = np.empty(bins.shape, F)
    for y in range(len(bins)):
        for x in range(len(bins)):
            out[y, x] = table[bins[y, x]]
    return out
