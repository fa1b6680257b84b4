"""Boxes and points against the frame that they lie in."""

import math
from collections.abc import Sequence

from onboard.errors import InputError
from onboard.tracking.appearance.patch import Pair
from onboard.vision.image import Box, Image


def box_of(centre: Pair, size: Pair) -> Box:
    (x, y), (w, h) = centre.tolist(), size.tolist()
    return Box(x - w / 2, y - h / 2, w, h)


def in_frame(image: Image, point_px: Pair) -> bool:
    return bool(0 <= point_px[0] <= image.shape[1] and 0 <= point_px[1] <= image.shape[0])


def nearest_in_frame(image: Image, point_px: Pair) -> Pair:
    return point_px if in_frame(image, point_px) else point_px.clip(0, image.shape[1::-1])


def visible_part(box: Box, image: Image) -> Box | None:
    height, width = image.shape[:2]
    left, top = max(box.x, 0.0), max(box.y, 0.0)
    w, h = min(box.x + box.w, width) - left, min(box.y + box.h, height) - top
    return Box(left, top, w, h) if w > 0 and h > 0 else None


def checked_box(numbers: Sequence[float], image: Image) -> Box:
    """The visible part of a user's box, or an `InputError` that says what is wrong with it."""
    try:
        box = Box(*map(float, numbers))
    except (TypeError, ValueError):
        raise InputError(f"A box is four numbers, x, y, w and h, not {numbers!r}.") from None
    shown = ",".join(f"{value:g}" for value in box)
    if not all(map(math.isfinite, box)) or min(box.w, box.h) <= 0:
        raise InputError(f"The box {shown} has no area. Give x,y,w,h with w and h above 0.")
    if (inside := visible_part(box, image)) is None:
        raise InputError(
            f"The box {shown} is outside the {image.shape[1]}×{image.shape[0]} frame. "
            "Give x,y,w,h in pixels from the top left."
        )
    return inside
