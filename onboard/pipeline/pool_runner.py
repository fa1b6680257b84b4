"""Runs the network or a plug-in beside the frames, and pools its boxes with the movers."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from math import inf

import numpy as np

from onboard.detection.mover import Detection, Mover
from onboard.detection.pool import Pool
from onboard.pipeline.plugin_checks import blamed_on
from onboard.pipeline.pool_feeds import NetworkFeed, PluginFeed, Run, Scene
from onboard.pipeline.seams import DetectorFactory, NeuralDetector, PluginError
from onboard.vision.camera_motion import CameraMotion
from onboard.vision.image import Box, Frame

LATEST_S = 1.0  # An answer that takes longer is dropped.

OnFailure = Callable[[PluginError, float], None]  # With the frame's time of arrival.
Clock = Callable[[], float]  # The processor time of the thread that calls it.


def refuse(error: PluginError, now_s: float) -> None:
    raise error


@dataclass
class _Job:
    answer: Future[tuple[Sequence[Detection] | PluginError, float]]  # With the time that it took.
    sought: set[int]
    stamp_s: float
    wanted: bool = True


class PoolRunner:
    """For each frame, call `collect` and then `start`. Without a worker, detection is in line.

    The network keeps to its share of a core by `clock`, or else by counting its runs.
    """

    def __init__(
        self,
        detector: DetectorFactory | NeuralDetector,
        worker: Executor | None = None,
        on_failure: OnFailure = refuse,
        clock: Clock | None = None,
    ) -> None:
        self._feed = (
            NetworkFeed(detector) if isinstance(detector, NeuralDetector) else PluginFeed(detector)
        )
        self.shed_at, self._tracks = self._feed.shed_at, self._feed.tracks
        self._worker, self._on_failure = worker, on_failure
        self._clock = clock or (lambda: 0.0)
        self._pool = Pool()
        self._job: _Job | None = None
        self._frames = inf  # Since the last start...
        self._current_from_started = np.eye(3)  # ...and the camera's motion over them.
        self._movers: list[Mover] = []
        self._carrying_s = 0.0  # What the frames' thread has spent here since the last answer.

    def reset(self) -> None:
        """A job under way is left to end, so that a detector is never called twice at once."""
        self._feed.reset()
        self._current_from_started = np.eye(3)
        if self._job is not None:
            self._job.wanted = False

    def collect(self, frame: Frame, motion: CameraMotion, movers: Sequence[Mover]) -> list[Mover]:
        """The pool in this frame: these movers, and the detector's boxes."""
        step, began_s = motion.current_from_previous, self._clock()
        if self._tracks.tracks or self._job:
            self._tracks.predict(frame.image, step, frame.stamp_s)
        self._carrying_s += self._clock() - began_s
        if step is not None:
            self._current_from_started = step @ self._current_from_started
        self._frames += 1
        if self._job is not None and self._job.answer.done():
            self._take(self._job, frame)
        elif self._job is not None and frame.stamp_s - self._job.stamp_s > LATEST_S:
            self.reset()
            if self._feed.is_loaded:
                late = PluginError("detector", f"takes longer than {LATEST_S:g} s")
                self._on_failure(late, frame.arrived_s)
        self._movers = self._pool.join(movers, self._tracks.tracks)
        return self._movers

    def start(
        self, frame: Frame, subject: Box | None = None, px_per_m: Sequence[float] = ()
    ) -> None:
        """Give this frame to the detector, unless it is busy or has had its share."""
        if self._job is not None:
            return
        since = self._frames, self._current_from_started
        if (run := self._feed.plan(Scene(frame, subject, self._movers, px_per_m, *since))) is None:
            return
        if self._worker is None:
            answer: Future = Future()
            answer.set_result(self._attempt(run))
        else:
            answer = self._worker.submit(self._attempt, run)
        self._job = _Job(answer, run.sought, frame.stamp_s)
        self._frames, self._current_from_started = 0, np.eye(3)

    def _attempt(self, run: Run) -> tuple[Sequence[Detection] | PluginError, float]:
        """On the worker."""
        started_s = self._clock()
        found: Sequence[Detection] | PluginError
        try:
            with blamed_on("detector"):
                found = run.work()
        except PluginError as error:
            found = error
        return found, self._clock() - started_s

    def _take(self, job: _Job, frame: Frame) -> None:
        (found, cost_s), self._job = job.answer.result(), None
        # Carrying grows with the wait, so it must not be able to starve the network.
        self._feed.charge(job.stamp_s, cost_s + min(self._carrying_s, cost_s))
        self._carrying_s = 0.0
        if isinstance(found, PluginError):
            self._on_failure(found, frame.arrived_s)
            found = []
        if job.wanted:
            self._tracks.update(found, job.sought, job.stamp_s, self._current_from_started)
