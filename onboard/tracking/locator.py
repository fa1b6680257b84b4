"""Turns a box in a frame into a place on the ground, and a place into a pixel."""

from dataclasses import dataclass
from math import radians

import numpy as np
from numpy.typing import ArrayLike

from onboard.geometry.frames import Floats, Mat3, Vec3, vec3
from onboard.geometry.ground import Ground
from onboard.geometry.lens import Lens
from onboard.geometry.pose import PoseHistory
from onboard.geometry.sight import MIN_SINKING, Refusal, cast
from onboard.tracking.flow_fit import FlowSample
from onboard.tracking.self_calibration import Calibration, SelfCalibration
from onboard.tracking.settings import MountSettings
from onboard.vision.frame import Box

__all__ = ["Calibration", "Fix", "FlowSample", "Locator", "Refusal"]


@dataclass(frozen=True, slots=True)
class Fix:
    """The middle of the subject's footprint, by one frame. Covariances are north and east, m²."""

    time_s: float
    position_ned_m: Vec3
    covariance: Floats  # What differs from frame to frame, and so averages out.
    lasting_covariance: Floats  # What does not: calibration, the ground, the subject's shape.
    aircraft_sigma_m: float = 1.5  # The aircraft's own position error, on each axis.
    slope: tuple[float, float] = (0.0, 0.0)  # Metres down for each metre north and east.
    raw_ned_m: Vec3 | None = None  # The same ray cast with the configuration's values alone.


class Locator:
    def __init__(self, lens: Lens, mount: MountSettings) -> None:
        self.lens = lens
        self.mount = mount
        self.position_sigma_m = 1.5
        self.reset()

    def reset(self) -> None:
        self._filter = SelfCalibration(self.mount)
        self.contradiction: str | None = None

    @property
    def calibration(self) -> Calibration:
        return self._filter.summary()

    def exposed_s(self, stamp_s: float) -> float:
        return stamp_s - self._filter.delay_s

    def calibrate(self, flow: FlowSample, poses: PoseHistory, ground: Ground) -> None:
        pass

    def _view(self, stamp_s: float, poses: PoseHistory) -> tuple[Lens, Vec3, Mat3] | None:
        pose = poses.at(self.exposed_s(stamp_s))
        carrier = pose and (pose.ned_from_gimbal if self.mount.gimbal else pose.ned_from_body)
        if pose is None or carrier is None:
            return None
        position = pose.position_ned_m + pose.ned_from_body @ self.mount.offset_m
        return self.lens.zoomed(pose.zoom), position, self._filter.corrected(carrier)

    def locate(self, box: Box, stamp_s: float, poses: PoseHistory, ground: Ground) -> Fix | Refusal:
        view = self._view(stamp_s, poses)
        if view is None:
            return Refusal("there is no pose for the time of the frame")
        lens, position, ned_from_cam = view
        hit = cast(position + vec3(0, 0, 0.8), ned_from_cam @ lens.rays_cam(box.centre)[0], ground)
        if isinstance(hit, Refusal):
            return hit
        effect = hit.sensitivity()
        quick = effect * (radians(0.4), radians(0.4), radians(0.4), 0.1)
        lasting = effect * (radians(1), radians(1), radians(2), 1)
        return Fix(
            self.exposed_s(stamp_s),
            hit.position_ned_m,
            quick @ quick.T,
            lasting @ lasting.T,
            self.position_sigma_m,
            hit.slope,
            hit.position_ned_m,
        )

    def locate_many(
        self, boxes: ArrayLike, stamp_s: float, poses: PoseHistory, ground: Ground
    ) -> Floats:
        boxes = np.reshape(boxes, (-1, 4))
        view = self._view(stamp_s, poses)
        if view is None:
            return np.full((len(boxes), 3), np.nan)
        lens, position, ned_from_cam = view
        rays = lens.rays_cam(boxes[:, :2] + boxes[:, 2:] / 2) @ ned_from_cam.T
        rays[rays[:, 2] < MIN_SINKING] = np.nan
        position = position + vec3(0, 0, 0.8)
        return position + ground.ranges_m(position, rays)[:, None] * rays

    def project(
        self, position_ned_m: Vec3, stamp_s: float, poses: PoseHistory
    ) -> tuple[float, float] | None:
        """Where the middle of the box of a subject standing there would be."""
        view = self._view(stamp_s, poses)
        if view is None:
            return None
        lens, position, ned_from_cam = view
        u, v = lens.pixels((position_ned_m - position - vec3(0, 0, 0.8)) @ ned_from_cam)[0].tolist()
        return None if np.isnan(u) else (u, v)
