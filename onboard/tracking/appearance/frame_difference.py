"""What moves against the ground, by the difference between one frame's window and the next's.

A new filter cannot tell the subject from the ground in its box, and may follow whichever has the
stronger edges. Where the two part, the subject is the one that moves.
"""

import math

import cv2
import numpy as np
from numba import njit

from onboard.tracking.appearance.patch import F, Floats, Pair, Patch, sample_patch
from onboard.vision.image import Image

# Chosen on the tuning clips.
MISFIT_PX, MAX_MISFIT = 2.0, 4  # Of the camera's motion: in the frame, and in the patch.
NOISE_RATIO = 2.0  # Up to this multiple of the median, a difference is noise.
HALF_LEVELS = 15.0  # Summed over colours. A difference this far above the noise counts for half.
FAINT = 0.05  # Where less than this changes in the box, the change is not scaled up further.
REACH = 0.3  # Of the patch's side. What moves further from the middle is something else.


class FrameDifference:
    """Keeps a square of `side` samples round `centre`, `step_px` apart, for the next frame."""

    def __init__(self, image: Image, centre: Pair, step_px: Pair, side: int) -> None:
        self._centre, self._step_px, self._side = centre, step_px, side
        self._before = sample_patch(image, centre, step_px, side + 2 * MAX_MISFIT)

    def change(self, image: Image, ground_px: Pair, centre: Pair) -> Floats:
        """Where the picture has changed since, in a square round `centre`.

        The ground has moved by `ground_px`. Near the subject's last place, the mean is at most 1.
        """
        side, carried = self._side, self._centre + ground_px
        now = sample_patch(image, carried, self._step_px, side)
        misfit = min(math.ceil(MISFIT_PX / self._step_px.min()), MAX_MISFIT)
        difference = cv2.blur(_least_difference(now, self._before, misfit), (3, 3))
        border = round(side * (0.5 - REACH))
        across, down = border + (carried - centre) / self._step_px
        placing = np.array([[1, 0, across], [0, 1, down]])
        return cv2.warpAffine(_changed(difference, border), placing, (side, side))


@njit(cache=True, nogil=True, fastmath=True)
def _changed(difference: Floats, border: int) -> Floats:
    noise = F(NOISE_RATIO * np.median(difference[::3, ::3]))
    excess = np.maximum(difference[border:-border, border:-border] - noise, F(0))
    changed = excess / (excess + F(HALF_LEVELS))
    return changed / F(changed.mean() + FAINT)


@njit(cache=True, nogil=True, fastmath=True)
def _least_difference(now: Patch, before: Patch, misfit: int) -> Floats:
    """Summed over colours, at the shift of up to `misfit` at which the greens agree best."""
    side, least, top, left = now.shape[1], np.int32(2**30), MAX_MISFIT, MAX_MISFIT
    for down in range(MAX_MISFIT - misfit, MAX_MISFIT + misfit + 1):
        for across in range(MAX_MISFIT - misfit, MAX_MISFIT + misfit + 1):
            total = np.int32(0)
            for y in range(0, side, 2):
                one, other = now[1, y], before[1, y + down, across:]
                for x in range(side):
                    total = np.int32(total + abs(np.int32(one[x]) - np.int32(other[x])))
            if total < least:
                least, top, left = total, down, across
    difference = np.zeros((side, side), F)
    for colour in range(3):
        for y in range(side):
            one, other = now[colour, y], before[colour, y + top, left:]
            for x in range(side):
                difference[y, x] += abs(F(one[x]) - F(other[x]))
    return difference
