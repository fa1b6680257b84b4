"""Runs the motion detector beside the frames, and shifts its late results into the newest one."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future

import numpy as np

from onboard.detection.motion_detector import MotionDetector
from onboard.detection.mover import Mover
from onboard.vision.camera_motion import CameraMotion
from onboard.vision.homography import transform
from onboard.vision.image import Box, Frame
from onboard.vision.planes import small_planes

MAX_BACKLOG_FRAMES = 15  # A result later than this is dropped, and detection starts afresh.


class DetectorRunner:
    """For each frame, call `collect` and then `start`. Without a worker, detection is in line."""

    def __init__(self, worker: Executor | None) -> None:
        self.movers: list[Mover] = []
        self.stamp_s: float | None = None  # Of the frame that the movers' boxes are in.
        self._worker = worker
        self._motion_detector: MotionDetector | None = None
        self._motions: list[CameraMotion] = []  # Since the detector's last frame.
        self._job: Future[list[Mover]] | None = None
        self._job_stamp_s = 0.0

    def reset(self) -> None:
        self._motion_detector = self._job = self.stamp_s = None
        self._motions, self.movers = [], []

    def collect(self, frame: Frame, motion: CameraMotion) -> None:
        """Take the worker's result if it is ready, and bring the movers up to this frame."""
        if len(self._motions) > MAX_BACKLOG_FRAMES:
            self.reset()
        self._motions.append(motion)
        since = [motion]
        if self._job is not None and self._job.done():
            job, self._job = self._job, None
            self.movers, self.stamp_s, since = job.result(), self._job_stamp_s, self._motions
        if self.stamp_s is not None:
            self.movers = _shifted(self.movers, since, frame.stamp_s - self.stamp_s)
            self.stamp_s = frame.stamp_s

    def start(self, frame: Frame) -> None:
        """Give this frame to the detector, unless it is still busy."""
        if self._job is not None:
            return
        motions, self._motions = self._motions, []
        # `MotionDetector.update` in its two halves, which reuse the camera's motion.
        detector = self._motion_detector = self._motion_detector or MotionDetector()
        if not detector.advance(motions, frame.stamp_s):
            self.movers, self.stamp_s = detector.movers(), frame.stamp_s
        elif self._worker is None:
            self.movers, self.stamp_s = detector.look(small_planes(frame.image)), frame.stamp_s
        else:
            self._job = self._worker.submit(detector.look, small_planes(frame.image))
            self._job_stamp_s = frame.stamp_s


def _shifted(movers: list[Mover], motions: Sequence[CameraMotion], dt_s: float) -> list[Mover]:
    """Shift movers found in an older frame by the camera's motion since, and their own."""
    if not movers:
        return movers
    moving = ((*mover.box, *mover.velocity_px_per_s) for mover in movers)
    corners_px = np.array([(x + dt_s * u, y + dt_s * v) for x, y, _, _, u, v in moving], np.float32)
    for motion in motions:
        if motion.current_from_previous is not None:
            corners_px = transform(motion.current_from_previous, corners_px)
    return [
        Mover(mover.id, Box(x, y, *mover.box[2:]), mover.score, mover.velocity_px_per_s)
        for mover, (x, y) in zip(movers, corners_px.tolist(), strict=True)
    ]
