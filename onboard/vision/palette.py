"""Which colours are the subject's, and which its surroundings'. Grey levels serve as colours."""

import numpy as np
from numba import njit

from onboard.vision.features import F, Floats, Pair
from onboard.vision.frame import Image

BINS = 16**3
RECENT_RATE, LASTING_RATE = 0.2, 0.02  # New ground counts at once, and old ground for long.
FIRST_SHARE = 0.45  # The first frame's colours are never forgotten.


class Palette:
    def __init__(self, patch: Image, half: Pair, weights: Floats) -> None:
        self._first, self._recent = _count(patch, half, weights)
        self._subject, self._lasting = self._first, self._recent
        self._tabulate()

    def learn(self, patch: Image, half: Pair, weights: Floats, rate: float) -> None:
        """The box is in the middle of the patch, `half` to each side; `weights` rank its pixels."""
        subject, background = _count(patch, half, weights)
        self._subject = self._subject + rate * (subject - self._subject)
        self._recent = self._recent + RECENT_RATE * (background - self._recent)
        self._lasting = self._lasting + LASTING_RATE * (background - self._lasting)
        self._tabulate()

    def likelihood(self, patch: Image) -> Floats:
        """For each pixel, the chance from its colour alone that it is the subject's."""
        return _look_up(patch, self._table)

    def _tabulate(self) -> None:
        subject = self._subject + FIRST_SHARE * (self._first - self._subject)
        self._table = (subject + 1e-5) / (subject + np.maximum(self._recent, self._lasting) + 1e-4)


@njit(inline="always")
def _bin(patch: Image, y: int, x: int) -> int:
    return np.uint32((patch[y, x, 0] >> 4 << 8) | (patch[y, x, 1] >> 4 << 4) | patch[y, x, 2] >> 4)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _count(patch: Image, half: Pair, weights: Floats) -> tuple[Floats, Floats]:
    # Not zero: a bin that faded for long enough would turn denormal, and slow.
    subject, background = np.full(BINS, F(1e-9)), np.full(BINS, F(1e-9))
    inside = outside = F(1e-3)
    middle = (len(patch) - 1) / 2
    for y in range(len(patch)):
        for x in range(len(patch)):
            u, v = abs(x - middle) / half[0], abs(y - middle) / half[1]
            if max(u, v) > 1.05:
                background[_bin(patch, y, x)] += 1
                outside += F(1)
            else:
                weight = F(max(0.0, 1 - (u * u + v * v) / 1.8)) * weights[y, x]
                subject[_bin(patch, y, x)] += weight
                inside += weight
    for i in range(BINS):
        subject[i] /= inside
        background[i] /= outside
    return subject, background


@njit(cache=True, nogil=True)
def _look_up(patch: Image, table: Floats) -> Floats:
    out = np.empty(patch.shape[:2], F)
    for y in range(patch.shape[0]):
        for x in range(patch.shape[1]):
            out[y, x] = table[_bin(patch, y, x)]
    return out
