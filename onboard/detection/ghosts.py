"""Ghost removal: mends a still camera's background where it holds something that has left."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from onboard.detection.blobs import SAMPLES, Subtraction
from onboard.detection.colour_match import nearest_colour_distance
from onboard.detection.mixture_layout import COLOUR_UNIT, FIELDS, WEIGHT
from onboard.vision.image import Image


class GhostSettings(NamedTuple):
    """What counts as a ghost. Tuned on the benchmark's fixed cameras."""

    contrast_ratio: float = 1.5  # The background stands out this much more than the picture does.
    least_share: float = 0.35  # Of a blob's samples, before all its pixels are tested...
    whole_share: float = 0.5  # ...and before all are taken for ghosts untested.
    steady_sigmas: float = 2.5  # Of the noise. A pixel that still changes is left alone.
    penalty: float = 10.0  # In log-odds, on a blob that is all ghost.


@njit(cache=True, nogil=True)
def remove_ghosts(
    blobs: Any, labels: Any, now: Subtraction, earlier: Image, model: Any, settings: GhostSettings
) -> None:
    """`earlier` is the planes of a few pictures ago, and `model` is `Mixture.gaussians`."""
    planes = now.planes
    for blob in blobs:
        ghosts = 0
        for i in range(SAMPLES):
            x, y = blob.samples[i, 0], blob.samples[i, 1]
            ghosts += _is_ghost(x, y, blob.ring, now, model, settings)
        share = ghosts / SAMPLES
        if share < settings.least_share:
            continue
        blob.log_odds -= settings.penalty * share**2
        for y in range(blob.outer_box[1], blob.outer_box[3]):
            for x in range(blob.outer_box[0], blob.outer_box[2]):
                change = abs(np.float32(planes[0, y, x]) - earlier[0, y, x])
                if labels[y, x] != blob.label or change >= settings.steady_sigmas * now.noise:
                    continue
                if share > settings.whole_share or _is_ghost(x, y, blob.ring, now, model, settings):
                    _admit(x, y, planes, model)


@njit(forceinline=True)
def _admit(x: int, y: int, planes: Image, model: Any) -> None:
    """Make the pixel's colour background, beside the old one, which fades unless it is seen again.

    A plain vehicle can pass for a ghost, and must not take the true background with it.
    """
    half = (model[y, 0, WEIGHT, x] + model[y, 1, WEIGHT, x]) // 2
    for field in range(FIELDS):
        model[y, 1, field, x] = model[y, 0, field, x]
    model[y, 0, WEIGHT, x] = model[y, 1, WEIGHT, x] = half
    for plane in range(3):
        model[y, 0, plane, x] = planes[plane, y, x] * COLOUR_UNIT


@njit(forceinline=True)
def _is_ghost(
    x: int, y: int, ring: Any, now: Subtraction, model: Any, settings: GhostSettings
) -> bool:
    """The pixel is like its surroundings, and it is the background that stands out."""
    planes = now.planes
    seen = nearest_colour_distance(ring, planes[0, y, x], planes[1, y, x], planes[2, y, x])
    half = COLOUR_UNIT // 2
    luma, red, blue = model[y, 0, 0, x] + half, model[y, 0, 1, x] + half, model[y, 0, 2, x] + half
    held = nearest_colour_distance(ring, luma / COLOUR_UNIT, red / COLOUR_UNIT, blue / COLOUR_UNIT)
    return held > settings.contrast_ratio * seen + now.noise
