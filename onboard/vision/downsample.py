"""Small copies of a frame, made at a cost that hardly grows with its size."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numba import njit

from onboard.errors import InputError
from onboard.vision.homography import Homography
from onboard.vision.image import Image
from onboard.vision.simd import (
    LANES,
    WORD_ONE,
    WORDS,
    load_channels,
    load_words,
    prefetch,
    scaled,
    store,
)
from onboard.vision.smoothing import blurred

PICTURE_PIXELS = 640 * 360
MIN_SIDE_PX, MOST_COLUMNS = 32, 1024


def check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray):
        raise InputError(f"A frame must be a numpy array, not {type(image).__name__}.")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"A frame must be grey, BGR or BGRx uint8, not {image.dtype} of shape {image.shape}."
        )
    if min(image.shape[:2]) < MIN_SIDE_PX:
        raise InputError(f"A frame needs {MIN_SIDE_PX} px a side, but its shape is {image.shape}.")


def byte_rows(image: Image) -> Image:
    """Each row's bytes, for a kernel."""
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.flags.writeable = False  # Or numba would compile once for each kind of array.
    return rows


def small_grey(image: Image, pixels: int) -> tuple[Image, Homography, Homography]:
    """About this many pixels of brightness, the map from them to the frame's, and its inverse."""
    height, width = image.shape[:2]
    step = round(math.sqrt(height * width / pixels))
    step = max(1, min(step, height // MIN_SIDE_PX, width // MIN_SIDE_PX))
    rows, grey = byte_rows(image), np.empty((height // step, width // step), np.uint8)
    _sample_green(rows, rows.shape[1] // width, step, grey)
    return blurred(grey), *_grey_maps(step)


@lru_cache
def _grey_maps(step: int) -> tuple[Homography, Homography]:
    first_x, first_y = sum(i * step // 4 for i in range(4)) / 4, step // 2 / 2
    frame_from_grey = np.array([[step, 0, first_x], [0, step, first_y], [0, 0, 1]])
    return frame_from_grey, cv2.invert(frame_from_grey)[1]


def kept_copy(image: Image, width_px: int) -> Image:
    """A copy for another thread, halved toward `width_px`, which costs no more than copying."""
    copy = image
    while copy.shape[1] >= 2 * width_px:
        copy = cv2.resize(copy, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image.copy() if copy is image else copy


@lru_cache
def picture_shape(width: int, height: int) -> tuple[int, int]:
    """The rows and columns of a frame's small picture: at most about 640×360, in runs of lanes."""
    scale = max(1, math.sqrt(height * width / PICTURE_PIXELS), width / MOST_COLUMNS)
    columns = round(width / scale / LANES) * LANES
    return max(round(height / scale), MIN_SIDE_PX), max(columns, MIN_SIDE_PX)


@njit(cache=True, nogil=True)
def _sample_green(rows: Any, channels: int, step: int, grey: Image) -> None:
    """Average 4×2 samples from each block: memory is the cost, so most rows are never read."""
    length, columns = rows.shape[1], grey.shape[1]
    width, below = length // channels, step // 2 * length
    both, means = np.zeros(width + step + WORDS, np.int16), np.empty(width + WORDS, np.uint8)
    for y in range(len(grey)):
        for start in range(0, width, WORDS):
            x = min(start, width - WORDS)
            at = y * step * length + x * channels
            store(both, x, _green(rows, at, channels) + _green(rows, at + below, channels))
            prefetch(rows, at + step * length)  # The processor cannot foresee skipped rows.
            prefetch(rows, at + step * length + below)
        for x in range(0, width, WORDS):  # At every pixel, since that is quicker than picking.
            total = load_words(both, x, WORDS) + load_words(both, x + step // 4, WORDS)
            total += load_words(both, x + step // 2, WORDS)
            total += load_words(both, x + 3 * step // 4, WORDS)
            store(means, x, scaled(total, WORD_ONE // 8))
        for x in range(columns):
            grey[y, x] = means[np.uint64(x * step)]  # Unsigned, it skips the test for negatives.


@njit(forceinline=True, _nrt=False)
def _green(rows: Any, at: int, channels: int) -> Any:
    if channels == 1:
        return load_words(rows, at, WORDS)
    return load_channels(rows, at, 3)[1] if channels == 3 else load_channels(rows, at, 4)[1]
