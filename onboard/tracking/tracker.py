"""Follow one subject from frame to frame, and say honestly whether it is still held."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from onboard.errors import InputError
from onboard.vision.features import CELL_PX, cut, describe
from onboard.vision.frame import Box, Image
from onboard.vision.kcf import CELLS, Kcf, Sample, summit

State = Literal["tracking", "coasting", "lost"]


class Expected(NamedTuple):
    """Where the ground estimate puts the subject in this frame, and its 95% gate."""

    box: Box
    radius_px: float


class Result(NamedTuple):
    box: Box
    confidence: float
    state: State


class Tracker:
    def __init__(
        self,
        first_frame: Image,
        box: Sequence[float],
        model: str | Path | None = None,
        *,
        worker: Executor | None = None,
    ) -> None:
        box = Box(*map(float, box))
        height, width = first_frame.shape[:2]
        if not box.overlap(Box(0, 0, width, height)) > 0:
            raise InputError(f"The box is empty or outside the {width}×{height} frame.")
        self._centre, self._size = np.array(box.centre), np.array(box[2:])
        self._step_px = (self._size + 2 * np.sqrt(box.w * box.h)) / (CELLS * CELL_PX)
        self._kcf = Kcf(self._sample(first_frame))
        self._unseen_s = 0.0

    def update(
        self,
        image: Image,
        *,
        motion: Any = None,
        dt_s: float | None = None,
        expected: Expected | None = None,
        movers: Sequence[Any] = (),
    ) -> Result:
        if self._unseen_s and expected is not None:
            self._centre = np.array(expected.box.centre)
        elif motion is not None and motion.current_from_previous is not None:
            moved = motion.current_from_previous @ (*self._centre, 1)
            self._centre = moved[:2] / moved[2]
        shift, peak = summit(self._kcf.respond(self._sample(image)))
        if peak > 0.2:
            self._centre = self._centre + shift * CELL_PX * self._step_px
            self._kcf.learn(self._sample(image), 0.03)
            self._unseen_s = 0.0
        else:
            self._unseen_s += dt_s or 1 / 30
        state: State = (
            "lost" if self._unseen_s > 1 else "coasting" if self._unseen_s else "tracking"
        )
        box = Box(*(self._centre - self._size / 2).tolist(), *self._size.tolist())
        return Result(box, min(max(peak, 0.0), 1.0), state)

    def _sample(self, image: Image) -> Sample:
        return Sample(describe(cut(image, self._centre, self._step_px, CELLS * CELL_PX)))


def box_at(
    image: Image,
    point_px: Sequence[float],
    movers: Sequence[Any] = (),
    radius_px: float | None = None,
) -> Box:
    """Grow a tap into a box."""
    x, y = point_px
    for mover in movers:
        if mover.box.overlap(Box(x, y, 1, 1)):
            return mover.box
    radius_px = radius_px or image.shape[0] / 40
    return Box(x - radius_px, y - radius_px, 2 * radius_px, 2 * radius_px)


def warm_up() -> None:
    """Load or compile every kernel, so that the first selection does not wait."""
    image = np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)
    Tracker(image, (32, 32, 32, 32)).update(image)
