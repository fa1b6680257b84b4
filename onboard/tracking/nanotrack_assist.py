"""Corrections from NanoTrack, which runs now and then and is never waited for."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any, NamedTuple

from onboard.geometry.frames import clamp
from onboard.tracking.appearance.model import MIN_SIDE_PX
from onboard.tracking.appearance.nanotrack import (
    SEARCH_PX,
    TEMPLATE_PX,
    NanoTrack,
    Prediction,
    crop,
    model_files,
)
from onboard.tracking.appearance.patch import Pair
from onboard.tracking.boxes import box_of, in_frame
from onboard.tracking.reacquire import Search
from onboard.tracking.settings import AssistTuning
from onboard.tracking.tracklet import Tracklet
from onboard.vision.image import Image

ROAM_FRAMES = 4  # In a search, it looks at the guess and at new places by turns of this length.


class _Pending(NamedTuple):
    prediction: Future[Prediction]
    centre: Pair  # Of the box, when the network was started.
    size: Pair


class NanoTrackAssist:
    """Corrects the tracklet's box with the network's, and proposes places to the search."""

    def __init__(
        self,
        model: str | Path,
        image: Image,
        tracklet: Tracklet,
        worker: Executor | None,
        tuning: AssistTuning,
    ) -> None:
        self._worker, self._tuning = worker, tuning
        crops = (crop(image, tracklet.centre, tracklet.size, px) for px in (TEMPLATE_PX, SEARCH_PX))
        self._network: Future[NanoTrack] = self._start(NanoTrack, model_files(model), *crops)
        self._pending: _Pending | None = None
        self._allowance = tuning.saved_calls
        self._frames_since = 0

    def update(self, image: Image, tracklet: Tracklet, search: Search | None, score: float) -> None:
        """Call once a frame, after the filters."""
        tuning = self._tuning
        urgent = score < tuning.urgent_score or tracklet.peak < tuning.urgent_peak
        if search is None:
            centre, size = tracklet.centre, tracklet.size
            # Centred on a doubtful match, the network would only agree with it.
            look_at = tracklet.predicted if urgent else centre
        else:
            centre = search.guess(tracklet)
            size = search.template.size if tracklet.ended else tracklet.size
            roaming = tracklet.ended and search.frames // ROAM_FRAMES % 2
            look_at = search.place if roaming and search.place is not None else centre
        if self._is_due(urgent):
            window = crop(image, look_at, size, SEARCH_PX)
            prediction = self._start(self._network.result().locate, window)
            self._pending = _Pending(prediction, centre, size)
            self._allowance -= 1
            self._frames_since = 0
        seen = self._poll(centre, size)
        if seen is None or not in_frame(image, seen.centre):
            return
        overlap = 0 if tracklet.ended else tracklet.box.overlap(box_of(seen.centre, seen.size))
        agrees = overlap > tuning.agree_overlap and seen.score > tuning.agree_score
        if agrees or (search is None and urgent and seen.score > tuning.overrule_score):
            # The less the filters know the subject, the more the network counts.
            gain = tuning.gain * (1 - tuning.peak_discount * clamp(tracklet.peak, 0, 1))
            gain *= min(tracklet.span_px / tuning.sharp_span_px, 1) ** 2
            tracklet.correct(image, seen.centre, seen.size, gain)
        if search is not None and seen.score > tuning.propose_score:
            search.hint = seen

    def cancel(self) -> None:
        """Drop the pending prediction, since the box that it was about has been given up."""
        self._pending = None

    def _is_due(self, urgent: bool) -> bool:
        tuning = self._tuning
        self._allowance = min(self._allowance + 1 / tuning.frames_per_call, tuning.saved_calls)
        self._frames_since += 1
        wanted = urgent or self._frames_since >= tuning.calm_frames
        return wanted and self._allowance >= 1 and self._pending is None and self._network.done()

    def _poll(self, centre: Pair, size: Pair) -> Prediction | None:
        """The finished prediction, moved and scaled as the box has been since it was started."""
        if self._pending is None or not self._pending.prediction.done():
            return None
        then, self._pending = self._pending, None
        if self._frames_since > self._tuning.stale_frames:
            return None
        seen = then.prediction.result()
        seen_size = (seen.size * size / then.size).clip(size / 2, size * 2).clip(MIN_SIDE_PX)
        return Prediction(seen.centre + centre - then.centre, seen_size, seen.score)

    def _start(self, work: Callable[..., Any], *arguments: Any) -> Future:
        if self._worker is not None:
            return self._worker.submit(work, *arguments)
        done: Future = Future()
        done.set_result(work(*arguments))
        return done
