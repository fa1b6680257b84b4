"""The subject's size in metres, which the box's size must keep to as the range changes."""

import math

import numpy as np

from onboard.geometry.frames import clamp
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.settings import SizeTuning


class MetricSize:
    """Keeps a box from shrinking to a sliver of the subject, or swelling over its neighbours.

    On plain video there is no range, and sizes pass unchanged.
    """

    def __init__(self, tuning: SizeTuning) -> None:
        self._tuning = tuning
        self._span_m, self._size_m, self._count = 0.0, np.zeros(2), 0

    def update(self, size: Pair, frame: FrameInput) -> None:
        if frame.px_per_m:
            span_m = math.sqrt(size[0] * size[1]) / frame.px_per_m
            self._count += 1
            settled = self._count > self._tuning.settle_frames
            rate = min(frame.dt_s / self._tuning.memory_s, 1) if settled else 1 / self._count
            self._span_m += rate * (span_m - self._span_m)
            rate = max(min(frame.dt_s / self._tuning.stretch_s, 1), 1 / self._count)
            self._size_m = self._size_m + rate * (size / frame.px_per_m - self._size_m)

    def bounded(self, size: Pair, frame: FrameInput) -> Pair:
        """`size`, scaled if need be to what the subject could have at this range."""
        if not frame.px_per_m or self._count < self._tuning.settle_frames:
            return size
        usual, stretch = frame.px_per_m * self._size_m, self._tuning.stretch
        size = np.minimum(np.maximum(size, usual / stretch), usual * stretch)
        share = math.sqrt(size[0] * size[1]) / (frame.px_per_m * self._span_m)
        return size * (clamp(share, self._tuning.min_share, self._tuning.max_share) / share)
