"""Turns a box in a frame into a place on the ground, and a place into a pixel."""

from dataclasses import dataclass
from math import dist, hypot, isnan, radians, sqrt

import numpy as np
from numpy.typing import ArrayLike

from onboard.config.mount import MountSettings
from onboard.geolocation.error_budget import ErrorBudget, Steadiness
from onboard.geolocation.fix import Bearing, Fix, Sides, View
from onboard.geolocation.kriging import Soundings
from onboard.geolocation.online_calibration.egomotion import FlowSample
from onboard.geolocation.online_calibration.ekf import Calibration, SelfCalibration
from onboard.geolocation.online_calibration.runner import Calibrator, camera_ned_m, ned_from_carrier
from onboard.geolocation.online_calibration.state_model import DELAY, READOUT, SLOPE
from onboard.geolocation.shifts import Shifts
from onboard.geometry.frames import (
    Floats,
    Mat3,
    Vec3,
    clamp,
    rotation_from_vector,
    vec3,
    vector_from_rotation,
)
from onboard.geometry.geodesy import Origin
from onboard.geometry.ground import Ground, Terrain
from onboard.geometry.lens import Lens
from onboard.geometry.pose import Pose, PoseHistory
from onboard.geometry.sight import (
    MIN_SINKING,
    USUAL_HEIGHT_M,
    Hit,
    Refusal,
    box_pixels,
    cast,
    standing_height_m,
)
from onboard.vision.image import Box

__all__ = ["Calibration", "Fix", "FlowSample", "Geolocator", "Refusal"]


@dataclass(frozen=True, slots=True)
class FixSettings:
    """Chosen by hand."""

    rate_base_s: float = 0.1  # The telemetry's rate of turn is taken over this long.
    height_frames: int = 4  # The subject's height is averaged over so many.
    least_closing: float = 0.5  # A slope never more than doubles a range.
    max_delay_sigma_s: float = 0.2  # While the picture cannot lessen it. The prior's is less.
    max_zoom_error_rad: float = radians(1.5)  # A bound, and not a deviation.


NO_POSE = Refusal("there is no attitude, position or gimbal angle for the time of the frame")
NO_DELAY = Refusal("the video has stalled, and shows no ground by which to measure its delay again")
NO_ZOOM = Refusal("the camera's zoom is changing or unknown")


