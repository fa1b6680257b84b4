"""A frame's small picture, as planes of Y, Cr and Cb.

OpenCV would cross the picture three times: to shrink it, to convert it and to split it. Here each
row stays in the cache through all three, and a frame of twice the size, as 720p is, is read once.
"""

from typing import Any

import cv2
import numpy as np
from numba import njit

from onboard.vision.downsample import byte_rows, picture_shape
from onboard.vision.image import Image
from onboard.vision.simd import (
    LINE_BYTES,
    WORD_ONE,
    WORDS,
    load_channels,
    maximum,
    minimum,
    prefetch,
    scaled,
    store,
)

# ITU-R BT.601, at full range.
BLUE_SHARE, RED_SHARE = round(0.114 * WORD_ONE), round(0.299 * WORD_ONE)
CR_GAIN, CB_GAIN = round(0.713 * WORD_ONE), round(0.564 * WORD_ONE)
_LINES_A_RUN = 2 * 2 * 4 * WORDS // LINE_BYTES  # At most: a pixel is made from four of four bytes.


def small_planes(image: Image) -> Image:
    """`[plane, row, column]`, of the frame's `picture_shape`. Grey gets neutral Cr and Cb."""
    height, width = picture_shape(*image.shape[1::-1])
    planes = np.empty((3, height, width), np.uint8)
    if image.shape[2:] in ((), (1,)):
        planes[0], planes[1:] = cv2.resize(image, (width, height)), 128
        return planes
    if image.shape[:2] != (2 * height, 2 * width):
        image = cv2.resize(image, (width, height))
    _convert(byte_rows(image), image.shape[2], planes)
    return planes


@njit(cache=True, nogil=True)
def _convert(rows: Any, channels: int, planes: Image) -> None:
    """From BGR or BGRx of the planes' size, or of twice that."""
    height, length = planes.shape[1], rows.shape[1]
    scale, means = len(rows) // height, np.empty(length, np.uint8)
    beside = (scale - 1) * channels
    for y in range(height):
        upper, lower = rows[scale * y], rows[scale * y + scale - 1]
        upper_right, lower_right = upper[beside:], lower[beside:]
        for i in range(length - beside):  # Every byte, since that is quicker than picking.
            means[i] = _mean(_mean(upper[i], lower[i]), _mean(upper_right[i], lower_right[i]))
        ahead = scale * (y + 1) * length
        for x in range(0, planes.shape[2], WORDS):
            _store_ycrcb(planes, y, x, _colours(means, x, scale * channels))
            for line in range(_LINES_A_RUN):  # The next rows load meanwhile.
                prefetch(rows, ahead + line * LINE_BYTES)
            ahead += scale * scale * channels * WORDS


@njit(forceinline=True, _nrt=False)
def _colours(row: Any, x: int, pixel_bytes: int) -> Any:
    """Each size of pixel has instructions of its own."""
    if pixel_bytes == 3:
        return load_channels(row, 3 * x, 3)
    if pixel_bytes == 4:
        return load_channels(row, 4 * x, 4)
    return load_channels(row, 6 * x, 6) if pixel_bytes == 6 else load_channels(row, 8 * x, 8)


@njit(forceinline=True, _nrt=False)
def _store_ycrcb(planes: Image, y: int, x: int, colour: Any) -> None:
    (_, height, width), (blue, green, red) = planes.shape, colour
    luma = green + scaled(blue - green, BLUE_SHARE) + scaled(red - green, RED_SHARE)
    store(planes, y * width + x, luma)
    store(planes, (height + y) * width + x, _chroma(red - luma, CR_GAIN))
    store(planes, (2 * height + y) * width + x, _chroma(blue - luma, CB_GAIN))


@njit(forceinline=True, _nrt=False)
def _mean(one: Any, other: Any) -> Any:
    return np.uint8((np.uint16(one) + np.uint16(other) + np.uint16(1)) >> np.uint16(1))


@njit(forceinline=True, _nrt=False)
def _chroma(difference: Any, gain: int) -> Any:
    return minimum(maximum(scaled(difference, gain) + 128, 0), 255)
