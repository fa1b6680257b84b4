"""Movers' outlines, pixel by pixel: solid, and without their shadows."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit

from onboard.detection.mixture import Mixture
from onboard.detection.mixture_layout import PER_SIGMA
from onboard.vision.image import Image


class SilhouetteSettings(NamedTuple):
    """How masks are drawn. Tuned on the benchmark's clips."""

    least_log_odds: float = 1.0  # A blob this likely is drawn before its track is confirmed.
    merged_reach: float = 0.55  # Of a merged track's size, from its centre.
    least_sigmas: float = 2.5
    most_sigmas: int = 6  # So that one stray pixel does not show.
    shadow_divisor: int = 3  # Of the distance, where a pixel may be shadow.
    closing_share: float = 0.08  # Of the box's shorter side: the radius of gaps that are filled.
    least_vehicle_aspect: float = 0.6  # Width over height. Dark trousers would pass for shade.
    deepest_shade_share: float = 0.2  # Of the height of what casts it.
    # In brightness over the background's: shade is darker than this, and does not lighten upward.
    lightest_shade: float = 0.95
    shade_tolerance: float = 0.04


def silhouette_boxes(blobs: Any, tracks: Any, fixed: bool, settings: SilhouetteSettings) -> Any:
    """Rows of left, top, right and bottom: round likely blobs, and reported tracks without one."""
    reported = tracks[tracks["reported"]]
    likely = blobs["log_odds"] > settings.least_log_odds
    likely[reported["blob"][reported["blob"] >= 0]] = True
    boxes, outer = blobs["box"][likely], blobs["outer_box" if fixed else "box"][likely]
    merged = reported[reported["blob"] < 0]
    half = settings.merged_reach * merged["size"] + 1
    lows = np.vstack([np.minimum(boxes, outer)[:, :2], merged["centre"] - half])
    highs = np.vstack([np.maximum(boxes, outer)[:, 2:], merged["centre"] + half])
    return np.hstack([lows, highs])


def silhouettes(boxes: Any, mixture: Mixture, luma: Image, settings: SilhouetteSettings) -> Image:
    """255 on the foreground within the boxes, which are given by their edges."""
    out = np.zeros_like(luma)
    for left, top, right, bottom in boxes.clip(0).astype(int).tolist():
        part = slice(top, bottom), slice(left, right)
        if not out[part].size:
            continue
        # In numpy, since OpenCV takes an array of a few pixels for a scalar.
        distance = np.minimum(mixture.distance[part], settings.most_sigmas * PER_SIGMA)
        distance[mixture.shadow[part] > 0] //= settings.shadow_divisor
        body = (cv2.blur(distance, (3, 3)) > settings.least_sigmas * PER_SIGMA) * np.uint8(255)
        gap = 1 + 2 * round(settings.closing_share * min(body.shape) + 0.5)
        body = cv2.copyMakeBorder(body, gap, gap, gap, gap, cv2.BORDER_CONSTANT)
        body = cv2.morphologyEx(body, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))
        outlines, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        body = cv2.drawContours(body, outlines, -1, [255], cv2.FILLED)[gap:-gap, gap:-gap]
        if right - left > settings.least_vehicle_aspect * (bottom - top):
            rows, columns = np.ogrid[top : top + body.shape[0], left : left + body.shape[1]]
            _peel_shade(body, luma[part] / (mixture.brightness(rows, columns) + 1), settings)
        out[part] |= body
    return out


@njit(cache=True, nogil=True)
def _peel_shade(body: Any, ratio: Any, settings: SilhouetteSettings) -> None:
    """Remove the shade under a vehicle, which is too dark to tell by colour but deepens upward."""
    height, width = body.shape
    for x in range(width):
        darkest, depth = 1.0, 0
        for y in range(height - 1, -1, -1):
            if body[y, x] == 0:
                continue
            darkest = min(darkest, ratio[y, x])
            lightest = min(darkest + settings.shade_tolerance, settings.lightest_shade)
            if ratio[y, x] > lightest or depth > settings.deepest_shade_share * height:
                break
            body[y, x], depth = 0, depth + 1
