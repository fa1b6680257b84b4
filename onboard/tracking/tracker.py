"""The single-object tracker: follows one subject, and says whether it still holds it."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onboard.detection.mover import Mover
from onboard.detection.neural.network import Network
from onboard.errors import InputError
from onboard.tracking.appearance.dft import subpixel_peak
from onboard.tracking.appearance.model import MIN_SIDE_PX
from onboard.tracking.boxes import checked_box, visible_part
from onboard.tracking.detector_assist import DetectorAssist
from onboard.tracking.distractors import Distractors
from onboard.tracking.frame_input import Expected, FrameInput
from onboard.tracking.leaps import LeapGate
from onboard.tracking.nanotrack_assist import NanoTrackAssist
from onboard.tracking.point_select import box_at
from onboard.tracking.reacquire import Candidate, Search
from onboard.tracking.settings import TrackerTuning
from onboard.tracking.states import Event, TrackState, next_state
from onboard.tracking.tracklet import Tracklet
from onboard.tracking.verifier import Verdict, Verifier
from onboard.vision.camera_motion import ROUGH, CameraMotion, CameraMotionEstimator
from onboard.vision.downsample import check_image
from onboard.vision.image import USUAL_DT_S, Box, Image

__all__ = ["Expected", "TrackResult", "TrackState", "Tracker", "box_at", "warm_up"]

IN_DOUBT = 0.38  # The confidence is at least this while tracking, and below it otherwise.
INTERVAL_FRAMES = 15  # The usual frame interval is the median of this many.
SKIPPED_FRAME_RATIO = 1.75  # An interval this much longer, beyond jitter, holds a skipped frame.


class TrackResult(NamedTuple):
    """What the tracker makes of one frame."""

    box: Box  # Always the best guess.
    confidence: float  # From 0 to 1, that the box is on the subject.
    state: TrackState


class Tracker:
    """Follows what `box` (x, y, w, h) holds in `first_frame`. Frames are grey, BGR or BGRx.

    `model` is a folder of NanoTrack weights. The network runs on `worker`, or in line without one.
    A `detector` is a second witness, and runs in line. `tuning` replaces the tracker's constants.
    """

    def __init__(
        self,
        first_frame: Image,
        box: Sequence[float],
        model: str | Path | None = None,
        *,
        worker: Executor | None = None,
        detector: Network | None = None,
        tuning: TrackerTuning | None = None,
    ) -> None:
        check_image(first_frame)
        box = checked_box(box, first_frame)
        if not isinstance(tuning, TrackerTuning | None):
            raise InputError(f"`tuning` must be a TrackerTuning, not {tuning!r}.")
        if not isinstance(model, str | PathLike | None):
            raise InputError(f"`model` must be the path of NanoTrack's folder, not {model!r}.")
        if not isinstance(detector, Network | None):
            raise InputError(f"`detector` must be a Network, not {detector!r}.")
        tuning = tuning or TrackerTuning()
        if model is not None:
            tuning = replace(
                tuning, box=replace(tuning.box, edge_bias=tuning.box.assisted_edge_bias)
            )
        self._tuning, self._shape = tuning, first_frame.shape[:2]
        centre, size = np.array(box.centre), np.maximum(box[2:], MIN_SIDE_PX)
        self._tracklet = Tracklet(first_frame, centre, size, tuning)
        self._course = self._tracklet.kinematics  # Carried on from the last clear sight.
        self._distractors = Distractors(tuning.distractors)
        self._verifier = Verifier(first_frame, self._tracklet, self._distractors, tuning)
        self._leaps = LeapGate(tuning.leaps)
        self._assist = None
        if model is not None:
            self._assist = NanoTrackAssist(
                model, first_frame, self._tracklet, worker, tuning.assist
            )
        self._detector = detector and DetectorAssist(detector, first_frame, box, tuning.detector)
        self._camera = CameraMotionEstimator(ROUGH)
        self._camera.update(first_frame)
        self._intervals_s = deque([USUAL_DT_S], maxlen=INTERVAL_FRAMES)
        self._state = TrackState.TRACKING
        self._search: Search | None = None  # The data of the states other than TRACKING.

    def update(
        self,
        image: Image,
        *,
        motion: CameraMotion | None = None,
        dt_s: float | None = None,
        expected: Expected | None = None,
        movers: Sequence[Mover] = (),
    ) -> TrackResult:
        """Find the subject in the next frame, `dt_s` after the last (by default 1/30 s).

        The camera's `motion` is estimated here unless given. `expected` and `movers` tell the
        subject from distractors once it has been hidden.
        """
        check_image(image)
        if image.shape[:2] != self._shape:
            raise InputError(
                f"The frame size changed from {self._shape[::-1]} to {image.shape[1::-1]}. "
                "Start a new Tracker."
            )
        if dt_s is not None and not isinstance(dt_s, float | Real):
            raise InputError(f"`dt_s` must be a number of seconds, not {dt_s!r}.")
        dt_s = self._steadied(dt_s if dt_s is not None and 0 < dt_s < math.inf else USUAL_DT_S)
        frame = FrameInput(image, dt_s, motion or self._camera.update(image), expected, movers)
        near = self._search.region.centre if self._search else self._tracklet.centre
        self._distractors.predict(frame, near)
        self._verifier.history.predict(frame)
        if self._search is None:
            score = self._follow(frame)
        else:
            self._tracklet.update(frame)  # As a guess: the subject may only have changed its looks.
        if self._search is not None:
            score = self._reacquire(frame, self._search)
        if self._assist is not None:
            self._assist.update(image, self._tracklet, self._search, score)
        return self._result(image)

    def _steadied(self, dt_s: float) -> float:
        """Stamps jitter while exposures do not, and a tiny interval would fake a great speed."""
        self._intervals_s.append(dt_s)
        usual_s = statistics.median_high(self._intervals_s)
        jitter_s = usual_s - min(self._intervals_s)
        return dt_s if dt_s > SKIPPED_FRAME_RATIO * usual_s + jitter_s else usual_s

    def _follow(self, frame: FrameInput) -> float:
        """One frame in the state TRACKING. Returns the match's score."""
        tracklet, verifier = self._tracklet, self._verifier
        before = tracklet.kinematics
        # Edges come from colour, which cannot tell where the subject ends and its twin begins.
        score = tracklet.update(frame, refine=not self._distractors.crowding)
        self._leaps.update(frame, tracklet, before)
        verdict = verifier.update(frame, tracklet, score)
        if verdict is Verdict.HELD:
            clear = score >= self._tuning.clear_score
            self._course = tracklet.kinematics if clear else self._course.predicted(frame)
            self._distractors.survey(frame, tracklet, verifier.templates.recent, score)
            if self._detector:
                self._detector.update(frame, tracklet)
        else:
            tracklet.ended = tracklet.ended or verdict is not Verdict.WEAK
            search = Search(self._course, verdict, verifier, self._distractors, self._tuning)
            self._transition(Event.DOUBTED, search)
        return score

    def _reacquire(self, frame: FrameInput, search: Search) -> float:
        """One frame in the states COASTING and LOST. Returns the best candidate's score."""
        found = search.update(frame, self._tracklet)
        if found and not (self._detector and self._detector.disputes(frame.image, found.match.box)):
            self._resume(frame, found)
            self._course = self._tracklet.kinematics
            self._verifier.resume(found.total_margin / found.frames)
            self._transition(Event.REACQUIRED, None)
        elif search.unseen_s >= self._tuning.lost_after_s:
            self._transition(Event.TIMED_OUT, search)
        return search.candidate.score if search.candidate else 0.0

    def _transition(self, event: Event, search: Search | None) -> None:
        self._state, self._search = next_state(self._state, event), search

    def _resume(self, frame: FrameInput, found: Candidate) -> None:
        """Start a tracklet on the confirmed candidate, unless the present one is already on it."""
        old, same_overlap = self._tracklet, self._tuning.search.same_box_overlap
        if old.ended or old.box.overlap(found.match.box) < same_overlap:
            self._tracklet = found.template.copy()
            self._tracklet.restart(frame.image, found.match, found.step_px / frame.dt_s)
            self._tracklet.frames = old.frames
            if self._assist is not None:
                self._assist.cancel()

    def _result(self, image: Image) -> TrackResult:
        if (search := self._search) is None:
            box, confidence = self._tracklet.box, max(_chance(self._verifier.log_odds), IN_DOUBT)
        else:
            box = search.best_guess(self._tracklet)
            confidence = IN_DOUBT * _chance(search.candidate.margin) if search.candidate else 0.0
        return TrackResult(visible_part(box, image) or box, confidence, self._state)


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def warm_up() -> None:
    """Load or compile every kernel, so that the first selection does not wait."""
    image = np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)
    Tracker(image, (40, 32, 16, 32)).update(image)  # Upright, which takes one kernel more.
    box_at(image, (48, 48))
    subpixel_peak(np.zeros((3, 3), np.float32))  # The ground's history waits for some travel.
    image //= 8
    image[32:64, 40:56] = 40, 40, 220  # Only a subject that stands out has its edges refined.
    tracker = Tracker(image, (40, 32, 16, 32))
    for _ in range(4):
        tracker.update(image)
