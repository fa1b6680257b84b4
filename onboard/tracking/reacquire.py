"""Re-acquisition: the search for a subject that has gone from sight."""

import math
from itertools import cycle
from typing import NamedTuple

import numpy as np

from onboard.tracking.appearance.model import Match
from onboard.tracking.appearance.nanotrack import Prediction
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.boxes import box_of, in_frame
from onboard.tracking.distractors import Distractors
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.identity import evidence_of
from onboard.tracking.search_proposals import SearchProposer, SearchRegion
from onboard.tracking.settings import TrackerTuning
from onboard.tracking.tracklet import Kinematics, Tracklet
from onboard.tracking.verifier import Verdict, Verifier
from onboard.vision.image import Box


class Candidate(NamedTuple):
    """A match that may be the subject."""

    template: Tracklet  # The appearance that it matches.
    match: Match
    log_odds: float
    margin: float  # Over the log odds needed where it is. At or below zero, the candidate is weak.
    frames_needed: int
    total_margin: float  # Over the frames in which it has been held.
    frames: int = 1  # In a row.
    travel_px: Pair = np.zeros(2)  # Over the ground, in those frames.

    @property
    def score(self) -> float:
        return self.template.score(self.match)

    @property
    def step_px(self) -> Pair:
        return self.travel_px / max(self.frames - 1, 1)


class Turn(NamedTuple):
    """The work of one frame."""

    old_template: bool  # The old or the first one, in place of the recent one.
    at_guess: bool  # Or else at a new place. Without a candidate, it is both.


SCHEDULE = (Turn(False, True), Turn(True, False), Turn(True, True), Turn(False, False))
WIDE_FRAMES = 3  # The whole region is scanned this often, and its likeliest part in between.


