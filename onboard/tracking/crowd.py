"""Which of the movers in view look like the subject, but cannot be it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onboard.tracking.mover import Mover
from onboard.vision.features import Pair
from onboard.vision.frame import Box

MOST_RIVALS = 6
FORGET_AFTER_S = 1.5


class Crowd:
    """The look-alikes that were somewhere else while the subject was in sight.

    Other movers are not held against: one born of a tree's parallax often passes its number to
    the subject that walks out from under that tree.
    """

    def __init__(self, movers: Sequence[Mover], last: Box, alike: Callable[[Pair], bool]) -> None:
        around = Box(last.x - last.w / 2, last.y - last.h / 2, 2 * last.w, 2 * last.h)
        apart = [mover for mover in movers if not around.overlap(mover.box)]
        apart = [mover for mover in apart if mover.box.w * mover.box.h > 0.3 * last.w * last.h]
        apart.sort(key=lambda mover: math.dist(mover.box.centre, last.centre))
        # Each with the time since the detector last reported it.
        self._rivals = [(m, 0.0) for m in apart[:MOST_RIVALS] if alike(np.array(m.box.centre))]
        self._movers = movers

    def update(self, movers: Sequence[Mover], ground_px: Pair, dt_s: float) -> None:
        """Follow each rival, through short gaps in its detection and changes of its number."""
        self._movers, rivals = movers, []
        for rival, unseen_s in self._rivals:
            x, y = (rival.box[:2] + ground_px + np.multiply(dt_s, rival.velocity_px_per_s)).tolist()
            box = rival.box._replace(x=x, y=y)
            same = [mover for mover in movers if mover.id == rival.id]
            if same := same or [mover for mover in movers if mover.box.overlap(box) > 0.2]:
                rivals.append((same[0], 0.0))
            elif unseen_s < FORGET_AFTER_S:
                rivals.append((replace(rival, box=box), unseen_s + dt_s))
        self._rivals = rivals

    def others(self) -> list[Pair]:
        taken = {rival.id for rival, _ in self._rivals}
        return [np.array(mover.box.centre) for mover in self._movers if mover.id not in taken]

    def is_rival(self, box: Box) -> bool:
        return any(rival.box.overlap(box) > 0.05 for rival, _ in self._rivals)
