"""Takes back a leap of the box onto a look-alike that has come within its window."""

import math

from onboard.tracking.frame_input import FrameInput
from onboard.tracking.settings import LeapTuning
from onboard.tracking.tracklet import Kinematics, Tracklet


class LeapGate:
    """A subject moves smoothly over the ground, so of two matches the predicted one is it.

    That needs a good measure of the camera's motion, which only flight has.
    """

    def __init__(self, tuning: LeapTuning) -> None:
        self._tuning = tuning
        self._usual_spans = tuning.min_spans  # How far the box is from its prediction.

    def update(self, frame: FrameInput, tracklet: Tracklet, before: Kinematics) -> None:
        """Move a tracklet that has just leapt back to its course, if there is a match there."""
        tuning, predicted = self._tuning, tracklet.predicted
        if tracklet.ended or not frame.px_per_m:
            return
        leap_px = tracklet.centre - predicted
        spans = math.hypot(*leap_px) / tracklet.span_px
        if spans > max(tuning.min_spans, tuning.usual_ratio * self._usual_spans):
            # From the far side, where the window's taper weakens what it leapt to.
            match = tracklet.appearance.detect(frame.image, predicted - leap_px, tracklet.size)
            on_course = math.dist(match.centre, predicted) < math.hypot(*leap_px) / 2
            if on_course and match.peak > tuning.peak_share * tracklet.peak:
                tracklet.restart(frame.image, match, before.velocity_px_per_s)
                return
        self._usual_spans += tuning.usual_rate * (spans - self._usual_spans)
