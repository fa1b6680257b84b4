"""The motion detector: camera motion, blob proposals and multi-object tracking, scheduled."""

from collections.abc import Sequence
from functools import reduce
from math import isfinite
from numbers import Real
from typing import Any

import cv2
import numpy as np
from numba import njit

from onboard.detection.ground_flow import GroundFlow, chained, ground_flow
from onboard.detection.kalman_track import edges, length_of
from onboard.detection.mixture import MixtureSettings
from onboard.detection.mover import Mover
from onboard.detection.multi_tracker import MultiTracker
from onboard.detection.proposals import BlobProposer, Proposals
from onboard.detection.settings import (
    FIXED,
    MOVING,
    DetectorTuning,
    HoldSettings,
    ScheduleSettings,
)
from onboard.detection.silhouettes import silhouette_boxes, silhouettes
from onboard.errors import InputError
from onboard.vision.camera_motion import CameraMotion, CameraMotionEstimator
from onboard.vision.downsample import picture_shape
from onboard.vision.image import USUAL_DT_S, Box, Image
from onboard.vision.planes import small_planes

SCORE_SCALE = 3.0  # `Mover.score` is the logistic function of the track score over this.


class MotionDetector:
    """Finds and numbers everything that moves over the ground. Give it each frame in turn.

    `fixed_camera` is for one that hovers or is mounted.
    """

    def __init__(
        self,
        fixed_camera: bool = False,
        mixture: MixtureSettings | None = None,
        *,
        settings: DetectorTuning | None = None,
    ) -> None:
        if not isinstance(mixture, MixtureSettings | None):
            raise InputError(f"`mixture` must be a MixtureSettings, not {mixture!r}.")
        if not isinstance(settings, DetectorTuning | None):
            raise InputError(f"`settings` must be a DetectorTuning, not {settings!r}.")
        self._fixed = bool(fixed_camera)
        self._mixture = mixture or (FIXED if fixed_camera else MOVING)
        self._settings = settings or DetectorTuning()
        self._estimator = CameraMotionEstimator()
        self._multi_tracker = MultiTracker(self._fixed, self._settings.tracks)
        self._proposer: BlobProposer  # Made for each new scene.
        self._proposals: Proposals | None = None
        self._flow: GroundFlow | None = None  # Since the last search...
        self._unseen_s = 0.0  # ...which was this long ago.
        self._passed_over: Image | None = None
        self._size = 0, 0
        self._time_s = 0.0

    def update(
        self, image: Image, time_s: float | None = None, *, motion: CameraMotion | None = None
    ) -> list[Mover]:
        """The movers, likeliest first. Without times, frames are taken to come 30 a second.

        The camera's `motion` is estimated here unless given.
        """
        time_s = self._time_s + USUAL_DT_S if time_s is None else time_s
        if not (isinstance(time_s, Real) and isfinite(time_s)):
            raise InputError(f"A frame's time must be a number of seconds, not {time_s!r}.")
        is_due = self.advance([motion or self._estimator.update(image)], time_s)
        planes = small_planes(image)
        if is_due:
            return self.look(planes)
        self._passed_over = planes  # For `mask`, before which the caller may draw on the frame.
        return self.movers()

    def advance(self, motions: Sequence[CameraMotion], time_s: float) -> bool:
        """The quick half of `update`: predict the tracks through these frames' camera motions.

        Returns whether the last frame is due to be searched by `look`.
        """
        dt_s = USUAL_DT_S
        if time_s > self._time_s:
            dt_s = min(float(time_s - self._time_s), self._settings.schedule.longest_step_s)
        self._time_s, size = time_s, motions[-1].size
        shape = picture_shape(*size)
        if self._proposals is None or size != self._size:
            self._proposer = BlobProposer(
                shape, self._fixed, self._mixture, self._settings.proposals
            )
            self._size = size
            self._proposals, self._flow, self._unseen_s = None, None, 0.0
            self._multi_tracker.clear()
        flow = reduce(chained, (ground_flow(motion, *shape) for motion in motions))
        self._multi_tracker.predict(flow.back, dt_s)
        self._flow = chained(self._flow, flow) if self._flow else flow
        self._unseen_s += dt_s
        return not self._can_wait(self._flow, dt_s / len(motions))

    def look(self, planes: Image) -> list[Mover]:
        """The slow half, which may run on another thread: search the frame's `small_planes`."""
        assert self._flow
        flow, dt_s = self._flow, self._unseen_s
        self._flow, self._unseen_s, self._passed_over = None, 0.0, None
        held = _held(self._multi_tracker.tracks, planes.shape[1:], self._fixed, self._settings.hold)
        self._proposals = self._proposer.propose(planes, flow, dt_s, held)
        if self._proposals is None:
            self._multi_tracker.clear()
        else:
            self._multi_tracker.update(self._proposals, dt_s)
        return self.movers()

    def movers(self) -> list[Mover]:
        """As of the last frame, in its pixels."""
        (width, height), (rows, columns) = self._size, picture_shape(*self._size)
        table = _reported(self._multi_tracker.tracks, width / columns, height / rows).tolist()
        movers = [Mover(int(n), Box(x, y, w, h), p, (u, v)) for n, x, y, w, h, p, u, v in table]
        return sorted(movers, key=lambda mover: -mover.score)

    @property
    def proposals(self) -> Proposals | None:
        """What the last search found, for fitting the blob classifier."""
        return self._proposals

    def mask(self) -> Image:
        """For the last frame, and of its size: 255 on movers, and 0 elsewhere."""
        if self._passed_over is not None:
            self.look(self._passed_over)
        if self._proposals is None:
            return np.zeros(self._size[::-1], np.uint8)
        (blobs, planes, _), settings = self._proposals, self._settings.silhouettes
        boxes = silhouette_boxes(blobs, self._multi_tracker.tracks, self._fixed, settings)
        small = silhouettes(boxes, self._proposer.foreground.mixture, planes[0], settings)
        return cv2.compare(cv2.resize(small, self._size), 127, cv2.CMP_GT)

    def _can_wait(self, flow: GroundFlow, dt_s: float) -> bool:
        """Whether the filters can carry the movers until the next frame, `dt_s` from now."""
        unseen_s, span_s, schedule = self._unseen_s, self._unseen_s + dt_s, self._settings.schedule
        if self._fixed or self._proposals is None:
            return False
        overdue = span_s > schedule.period_s
        if overdue and (unseen_s > dt_s or dt_s > schedule.period_s):
            return False
        share = schedule.overdue_share if overdue else 1.0
        flow_px = cv2.norm(flow.back, cv2.NORM_L1) / flow.back.size * span_s / unseen_s
        tracks, confirm_hits = self._multi_tracker.tracks, self._settings.tracks.status.confirm_hits
        return flow_px < share * schedule.most_flow_px and _are_predictable(
            tracks, unseen_s, span_s / share, confirm_hits, schedule
        )


