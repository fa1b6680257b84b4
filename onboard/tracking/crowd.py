"""Which of the movers in view cannot be the subject."""

from collections.abc import Sequence

import numpy as np

from onboard.tracking.mover import Mover
from onboard.vision.features import Pair
from onboard.vision.frame import Box


class Crowd:
    """A stranger is a mover that was somewhere else while the subject was in sight."""

    def __init__(self) -> None:
        self.movers: Sequence[Mover] = ()
        self._strangers: set[int] = set()

    def note_strangers(self, around_subject: Box) -> None:
        self._strangers = {m.id for m in self.movers if not around_subject.overlap(m.box)}

    def unknown(self) -> list[Pair]:
        return [np.array(m.box.centre) for m in self.movers if m.id not in self._strangers]

    def is_stranger(self, point_px: Pair) -> bool:
        pixel = Box(point_px[0], point_px[1], 1, 1)
        under = {mover.id for mover in self.movers if mover.box.overlap(pixel)}
        return bool(under) and under <= self._strangers
