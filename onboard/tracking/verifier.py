"""Decides on each frame whether the tracklet is still on the subject, and how surely."""

import math
from enum import Enum, auto

from onboard.tracking.appearance.model import Match, colours_at
from onboard.tracking.boxes import visible_part
from onboard.tracking.distractors import Distractors
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.ground_history import GroundHistory
from onboard.tracking.identity import evidence, evidence_of
from onboard.tracking.search_proposals import SearchProposer, SearchRegion
from onboard.tracking.settings import TrackerTuning
from onboard.tracking.template_bank import TemplateBank
from onboard.tracking.tracklet import Tracklet
from onboard.vision.image import Image


class Verdict(Enum):
    """Whether the subject is held, and if not, why."""

    HELD = auto()
    WEAK = auto()  # The box may be on it still.
    CUT = auto()  # The picture does not follow from the last one.
    SCENERY = auto()  # What the box holds was there before the subject came.
    LEAPT = auto()  # The box is on a look-alike that was beside the subject a frame ago.
    SWITCHED = auto()  # A neighbour is more like the subject than what the box holds.


class Verifier:
    """Checks the tracklet against the protected templates and the ground's history.

    Each template is checked against the one before it. Such a chain is only as strong as its
    weakest link, so after a doubtful spell the confidence stays down, however well the filters
    then match, until a template from before that spell recognises the subject.
    """

    def __init__(
        self,
        first_frame: Image,
        tracklet: Tracklet,
        distractors: Distractors,
        tuning: TrackerTuning,
    ) -> None:
        self._tuning, self._distractors = tuning.verifier, distractors
        self.templates = TemplateBank(tracklet, tuning.templates)
        self.history = GroundHistory(tuning.history)
        self.history.store(first_frame, self.templates.first)
        self.challenger: Match | None = None  # The neighbour, when the verdict is SWITCHED.
        # Log odds: this frame's, the checks' running mean, and the weakest link since `_trusted`.
        self._live = self._belief = self._weakest = self._tuning.max_log_odds
        self._trusted = self.templates.first
        self._sure = self.templates.first  # The recent one, when the subject was last beyond doubt.
        self._dip_px = tracklet.travel_px  # How far it had come when its looks last changed.
        self._on_scenery = self._challenged = 0  # Checks in a row.
        self._probation_s = 0.0  # Left of the time after a dip, in which neighbours may challenge.

    @property
    def log_odds(self) -> float:
        return min(self._live, self._belief, self._weakest)

    def resume(self, log_odds: float) -> None:
        """The subject has been re-acquired on this much evidence."""
        self._live = self._belief = min(log_odds, self._tuning.max_log_odds)
        self._weakest = min(self._weakest, log_odds)
        self._probation_s = self._tuning.probation_s

    def update(self, frame: FrameInput, tracklet: Tracklet, score: float) -> Verdict:
        """Judge a tracklet that has just matched with `score`."""
        tuning, recent = self._tuning, self.templates.recent
        self.challenger = None
        if frame.motion.current_from_previous is None:
            colours = colours_at(frame.image, tracklet.centre, tracklet.size)
            if evidence(recent, 0.0, colours).around < tuning.cut_similarity:
                return Verdict.CUT
        if self._distractors.claim(tracklet.box, tuning.same_overlap):
            return Verdict.LEAPT
        self._live = evidence(recent, tracklet.peak, tracklet.appearance.colours.sample).log_odds
        too_small = tracklet.span_px < tuning.min_span_px
        if too_small or score < tuning.hold_score or self._live < tuning.hold_log_odds:
            return Verdict.WEAK
        self._probation_s -= frame.dt_s
        if self._live < tuning.sure_log_odds:
            self._probation_s = tuning.probation_s
        if self.log_odds >= tuning.sure_log_odds:
            self._sure = recent
        if min(self._live, self._belief) < tuning.stall_log_odds:
            self._dip_px = tracklet.travel_px
        calm = self._probation_s <= 0
        due = tracklet.frames % (tuning.calm_check_frames if calm else tuning.check_frames) == 0
        if not (due or self._on_scenery):
            return Verdict.HELD
        self._on_scenery = self._on_scenery + 1 if self._is_scenery(frame, tracklet) else 0
        challenger = None if calm else self._find_challenger(frame, tracklet)
        self._challenged = self._challenged + 1 if challenger else 0
        if max(self._on_scenery, self._challenged) >= tuning.failed_checks:
            self.templates.roll_back(self._trusted)
            self.challenger, self._on_scenery, self._challenged = challenger, 0, 0
            return Verdict.SWITCHED if challenger else Verdict.SCENERY
        self._update_belief(frame.image, tracklet)
        plain = self._live > tuning.store_log_odds and score >= tuning.store_score
        if plain and not self._on_scenery:
            self._store(frame.image, tracklet)
        return Verdict.HELD

    def _update_belief(self, image: Image, tracklet: Tracklet) -> None:
        tuning = self._tuning
        link = self._log_odds_against(self.templates.recent, tracklet, image)
        self._belief += tuning.belief_rate * (min(link, tuning.max_log_odds) - self._belief)
        if self._weakest >= tuning.sure_log_odds:
            self._weakest = self._belief
        elif tracklet.frames % tuning.calm_check_frames == 0:
            recognised = self._log_odds_against(self._trusted, tracklet, image)
            self._weakest = max(min(self._weakest, self._belief), recognised)

    def _store(self, image: Image, tracklet: Tracklet) -> None:
        seen = visible_part(tracklet.box, image)
        if seen is None or seen.w * seen.h < self._tuning.whole_share * tracklet.span_px**2:
            return
        if stored := self.templates.store(tracklet):
            self.history.store(image, stored)
            # A box that stays put may be learning the ground as the subject leaves it.
            recent, trusted, tuning = self.templates.recent, self._trusted, self._tuning
            moved = math.dist(recent.travel_px, trusted.travel_px) > recent.span_px
            due = moved or recent.frames - trusted.frames > tuning.trusted_frames
            if due and self._probation_s <= 0 and self._weakest >= tuning.sure_log_odds:
                self._trusted = recent

    def _peak_of(self, template: Tracklet, tracklet: Tracklet, image: Image) -> float:
        """The template's peak on the tracklet's box; 0 if it prefers another place."""
        match = template.appearance.detect(image, tracklet.centre, tracklet.size)
        return match.peak if match.box.overlap(tracklet.box) > self._tuning.same_overlap else 0.0

    def _log_odds_against(self, template: Tracklet, tracklet: Tracklet, image: Image) -> float:
        peak = self._peak_of(template, tracklet, image)
        return evidence(template, peak, tracklet.appearance.colours.sample).log_odds

    def _is_scenery(self, frame: FrameInput, tracklet: Tracklet) -> bool:
        """Whether the box is on what was there before, or on what the subject has left."""
        tuning, trusted, image = self._tuning, self._trusted, frame.image
        if elsewhere := self.history.witness(image, tracklet.box):
            self._trusted = min(trusted, elsewhere, key=lambda template: template.frames)
            return True
        if self._has_stalled(tracklet):
            return True
        if tracklet.is_moving or frame.subject_travels:
            return False
        separation = trusted.appearance.colours.separation(tracklet.appearance.colours.sample)
        return (
            separation < tuning.min_separation
            and self._peak_of(trusted, tracklet, image) < tuning.min_peak_share * trusted.peak
        )

    def _has_stalled(self, tracklet: Tracklet) -> bool:
        """A subject may stop, and may change its looks. A box that does both at once has stuck.

        That needs a good measure of the camera's motion, which only flight has.
        """
        tuning, course = self._tuning, self._sure.kinematics.velocity_px_per_s
        if tracklet.px_per_m and self._sure.is_moving and self.log_odds < tuning.stall_log_odds:
            speed_px_per_s = math.hypot(*course)
            ahead = course / speed_px_per_s
            slow = (
                tracklet.kinematics.velocity_px_per_s @ ahead < tuning.stall_share * speed_px_per_s
            )
            return bool(slow and (tracklet.travel_px - self._dip_px) @ ahead < tracklet.span_px)
        return False

    def _find_challenger(self, frame: FrameInput, tracklet: Tracklet) -> Match | None:
        """A likelier neighbour with more of the trusted colours. A twin, with as much, is none."""
        tuning, trusted = self._tuning, self._trusted
        inside, _ = trusted.appearance.colours.similarity(tracklet.appearance.colours.sample)
        if inside > tuning.challenge_below_inside:
            return None
        region = SearchRegion(tracklet.centre, tuning.challenge_spans * tracklet.span_px)
        size = trusted.size * tracklet.span_px / trusted.span_px
        match = SearchProposer().propose(frame, trusted, size, region, [tracklet.centre])
        other = evidence_of(trusted, match, frame.image)
        if (
            match.box.overlap(tracklet.box) > tuning.same_overlap
            or self._distractors.claim(match.box)
            or other.inside < inside + tuning.challenge_inside_margin
            or other.log_odds < tuning.challenge_log_odds
            or other.log_odds - tuning.challenge_margin
            < self._log_odds_against(trusted, tracklet, frame.image)
        ):
            return None
        return match
