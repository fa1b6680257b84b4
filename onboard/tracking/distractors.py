"""Distractors: look-alikes that cannot be the subject, having been seen while it was elsewhere."""

import math
from typing import NamedTuple

import numpy as np

from onboard.geometry.frames import clamp
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.boxes import box_of
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.identity import evidence_of
from onboard.tracking.search_proposals import SearchProposer, SearchRegion
from onboard.tracking.settings import DistractorTuning
from onboard.tracking.tracklet import Tracklet
from onboard.vision.image import Box, Image

UPDATE_FRAMES = 4  # While the subject is in sight, one distractor is updated this often.


class Distractor(NamedTuple):
    """One look-alike, moving at constant velocity between its updates."""

    centre: Pair
    size: Pair
    velocity_px_per_s: Pair  # Over the ground.
    followed_s: float = 0.0  # From its discovery to its last sighting.
    unseen_s: float = 0.0

    @property
    def box(self) -> Box:
        return box_of(self.centre, self.size)


class Distractors:
    """Finds and follows a few distractors by their looks, so that still ones are known too."""

    def __init__(self, tuning: DistractorTuning) -> None:
        self._tuning = tuning
        self._known: list[Distractor] = []  # The one to update next comes first.
        self._proposer = SearchProposer()
        self._alone_s = math.inf  # Since one was last beside the subject.

    @property
    def centres(self) -> list[Pair]:
        return [each.centre for each in self._known]

    @property
    def crowding(self) -> bool:
        """Whether one is beside the subject, or may still be merged with it."""
        return self._alone_s < self._tuning.merged_s

    def claim(self, box: Box, overlap: float | None = None) -> bool:
        """Whether the box is on a distractor."""
        overlap = overlap or self._tuning.same_overlap
        return any(each.box.overlap(box) > overlap for each in self._known)

    def predict(self, frame: FrameInput, subject_px: Pair) -> None:
        """Move each distractor on by a frame."""
        self._alone_s += frame.dt_s
        self._proposer.shift(frame.ground_shift(subject_px))
        self._known = [
            each._replace(
                centre=each.centre
                + frame.ground_shift(each.centre)
                + frame.dt_s * each.velocity_px_per_s,
                unseen_s=each.unseen_s + frame.dt_s,
            )
            for each in self._known
            if each.unseen_s < self._tuning.forget_s
        ]

    def update_next(self, image: Image, template: Tracklet) -> None:
        """Measure the distractor whose turn it is."""
        if not self._known:
            return
        tuning, each = self._tuning, self._known.pop(0)
        match = template.appearance.detect(image, each.centre, each.size)
        innovation_px, score = match.centre - each.centre, template.score(match)
        near = math.hypot(*innovation_px) < template.span_px
        if not near or score <= tuning.keep_share * tuning.min_score:
            if each.followed_s:
                self._known.append(each)
        elif not self.claim(match.box, tuning.duplicate_overlap):
            least_s, most_s = tuning.velocity_memory_s
            interval_s = each.unseen_s + clamp(each.followed_s, least_s, most_s)
            velocity = each.velocity_px_per_s + innovation_px / interval_s
            followed_s = each.followed_s + each.unseen_s
            # One that keeps pace with the subject is soon gone, unless its velocity is known.
            turn = 0 if followed_s < most_s else len(self._known)
            self._known.insert(turn, Distractor(match.centre, each.size, velocity, followed_s))

    def survey(
        self, frame: FrameInput, subject: Tracklet, template: Tracklet, score: float
    ) -> None:
        """While the subject is in sight, look for a new distractor or update one, by turns."""
        tuning = self._tuning
        hurried = score < tuning.hurry_score and frame.expected is not None
        turn = subject.frames % (tuning.hurried_frames if hurried else tuning.survey_frames)
        if turn == 0:
            self._discover(frame, SearchRegion(subject.centre, subject.span_px / 2), template)
        elif turn % UPDATE_FRAMES == 1:
            self.update_next(frame.image, template)
        if self.claim(box_of(subject.centre, tuning.beside_size * subject.size)):
            self._alone_s = 0.0
            # One that merges with the subject might be carried off by it.
            box, most = subject.box, tuning.same_overlap
            self._known = [each for each in self._known if each.box.overlap(box) <= most]

    def survey_outside(
        self, frame: FrameInput, region: SearchRegion, template: Tracklet, unseen_s: float
    ) -> None:
        """Just after the subject has hidden, a match outside its region is a distractor."""
        if unseen_s < self._tuning.window_s:
            clear = region._replace(radius_px=self._tuning.clear_radii * region.radius_px)
            self._discover(frame, clear, template)

    def _discover(self, frame: FrameInput, subject: SearchRegion, template: Tracklet) -> None:
        tuning = self._tuning
        if not tuning.max_count:
            return
        radius_px = subject.radius_px + tuning.survey_spans * template.span_px
        around, taken = SearchRegion(subject.centre, radius_px), [subject.centre, *self.centres]
        match = self._proposer.propose(frame, template, template.size, around, taken)
        score = template.score(match)
        if score <= tuning.min_score or subject.holds(match.centre) or self.claim(match.box):
            return
        if evidence_of(template, match, frame.image).log_odds < tuning.min_log_odds:
            return
        if len(self._known) == tuning.max_count:
            away_px = [math.dist(centre, subject.centre) for centre in self.centres]
            del self._known[away_px.index(max(away_px))]
        self._known.insert(0, Distractor(match.centre, match.size, np.zeros(2)))
