"""Work off the control path: the subject's heading and size, and movers that are unusual."""

import logging
from collections import deque
from concurrent.futures import Executor, Future
from math import inf
from statistics import median
from typing import TYPE_CHECKING, TypeVar

from onboard.config import Config
from onboard.geometry.pose import PoseHistory
from onboard.perception import Perception
from onboard.records import Notes, Shape
from onboard.shape.live import Glimpse, fit_shape, take_glimpse
from onboard.vision.frame import Frame

if TYPE_CHECKING:
    from onboard.site.watch import Sample

log = logging.getLogger(__name__)

PERIOD_S = 1.0
GLIMPSES, GLIMPSE_EVERY_S, GLIMPSE_GAP_S = 4, 0.09, 0.4
SETTLING_S = 1.0  # A new subject's velocity, which tells its front, is noise at first.
FRESH_S = 2.5
SIZES_KEPT = 15

T = TypeVar("T")


class Annotator:
    """Calls return at once: they hand work to `worker`, and collect what it has finished."""

    def __init__(self, config: Config, worker: Executor) -> None:
        self.paused = False
        self._worker, self._fits_shapes = worker, config.shape.enabled
        self._watch = None
        if config.site is not None:
            from onboard.site.watch import SiteWatch

            self._watch = SiteWatch(config.site)
        self._samples: deque[Sample] = deque(maxlen=100)
        self._watching: Future[dict[int, str]] | None = None
        self._unusual: tuple[tuple[int, str], ...] = ()
        self._watched_s = self._unusual_s = -inf
        self._selection_id: int | None = None
        self._forget_subject()

    def _forget_subject(self) -> None:
        self._glimpses: list[Glimpse] = []
        self._fitting: Future[Shape | None] | None = None
        self._shapes: deque[Shape] = deque(maxlen=SIZES_KEPT)
        self._glimpsed_s = self._fitted_s = self._shape_s = -inf

    def see(self, frame: Frame, perception: Perception, poses: PoseHistory) -> None:
        """Call once the step has perceived this frame."""
        sighting = perception.subject_sighting
        if (selection_id := sighting.selection_id if sighting else None) != self._selection_id:
            self._selection_id = selection_id
            self._forget_subject()
            self._fitted_s = frame.arrived_s + SETTLING_S
        if self.paused:
            return
        now_s = frame.arrived_s
        if self._fits_shapes and self._fitting is None and now_s - self._fitted_s > PERIOD_S:
            self._look(frame, perception, poses)
        if self._watch is not None:
            if not self._samples or perception.movers is not self._samples[-1][1]:
                self._samples.append((frame.stamp_s, perception.movers))
            if self._watching is None and now_s - self._watched_s > PERIOD_S:
                self._watching = self._worker.submit(self._watch.update, list(self._samples))
                self._watched_s = now_s
                self._samples.clear()

    def notes(self, now_s: float, problems: tuple[str, ...] = ()) -> Notes:
        if self._watching is not None and self._watching.done():
            self._unusual = tuple((_outcome(self._watching) or {}).items())
            self._watching, self._unusual_s = None, now_s
        if self._fitting is not None and self._fitting.done():
            if shape := _outcome(self._fitting):
                self._shapes.append(shape)
                self._shape_s = now_s
            self._fitting = None
        shape = None
        if now_s - self._shape_s < FRESH_S:
            length_m = median(shape.length_m for shape in self._shapes)
            width_m = median(shape.width_m for shape in self._shapes)
            shape = Shape(self._shapes[-1].heading_deg, length_m, width_m)
        return Notes(self._unusual if now_s - self._unusual_s < FRESH_S else (), shape, problems)

    def _look(self, frame: Frame, perception: Perception, poses: PoseHistory) -> None:
        since_s = frame.arrived_s - self._glimpsed_s
        if since_s < GLIMPSE_EVERY_S:
            return
        self._glimpsed_s = frame.arrived_s
        glimpse = _glimpse(frame, perception, poses)
        if glimpse is None or since_s > GLIMPSE_GAP_S:
            self._glimpses = []
        if glimpse is not None:
            self._glimpses.append(glimpse)
        if len(self._glimpses) == GLIMPSES:
            self._fitting, self._glimpses = self._worker.submit(fit_shape, self._glimpses), []
            self._fitted_s = frame.arrived_s - GLIMPSES * GLIMPSE_EVERY_S


def _glimpse(frame: Frame, perception: Perception, poses: PoseHistory) -> Glimpse | None:
    sighting, locator, fix = perception.subject_sighting, perception.locator, perception.fix
    if not (sighting and sighting.box and locator and fix) or perception.seen_s != frame.arrived_s:
        return None
    view = locator.view(frame.stamp_s, poses, sighting.box.centre[1])
    subject = perception.subject(fix.time_s)
    if view is None or subject is None:
        return None
    sight_ned_m = fix.position_ned_m - view.position_ned_m
    return take_glimpse(
        frame.image,
        sighting.box,
        view.lens,
        view.ned_from_cam,
        sight_ned_m,
        subject.velocity_ned_mps,
    )


def _outcome(job: Future[T]) -> T | None:
    """A note is never worth the flight, so a failure here is only logged."""
    if error := job.exception():
        log.error("an annotation failed", exc_info=error)
        return None
    return job.result()