class Search:
    """Tests a few windows a frame against the protected templates, until one is confirmed."""

    def __init__(
        self,
        last_seen: Kinematics,
        verdict: Verdict,
        verifier: Verifier,
        distractors: Distractors,
        tuning: TrackerTuning,
    ) -> None:
        templates, centre = verifier.templates, last_seen.centre
        self.template = templates.recent
        self._older = cycle((templates.old, templates.old, templates.first, templates.first))
        self._last_px = centre  # Where the subject was last seen, carried with the ground.
        if verifier.challenger is not None:
            centre = verifier.challenger.centre
        self.region = SearchRegion(centre, last_seen.span_px)
        self.candidate: Candidate | None = None
        self.frames, self.unseen_s = 0, 0.0
        self.place: Pair | None = None  # The last that was tried, away from the guess.
        self.hint: Prediction | None = None  # From the network, for the next frame.
        self._coast_px_per_s, self._unclear_s = last_seen.velocity_px_per_s, last_seen.age_s
        self._distractors, self._history = distractors, verifier.history
        self._tuning, self._verdict = tuning.search, verdict
        self._min_span_px = tuning.verifier.min_span_px
        self._proposer, self._turns = SearchProposer(), cycle(SCHEDULE)

    def guess(self, tracklet: Tracklet) -> Pair:
        return self.region.centre if tracklet.ended else tracklet.centre

    def best_guess(self, tracklet: Tracklet) -> Box:
        candidate, stale = self.candidate, self.frames > self._tuning.stale_tracklet_frames
        if candidate and (tracklet.ended or (stale and candidate.log_odds > 0)):
            return candidate.match.box
        return box_of(self.region.centre, self.template.size) if tracklet.ended else tracklet.box

    def update(self, frame: FrameInput, tracklet: Tracklet) -> Candidate | None:
        """Search one frame, and return the subject once it is confirmed."""
        self.unseen_s += frame.dt_s
        ground_px = frame.ground_shift(self.region.centre)
        self._last_px = self._last_px + ground_px
        self._predict_region(frame, ground_px)
        # On plain video the region opens from now, but the box has had longer to leave the course.
        unclear_frames = 0 if frame.expected else self._unclear_s / frame.dt_s
        slack_px = unclear_frames * self._tuning.spread_spans * self.template.span_px
        if math.dist(tracklet.centre, self.region.centre) > self.region.radius_px + slack_px:
            tracklet.ended = True
        turn = next(self._turns)
        if not turn.at_guess:
            self._distractors.update_next(frame.image, self.template)
        elif frame.expected is not None:
            self._distractors.survey_outside(frame, self.region, self.template, self.unseen_s)
        self.frames += 1
        self._history.store(frame.image, None)
        self._proposer.shift(ground_px)
        held, guess = self.candidate, self.guess(tracklet)
        self.candidate = self._best(frame, self._matches(frame, turn, guess, ground_px), guess)
        if held is None or self.candidate is None:
            return None
        step_px = self.candidate.match.centre - (held.match.centre + ground_px)
        total = held.total_margin + self.candidate.margin
        if min(held.total_margin, total) <= 0 or math.hypot(*step_px) > self.template.span_px:
            return None
        self.candidate = self.candidate._replace(
            frames=held.frames + 1, travel_px=held.travel_px + step_px, total_margin=total
        )
        return self.candidate if self._is_confirmed(self.candidate, frame) else None

    def _predict_region(self, frame: FrameInput, ground_px: Pair) -> None:
        tuning, span_px, unseen_s = self._tuning, self.template.span_px, self.unseen_s
        self._coast_px_per_s = self._coast_px_per_s * math.exp(-frame.dt_s / tuning.coast_s)
        centre = self.region.centre + ground_px + frame.dt_s * self._coast_px_per_s
        if frame.expected is not None:
            # The last sightings, of a half-hidden subject, may have misled the ground estimate.
            slack_px = span_px * min(tuning.slack_spans[0] + unseen_s, tuning.slack_spans[1])
            # Most subjects keep their course, so others far from it must wait for it to show.
            swerve_px_per_s2 = tuning.swerve_spans_per_s2 * span_px
            swerve_px_per_s2 += tuning.turn_radps * frame.expected.speed_mps * (frame.px_per_m or 0)
            course_spans = np.interp(self._unclear_s + unseen_s, *tuning.course_spans)
            likely_px = float(course_spans) * span_px + swerve_px_per_s2 * unseen_s**2 / 2
            radius_px = min(frame.expected.radius_px + slack_px, likely_px)
            radius_px += tuning.delay_error_s * math.hypot(*ground_px) / frame.dt_s
            centre += tuning.expected_rate * (frame.expected.box.centre - centre)
            self.region = SearchRegion(centre, radius_px)
        else:
            radius_px = self.region.radius_px + tuning.spread_spans * span_px
            self.region = SearchRegion(centre.clip(0, frame.image.shape[1::-1]), radius_px)

    def _likeliest(self, frame: FrameInput) -> SearchRegion:
        """The middle of the region. On plain video the middle is no likelier, and it is all."""
        if frame.expected is None:
            return self.region
        tuning, (centre, radius_px) = self._tuning, self.region
        near_px = min(radius_px, tuning.far_spans * self.template.span_px)
        return SearchRegion(centre, max(near_px, tuning.likeliest_share * radius_px))

    def _matches(
        self, frame: FrameInput, turn: Turn, guess: Pair, ground_px: Pair
    ) -> list[tuple[Tracklet, Match]]:
        """This frame's windows: on the candidate, the guess, a new place and the hint."""
        tried: list[tuple[Tracklet, Match]] = []

        def detect(template: Tracklet, centre: Pair, size: Pair) -> None:
            tried.append((template, template.appearance.detect(frame.image, centre, size)))

        template = next(self._older) if turn.old_template else self.template
        size = template.size * (self.template.size_in(frame).max() / template.size.max())
        factor = self._tuning.size_factors[self.frames % len(self._tuning.size_factors)]
        other_size = template.metric_size.bounded(size * factor, frame)
        if (held := self.candidate) is not None:
            carried = held.match.centre + ground_px
            detect(held.template, carried + held.step_px, held.match.size)
            if held.margin <= 0:  # It may do better at another size, or as it looked earlier.
                detect(template, carried, other_size)
        if held is None or turn.at_guess:
            detect(template, guess, size)
        if held is None or not turn.at_guess:
            taken = self._distractors.centres + [match.centre for _, match in tried]
            region = self._likeliest(frame) if self.frames % WIDE_FRAMES else self.region
            match = self._proposer.propose(frame, template, other_size, region, taken)
            tried.append((template, match))
            self.place = match.centre
        if self.hint is not None:
            detect(template, self.hint.centre + ground_px, self.hint.size)
            self.hint = None
        return tried

    def _best(
        self, frame: FrameInput, tried: list[tuple[Tracklet, Match]], guess: Pair
    ) -> Candidate | None:
        possible = (
            self._candidate(frame, template, match, guess)
            for template, match in tried
            if self.region.holds(match.centre)
            and math.sqrt(match.size.prod()) >= self._min_span_px
            and in_frame(frame.image, match.centre)
            and not self._distractors.claim(match.box)
        )
        plausible = (
            each for each in possible if each.margin > 0 or each.score > self._tuning.weak_score
        )
        return max(plausible, key=lambda each: self._rank(each, guess), default=None)

    def _rank(self, candidate: Candidate, guess: Pair) -> tuple[bool, float]:
        if candidate.margin <= 0:
            return False, candidate.score  # Colour outlasts a change of shape.
        # A look-alike in plain view matches better than a subject that is still half hidden.
        return True, candidate.margin - self._off_spans(candidate.match, guess)

    def _off_spans(self, match: Match, guess: Pair) -> float:
        """From the guess or from the predicted course, whichever is nearer."""
        off_px = min(math.dist(match.centre, place) for place in (guess, self.region.centre))
        return off_px / self.template.span_px

    def _candidate(
        self, frame: FrameInput, template: Tracklet, match: Match, guess: Pair
    ) -> Candidate:
        """The further off and the longer unseen, the lower the prior odds of a match."""
        tuning = self._tuning
        far_spans, far_s = tuning.far_spans, tuning.far_s
        if frame.expected is not None:
            likeliest_spans = self._likeliest(frame).radius_px / template.span_px
            far_spans, far_s = max(far_spans, likeliest_spans), tuning.guided_far_s
        far = self._off_spans(match, guess) / far_spans + self.unseen_s / far_s
        far = 1.0 if self._verdict is Verdict.CUT else min(far, 1.0)
        log_odds = evidence_of(template, match, frame.image).log_odds
        needed = tuning.near_log_odds + far * (tuning.far_log_odds - tuning.near_log_odds)
        margin = log_odds - needed
        # A subject that used to match very well must match well again.
        if (shortfall := tuning.min_score - template.score(match)) > 0:
            margin = min(margin, 0.0) - shortfall
        # A speck can be told by where it is, but hardly by its looks.
        span_px = math.sqrt(self.template.size_in(frame).prod())
        if self.template.px_per_m and span_px < self._min_span_px * (1 + far):
            margin = min(margin, 0.0)
        frames = round(tuning.near_frames + far * (tuning.far_frames - tuning.near_frames))
        return Candidate(template, match, log_odds, margin, frames, total_margin=margin)

    def _is_confirmed(self, candidate: Candidate, frame: FrameInput) -> bool:
        if candidate.frames < candidate.frames_needed:
            return False
        tuning, image, box = self._tuning, frame.image, candidate.match.box
        progress = self._progress(candidate, frame.dt_s)
        # Templates of a subject that stood hold the ground round it, and so match where it was.
        left = math.dist(box.centre, self._last_px) > self.template.span_px
        history = self._history
        if progress < -1 or history.witness(image, box) or (left and history.vacated(image, box)):
            self.candidate = None  # To make way for another.
            return False
        # Scenery is tried again in every frame, so it must not pass on its best one.
        sure = candidate.log_odds > tuning.sure_log_odds
        sure = sure and candidate.total_margin > tuning.sure_margin * candidate.frames
        if sure or (progress > 1 and not history.stood_still(image, box)):
            return True
        # What was just given up as scenery is still there, and may yet match fairly well.
        was_moving = self.template.is_moving or frame.subject_travels
        return not was_moving and self._verdict is not Verdict.SCENERY

    def _progress(self, candidate: Candidate, dt_s: float) -> float:
        """Its travel, in units of the least that is due; negative if against the subject's course.

        A trunk or a post can pass for a person, and so can an oncomer, but neither goes their way.
        """
        tuning, template = self._tuning, self.template
        due_spans = tuning.min_speed_share * template.speed_spans_per_s * dt_s * candidate.frames
        travel = candidate.travel_px / (max(due_spans, tuning.min_travel_spans) * template.span_px)
        if template.is_moving and self.unseen_s < tuning.turn_back_s:
            course = template.kinematics.velocity_px_per_s
            return float(travel @ course) / math.hypot(*course)
        return math.hypot(*travel)
