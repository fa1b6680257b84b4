"""Connected regions of foreground: their boxes, their shapes, and a sample of their pixels."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.detection.mixture_layout import PER_SIGMA
from onboard.detection.regions import find_regions
from onboard.vision.image import Image

MAX_BLOBS = 400
SAMPLES, RING = 32, 64  # Pixels sampled on a blob, and around it.
FEATURES = 7  # Of the blob classifier.
UPRIGHT_ASPECTS = 1.7, 4.5  # Height over width, of someone standing.
# Uneven steps, or the samples of a box-shaped blob would fall in a few columns.
_SAMPLED_AT = (np.arange(SAMPLES) + np.arange(SAMPLES) * 0.618 % 1) / SAMPLES

BLOB = np.dtype(
    [
        ("label", "i4"),  # Shared by the pieces of one region.
        ("box", "f4", 4),  # Left, top, right and bottom edges, without its shadow.
        ("outer_box", "i4", 4),  # The same, with it.
        ("area", "f4"),
        ("sigmas", "f4"),  # The mean distance from the background.
        ("elongation", "f4"),  # The log of its long axis over its short one.
        ("samples", "i4", (SAMPLES, 2)),  # From top to bottom.
        ("colours", "f4", (SAMPLES, 3)),  # Of the samples.
        ("half_colours", "f4", (2, 3)),  # The mean colours of its top and bottom.
        ("ring", "i2", (3, RING)),  # Colours sampled around it.
        ("shift", "f4", 2),  # Over the ground, since the last picture.
        ("parallax", "f4", 2),  # The shift there of a still point at half the camera's height.
        ("colour_contrast", "f4"),  # How far its colours are from those around it, in grey levels.
        ("features", "f4", FEATURES),  # In the order of `BlobWeights`.
        ("log_odds", "f4"),  # That it is a mover.
    ]
)
Blobs = NDArray[np.void]


class BlobSettings(NamedTuple):
    """How regions become blobs. Tuned on the benchmark's clips."""

    least_area_px2: int = 9
    sure_sigmas: int = 2  # The mask is smoothed, so its rim holds background.
    least_sure_px2: int = 4  # With fewer sure pixels, all of them are the body.
    least_lit_share: float = 0.15  # With less outside shadow, it is a dark thing and no shadow.
    least_edge_share: float = 0.12  # Of the fullest column or row. Thinner ones are trimmed.
    # People side by side are cut apart where the blob is this share of their height...
    neck_share: float = 0.55
    least_person_aspect: float = 1.5  # ...if the first is this slim...
    least_person_width_px: int = 3
    most_height_ratio: float = 2.0  # ...and the two are about as tall.


class Subtraction(NamedTuple):
    """A picture, and how it differs from the background."""

    planes: Image  # Y, Cr and Cb.
    distance: Image  # As `Mixture` has these two.
    shadow: Image
    noise: float  # The camera's deviation, in grey levels.


class _Pixels(NamedTuple):
    """Of one region, from top to bottom."""

    xs: Any
    ys: Any
    distance: Any
    lit: Any  # Surely foreground, and no shadow.


def find_blobs(mask: Image, now: Subtraction, settings: BlobSettings) -> tuple[Blobs, Any]:
    """The largest blobs, and each pixel's label."""
    labels, pixels, ends = find_regions(mask, settings.least_area_px2, MAX_BLOBS)
    blobs = np.empty(min(2 * len(ends) + 14, MAX_BLOBS), BLOB)  # With room for those cut apart.
    return blobs[: _measure_all(blobs, pixels, ends, now, settings)], labels


@njit(forceinline=True)
def is_upright(box: Any) -> bool:
    return UPRIGHT_ASPECTS[0] < (box[3] - box[1]) / (box[2] - box[0]) < UPRIGHT_ASPECTS[1]


@njit(forceinline=True)
def enclose(box: Any, other: Any) -> None:
    """Grow a box to hold another. Both are left, top, right and bottom edges."""
    for axis in range(2):
        box[axis] = min(box[axis], other[axis])
        box[axis + 2] = max(box[axis + 2], other[axis + 2])


@njit(cache=True, nogil=True)
def _measure_all(
    blobs: Any, pixels: Any, ends: Any, now: Subtraction, settings: BlobSettings
) -> int:
    """Cut the regions into blobs, and measure each. Returns their count."""
    xs, ys, sure_distance = pixels[0], pixels[1], settings.sure_sigmas * PER_SIGMA
    distance, lit = np.empty(len(xs), np.uint8), np.empty(len(xs), np.bool_)
    for i in range(len(xs)):
        x, y = np.uint32(xs[i]), np.uint32(ys[i])  # Unsigned indices skip the test for negatives.
        distance[i] = now.distance[y, x]
        lit[i] = (distance[i] > sure_distance) & (now.shadow[y, x] == 0)
    count, heights = 0, np.zeros(now.distance.shape[1], np.int32)
    scratch, counts = np.empty_like(pixels), np.empty(max(now.distance.shape), np.int32)
    for label in range(1, len(ends)):
        part = slice(ends[label - 1], ends[label])
        region = _Pixels(xs[part], ys[part], distance[part], lit[part])
        left, right = len(heights), 0
        for i, x in enumerate(region.xs):
            heights[np.uint32(x)] += region.lit[i]
            left, right = min(left, x), max(right, x + 1)
        start = left
        while start < right and count < len(blobs):
            blob, end = blobs[count], _next_neck(heights, start, right, settings)
            blob.label, blob.outer_box[0], blob.outer_box[2] = label, start, end
            size, rim_distance = _find_body(blob, region, scratch, settings)
            body = scratch[0][:size], scratch[1][:size]
            _measure_body(blob, body, now.planes)
            _fit_box(blob, region, body[0], rim_distance, counts, settings.least_edge_share)
            start, count = end, count + 1
        heights[left:right] = 0
    return count


