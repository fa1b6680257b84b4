"""Growing a tap into a box.

Boxes of every size and shape are laid round the tap, and a log-linear model of their objectness
gives each a probability. The answer is the box that overlaps them best on average, so that one
lucky box cannot outweigh several that agree.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from onboard.detection.mover import Mover
from onboard.detection.neural.network import Network
from onboard.errors import InputError
from onboard.tracking.appearance.objectness import MEASURES, measure
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.boxes import in_frame
from onboard.tracking.detector_assist import recognised_at
from onboard.vision.downsample import check_image
from onboard.vision.image import Box, Image, overlaps

MIN_SPAN_PX, MAX_SPAN_SHARE, SPAN_STEP = 8.0, 0.55, 1.25  # The share is of the frame's height.
HINTED_SPANS = 2 * SPAN_STEP ** np.arange(-3.0, 2.0)  # As multiples of the hinted radius.
ASPECTS = 1.4 ** np.arange(-4.0, 4.0)  # Width over height.
SHIFTS = np.array(list(product(range(-2, 3), repeat=2))) / 8  # From the tap, in box sizes.
PLAIN_RADIUS = 1 / 40  # Of the frame's height, where nothing stands out.
MIN_CONTRAST = 8.0
LIKELIEST = 60  # The boxes that have a say.
FEATURES = (*MEASURES, "log span", "log aspect", "shift")
# From `python -m bench.taps DATA`.
WEIGHTS = np.array([4.97, 3.25, -2.74, 4.67, -5.7, 2.87, 0.72, -0.34, -0.6, -13.22])


def box_at(
    image: Image,
    point_px: Sequence[float],
    movers: Sequence[Mover] = (),
    radius_px: float | None = None,
    detector: Network | None = None,
) -> Box:
    """The smallest mover under the point, or what `detector` finds, or else the likeliest box.

    `radius_px` is the operator's hint of the subject's size.
    """
    check_image(image)
    point = np.array(point_px, float)
    if not in_frame(image, point):
        raise InputError(f"The point {tuple(point_px)} is outside the frame. Tap on the subject.")
    x, y = point.tolist()
    finger = Box(x - 2, y - 2, 4, 4)
    if under := [mover.box for mover in movers if mover.box.overlap(finger)]:
        return min(under, key=lambda box: box.w * box.h)
    if detector and (recognised := recognised_at(detector, image, point_px)):
        return recognised
    boxes, features = candidates(image, point, radius_px)
    if features[:, FEATURES.index("log contrast")].max() < math.log(MIN_CONTRAST):
        radius = radius_px or image.shape[0] * PLAIN_RADIUS
        return Box(x - radius, y - radius, 2 * radius, 2 * radius)
    return consensus(boxes, features @ WEIGHTS)


def candidates(image: Image, point: Pair, radius_px: float | None) -> tuple[NDArray, NDArray]:
    """Rows of x, y, w and h, and each one's `FEATURES`."""
    steps = math.log(max(MAX_SPAN_SHARE * image.shape[0] / MIN_SPAN_PX, SPAN_STEP), SPAN_STEP)
    spans_px = (
        radius_px * HINTED_SPANS if radius_px else MIN_SPAN_PX * SPAN_STEP ** np.arange(steps)
    )
    sizes = np.array(
        [span * aspect ** np.array([0.5, -0.5]) for span in spans_px for aspect in ASPECTS]
    )
    measures = np.vstack([measure(image, point, size, SHIFTS) for size in sizes])
    shifts, sizes = np.tile(SHIFTS, (len(sizes), 1)), sizes.repeat(len(SHIFTS), axis=0)
    span_px, aspect = np.sqrt(sizes.prod(axis=1)), sizes[:, 0] / sizes[:, 1]
    priors = np.log(span_px), np.log(aspect), np.hypot(*shifts.T)
    return np.hstack([point + (shifts - 0.5) * sizes, sizes]), np.column_stack([measures, *priors])


def consensus(boxes: NDArray, logits: NDArray) -> Box:
    """The box with the best expected overlap, averaged with those that agree with it."""
    best = np.argsort(-logits)[:LIKELIEST]
    likely = boxes[best]
    support = overlaps(likely[:, None], likely) ** 2 * np.exp(logits[best] - logits.max())
    return Box(*np.average(likely, axis=0, weights=support[support.sum(axis=1).argmax()]).tolist())
