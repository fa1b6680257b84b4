"""When a detector runs, and on what: the network on planned windows, a plug-in on whole frames."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from onboard.detection.detection_tracks import DetectionTracks, Trust
from onboard.detection.duplicates import distinct
from onboard.detection.mover import Mover
from onboard.detection.neural.scheduler import Scheduler
from onboard.geometry.frames import Mat3
from onboard.pipeline.plugin_checks import CheckedDetector
from onboard.pipeline.seams import DetectorFactory, NeuralDetector, Shed
from onboard.vision.image import Box, Frame

USUAL_RUN_S = 0.016  # Where no clock measures it: a run, and carrying its boxes until the next.
# Frames between runs, times the share of a core: at a low frame rate, the share is not all spent.
LEAST_FRAME_SHARES = 0.25
# Chosen on the tuning clips.
LEAST_SCORE = 0.1  # A box this weak can still continue a track.
NETWORK_TRUST = Trust(gain=0.35, start_score=0.15, show_score=0.3, drop_score=0.12)
SUBJECT_WEIGHT, TRACK_WEIGHT, MOVER_WEIGHT = 3.0, 1.0, 0.5


class Scene(NamedTuple):
    """A frame, and what is known to be in it."""

    frame: Frame
    subject: Box | None
    movers: Sequence[Mover]
    px_per_m: Sequence[float]
    frames: float  # Since the last run started...
    current_from_started: Mat3  # ...and the camera's motion over them.


class Run(NamedTuple):
    """Work for the detector, and the numbers of the tracks that it should find again."""

    work: Callable[[], Sequence[Any]]
    sought: set[int]


class PluginFeed:
    """A plug-in gets the newest frame whenever it is free."""

    shed_at = Shed.DETECTION

    def __init__(self, factory: DetectorFactory) -> None:
        self.tracks = DetectionTracks(Trust())
        self._detector = CheckedDetector(factory)

    @property
    def is_loaded(self) -> bool:
        return self._detector.has_answered

    def reset(self) -> None:
        self.tracks.tracks = []

    def plan(self, scene: Scene) -> Run | None:
        work = partial(self._detector.detect, scene.frame.image.copy(), scene.frame.stamp_s)
        return Run(work, {track.id for track in self.tracks.tracks})

    def charge(self, stamp_s: float, cost_s: float) -> None:
        """It has no share of a core to keep to."""


class NetworkFeed:
    """The network gets the windows that are most worth a look, within its share of a core."""

    shed_at, is_loaded = Shed.PREVIEW, True

    def __init__(self, detector: NeuralDetector) -> None:
        self.tracks = DetectionTracks(NETWORK_TRUST)
        self._network, self._core_share = detector.network, detector.core_share
        self._scheduler, self._due_s = Scheduler(self._network.size), -inf

    def reset(self) -> None:
        self.tracks.tracks, self._scheduler = [], Scheduler(self._network.size)

    def plan(self, scene: Scene) -> Run | None:
        frame, tracks = scene.frame, self.tracks.tracks
        if frame.stamp_s < self._due_s or scene.frames * self._core_share < LEAST_FRAME_SHARES:
            return None
        targets = [(scene.subject, SUBJECT_WEIGHT)] if scene.subject else []
        targets += [(track.box, TRACK_WEIGHT * track.score) for track in tracks]
        targets += [(each.box, MOVER_WEIGHT * each.score) for each in scene.movers if not each.kind]
        size = frame.image.shape[1], frame.image.shape[0]
        windows = self._scheduler.plan(
            size, frame.stamp_s, scene.current_from_started, targets, scene.px_per_m
        )
        sought = {each.id for each in tracks if any(w.suits(each.box, size) for w in windows)}
        image, boxes = frame.image.copy(), [window.box for window in windows]
        return Run(lambda: distinct(self._network.find(image, boxes, LEAST_SCORE)), sought)

    def charge(self, stamp_s: float, cost_s: float) -> None:
        """Count the processor time of the run on this frame. It is zero if no clock measured it."""
        self._due_s = stamp_s + (cost_s or USUAL_RUN_S) / self._core_share
