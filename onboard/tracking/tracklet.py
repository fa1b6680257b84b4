"""A tracklet: one unbroken run of matches, with its box, velocity and appearance model.

The motion model is constant velocity over the ground. With g the ground's shift in the picture,
z the matched centre and a the velocity's rate:

    predicted = centre + g + damping * dt * velocity
    velocity += a * ((z - centre - g) / dt - velocity)
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from onboard.tracking.appearance.model import AppearanceModel, Match
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.boxes import box_of, in_frame, nearest_in_frame
from onboard.tracking.frame_input import FrameInput
from onboard.tracking.metric_size import MetricSize
from onboard.tracking.settings import TrackerTuning
from onboard.vision.image import Box, Image


class Kinematics(NamedTuple):
    """A box's place and size, and its mean velocity over the ground."""

    centre: Pair
    span_px: float
    velocity_px_per_s: Pair
    age_s: float = 0.0  # Since it was measured.

    def predicted(self, frame: FrameInput) -> "Kinematics":
        moved_px = frame.ground_shift(self.centre) + frame.dt_s * self.velocity_px_per_s
        return self._replace(centre=self.centre + moved_px, age_s=self.age_s + frame.dt_s)


class Tracklet:
    """Follows a box from frame to frame. A copy that learns no more serves as a template."""

    def __init__(self, image: Image, centre: Pair, size: Pair, tuning: TrackerTuning) -> None:
        self.tuning, self._tuning = tuning, tuning.tracklet
        self.appearance = AppearanceModel(image, centre, size, tuning)
        self.centre, self.size = centre, size
        self.metric_size = MetricSize(tuning.size)  # Shared with every copy.
        self.px_per_m: float | None = None
        self.ended = False  # For good, when there is nothing left to follow.
        self.predicted, self._dt_s = centre, 1.0
        self.frames = 0
        self.travel_px = np.zeros(2)  # Over the ground, in all.
        self._velocity_px_per_s = self._mean_velocity_px_per_s = np.zeros(2)
        own = self.appearance.detect(image, centre, size)
        self.colour_contrast = own.colour_contrast  # On average.
        self.peak = own.peak  # Of the last match.
        self._usual_strength = max(
            self._tuning.first_usual_share * own.strength, self._tuning.min_usual_strength
        )

    @property
    def box(self) -> Box:
        return box_of(self.centre, self.size)

    @property
    def span_px(self) -> float:
        return math.sqrt(self.size[0] * self.size[1])

    @property
    def kinematics(self) -> Kinematics:
        return Kinematics(self.centre, self.span_px, self._mean_velocity_px_per_s)

    @property
    def speed_spans_per_s(self) -> float:
        return math.hypot(*self._mean_velocity_px_per_s) / self.span_px

    @property
    def is_moving(self) -> bool:
        return self.speed_spans_per_s >= self._tuning.moving_spans_per_s

    def size_in(self, frame: FrameInput) -> Pair:
        """Its size, scaled by the change of range since its last update if that is known."""
        if frame.px_per_m and self.px_per_m:
            return self.size * (frame.px_per_m / self.px_per_m)
        return self.size

    def score(self, match: Match) -> float:
        return match.strength / self._usual_strength

    def update(self, frame: FrameInput, refine: bool = True) -> float:
        """Predict, detect, learn, and `refine` the box's edges. Returns the match's score."""
        if self.ended:
            return 0.0
        self.frames += 1
        image, dt_s, tuning = frame.image, frame.dt_s, self._tuning
        ground_px = frame.ground_shift(self.centre)
        carried = self.centre + ground_px
        predicted = carried + tuning.velocity_damping * dt_s * self._velocity_px_per_s
        self.predicted = nearest_in_frame(image, predicted)
        self._dt_s = dt_s
        known = frame.motion.current_from_previous is not None
        match = self._detect(image, ground_px if known else None)
        score = self.score(match)
        learning_share = self.appearance.learning_share(score)
        if learning_share < 0 or not in_frame(image, match.centre):
            self.ended = True
            return 0.0
        self._update_velocity((match.centre - carried) / dt_s)
        self.peak = match.peak
        self.centre, size = self.appearance.update(image, match, learning_share, refine)
        # After refinement, which can undo the match's step on every frame of a box that stays put.
        self.travel_px = self.travel_px + (self.centre - carried)
        self.size = self.metric_size.bounded(size, frame)
        self.metric_size.update(self.size, frame)
        self.px_per_m = frame.px_per_m
        rate = learning_share * max(tuning.usual_rate, 1 / (self.frames + 2))
        usual = self._usual_strength + rate * (match.strength - self._usual_strength)
        self._usual_strength = max(usual, tuning.min_usual_strength)
        self.colour_contrast += rate * (match.colour_contrast - self.colour_contrast)
        return score

    def _detect(self, image: Image, ground_px: Pair | None) -> Match:
        match = self.appearance.detect(image, self.predicted, self.size, ground_px)
        if self.frames == 1:  # Its velocity is not known yet, and the camera may be following it.
            unmoved = self.appearance.detect(image, self.centre, self.size, ground_px)
            match = max(match, unmoved, key=lambda each: each.strength)
        return match

    def _update_velocity(self, measured_px_per_s: Pair) -> None:
        def toward(old: Pair, rate: float) -> Pair:
            return old + max(rate, 1 / self.frames) * (measured_px_per_s - old)

        tuning = self._tuning
        self._velocity_px_per_s = toward(self._velocity_px_per_s, tuning.velocity_rate)
        self._mean_velocity_px_per_s = toward(
            self._mean_velocity_px_per_s, tuning.mean_velocity_rate
        )

    def correct(self, image: Image, centre: Pair, size: Pair, gain: float) -> None:
        """Move part of the way to a better box round the same subject."""
        moved_px = gain * (centre - self.centre)
        self.centre, self.size = self.centre + moved_px, self.size * (size / self.size) ** gain
        missed_px_per_s = self._tuning.correction_share * moved_px / self._dt_s
        self._velocity_px_per_s = self._velocity_px_per_s + missed_px_per_s
        self.appearance.adopt(image, self.centre, self.size, moved_px)

    def restart(self, image: Image, match: Match, velocity_px_per_s: Pair) -> None:
        self.centre, self.size = match.centre, match.size
        self._velocity_px_per_s = self._mean_velocity_px_per_s = velocity_px_per_s
        self.appearance.resume(image, self.centre, self.size)

    def copy(self) -> "Tracklet":
        twin = copy(self)
        twin.appearance = self.appearance.copy()
        return twin
