"""Earlier frames, which show what stood at a place before the subject came near it.

The place is found in the earlier frame by the camera's motion, and then exactly by matching the
box with its surroundings, which takes out drift and parallax. Where something has arrived, the two
differ more inside the box than round it. Nothing that the tracker has learnt can sway that.
"""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from onboard.tracking.appearance.dft import subpixel_peak
from onboard.tracking.appearance.patch import F, Floats, Pair
from onboard.tracking.boxes import box_of, in_frame
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.settings import HistoryTuning
from onboard.tracking.tracklet import Tracklet
from onboard.vision.homography import Homography, transform
from onboard.vision.image import Box, Image

# The compared windows, in their own pixels.
SPAN_PX, WINDOW_PX = 12, 40
DRIFT_PX = 12  # How far from where the camera's motion puts it the window is sought.
GRAIN_PX = 5  # Anything broader is light and shade, which the subject shares with the ground.
_LOGS = np.log(np.arange(256, dtype=F) + 24)  # So that shade and exposure do not weaken texture.


class Keyframe(NamedTuple):
    """A copy of a frame, and the tracklet as it then was if the subject was known."""

    image: Image
    subject: Tracklet | None
    current_from_key: Homography  # Updated in place.
    time_s: float

    def shows(self, box: Box, same_overlap: float, occupied: bool) -> bool:
        """Whether it shows the place of a box in this frame, with the subject there or not."""
        place = transform(cv2.invert(self.current_from_key)[1], np.array([box.centre]))[0]
        then = box_of(place, np.array(box[2:]))
        on_subject = self.subject is not None and then.overlap(self.subject.box) > same_overlap
        return in_frame(self.image, place) and on_subject == occupied


class Comparison(NamedTuple):
    """Of a box with the same place in a keyframe."""

    change: float  # Inside the box, as a multiple of the change round it.
    drift_px: Pair  # Of the place, from where the camera's motion put it.


class GroundHistory:
    """Whatever was already in its place while the subject was elsewhere is not the subject."""

    def __init__(self, tuning: HistoryTuning) -> None:
        self._tuning = tuning
        self._seen: deque[Keyframe] = deque(maxlen=tuning.keyframes)
        self._unseen: deque[Keyframe] = deque(maxlen=2)  # From the search.
        self._now_s = 0.0

    def predict(self, frame: FrameInput) -> None:
        self._now_s += frame.dt_s
        if (step := frame.motion.current_from_previous) is not None:
            for keyframe in (*self._seen, *self._unseen):
                keyframe.current_from_key[:] = step.dot(keyframe.current_from_key)

    def store(self, image: Image, subject: Tracklet | None) -> None:
        """Keep the frame if one is due, and the subject, if known, has left its last place."""
        tuning, keyframes = self._tuning, self._seen if subject else self._unseen
        if keyframes and self._now_s - keyframes[-1].time_s < tuning.min_interval_s:
            return
        if subject and keyframes and (last := keyframes[-1].subject):
            travel_px = math.dist(subject.travel_px, last.travel_px)
            if travel_px < tuning.apart_spans * subject.span_px:
                return
        # Fresh memory would take longer than the copy.
        reusable = len(keyframes) == keyframes.maxlen and keyframes[0].image.shape == image.shape
        kept = keyframes[0].image if reusable else np.empty(image.shape, np.uint8)
        kept[:] = image
        keyframes.append(Keyframe(kept, subject, np.eye(3), self._now_s))

    def witness(self, image: Image, box: Box) -> Tracklet | None:
        """The subject as it was, somewhere else, when what the box holds was already there."""
        tuning, witness = self._tuning, None
        for keyframe in reversed(self._seen):
            if (found := self._compare(keyframe, image, box)) is None:
                continue
            # A look-alike may have been passing there in one keyframe, but not in the others.
            if found.change > tuning.arrived_change:
                return None
            if found.change < tuning.same_change:
                witness = witness or keyframe.subject
                # Parallax would soon carry it out of reach, and it may be asked about again.
                homography = keyframe.current_from_key
                homography[:2] -= np.outer(found.drift_px, homography[2])
        return witness

    def stood_still(self, image: Image, box: Box) -> bool:
        """Whether what the box holds has kept its place for the last moments of a search."""
        found = self._compare(self._unseen[0], image, box)
        return found is not None and found.change < self._tuning.same_change

    def vacated(self, image: Image, box: Box) -> bool:
        """Whether the subject once stood there, and the place has changed since."""
        found = (self._compare(keyframe, image, box, occupied=True) for keyframe in self._seen)
        return any(each and each.change > self._tuning.arrived_change for each in found)

    def _compare(
        self, keyframe: Keyframe, image: Image, box: Box, occupied: bool = False
    ) -> Comparison | None:
        """None unless the keyframe shows the place, `occupied` by the subject or not."""
        tuning, centre, size = self._tuning, np.array(box.centre), np.array(box[2:])
        if not keyframe.shows(box, tuning.same_overlap, occupied):
            return None
        step_px = max(math.sqrt(box.w * box.h) / SPAN_PX, 1.0)
        key_from_current = cv2.invert(keyframe.current_from_key)[1]
        now = _texture(image, np.eye(3), centre, step_px, WINDOW_PX)
        wide = _texture(keyframe.image, key_from_current, centre, step_px, WINDOW_PX + 2 * DRIFT_PX)
        shift = _shift(now, wide)
        then = cv2.getRectSubPix(wide, (WINDOW_PX, WINDOW_PX), shift + (len(wide) - 1) / 2)
        middle = WINDOW_PX // 2
        w, h = (min(math.ceil(side / step_px / 2), middle - 2) for side in box[2:])
        inside = np.s_[middle - h : middle + h, middle - w : middle + w]
        within, around = _powers(now - then, inside)
        unrelated = _powers(now, inside)[1] + _powers(then, inside)[1]
        if around >= (1 - tuning.min_correlation) * unrelated:
            return None
        if not keyframe.shows(
            box_of(centre + step_px * shift, size), tuning.same_overlap, occupied
        ):
            return None
        return Comparison(math.sqrt(within / max(around, 1e-6)), step_px * shift)


def _texture(
    image: Image, image_from_current: Homography, centre: Pair, step_px: float, side: int
) -> Floats:
    """The fine detail in a square window, laid out as the current frame would show it."""
    left, top = (centre - 0.5 - step_px * (side - 1) / 2).tolist()
    warp = image_from_current @ np.array([[step_px, 0, left], [0, step_px, top], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpPerspective(image, warp, (side, side), None, flags, cv2.BORDER_REPLICATE)
    logs = cv2.LUT(cv2.GaussianBlur(np.atleast_3d(patch)[..., :3], (3, 3), 0), _LOGS)
    return np.atleast_3d(logs - cv2.blur(logs, (GRAIN_PX, GRAIN_PX)))


def _shift(window: Floats, wide: Floats) -> Pair:
    """Where the window fits best, from the middle of the wider one."""
    green = window.shape[2] // 2
    fits = cv2.matchTemplate(wide[..., green], window[..., green], cv2.TM_CCORR_NORMED)
    return subpixel_peak(fits)[0]


def _powers(window: Floats, inside: tuple[slice, slice]) -> tuple[float, float]:
    """The mean squares inside the box and round it."""
    part = window[inside]
    within, total = cv2.norm(part, cv2.NORM_L2SQR), cv2.norm(window, cv2.NORM_L2SQR)
    return within / part.size, (total - within) / (window.size - part.size)
