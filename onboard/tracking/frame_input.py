"""One frame, with everything that the tracker is told about it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onboard.detection.mover import Mover
from onboard.tracking.appearance.patch import Pair
from onboard.vision.camera_motion import CameraMotion
from onboard.vision.homography import transform
from onboard.vision.image import Box, Image

TRAVELLING_MPS = 2.0  # The estimate of someone who stands does not reach it.


class Expected(NamedTuple):
    """Where the ground estimate puts the subject in this frame, and its 95% radius."""

    box: Box
    radius_px: float
    px_per_m: float | None = None  # At the subject's range.
    speed_mps: float = 0.0


class FrameInput(NamedTuple):
    """The arguments of `Tracker.update`, with the defaults filled in."""

    image: Image
    dt_s: float
    motion: CameraMotion
    expected: Expected | None
    movers: Sequence[Mover]

    @property
    def px_per_m(self) -> float | None:
        return self.expected.px_per_m if self.expected else None

    @property
    def subject_travels(self) -> bool:
        """By the ground estimate. In the picture, parallax can hide that."""
        return self.expected is not None and self.expected.speed_mps > TRAVELLING_MPS

    def ground_shift(self, point_px: Pair) -> Pair:
        """How far the ground at a point moved in the picture; nothing, if that is not known."""
        if self.motion.current_from_previous is None:
            return np.zeros(2)
        return transform(self.motion.current_from_previous, point_px[None])[0] - point_px
