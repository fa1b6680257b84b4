"""Objectness: measures of whether a box holds one whole thing, whatever that is.

The cues are those of Alexe et al. (2012) and of Edge Boxes (Zitnick and Dollár 2014): the colours
and the contours of a whole thing end at its box, and it touches all four sides.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.tracking.appearance.colour_histogram import ColourHistogram, sample_colours
from onboard.tracking.appearance.patch import F, Floats, Pair, Patch, sample_patch
from onboard.tracking.appearance.saliency import CORE_PX, NOISE_LEVELS, barrier_distance, saliency
from onboard.vision.image import Image, overlaps

SIDE_PX, BOX_PX = 48, 24
STRIP_PX = 3  # The width of the strips inside and outside each side, which start a pixel from it.
NOISE_SLOPE = 20.0  # Of Sobel's filter, summed over directions and colours.
FULL_SLOPE = 3.0  # A contour counts in full at this multiple of the mean slope.
BLOB_LEVEL = 0.3  # Of the foreground.
MEASURES = (
    "share of the foreground",
    "foreground inside the barest side",
    "foreground outside the fullest side",
    "contours just inside",
    "contours that cross",
    "overlap with the blob",
    "log contrast",
)


def measure(image: Image, centre: Pair, size: Pair, shifts: NDArray) -> NDArray:
    """A row of `MEASURES` for each box of `size`, shifted from `centre` by up to 1/4 of it."""
    patch = sample_patch(image, centre, size / BOX_PX, SIDE_PX)
    salient = saliency(patch)
    colours = ColourHistogram(sample_colours(patch, np.full(2, BOX_PX / 2), salient))
    foreground = cv2.blur(colours.likelihood(patch) * salient, (3, 3))
    corners = np.rint((SIDE_PX - BOX_PX) / 2 + BOX_PX * shifts).astype(np.int64)
    core = slice(SIDE_PX // 2 - CORE_PX, SIDE_PX // 2 + CORE_PX)
    contrast = math.log(cv2.mean(barrier_distance(patch)[core, core])[0] + NOISE_LEVELS)
    blob = overlaps(np.hstack([corners, np.full(corners.shape, BOX_PX, float)]), _blob(foreground))
    sides = _measure_sides(foreground, _slopes(patch), corners)
    return np.column_stack([sides, blob, np.full(len(corners), contrast)])


def _blob(foreground: Floats) -> NDArray:
    """The box of the connected foreground that covers most of the patch's middle."""
    _, labels = cv2.connectedComponents((foreground > BLOB_LEVEL).view(np.uint8))
    middle = slice((SIDE_PX - BOX_PX // 2) // 2, (SIDE_PX + BOX_PX // 2) // 2)
    label = 1 + np.bincount(labels[middle, middle].ravel(), minlength=2)[1:].argmax()
    return np.array(cv2.boundingRect((labels == label).view(np.uint8)), float)


@njit(cache=True, nogil=True, fastmath=True)
def _slopes(patch: Patch) -> Floats:
    """Sobel's magnitudes across and down, as multiples of their mean sum in the middle."""
    slopes = np.zeros((2, SIDE_PX, SIDE_PX), F)
    for p in patch.astype(F):
        for y in range(1, SIDE_PX - 1):
            for x in range(1, SIDE_PX - 1):
                falling = p[y + 1, x + 1] - p[y - 1, x - 1]
                rising = p[y - 1, x + 1] - p[y + 1, x - 1]
                slopes[0, y, x] += abs(falling + rising + F(2) * (p[y, x + 1] - p[y, x - 1]))
                slopes[1, y, x] += abs(falling - rising + F(2) * (p[y + 1, x] - p[y - 1, x]))
    edge = (SIDE_PX - BOX_PX) // 2 - 2
    return slopes / F(2 * slopes[:, edge:-edge, edge:-edge].mean() + NOISE_SLOPE)


@njit(fastmath=True)
def _ring(level: Floats, upright: Floats, left: int, top: int, out: int) -> tuple[float, float]:
    """The mean and the mean maximum of four lines, `out` pixels beyond the box's outermost.

    The top and bottom lines are read from `level`, and the others from `upright`.
    """
    total = peaks = F(0)
    for at in (-out, BOX_PX - 1 + out):
        row = column = F(0)
        for i in range(BOX_PX):
            a, b = level[top + at, left + i], upright[top + i, left + at]
            row, column, total = max(row, a), max(column, b), total + a + b
        peaks += row + column
    return float(total) / (4 * BOX_PX), float(peaks) / 4


@njit(fastmath=True)
def _strips(foreground: Floats, left: int, top: int, out: int) -> tuple[float, ...]:
    """The most in each side's strip, which ends `out` pixels beyond the box's outermost."""
    rows, columns = foreground[top : top + BOX_PX], foreground[:, left : left + BOX_PX]
    near, far = -out, BOX_PX - STRIP_PX + out
    return (
        columns[top + near :][:STRIP_PX].max(),
        columns[top + far :][:STRIP_PX].max(),
        rows[:, left + near :][:, :STRIP_PX].max(),
        rows[:, left + far :][:, :STRIP_PX].max(),
    )


@njit(cache=True, nogil=True, fastmath=True)
def _measure_sides(foreground: Floats, slopes: Floats, corners: NDArray) -> NDArray:
    contours = np.minimum((slopes[0] + slopes[1]) / F(FULL_SLOPE), F(1))
    rows, whole = np.zeros((len(corners), 5)), foreground.sum()
    for row, (left, top) in zip(rows, corners):  # noqa: B905 (numba's zip has no `strict`)
        row[0] = foreground[top : top + BOX_PX, left : left + BOX_PX].sum() / (whole + 1)
        row[1] = min(_strips(foreground, left, top, -1))
        row[2] = max(_strips(foreground, left, top, 1 + STRIP_PX))
        for step in range(1, STRIP_PX + 1):
            row[3] += _ring(contours, contours, left, top, -step)[1] / STRIP_PX
        row[4] = _ring(slopes[0], slopes[1], left, top, 2)[0]
    return rows
