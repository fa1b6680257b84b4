"""Runs self-calibration on each frame's flow, and says when the picture contradicts the set-up."""

from dataclasses import dataclass, field
from math import cos, hypot, inf, isnan, sqrt

import numpy as np
from numba import njit

from onboard.config.mount import MAX_DELAY_S, MountSettings
from onboard.geolocation.kriging import Soundings
from onboard.geolocation.online_calibration.consistency import (
    TELEMETRY_LAG_S,
    MotionConsistencyCheck,
)
from onboard.geolocation.online_calibration.egomotion import (
    MIN_POINTS,
    FitSettings,
    FlowSample,
    Pair,
    fit_motion,
)
from onboard.geolocation.online_calibration.ekf import SelfCalibration
from onboard.geolocation.online_calibration.parallax import ParallaxSounder
from onboard.geolocation.online_calibration.state_model import (
    CLUTTER,
    DELAY,
    READOUT,
    SLOPE,
    VELOCITY,
    Noise,
)
from onboard.geolocation.online_calibration.timestamp_filter import FrameClock
from onboard.geolocation.online_calibration.window import DRIFT, Sample, Window
from onboard.geolocation.surface import Surface
from onboard.geometry.frames import (
    Floats,
    Mat3,
    Vec3,
    clamp,
    rotation_from_vector,
    vec3,
    vector_from_rotation,
)
from onboard.geometry.ground import Ground
from onboard.geometry.lens import Lens
from onboard.geometry.pose import Pose, PoseHistory


@dataclass(frozen=True, slots=True)
class CalibratorSettings:
    """Chosen by hand."""

    fit: FitSettings = field(default_factory=FitSettings)
    # Lower than this, the ground is no plane and its distance is unknown,
    min_height_m: float = 3.0
    low_speed_mps: float = 1.0  # so above this speed the flow there says nothing.
    max_interval_s: float = 0.35  # Between frames whose flow is used.
    farthest_anchor_heights: float = 1.5  # While there is no subject.
    anchor_speed_mps: float = 30.0  # From the aircraft. A stray fix must not throw it about.
    focus_lasts_s: float = 2.0
    delay_step_sigma_s: float = 0.03  # When the stamps break their line, or the search finds one.
    max_uncorrected_delay_s: float = 0.15
    late_slack_s: float = 0.02
    strain_on: float = 0.95  # Shares of the estimates' bounds.
    strain_off: float = 0.6
    least_blend: float = 0.08  # Of the telemetry's attitude into the picture's, in a frame.


def ned_from_carrier(pose: Pose | None, mount: MountSettings) -> Mat3 | None:
    if pose is None:
        return None
    return pose.ned_from_gimbal if mount.gimbal else pose.ned_from_body


def camera_ned_m(pose: Pose, mount: MountSettings) -> Vec3:
    if any(mount.offset_m):
        return pose.position_ned_m + pose.ned_from_body @ mount.offset_m
    return pose.position_ned_m


