"""The search for a subject that has gone from sight."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from onboard.tracking.crowd import Crowd
from onboard.tracking.memory import Memory
from onboard.tracking.mover import Mover
from onboard.tracking.trail import Trail, box_of, in_frame
from onboard.vision.appearance import Match
from onboard.vision.features import Pair, cut
from onboard.vision.frame import Box, Image

NEAR_SCORE, FAR_SCORE = 0.53, 0.64  # Of the usual strength: at the prediction, and far from it.
NEAR_FRAMES, FAR_FRAMES = 2, 5
FAR_SPANS = 3.0
PROMISING_SCORE = 0.4
RIVAL_SCORE = 0.3
OLDER = 1
SIZES = (1.0, 0.75, 1.33, 1.0, 0.56, 1.78, 1.0)
SCAN_PX = 160
REMEMBERED_PLACES = 12


class Gate(NamedTuple):
    """Where the subject could be."""

    centre: Pair
    radius_px: float

    def holds(self, point_px: Pair) -> bool:
        return math.dist(point_px, self.centre) <= self.radius_px


class Candidate(NamedTuple):
    known: Trail  # The appearance that it matches.
    match: Match
    score: float
    frames_needed: int
    frames: int
    step_px: Pair  # Its last move over the ground.


class Search:
    """Tests a few windows a frame against appearances that learn no more."""

    def __init__(self, memory: Memory, image: Image, last: Box, movers: Sequence[Mover]) -> None:
        self._memory = memory
        self.known = known = memory.recent
        self.candidate: Candidate | None = None
        self.frames = 0
        self.visited: list[Pair] = []
        self.crowd = Crowd(
            movers,
            last,
            lambda at: known.score(known.appearance.find(image, at, known.size)) > RIVAL_SCORE,
        )

    def step(self, image: Image, guess: Pair, gate: Gate, ground_px: Pair) -> Candidate | None:
        """Look at `guess` and somewhere else in the gate; return the subject once confirmed."""
        self.frames += 1
        self.visited = [at + ground_px for at in self.visited[-REMEMBERED_PLACES:]]
        held, turn = self.candidate, self.frames // 3
        known = self._memory.older(turn) if OLDER and self.frames % 3 == 0 else self.known
        tried = [(known, known.appearance.find(image, guess, known.size))]
        if held is not None:
            carried, known = held.match.centre + ground_px, held.known
            match = known.appearance.find(image, carried + held.step_px, held.match.size)
        else:
            size = self.known.size * SIZES[self.frames % len(SIZES)]
            match = known.appearance.find(image, self._propose(image, gate), size)
            if known.score(match) > PROMISING_SCORE:  # Off centre, it was undersold.
                match = known.appearance.find(image, match.centre, size)
        tried.append((known, match))

        best, self.candidate = 0.0, None
        for known, match in tried:
            far = min(math.dist(match.centre, guess) / (FAR_SPANS * self.known.span_px), 1.0)
            score = known.score(match)
            margin = score - (NEAR_SCORE + far * (FAR_SCORE - NEAR_SCORE))
            possible = gate.holds(match.centre) and in_frame(image, match.centre)
            rival = self.crowd.is_rival(box_of(match.centre, match.size))
            if margin > best and possible and not rival:
                needed = round(NEAR_FRAMES + far * (FAR_FRAMES - NEAR_FRAMES))
                best, self.candidate = margin, Candidate(known, match, score, needed, 1, np.zeros(2))
        if self.candidate is None or held is None:
            return None
        step_px = self.candidate.match.centre - carried
        if math.hypot(*step_px) < self.known.span_px:
            self.candidate = self.candidate._replace(frames=held.frames + 1, step_px=step_px)
        return self.candidate if self.candidate.frames >= self.candidate.frames_needed else None

    def _propose(self, image: Image, gate: Gate) -> Pair:
        """The next place to try: a mover in the gate, or else the likeliest colours in it."""
        movers = filter(gate.holds, self.crowd.others())
        for place in sorted(movers, key=lambda at: math.dist(at, gate.centre)):
            if all(math.dist(place, at) > self.known.span_px / 2 for at in self.visited[-4:]):
                self.visited.append(place)
                return place
        frame = np.array(image.shape[1::-1])
        low = (gate.centre - gate.radius_px).clip(0, frame - 1)
        high = (gate.centre + gate.radius_px).clip(low + 1, frame)
        step_px = (high - low) / SCAN_PX
        scan = cut(image, (low + high) / 2, step_px, SCAN_PX, smooth=False)
        likelihood = self.known.appearance.palette.likelihood(scan)
        box = (self.known.size / step_px).clip(1, SCAN_PX / 2)
        inner, outer = (np.ceil(share * box).astype(int).tolist() for share in (0.7, 2))
        blob = cv2.blur(likelihood, inner) - 0.7 * cv2.blur(likelihood, outer)
        for at in self.visited:
            corners = ((at - low) / step_px + np.outer((-0.7, 0.7), box)).astype(int).tolist()
            cv2.rectangle(blob, *corners, -1, cv2.FILLED)
        self.visited.append(low + np.add(cv2.minMaxLoc(blob)[3], 0.5) * step_px)
        return self.visited[-1]
