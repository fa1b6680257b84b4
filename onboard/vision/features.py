"""Windows cut from a frame at a fixed size, and their HOG and colour features."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.vision.frame import Image

Floats = NDArray[np.float32]
Pair = NDArray[np.float64]  # Across and down.

CELL_PX = 4
DIRECTIONS = 18
CHANNELS = 32  # 18 signed directions, 9 unsigned, one spare, brightness, 3 of colour.
SPARE = 27
ENERGY_FLOOR = 1e5  # Contrast is normalised only above it, so that ripples and noise stay faint.
F = np.float32


def cut(image: Image, centre: Pair, step_px: Pair, side: int, smooth: bool = True) -> Image:
    """A square BGR patch whose pixels are `step_px` apart (across, down) in the image."""
    # Sparse samples would alias into false edges.
    fine = 2 if smooth and step_px[0] * step_px[1] > 6 else 1
    size = side * fine
    across, down = float(step_px[0]) / fine, float(step_px[1]) / fine
    left = float(centre[0]) - 0.5 - across * (size - 1) / 2
    top = float(centre[1]) - 0.5 - down * (size - 1) / 2
    patch = cv2.warpAffine(
        image,
        np.array([[across, 0, left], [0, down, top]]),
        (size, size),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if fine > 1:
        patch = cv2.resize(patch, (side, side), interpolation=cv2.INTER_AREA)
    if patch.ndim == 2:
        return cv2.cvtColor(patch, cv2.COLOR_GRAY2BGR)
    return patch if patch.shape[2] == 3 else cv2.cvtColor(patch, cv2.COLOR_BGRA2BGR)


def halved(image: NDArray) -> NDArray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def describe(patches: Image) -> Floats:
    """Features as [patch, row, column, channel], of square patches stacked one above another."""
    return _describe(patches, halved(halved(patches)))


@njit(cache=True, nogil=True)
def _describe(patches: Image, means: Image) -> Floats:
    side, cells = patches.shape[1], means.shape[1]
    features = np.zeros((len(patches) // side, cells, cells, CHANNELS), F)
    for i in range(len(features)):
        histograms = _histograms(patches[i * side : (i + 1) * side])
        _normalise(histograms, means[i * cells : (i + 1) * cells], features[i])
    return features


@njit(fastmath=True, error_model="numpy")
def _histograms(patch: Image) -> Floats:
    """Gradient strength by direction, shared between neighbouring cells; one cell of border."""
    side = patch.shape[0]
    cells = side // CELL_PX
    planes = np.empty((3, side, side + 2), F)
    for y in range(side):
        for x in range(side):
            planes[0, y, x + 1] = patch[y, x, 0]
            planes[1, y, x + 1] = patch[y, x, 1]
            planes[2, y, x + 1] = patch[y, x, 2]
        for c in range(3):
            planes[c, y, 0] = planes[c, y, 1]
            planes[c, y, side + 1] = planes[c, y, side]
    histograms = np.zeros((cells + 2, (cells + 2) * DIRECTIONS), F)
    line = np.empty((cells + 2) * DIRECTIONS, F)
    strength = np.empty(side, F)
    slot = np.empty(side, np.uint32)
    for y in range(side):
        above, below = max(y - 1, 0), min(y + 1, side - 1)
        for x in range(side):
            gx = gy = best = F(0)
            for c in range(3):
                dx = planes[c, y, x + 2] - planes[c, y, x]
                dy = planes[c, below, x + 1] - planes[c, above, x + 1]
                square = dx * dx + dy * dy
                if square > best:
                    gx, gy, best = dx, dy, square
            # A polynomial arctangent, in units of one direction, which vectorises.
            ratio = min(abs(gx), abs(gy)) / (max(abs(gx), abs(gy)) + F(1e-6))
            angle = ratio * (F(2.25) + F(0.782) * (F(1) - ratio))
            angle = F(4.5) - angle if abs(gy) > abs(gx) else angle
            angle = F(9) - angle if gx < 0 else angle
            angle = F(18) - angle if gy < 0 else angle
            angle = F(0) if angle >= F(17.49) else angle
            strength[x] = np.sqrt(best)
            slot[x] = np.int32(angle + F(0.5)) + ((x + 2) >> 2) * DIRECTIONS
        line[:] = 0
        for x in range(side):
            right = strength[x] * (F((x + 2) & 3) * F(0.25) + F(0.125))
            line[slot[x]] += strength[x] - right
            line[slot[x] + np.uint32(DIRECTIONS)] += right
        lower = F((y + 2) & 3) * F(0.25) + F(0.125)
        first, second = histograms[(y + 2) >> 2], histograms[((y + 2) >> 2) + 1]
        for i in range(line.size):
            first[i] += line[i] * (F(1) - lower)
            second[i] += line[i] * lower
    return histograms.reshape(cells + 2, cells + 2, DIRECTIONS)


@njit(fastmath=True, error_model="numpy")
def _normalise(histograms: Floats, means: Image, features: Floats) -> None:
    """Divide each cell by the contrast around it, clip it, and add its colour."""
    cells = features.shape[0]
    half = DIRECTIONS // 2
    energy = np.empty((cells + 2, cells + 2), F)
    for y in range(cells + 2):
        for x in range(cells + 2):
            total = F(0)
            for d in range(half):
                both = histograms[y, x, d] + histograms[y, x, d + half]
                total += both * both
            energy[y, x] = total
    gain = np.empty((cells + 1, cells + 1), F)
    for y in range(cells + 1):
        for x in range(cells + 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            gain[y, x] = F(1) / np.sqrt(block + F(ENERGY_FLOOR))
    clip = F(0.2)
    for y in range(cells):
        for x in range(cells):
            for d in range(DIRECTIONS):
                features[y, x, d] = histograms[y + 1, x + 1, d]
            for d in range(half):
                both = histograms[y + 1, x + 1, d] + histograms[y + 1, x + 1, d + half]
                features[y, x, DIRECTIONS + d] = both
    for y in range(cells):
        for x in range(cells):
            g0, g1, g2, g3 = gain[y, x], gain[y, x + 1], gain[y + 1, x], gain[y + 1, x + 1]
            for d in range(features.shape[2]):
                v = features[y, x, d]
                total = min(v * g0, clip) + min(v * g1, clip) + min(v * g2, clip)
                features[y, x, d] = F(0.5) * (total + min(v * g3, clip))
    for y in range(cells):
        for x in range(cells):
            blue, green, red = F(means[y, x, 0]), F(means[y, x, 1]), F(means[y, x, 2])
            light = blue + green + red
            tint = F(3) / (light + F(60))
            features[y, x, 28] = light * F(1 / 765) - F(0.5)
            features[y, x, 29] = (red - light * F(1 / 3)) * tint
            features[y, x, 30] = (green - light * F(1 / 3)) * tint
            features[y, x, 31] = (blue - light * F(1 / 3)) * tint
