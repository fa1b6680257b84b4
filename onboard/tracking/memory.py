"""Protected copies of the subject's appearance, from when it was plainly in sight."""

import math
from collections import deque

import numpy as np

from onboard.tracking.trail import Trail, box_of
from onboard.vision.frame import Image

KEEP_SCORE = 0.85  # Of the usual strength.
RECENT_FRAMES, OLD_FRAMES = 8, 60
AUDIT_FRAMES = 8
AUDIT_SCORE = 0.62
AUDIT_GAIN = 0.6
AUDIT_OVERLAP = 0.8


class Memory:
    def __init__(self, trail: Trail) -> None:
        self._first = trail.copy()
        self._recent = deque([self._first], maxlen=2)
        self._old = deque([self._first], maxlen=3)

    @property
    def recent(self) -> Trail:
        """The last but one, which dates from before whatever is now going wrong began."""
        return self._recent[0]

    def older(self, turn: int) -> Trail:
        """The first appearance, and one from some seconds ago, by turns."""
        return self._old[0] if turn % 2 else self._first

    def keep(self, trail: Trail, score: float) -> None:
        if score < KEEP_SCORE or trail.stuck_frames:
            return
        for copies, frames in ((self._recent, RECENT_FRAMES), (self._old, OLD_FRAMES)):
            if trail.frames - copies[-1].frames >= frames:
                copies.append(trail.copy())

    def audit(self, trail: Trail, image: Image) -> None:
        """Now and then, undo drift: where an older appearance still fits well, its box is right."""
        turn, due = divmod(trail.frames, AUDIT_FRAMES)
        if due:
            return
        known = self.older(turn)
        # A box that has shrunk onto one part of the subject still has one side about right.
        sizes = known.size * np.max(trail.size / known.size), known.size
        match = known.appearance.find(image, trail.centre, trail.size)
        other_size = sizes[turn // 2 % 2]
        if np.abs(np.log(other_size / trail.size)).sum() > 0.3:
            other = known.appearance.find(image, trail.centre, other_size)
            match = other if other.strength > 1.1 * match.strength else match
        near = math.dist(match.centre, trail.centre) < match.size.max() / 2
        differs = trail.box.overlap(box_of(match.centre, match.size)) < AUDIT_OVERLAP
        if near and differs and known.score(match) > AUDIT_SCORE:
            trail.correct(image, match.centre, match.size, AUDIT_GAIN)