class Calibrator:
    """Feeds each frame's flow and pose to the filter, the consistency check and the parallax."""

    def __init__(
        self, lens: Lens, mount: MountSettings, settings: CalibratorSettings = CalibratorSettings()
    ) -> None:
        self.mount, self._settings = mount, settings
        self.estimate = SelfCalibration(lens, mount)
        self.clock, self.surface = FrameClock(), Surface()
        self.soundings: Soundings | None = None  # If the newest frame gave any.
        # At the newest frame, if it had flow: the telemetry's attitude, steadied by the picture's.
        self.ned_from_cam: Mat3 | None = None
        self.noise_rad = 0.0  # The part of its error that comes and goes within a second.
        self._consistency, self._sounder = MotionConsistencyCheck(), ParallaxSounder()
        self._strained = self._airborne = False
        self._given_height_m = inf  # Above the ground as it was given, uncorrected.
        self._pose: Pose | None = None
        self._focus: tuple[float, Vec3] | None = None
        self._window = self._new_window()
        self._pair: Pair | None = None
        self._rates_radps = np.full((2, 3), np.nan)
        self._mean_innovation_rad = np.zeros(3)
        self._drift_radps = 0.0
        self._carrier = np.zeros((3, 3))  # Its attitude, in steps: noise would pass for turning.

    @property
    def contradiction(self) -> str | None:
        settings, delay_s = self._settings, self.estimate.delay_s
        if delay_s > MAX_DELAY_S + settings.late_slack_s:
            return f"The picture is over {MAX_DELAY_S} s late. Lower the camera's delay or bit rate"
        if not self.mount.self_calibrate and (
            abs(delay_s - self.mount.delay_s) > settings.max_uncorrected_delay_s
        ):
            return "The camera's delay is not as configured. Correct mount.delay_s"
        if self._consistency.contradiction is None and self._strained:
            return "The camera points far from where it should. Check mount, compass and lens"
        return self._consistency.contradiction

    @property
    def rate_ned_radps(self) -> Vec3:
        """The camera's rate of turn at the newest frame, while `ned_from_cam` is known."""
        return self._rates_radps[1]

    def restart(self) -> None:
        """The autopilot's frame has jumped. Keep what belongs to the camera: mount and delay."""
        self.estimate.forget_world()
        self._consistency.add_attitude(0.0, None)
        self._window = self._new_window()
        self._pose = self._focus = self.ned_from_cam = None
        self.surface = Surface()

    def focus(self, time_s: float, position_ned_m: Vec3) -> None:
        """Where the ground matters most."""
        self._focus = time_s, position_ned_m

    def update_ground(self, reach_ned_m: Vec3, offset_m: float, sigma_m: float) -> None:
        """See `Geolocator.correct_ground`."""
        if self._pose is not None:
            place_m = self._pose.position_ned_m + reach_ned_m
            levelled_m = self.surface.lower_m(place_m)
            # That estimate takes its shape from the terrain file.
            sigma_m = hypot(sigma_m, levelled_m - self.surface.lower_m(self._pose.position_ned_m))
            self.estimate.update_ground(place_m, offset_m - levelled_m, sigma_m)

    def update(self, flow: FlowSample, poses: PoseHistory, ground: Ground) -> None:
        clock, estimate, settings = self.clock, self.estimate, self._settings
        self.soundings = None
        unbroken = flow.previous_stamp_s == clock.stamp_s and estimate.ned_from_cam is not None
        if jump_s := clock.tick(flow.previous_stamp_s, flow.stamp_s, flow.frames):
            # It may as well be frames that were lost uncounted.
            estimate.doubt_delay(clamp(jump_s / 2, settings.delay_step_sigma_s, MAX_DELAY_S / 2))
        reported_s = clock.steady_s - TELEMETRY_LAG_S
        reported = ned_from_carrier(poses.at(reported_s), self.mount)
        self._consistency.add_attitude(reported_s, reported)

        before, (pose, carrier) = self._pose, self._exposed(poses)
        if pose is None or carrier is None:
            self._break_run()
            return
        self._pose = pose
        estimate.follow(pose.position_ned_m, pose.yaw_rad)
        if estimate.anchor_ned_m is None:
            estimate.start(pose.position_ned_m, hypot(*pose.velocity_ned_mps))
        over_water = estimate.surface_moves and self.mount.self_calibrate
        self.surface.update(ground, pose.position_ned_m, over_water=over_water)
        turn_rad = None
        if before is not None and unbroken and 0 < clock.interval_s < settings.max_interval_s:
            turn_rad = self._measure(flow, before, pose, self.surface.of(ground))
        if turn_rad is None:
            self._break_run()
            gap_s = max(pose.time_s - before.time_s, 0.0) if before else 0.0
            estimate.predict(gap_s, self._anchor_ned_m(gap_s))
            self._begin(poses)
            return

        self._carry(turn_rad, pose, carrier)
        delay_s = self._consistency.better_delay_s(clock.steady_s, estimate.delay_s)
        if delay_s is not None:
            estimate.take_delay(delay_s, settings.delay_step_sigma_s)
        if delay_s is not None or not clock.settled:
            dt_s = self._window.duration_s
            estimate.predict(dt_s, self._anchor_ned_m(dt_s))
            self._begin(poses)
        elif self._window.full:
            self._end_window_steadily(poses, carrier)

    def _new_window(self) -> Window:
        return Window(self.estimate.settings, lens_known=self.estimate.lens_known)

    def _exposed(self, poses: PoseHistory) -> tuple[Pose | None, Mat3 | None]:
        pose = poses.at(self.clock.steady_s - self.estimate.delay_s)
        return pose, ned_from_carrier(pose, self.mount)

    def _break_run(self) -> None:
        self._end_window()
        self._consistency.add_turn(self.clock.steady_s, None)
        self.estimate.ned_from_cam = self.ned_from_cam = None
        self._rates_radps[:] = np.nan

    def _begin(self, poses: PoseHistory) -> None:
        """Start the picture's attitude from the telemetry's."""
        self._window, self._mean_innovation_rad = self._new_window(), np.zeros(3)
        self.estimate.ned_from_cam = self.ned_from_cam = None
        pose, carrier = self._exposed(poses)
        if carrier is not None:
            self._pose = pose
            self.estimate.begin(carrier, np.nan_to_num(self.rate_ned_radps))

    def _measure(self, flow: FlowSample, before: Pose, pose: Pose, ground: Ground) -> Vec3 | None:
        """The camera's turn between the frames, in the world's axes."""
        estimate, dt_s = self.estimate, self.clock.interval_s
        assert estimate.ned_from_cam is not None
        if (pair := self._paired(flow, before, pose, ground)) is None:
            return None
        motion = fit_motion(pair, self._rates_radps, self._window.cells, self._settings.fit)
        if motion is None:
            return None
        self._pair = pair
        turn_carrier = estimate.carrier_from_cam.dot(
            motion.free_turn_rad.dot(estimate.ned_from_cam)
        )
        self._consistency.add_turn(self.clock.steady_s, turn_carrier)
        told_m = pair.travel_m - estimate.state[VELOCITY] * dt_s
        # Flow that runs backward drives the estimated ground far down, which must not hide it.
        parallax = self._airborne * max(pair.plane.item(2), 1 / self._given_height_m)
        self._consistency.add_travel(motion.free_travel_m * parallax, told_m * parallax)
        return motion.turn_rad

    def _paired(self, flow: FlowSample, before: Pose, pose: Pose, ground: Ground) -> Pair | None:
        estimate, mount, count = self.estimate, self.mount, len(flow.previous_px)
        state, dt_s = estimate.state, self.clock.interval_s
        assert estimate.ned_from_cam is not None
        # Velocity, since a position drifts and jumps, and its steps are too short to difference.
        travel_m = ((before.velocity_ned_mps + pose.velocity_ned_mps) / 2 + state[VELOCITY]) * dt_s
        if any(mount.offset_m):
            travel_m += (pose.ned_from_body - before.ned_from_body) @ mount.offset_m
        camera_m = camera_ned_m(before, mount)
        north_m, east_m, down_m = camera_m.tolist()
        below_m = ground.down_m(north_m, east_m)
        if below_m is None or count < MIN_POINTS or pose.zoom != before.zoom or pose.zoom_doubt:
            return None
        height_m = below_m + estimate.ground_offset_m(camera_m) - down_m
        self._airborne = max(height_m, below_m - down_m) > self._settings.min_height_m
        if not self._airborne and hypot(*pose.velocity_ned_mps) > self._settings.low_speed_mps:
            return None
        height_m = max(height_m, self._settings.min_height_m)
        self._given_height_m = max(below_m - down_m, self._settings.min_height_m)
        lens = estimate.lens.zoomed(pose.zoom)
        pixels = np.concatenate((flow.previous_px, flow.current_px), dtype=np.float64)
        rays = lens.rays_cam(pixels).dot(estimate.ned_from_cam.T)
        ranges_m = ground.ranges_m(vec3(north_m, east_m, below_m - height_m), rays[:count])
        fall_north, fall_east = (state[SLOPE] + ground.slope(north_m, east_m)).tolist()
        inverse_ranges = _inverse_ranges(rays, ranges_m, state, estimate.ned_from_cam, height_m)
        return Pair(
            rays=rays,
            places=pixels / (lens.width, lens.height),
            inverse_ranges=inverse_ranges,
            ned_from_cam=estimate.ned_from_cam,
            plane=vec3(-fall_north / height_m, -fall_east / height_m, 1 / height_m),
            from_anchor_m=estimate.from_anchor_m(camera_m),
            travel_m=travel_m,
            dt_s=dt_s,
            readout_s=state.item(READOUT),
            width_rad=lens.width / lens.fx,
        )

    def _carry(self, turn_rad: Vec3, pose: Pose, carrier: Mat3) -> None:
        """Turn the picture's attitude on, and blend the telemetry's into it for the fixes."""
        estimate, dt_s = self.estimate, self.clock.interval_s
        assert estimate.ned_from_cam is not None
        picture = rotation_from_vector(*turn_rad.tolist()).dot(estimate.ned_from_cam)
        innovation_rad = vector_from_rotation(estimate.corrected(carrier).dot(picture.T))
        carried = picture.dot(estimate.carrier_from_cam.T)
        if np.vdot(self._carrier, carried) < 1 + 2 * cos(estimate.settings.least_turn_rad):
            self._carrier = carried
        self._window.add(
            Sample(
                dt_s=dt_s,
                turn_rad=turn_rad,
                innovation_rad=innovation_rad,
                ned_from_carrier=self._carrier,
                heading_rad=estimate.heading_rad,
                velocity_mps=pose.velocity_ned_mps,
                rate_radps=self.rate_ned_radps.copy(),
            )
        )
        # A complementary filter. This gain minimises the lag behind a drift plus the noise let in.
        late_rad2 = estimate.covariance.item(DELAY, DELAY) * (hypot(*turn_rad.tolist()) / dt_s) ** 2
        noise_rad2, drift_rad = estimate.attitude_noise_rad2, self._drift_radps * dt_s
        gain = (4 * drift_rad**2 / (noise_rad2 + late_rad2)) ** (1 / 3)
        gain = clamp(gain, self._settings.least_blend, 1.0)
        self._mean_innovation_rad += gain * (innovation_rad - self._mean_innovation_rad)
        self.noise_rad = sqrt(noise_rad2 * gain + late_rad2 + estimate.wander_rad2)
        estimate.ned_from_cam = picture
        self.ned_from_cam = rotation_from_vector(*self._mean_innovation_rad.tolist()).dot(picture)

    def _end_window(self) -> None:
        estimate, settings, pair, pose = self.estimate, self._settings, self._pair, self._pose
        window, self._window = self._window, self._new_window()
        if pair is None or pose is None or not window.samples:
            return
        dt_s, anchor_m = window.duration_s, self._anchor_ned_m(window.duration_s)
        if len(window.samples) < estimate.settings.least_window_frames:
            estimate.predict(dt_s, anchor_m)
            return
        travel_m = pair.travel_m * (dt_s / pair.dt_s)
        pair = pair._replace(from_anchor_m=pair.from_anchor_m - travel_m / 2)
        rows, depths = window.rows(
            pair,
            estimate.process_noise(dt_s, anchor_m),
            clutter=estimate.state.item(CLUTTER),
            shake=estimate.noise.scales.item(Noise.ROW),
            airborne=self._airborne,
            water=estimate.surface_moves,
        )
        soundings = None
        if window.moving and self._sounder.due(dt_s, hypot(*travel_m) * pair.plane[2]):
            soundings = self._sounder.sound(
                rows,
                depths,
                estimate.noise,
                estimate.covariance,
                camera_ned_m=camera_ned_m(pose, self.mount) - travel_m / 2,
                height_m=1 / pair.plane[2],
                time_s=pose.time_s - dt_s / 2,
            )
        speed_mps = hypot(*pose.velocity_ned_mps.tolist()) if self._airborne else inf
        solution = estimate.update(window, rows, anchor_m, speed_mps, pair)
        self.soundings = None if estimate.surface_moves else soundings
        drift_radps = hypot(*solution.mean[DRIFT].tolist()) / dt_s / sqrt(3)
        self._drift_radps += (drift_radps - self._drift_radps) / 3
        bound = settings.strain_off if self._strained else settings.strain_on
        self._strained = estimate.strain > bound

    def _end_window_steadily(self, poses: PoseHistory, carrier: Mat3) -> None:
        """The steadied attitude turns by the correction alone, and takes in no new noise."""
        estimate, delay_s = self.estimate, self.estimate.delay_s
        assert self.ned_from_cam is not None
        steadying = self.ned_from_cam @ estimate.corrected(carrier).T
        self._end_window()
        assert estimate.ned_from_cam is not None
        earlier = rotation_from_vector(*(self.rate_ned_radps * (delay_s - estimate.delay_s)))
        self.ned_from_cam = steadied = earlier @ steadying @ estimate.corrected(carrier)
        self._mean_innovation_rad = vector_from_rotation(steadied @ estimate.ned_from_cam.T)
        self._pose = self._exposed(poses)[0] or self._pose

    def _anchor_ned_m(self, dt_s: float) -> Vec3:
        """Where the anchor is to be after this long."""
        assert self._pose is not None
        wanted_m = self._focus_ned_m()
        step_m = self.estimate.from_anchor_m(wanted_m)
        most_m = (self._settings.anchor_speed_mps + hypot(*self._pose.velocity_ned_mps)) * dt_s
        return wanted_m - step_m * max(1 - most_m / max(hypot(*step_m[:2]), 1e-9), 0)

    def _focus_ned_m(self) -> Vec3:
        """At the subject, or else toward where the middle of the picture meets the ground."""
        settings, pose, pair = self._settings, self._pose, self._pair
        assert pose is not None
        if pair is None:
            return pose.position_ned_m
        if self._focus and pose.time_s - self._focus[0] < settings.focus_lasts_s:
            return self._focus[1]
        axis = pair.ned_from_cam[:, 2]
        heights = 1 / max(axis.item(2), 1 / settings.farthest_anchor_heights)
        return pose.position_ned_m + axis * (heights / pair.plane[2])


@njit(cache=True, nogil=True, error_model="numpy")
def _inverse_ranges(
    rays: Floats, ranges_m: Floats, state: Floats, ned_from_cam: Mat3, height_m: float
) -> Floats:
    """From the ranges to the given ground, with the state's slope and clutter. 0 for the sky."""
    inverse_ranges = np.empty(len(ranges_m))
    for i, range_m in enumerate(ranges_m):
        inverse = rays[i, 2] / height_m if isnan(range_m) else 1 / range_m
        for j in range(2):
            rise = state[CLUTTER] * ned_from_cam[j, 2] - state[SLOPE.start + j]
            inverse += rays[i, j] * rise / height_m
        inverse_ranges[i] = inverse if inverse > 0 else 0.0
    return inverse_ranges