@njit(cache=True, nogil=True)
def _next_neck(heights: Any, start: int, end: int, settings: BlobSettings) -> int:
    """The first valley between two upright peaks, or else the end."""
    peak, neck, ratio = start, start, settings.most_height_ratio
    for x in range(start, end):
        if min(heights[x], heights[peak]) * settings.neck_share > heights[neck] + 1 and peak < neck:
            next_height = heights[x : min(x + heights[peak] // 2, end)].max()
            width = (heights[start:neck] > heights[peak] * settings.neck_share).sum()
            if (
                heights[peak] > settings.least_person_aspect * width
                and width >= settings.least_person_width_px
                and 1 / ratio < next_height / heights[peak] < ratio
            ):
                return neck
        if heights[x] > heights[peak]:
            peak = neck = x
        elif heights[x] < heights[neck]:
            neck = x
    return end


@njit(forceinline=True, _nrt=False, error_model="numpy")
def _find_body(blob: Any, region: _Pixels, body: Any, settings: BlobSettings) -> tuple[Any, int]:
    """Measure the region within the blob's columns, and list what is neither rim nor shadow.

    Returns how many pixels that is, and the distance that marks the rim.
    """
    (xs, ys, distance, lit), sure_distance = region, settings.sure_sigmas * PER_SIGMA
    start, end = blob.outer_box[0], blob.outer_box[2]
    area = sure_area = lit_area = total = 0
    for i in range(len(xs)):  # With no branches, which noise defeats.
        inside = (start <= xs[i]) & (xs[i] < end)
        area, total = area + inside, total + inside * distance[i]
        sure_area += inside & (distance[i] > sure_distance)
        lit_area += inside & lit[i]
    first, last = 0, len(xs) - 1
    while not start <= xs[first] < end:
        first += 1
    while not start <= xs[last] < end:
        last -= 1
    blob.outer_box[1], blob.outer_box[3] = ys[first], ys[last] + 1
    blob.area, blob.sigmas = area, total / area / PER_SIGMA

    rim_distance = -1 if sure_area < settings.least_sure_px2 else sure_distance
    shade_counts = rim_distance < 0 or lit_area < settings.least_lit_share * sure_area
    count = np.uint64(0)
    for i in range(len(xs)):
        body[0, count], body[1, count] = xs[i], ys[i]
        solid = lit[i] | (shade_counts & (distance[i] > rim_distance))
        count += np.uint64((start <= xs[i]) & (xs[i] < end) & solid)
    return np.int64(count), rim_distance


@njit(forceinline=True, _nrt=False, error_model="numpy")
def _measure_body(blob: Any, body: tuple[Any, Any], planes: Image) -> None:
    """Its elongation, from second moments, and a sample of its pixels."""
    (xs, ys), count, sum_x, sum_y, xx, xy, yy = body, len(body[0]), 0, 0, 0, 0, 0
    for i in range(count):
        x, y = int(xs[i]), int(ys[i])
        sum_x, sum_y, xx, xy, yy = sum_x + x, sum_y + y, xx + x * x, xy + x * y, yy + y * y
    blur = 0.5**2  # Half a pixel, so that a line has a width.
    wide, tall = (xx - sum_x**2 / count) / count + blur, (yy - sum_y**2 / count) / count + blur
    gap = np.sqrt((wide - tall) ** 2 + (2 * (xy - sum_x * sum_y / count) / count) ** 2)
    blob.elongation = np.log((wide + tall + gap) / (wide + tall - gap)) / 2
    for half in range(2):
        luma = red = blue = 0
        for sample in range(half * SAMPLES // 2, (half + 1) * SAMPLES // 2):
            at = np.uint32(_SAMPLED_AT[sample] * count)
            u, v = np.uint32(xs[at]), np.uint32(ys[at])
            colour = planes[0, v, u], planes[1, v, u], planes[2, v, u]
            blob.samples[sample, 0], blob.samples[sample, 1] = u, v
            blob.colours[sample, 0], blob.colours[sample, 1], blob.colours[sample, 2] = colour
            luma, red, blue = luma + colour[0], red + colour[1], blue + colour[2]
        for plane, total in enumerate((luma, red, blue)):
            blob.half_colours[half, plane] = total * (2 / SAMPLES)


@njit(forceinline=True, _nrt=False)
def _fit_box(
    blob: Any, region: _Pixels, body_xs: Any, rim_distance: int, counts: Any, least_share: float
) -> None:
    """Thin strands at the sides are shadow or spray. Shade above or below the body is clothing."""
    start, top, end, bottom = blob.outer_box
    counts[start:end] = 0
    for x in body_xs:
        counts[np.uint32(x)] += 1
    left, right = _without_thin_ends(counts, start, end, least_share)
    counts[top:bottom] = 0
    for i, x in enumerate(region.xs):
        inside = (left <= x) & (x < right)
        counts[np.uint32(region.ys[i])] += inside & (region.distance[i] > rim_distance)
    blob.box[0], blob.box[2] = left, right
    blob.box[1], blob.box[3] = _without_thin_ends(counts, top, bottom, least_share)


@njit(forceinline=True, _nrt=False)
def _without_thin_ends(counts: Any, start: int, end: int, least_share: float) -> tuple[int, int]:
    most = 0
    for count in counts[start:end]:
        most = max(most, count)
    while counts[start] < least_share * most:
        start += 1
    while counts[end - 1] < least_share * most:
        end -= 1
    return start, end