class Geolocator:
    """Maps boxes to the ground and back, through the calibrated camera.

    Call `calibrate` for every frame, before `locate` for the same one.
    """

    def __init__(
        self, lens: Lens, mount: MountSettings, settings: FixSettings = FixSettings()
    ) -> None:
        self.lens, self.mount, self._settings = lens, mount, settings
        self.accuracy_m = 0.0  # The receiver's, as one deviation on each axis; 0 if it gives none.
        self._calibrator = Calibrator(lens, mount)
        self._configured = SelfCalibration(lens, mount)
        self._estimate = self._calibrator.estimate if mount.self_calibrate else self._configured
        self._height_m = USUAL_HEIGHT_M  # The subject's.
        self._budget, self._shifts = ErrorBudget(self._estimate), Shifts()

    @property
    def calibration(self) -> Calibration:
        return self._estimate.summary()

    @property
    def carrier_from_cam(self) -> Mat3:
        """The mount, as calibrated so far."""
        return self._estimate.carrier_from_cam

    @property
    def contradiction(self) -> str | None:
        return self._calibrator.contradiction

    @property
    def position_sigma_m(self) -> float:
        """The aircraft's own error, on each axis."""
        return self._budget.position_sigma_m(self.accuracy_m)

    def expect_rough_velocity(self) -> None:
        """For telemetry whose velocity is only the change in its rounded positions."""
        self._calibrator.estimate.expect_rough_velocity()

    def reset(self) -> None:
        """After a jump in the autopilot's position or heading. The mount and the delay are kept."""
        self._calibrator.restart()
        self._shifts.restart()

    def exposed_s(self, stamp_s: float) -> float:
        """When the frame's middle row was exposed."""
        return self._calibrator.clock.steadied(stamp_s) - self._estimate.delay_s

    def calibrate(self, flow: FlowSample, poses: PoseHistory, ground: Ground) -> Soundings | None:
        """Now and then, returns what the picture has shown of the ground."""
        self._calibrator.update(flow, poses, ground)
        return self._calibrator.soundings

    def correct_ground(self, reach_ned_m: Vec3, offset_m: float, sigma_m: float) -> None:
        """At this reach from the aircraft, the ground lies so far below the given one."""
        self._calibrator.update_ground(reach_ned_m, offset_m, sigma_m)

    def ned_from_cam(self, pose: Pose) -> Mat3 | None:
        """The camera's calibrated attitude in this pose. None if it lacks the gimbal's."""
        carrier = ned_from_carrier(pose, self.mount)
        return None if carrier is None else self._estimate.corrected(carrier)

    def view(self, stamp_s: float, poses: PoseHistory, row_px: float | None = None) -> View | None:
        """The best estimate of the camera, for this row or else the middle one."""
        late_s, calibrator = self._lateness_s(row_px), self._calibrator
        steadied = None
        if self.mount.self_calibrate and stamp_s == calibrator.clock.stamp_s:
            steadied = calibrator.ned_from_cam
        if steadied is not None and late_s:
            turn = rotation_from_vector(*(calibrator.rate_ned_radps * late_s).tolist())
            steadied = turn.dot(steadied)
        return self._view_at(self._estimate, self.exposed_s(stamp_s) + late_s, poses, steadied)

    def locate(self, box: Box, stamp_s: float, poses: PoseHistory, ground: Ground) -> Fix | Refusal:
        v = box.centre[1]
        view = self.view(stamp_s, poses, v)
        if view is None:
            return NO_POSE
        blind = self._calibrator.ned_from_cam is None
        if blind and self._delay_sigma_s > self._settings.max_delay_sigma_s:
            return NO_DELAY
        rays_cam = view.lens.rays_cam(box_pixels(*box))
        zoom_rad = view.pose.zoom_doubt * hypot(*rays_cam[0, :2].tolist())  # None at the centre.
        if zoom_rad > self._settings.max_zoom_error_rad:
            return NO_ZOOM
        rays_ned, surface = rays_cam.dot(view.ned_from_cam.T), self._calibrator.surface
        hit = self._footprint(view.position_ned_m, rays_ned, surface.of(ground))
        if isinstance(hit, Refusal):
            return hit
        size_rad = sqrt(box.w * box.h) / view.lens.fx * rays_cam.item(0, 2)
        levelled_m = surface.lower_m(hit.position_ned_m)
        errors = self._budget.of_fix(
            hit, view, self._steadiness(view, poses), size_rad, zoom_rad, levelled_m
        )
        # The level of the subject's middle, which the autopilot moves when it moves home.
        level_m = (ground.home_down_m if ground.terrain is None else 0.0) - self._height_m / 2
        corrections = self._estimate.corrections
        shifted_m = self._shifts.add(
            view.pose, corrections, level_m, levelled_m, errors.jacobian, surface.is_water
        )
        self._calibrator.focus(view.pose.time_s, hit.position_ned_m)
        return Fix(
            view.pose.time_s,
            hit.position_ned_m,
            errors.quick_m2,
            errors.lasting_m2,
            self.position_sigma_m,
            hit.slope,
            self._raw_ned_m(box, stamp_s + self._lateness_s(v), poses, ground),
            shifted_m,
            -corrections.item(DELAY),
            hit.range_m,
            hit.ray_ned,
            self._size_m(box, rays_cam, hit.range_m),
        )

    def bearing(self, box: Box, stamp_s: float, poses: PoseHistory) -> Bearing | None:
        """For a box that has no place on the ground. None without a pose, or beyond the lens."""
        view = self.view(stamp_s, poses, box.centre[1])
        if view is None:
            return None
        ray_ned, top, bottom = view.lens.rays_cam(box_pixels(*box)[:3]) @ view.ned_from_cam.T
        if not (height_rad := hypot(*(top - bottom))) > 0:
            return None
        time_s, sigma_m, turn_rad2 = (
            view.pose.time_s,
            self.position_sigma_m,
            self._budget.of_turn(view),
        )
        return Bearing(time_s, view.position_ned_m, ray_ned, height_rad, turn_rad2, sigma_m)

    def locate_many(self, boxes: ArrayLike, view: View, ground: Ground) -> Floats:
        """Footprints, (N, 3), of (N, 4) boxes of things of the usual height; NaN where refused."""
        boxes = np.reshape(boxes, (-1, 4))
        rays = view.lens.rays_cam(boxes[:, :2] + boxes[:, 2:] / 2) @ view.ned_from_cam.T
        rays[rays[:, 2] < MIN_SINKING] = np.nan
        offset_m, slope = (
            self._estimate.ground_offset_m(view.position_ned_m),
            self._estimate.state[SLOPE],
        )
        start_m = view.position_ned_m + vec3(0, 0, USUAL_HEIGHT_M / 2 - offset_m)
        ranges_m = self._calibrator.surface.of(ground).ranges_m(start_m, rays)
        ranges_m /= np.maximum(1 - rays[:, :2] @ slope / rays[:, 2], self._settings.least_closing)
        return view.position_ned_m + ranges_m[:, None] * rays + vec3(0, 0, USUAL_HEIGHT_M / 2)

    def radii_m(self, places_ned_m: Floats, view: View) -> list[float]:
        """The 95% radius on the map of each of `locate_many`'s footprints."""
        return self._budget.radii_m(places_ned_m, view, self.position_sigma_m)

    def project(
        self, position_ned_m: Vec3, stamp_s: float, poses: PoseHistory
    ) -> tuple[float, float] | None:
        """Where the centre of the subject's box would be if it stood here, in the frame or not."""
        middle_m = position_ned_m - vec3(0, 0, self._height_m / 2)
        row_px = None
        for _ in range(2 if self._estimate.state[READOUT] else 1):
            view = self.view(stamp_s, poses, row_px)
            if view is None:
                return None
            ray_cam = (middle_m - view.position_ned_m) @ view.ned_from_cam
            u, v = view.lens.pixels(ray_cam)[0].tolist()
            if isnan(u):
                return None
            row_px = v
        return u, v

    @property
    def _delay_sigma_s(self) -> float:
        return sqrt(self._calibrator.estimate.covariance.item(DELAY, DELAY))

    def _lateness_s(self, row_px: float | None) -> float:
        if row_px is None:
            return 0.0
        return (clamp(row_px / self.lens.height, 0, 1) - 0.5) * self._estimate.state.item(READOUT)

    def _view_at(
        self,
        estimate: SelfCalibration,
        time_s: float,
        poses: PoseHistory,
        steadied: Mat3 | None = None,
    ) -> View | None:
        """Without a `steadied` attitude, the telemetry's serves."""
        pose = poses.at(time_s)
        carrier = ned_from_carrier(pose, self.mount)
        if pose is None or carrier is None:
            return None
        lens, position_m = estimate.lens.zoomed(pose.zoom), camera_ned_m(pose, self.mount)
        ned_from_cam = estimate.corrected(carrier) if steadied is None else steadied
        return View(lens, position_m, ned_from_cam, pose, steadied is not None)

    def _footprint(self, camera_m: Vec3, rays_ned: Floats, ground: Ground) -> Hit | Refusal:
        settings, state = self._settings, self._estimate.state
        start_m = camera_m - vec3(0, 0, self._estimate.ground_offset_m(camera_m))
        beyond = cast(start_m, rays_ned[0], ground)
        if isinstance(beyond, Refusal):
            return beyond
        self._height_m += (
            standing_height_m(rays_ned, beyond.range_m) - self._height_m
        ) / settings.height_frames
        fall = float(state[SLOPE] @ rays_ned[0, :2])
        lower_m = (fall * beyond.range_m - self._height_m / 2) / max(
            1 - fall / rays_ned[0, 2], settings.least_closing
        )
        hit = cast(start_m - vec3(0, 0, lower_m), rays_ned[0], ground)
        if isinstance(hit, Refusal):
            return hit
        middle_m = camera_m + hit.range_m * hit.ray_ned
        slope = hit.slope[0] + float(state[SLOPE][0]), hit.slope[1] + float(state[SLOPE][1])
        return Hit(middle_m + vec3(0, 0, self._height_m / 2), hit.ray_ned, hit.range_m, slope)

    def _size_m(self, box: Box, rays_cam: Floats, range_m: float) -> Sides | None:
        """None if the picture's edge may cut the box, or on water, which has no slope to show."""
        _, top, bottom, left, right = rays_cam.tolist()
        size_m = range_m * dist(left, right), range_m * dist(top, bottom)
        room_px = box.x, box.y, self.lens.width - box.x - box.w, self.lens.height - box.y - box.h
        telling = size_m[0] * size_m[1] > 0 and min(room_px) > max(box.w, box.h) / 2
        return size_m if telling and not self._calibrator.estimate.surface_moves else None

    def _raw_ned_m(
        self, box: Box, stamp_s: float, poses: PoseHistory, ground: Ground
    ) -> Vec3 | None:
        view = self._view_at(self._configured, stamp_s - self.mount.delay_s, poses)
        if view is None:
            return None
        start_m = view.position_ned_m + vec3(0, 0, self._height_m / 2)
        hit = cast(start_m, view.ned_from_cam @ view.lens.rays_cam(box.centre)[0], ground)
        return None if isinstance(hit, Refusal) else hit.position_ned_m

    def _steadiness(self, view: View, poses: PoseHistory) -> Steadiness:
        calibrator, estimate, base_s = self._calibrator, self._estimate, self._settings.rate_base_s
        if view.steadied:
            return Steadiness(calibrator.rate_ned_radps, calibrator.noise_rad)
        earlier = self._view_at(estimate, view.pose.time_s - base_s, poses) or view
        rate_radps = vector_from_rotation(view.ned_from_cam @ earlier.ned_from_cam.T) / base_s
        # A wrong delay swings the fixes. With self-calibration off, the picture still says how far.
        mistimed_s = hypot(calibrator.estimate.delay_s - estimate.delay_s, self._delay_sigma_s)
        return Steadiness(rate_radps, mistimed_s=mistimed_s)


def warm_up() -> None:
    """Load or compile the kernels, so that the first real frame does not wait for them."""
    geolocator, poses = (
        Geolocator(Lens.from_fov(64, 64, 60), MountSettings(pitch_deg=-45)),
        PoseHistory(),
    )
    for time_s in (0.0, 0.2):
        poses.add_attitude(time_s, 0, 0, 0)
        poses.add_position(time_s, vec3(0, 0, -20), vec3(0, 0, 0))
    points, box = np.random.default_rng(0).uniform(0, 64, (20, 2)), Box(30, 30, 4, 4)
    for previous_s, stamp_s in ((0.05, 0.1), (0.1, 0.15)):
        geolocator.calibrate(
            FlowSample.thinned(previous_s, stamp_s, points, points).clear_of(box, 64),
            poses,
            Ground(),
        )
    geolocator.locate(box, 0.15, poses, Ground())
    geolocator.project(vec3(30, 0, 0), 0.15, poses)
    hills = Ground(Origin(0, 0, 0), 0, Terrain.from_grid(np.zeros((2, 2)), -0.5, -0.5, 1))
    cast(vec3(0, 0, -20), vec3(0, 0, 1), hills)