def warm_up() -> None:
    """Load or compile the kernels, so that the first real frame does not wait for them."""
    detector, rng = MotionDetector(), np.random.default_rng(0)
    ground = cv2.blur(rng.integers(0, 128, (90, 160), np.uint8), (3, 3))
    skin = rng.integers(128, 256, (24, 24), np.uint8)
    for step in range(6):
        image = np.roll(ground, step, axis=0)
        image[30:54, 20 + 4 * step : 44 + 4 * step] = skin if step else 64
        detector.update(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))


@njit(cache=True, nogil=True)
def _are_predictable(
    tracks: Any, since_s: float, span_s: float, confirm_hits: int, settings: ScheduleSettings
) -> bool:
    """No mover will go far in this span, and no likely new track has yet to show its velocity."""
    for track in tracks:
        travel_px = np.hypot(track.velocity[0], track.velocity[1]) * span_s
        if track.reported and travel_px > settings.most_travel_lengths * length_of(track):
            return False
        just_seen = track.unseen_s < 1.001 * since_s  # Equal, but for rounding.
        if just_seen and track.hits < confirm_hits and track.log_odds > settings.likely_log_odds:
            return False
    return True


@njit(cache=True, nogil=True)
def _held(tracks: Any, shape: tuple[int, int], fixed: bool, settings: HoldSettings) -> Image:
    """A mask of where movers are expected, so that slow ones do not become background."""
    held = np.zeros(shape, np.uint8)
    for track in tracks:
        small = fixed or max(track.size[0], track.size[1]) < settings.largest_px
        if track.confirmed and track.unseen_s < settings.most_unseen_s and small:
            left, top, right, bottom = edges(track)
            out = settings.margin_share * (track.size[0] + track.size[1]) + settings.margin_px
            rows = slice(max(int(top - out), 0), max(int(bottom + out) + 1, 0))
            held[rows, max(int(left - out), 0) : max(int(right + out) + 1, 0)] = 1
    return held


@njit(cache=True, nogil=True)
def _reported(tracks: Any, across: float, down: float) -> Any:
    """Rows of id, box, score and velocity, scaled to the frame's pixels."""
    rows, count = np.empty((len(tracks), 8)), 0
    for track in tracks:
        if track.reported:
            row, count = rows[count], count + 1
            row[0], row[5] = track.id, 1 / (1 + np.exp(-track.track_score / SCORE_SCALE))
            for axis, scale in enumerate((across, down)):
                row[1 + axis], row[3 + axis] = edges(track)[axis] * scale, track.size[axis] * scale
                row[6 + axis] = track.velocity[axis] * scale
    return rows[:count]
