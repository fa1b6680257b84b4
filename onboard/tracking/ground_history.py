"""Earlier frames, which show what stood at a place before the subject came near it.

The place is found in the earlier frame by the camera's motion, and then exactly by the box and its
surroundings, which takes out drift and parallax. Only pixels are compared, so nothing that the
tracker has learnt can sway the answer.
"""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from onboard.tracking.appearance.patch import Floats, Pair
from onboard.tracking.boxes import box_of, in_frame
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.settings import HistoryTuning
from onboard.tracking.tracklet import Tracklet
from onboard.vision.homography import Homography, transform
from onboard.vision.image import Box, Image

# The compared patches, in their own pixels.
SPAN_PX, WINDOW_PX = 12, 40
DRIFT_PX = 12  # How far from where the camera's motion puts them the surroundings are sought.
LEAN_PX = 1  # What stands upright shifts this much against the ground round it.


class Keyframe(NamedTuple):
    """A copy of a frame, and the tracklet as it then was if the subject was known."""

    image: Image
    subject: Tracklet | None
    current_from_key: Homography  # Updated in place.
    time_s: float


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
        for keyframe in reversed(self._seen):
            then = _box_then(keyframe, box)
            if self._clear_of(then, keyframe.subject):
                same = self._same_as_in(keyframe, image, box)
                if not (same and self._clear_of(_box_then(keyframe, same), keyframe.subject)):
                    return None
                # Parallax would soon carry it out of reach, and it may be asked about again.
                drift_px = np.subtract(box.centre, same.centre)
                keyframe.current_from_key[:2] += np.outer(drift_px, keyframe.current_from_key[2])
                return keyframe.subject
        return None

    def stood_still(self, image: Image, box: Box) -> bool:
        """Whether what the box holds has kept its place for the last moments of a search."""
        return bool(self._unseen) and self._same_as_in(self._unseen[0], image, box) is not None

    def _clear_of(self, box: Box | None, subject: Tracklet | None) -> bool:
        return bool(box and subject and box.overlap(subject.box) < self._tuning.same_overlap)

    def _same_as_in(self, keyframe: Keyframe, image: Image, box: Box) -> Box | None:
        """Where the keyframe, moved with the camera, shows the same as the box, if it does."""
        step_px, centre = math.sqrt(box.w * box.h) / SPAN_PX, np.array(box.centre)
        key_from_current = cv2.invert(keyframe.current_from_key)[1]
        now = _patch(image, np.eye(3), centre, step_px, WINDOW_PX)
        middle = WINDOW_PX // 2
        w, h = (min(math.ceil(side / step_px / 2), middle - 2 * LEAN_PX) for side in box[2:])
        inside = np.s_[middle - h : middle + h, middle - w : middle + w]
        wide = _patch(keyframe.image, key_from_current, centre, step_px, WINDOW_PX + 2 * DRIFT_PX)
        fits = cv2.matchTemplate(_grey(wide), _grey(now), cv2.TM_CCOEFF_NORMED)
        x, y = cv2.minMaxLoc(fits)[3]
        then = wide[y : y + WINDOW_PX, x : x + WINDOW_PX]
        leaning = then[
            middle - h - LEAN_PX : middle + h + LEAN_PX, middle - w - LEAN_PX : middle + w + LEAN_PX
        ]
        likeness = cv2.matchTemplate(leaning, now[inside], cv2.TM_CCOEFF_NORMED).max()
        gain = sum(cv2.mean(now)) / max(sum(cv2.mean(then)), 1)  # Exposure changes.
        change = cv2.addWeighted(now, 1, then, -gain, 0, dtype=cv2.CV_32F)
        within, everywhere = (cv2.norm(part, cv2.NORM_L2SQR) for part in (change[inside], change))
        share, tuning = 4 * w * h / WINDOW_PX**2, self._tuning
        noise = (everywhere - within) / (1 - share)
        if likeness < tuning.min_likeness or within / share > tuning.max_change**2 * noise:
            return None
        shift_px = step_px * np.array([x - DRIFT_PX, y - DRIFT_PX])
        return box_of(centre + shift_px, np.array(box[2:]))


def _box_then(keyframe: Keyframe, box: Box) -> Box | None:
    """The box in the keyframe's pixels. None if its place was out of that picture."""
    key_from_current = cv2.invert(keyframe.current_from_key)[1]
    place = transform(key_from_current, np.array([box.centre]))[0]
    return box_of(place, np.array(box[2:])) if in_frame(keyframe.image, place) else None


def _patch(
    image: Image, image_from_current: Homography, centre: Pair, step_px: float, side: int
) -> Image:
    left, top = (centre - 0.5 - step_px * (side - 1) / 2).tolist()
    warp = image_from_current @ np.array([[step_px, 0, left], [0, step_px, top], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpPerspective(image, warp, (side, side), None, flags, cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(patch, (3, 3), 0)


def _grey(patch: Image) -> Floats:
    return (patch if patch.ndim == 2 else cv2.extractChannel(patch, 1)).astype(np.float32)
