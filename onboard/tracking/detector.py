"""Finds and numbers everything that moves."""

from collections.abc import Sequence

import cv2
import numpy as np

from onboard.tracking.mover import Mover
from onboard.tracking.pool import Pool
from onboard.vision.camera_motion import CameraMotion, CameraMotionEstimator
from onboard.vision.frame import Box, Image
from onboard.vision.homography import transform
from onboard.vision.mixture import PER_SIGMA, Mixture, MixtureSettings

__all__ = ["MotionDetector", "Mover", "warm_up"]


class MotionDetector:
    def __init__(self, fixed_camera: bool = False) -> None:
        self._estimator = CameraMotionEstimator()
        self._pool = Pool()
        self._mixture: Mixture | None = None
        self._time_s = 0.0

    def update(self, image: Image, time_s: float | None = None) -> list[Mover]:
        time_s = self._time_s + 1 / 30 if time_s is None else time_s
        return self.step([self._estimator.update(image)], time_s)

    def step(self, motions: Sequence[CameraMotion], time_s: float) -> list[Mover]:
        dt_s, self._time_s = min(max(time_s - self._time_s, 0.01), 0.5), time_s
        picture = motions[-1].picture
        assert picture is not None
        picture = picture[:, : picture.shape[1] // 16 * 16]
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        height, width = picture.shape[:2]
        scale = motions[-1].size[1] / height
        forward = np.eye(3)
        for motion in motions:
            if motion.current_from_previous is not None:
                forward = motion.current_from_previous @ forward
        forward = np.diag([1, 1, scale]) @ forward @ np.diag([scale, scale, 1])
        cells = np.mgrid[7.5 : height + 8 : 16, 7.5:width:16][::-1].transpose(1, 2, 0)
        back = cv2.perspectiveTransform(cells, np.linalg.inv(forward)) - cells
        if self._mixture is None:
            self._mixture = Mixture(height, width, MixtureSettings(2, 0.7, 0.6, 3))
        planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb).transpose(2, 0, 1).copy()
        held = np.zeros((height, width), np.uint8)
        flow = np.ascontiguousarray(back, np.float32)
        self._mixture.update(planes, dt_s, gain=1, noise=4, held=held, back_flow=flow)
        mask = (cv2.blur(self._mixture.distance, (3, 3)) > 4 * PER_SIGMA).view(np.uint8)
        stats = cv2.connectedComponentsWithStats(mask)[2][1:]
        self._pool.predict(lambda points: transform(forward, points.astype(np.float32)), dt_s)
        self._pool.update(stats[stats[:, 4] > 12, :4].astype(float))
        return [
            Mover(
                int(t["id"]),
                Box(*(scale * np.r_[t["centre"] - t["size"] / 2, t["size"]]).tolist()),
                float(1 - 1 / t["hits"]),
                tuple((scale * t["velocity"]).tolist()),
            )
            for t in self._pool.tracks
            if t["id"] and t["unseen_s"] == 0
        ]


def warm_up() -> None:
    """Load or compile the kernels, so that the first real frame does not wait for them."""
    detector = MotionDetector()
    texture = np.random.default_rng(0).integers(0, 256, (90, 160), np.uint8)
    for _ in range(2):
        detector.update(texture)
