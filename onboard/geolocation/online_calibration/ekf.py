"""Self-calibration: an error-state extended Kalman filter (EKF) on image motion and telemetry.

The picture carries the camera's attitude from frame to frame, as a gyro would (see Solà, Quaternion
kinematics for the error-state Kalman filter, 2017). `state_model` tabulates the state x. Once in
each `Window` of frames, the filter weighs two kinds of measurement:

    attitude   log(telemetry(x) · pictureᵀ) = 0    turns show the delay, the mount and the lens
    flow       seen − predicted(x, travel) = 0     parallax shows heading, pitch and the ground

    update     (δx, w) = argmin δxᵀP⁻¹δx + wᵀQ⁻¹w + Σ (innovation − H δx − H′w)² / R
    predict    x ← F (x + δx + w),  P ← F cov(δx + w) Fᵀ

The process noise w is solved for, so that `AdaptiveNoise` can measure Q as well as R. A state
that the window hardly shows takes only a share of its correction, and keeps its doubt (Brink,
Partial-update Schmidt-Kalman filter, Journal of Guidance, Control, and Dynamics 40(9), 2017).
"""

from dataclasses import dataclass
from functools import lru_cache
from math import cos, degrees, hypot, inf, sin, sqrt

import numpy as np
from numpy.typing import NDArray

from onboard.config.mount import MIN_DELAY_S, MountSettings
from onboard.geolocation.online_calibration.adaptive_noise import AdaptiveNoise, Rows, Solution
from onboard.geolocation.online_calibration.egomotion import Pair
from onboard.geolocation.online_calibration.state_model import (
    ATTITUDE,
    CLUTTER,
    DELAY,
    DEVIATION,
    GROUND,
    HEADING,
    LENS,
    MOUNT,
    READOUT,
    SIZE,
    SLOPE,
    TILT,
    VELOCITY,
    EkfSettings,
    Noise,
    attitude_jacobian,
)
from onboard.geolocation.online_calibration.window import GAINED, UNKNOWNS, Window
from onboard.geometry.frames import (
    MOUNT_FROM_CAM,
    Floats,
    Mat3,
    Vec3,
    clamp,
    euler_from_rotation,
    rotation_from_euler,
    rotation_from_vector,
    wrap_pi,
)
from onboard.geometry.lens import Lens

_DEFAULTS = EkfSettings()
_ERROR_AT_END = np.eye(SIZE, UNKNOWNS) + np.eye(SIZE, UNKNOWNS, SIZE)
_HIDDEN_BY_WAVES = np.r_[TILT.start : DEVIATION.stop, LENS, CLUTTER:SIZE]
_LEVEL = np.diag((1.0, 1.0, 0.0))  # Waves travel, but the water does not rise.
_TRENDING = np.r_[DELAY, LENS]
_WANDERS = np.isin(np.arange(SIZE), np.r_[TILT])
_OF_THE_WORLD = np.r_[TILT.start : DEVIATION.stop, VELOCITY.start : SIZE]
_kept_rotation = lru_cache(maxsize=4)(rotation_from_vector)  # A frame asks for the same few.


@dataclass(frozen=True, slots=True)
class Calibration:
    """The estimates in use, each with one standard deviation."""

    delay_s: float
    delay_sigma_s: float
    roll_deg: float
    pitch_deg: float
    yaw_deg: float
    roll_sigma_deg: float
    pitch_sigma_deg: float
    yaw_sigma_deg: float
    heading_bias_deg: float  # The true heading less the reported one.
    heading_bias_sigma_deg: float
    ground_offset_m: float  # Beneath the aircraft: how much lower than home, or the terrain file.
    ground_offset_sigma_m: float
    focal_scale: float = 1.0  # The true focal length over the configured one.
    readout_s: float = 0.0


class SelfCalibration:
    """The state and its covariance, and the camera and the ground that they imply."""

    def __init__(self, lens: Lens, mount: MountSettings, settings: EkfSettings = _DEFAULTS) -> None:
        self.settings, self.noise = settings, AdaptiveNoise()
        angles_rad = np.radians(mount.angles_deg).tolist()
        self._nominal_mount = rotation_from_euler(*angles_rad) @ MOUNT_FROM_CAM
        self.carrier_from_cam = self._nominal_mount
        self.lens = self._nominal_lens = lens
        self.lens_known = lens.model != "radtan" or any(lens.distortion)
        self._sigmas = settings.prior_sigmas(
            lens_known=self.lens_known, readout_known=mount.rolling_shutter_s > 0
        )
        self.state, self.covariance = np.zeros(SIZE), np.diag(self._sigmas**2)
        self.state[DELAY], self.state[READOUT] = mount.delay_s, mount.rolling_shutter_s
        self.corrections = np.zeros(SIZE)  # Their running sum, which is no motion of the subject's.
        self.ned_from_cam: Mat3 | None = None  # At the newest frame, while the picture carries it.
        self.anchor_ned_m: Vec3 | None = None
        self.heading_rad = 0.0  # The aircraft's, for the compass's deviation.
        self.surface_speed_mps = 0.0
        self._velocity_is_rough = False  # Then neither it nor the focal length is judged.
        self._aircraft_ned_m = np.zeros(3)
        self._trend = np.zeros(len(_TRENDING))

    @property
    def delay_s(self) -> float:
        return self.state.item(DELAY)

    @property
    def surface_moves(self) -> bool:
        """Whether the picture shows water, or anything else that is not still ground."""
        return self.surface_speed_mps > self.settings.moving_surface_mps

    @property
    def strain(self) -> float:
        """How near the errors found are to their bounds, which is 1."""
        state, settings = self.state.tolist(), self.settings
        excused = self.surface_moves or self._velocity_is_rough
        return max(
            hypot(*state[MOUNT]) / settings.max_mount_rad,
            abs(self._heading_bias_rad) / settings.max_heading_rad,
            hypot(*state[TILT]) / settings.max_tilt_rad,
            0 if excused else hypot(*state[VELOCITY]) / settings.max_velocity_mps,
            0 if self._velocity_is_rough else abs(state[LENS.start]) / settings.max_focal,
        )

    def summary(self) -> Calibration:
        state, sigmas = self.state.tolist(), np.sqrt(self.covariance.diagonal()).tolist()
        roll, pitch, yaw = euler_from_rotation(self.carrier_from_cam @ MOUNT_FROM_CAM.T)
        compass = slice(HEADING, DEVIATION.stop)
        by_compass = np.array((1, cos(self.heading_rad), sin(self.heading_rad)))
        by_plane = np.array((1, *self.from_anchor_m(self._aircraft_ned_m)[:2].tolist()))
        return Calibration(
            delay_s=state[DELAY],
            delay_sigma_s=sigmas[DELAY],
            roll_deg=degrees(roll),
            pitch_deg=degrees(pitch),
            yaw_deg=degrees(yaw),
            roll_sigma_deg=degrees(sigmas[MOUNT][0]),
            pitch_sigma_deg=degrees(sigmas[MOUNT][1]),
            yaw_sigma_deg=degrees(sigmas[MOUNT][2]),
            heading_bias_deg=degrees(self._heading_bias_rad),
            heading_bias_sigma_deg=degrees(
                sqrt(by_compass @ self.covariance[compass, compass] @ by_compass)
            ),
            ground_offset_m=self.ground_offset_m(self._aircraft_ned_m),
            ground_offset_sigma_m=sqrt(by_plane @ self.covariance[GROUND:, GROUND:] @ by_plane),
            focal_scale=1 + state[LENS.start],
            readout_s=state[READOUT],
        )

    def follow(self, aircraft_ned_m: Vec3, heading_rad: float) -> None:
        """The heading is followed with backlash: its noise would pass for deviation."""
        self._aircraft_ned_m = aircraft_ned_m
        slack_rad = self.settings.least_heading_change_rad
        behind_rad = clamp(wrap_pi(heading_rad - self.heading_rad), -slack_rad, slack_rad)
        self.heading_rad = heading_rad - behind_rad

    def corrected(self, ned_from_carrier: Mat3) -> Mat3:
        """The camera's attitude, going by the telemetry."""
        north_rad, east_rad = self.state[TILT].tolist()
        error = _kept_rotation(north_rad, east_rad, self._heading_bias_rad)
        return error.dot(ned_from_carrier).dot(self.carrier_from_cam)  # Quicker than @.

    def from_anchor_m(self, position_ned_m: Floats) -> Floats:
        anchor_m = self.anchor_ned_m
        return position_ned_m - (position_ned_m if anchor_m is None else anchor_m)

    def ground_offset_m(self, position_ned_m: Vec3) -> float:
        """How far the plane lies below the given surface here."""
        north_m, east_m, _ = self.from_anchor_m(position_ned_m).tolist()
        offset_m, per_north, per_east = self.state[GROUND:].tolist()
        return offset_m + per_north * north_m + per_east * east_m

    def relief_m2(self, distance_m: Floats | float) -> Floats | float:
        return self.noise.scales.item(Noise.RELIEF) * self.settings.relief_m2(distance_m)

    def expect_rough_velocity(self) -> None:
        self.settings, self._velocity_is_rough = self.settings.for_rough_velocity(), True

    def forget_world(self) -> None:
        """Keep only what belongs to the camera."""
        self.ned_from_cam = self.anchor_ned_m = None
        self._reset(_OF_THE_WORLD, 0.0, self._sigmas[_OF_THE_WORLD])

    def start(self, position_ned_m: Vec3, speed_mps: float) -> None:
        """Anchor the ground beneath the aircraft. In slow flight, it may yet prove to be water."""
        self.anchor_ned_m = position_ned_m
        if speed_mps < self.settings.slow_flight_mps:
            self.covariance[VELOCITY, VELOCITY] += _LEVEL * self.settings.surface_sigma_mps**2

    def doubt_delay(self, sigma_s: float) -> None:
        self.covariance[DELAY, DELAY] += sigma_s**2

    def take_delay(self, delay_s: float, sigma_s: float) -> None:
        """Move to a delay found elsewhere. What was learnt under the wrong one is in doubt."""
        self.covariance = np.diag(self._sigmas**2)
        self._reset(np.r_[DELAY], delay_s, sigma_s)

    def begin(self, ned_from_carrier: Mat3, rate_ned_radps: Vec3) -> None:
        """Take the attitude from the telemetry, as the start of a new run of frames."""
        self.ned_from_cam = self.corrected(ned_from_carrier)
        transition = np.eye(SIZE)
        carrier = self.ned_from_cam @ self.carrier_from_cam.T
        transition[ATTITUDE] = attitude_jacobian(carrier, self.heading_rad, rate_ned_radps)
        self.covariance = transition @ self.covariance @ transition.T
        self.covariance[ATTITUDE, ATTITUDE] += np.eye(3) * self.attitude_noise_rad2

    @property
    def attitude_noise_rad2(self) -> float:
        return self.noise.scales.item(Noise.ATTITUDE) * self.settings.attitude_sigma_rad**2

    @property
    def wander_rad2(self) -> float:
        """The mean variance that the telemetry's tilt has gained since the last window."""
        settings = self.settings
        nominal_rad2 = settings.tilt_sigma_rad**2 * settings.window_s / settings.tilt_lasts_s
        return self.noise.scales.item(Noise.TILT) * nominal_rad2

    def process_noise(self, dt_s: float, anchor_ned_m: Vec3) -> Floats:
        moved_m = 0.0 if self.surface_moves else hypot(*self.from_anchor_m(anchor_ned_m)[:2])
        return self.settings.process_noise(dt_s, moved_m, self._sigmas)

    def predict(self, dt_s: float, anchor_ned_m: Vec3) -> None:
        """Let time pass unmeasured, at the nominal noise, and move the anchor."""
        self.covariance += np.diag(self.process_noise(dt_s, anchor_ned_m).sum(axis=1))
        self._advance(np.zeros(SIZE), dt_s, anchor_ned_m)

    def update(
        self, window: Window, rows: Rows, anchor_ned_m: Vec3, speed_mps: float, pair: Pair
    ) -> Solution:
        """Weigh a window's rows, and move on to its end. The speed is the aircraft's."""
        scales, dt_s, shares = self.noise.scales, window.duration_s, window.shown.copy()
        solution = self.noise.solve(rows, self.covariance)
        correction = _ERROR_AT_END @ solution.mean
        covariance = _ERROR_AT_END @ solution.covariance @ _ERROR_AT_END.T
        velocity = (self.state + correction)[VELOCITY], covariance[VELOCITY, VELOCITY]
        self._judge_surface(*velocity, speed_mps, dt_s)
        if self.surface_moves:
            own = [Noise.TILT, Noise.HEADING, Noise.DELAY, Noise.GROUND, Noise.SLOPE, Noise.RELIEF]
            self.noise.scales[own] = scales[own]
            shares[_HIDDEN_BY_WAVES] = 0
            known = self.settings.wave_bias_rad**2 / self.covariance.diagonal()[MOUNT]
            shares[MOUNT] *= np.maximum(1 - known, 0)
            covariance[VELOCITY, VELOCITY] += _LEVEL * self.settings.surface_sigma_mps**2
        unmeasured = self.covariance + np.diag(1 / solution.weights[SIZE - UNKNOWNS :][:SIZE])
        covariance += np.outer(1 - shares, 1 - shares) * (unmeasured - covariance)
        correction *= shares
        if not self.surface_moves:
            self._invert_heights(correction, covariance, pair)
        self._trend += (correction[_TRENDING] - self._trend) / self.settings.trend_windows
        covariance[_TRENDING, _TRENDING] += (self.settings.trend_gain * self._trend) ** 2
        self.covariance = (covariance + covariance.T) / 2
        if not self.surface_moves:
            # This much only cancels the telemetry's own wander, which has moved the fixes too.
            self.corrections = self.corrections - _WANDERS * solution.mean[GAINED]
        self._advance(correction, dt_s, anchor_ned_m)
        return solution

    def update_ground(self, position_ned_m: Vec3, offset_m: float, sigma_m: float) -> None:
        """Weigh an outside estimate of the ground here.

        It comes again and again, and partly from the same pictures, so it adds only the information
        that this filter lacks. Where the two cannot both be right, this filter gives way: it has no
        second witness.
        """
        jacobian = np.zeros(SIZE)
        jacobian[GROUND], jacobian[SLOPE] = 1, self.from_anchor_m(position_ned_m)[:2]
        innovation_m = offset_m - float(jacobian @ self.state)
        own_m2 = float(jacobian @ self.covariance @ jacobian)
        curving_m = 0.0 if self.surface_moves else hypot(*jacobian[SLOPE])
        other_m2 = sigma_m**2 + float(self.settings.relief_m2(curving_m))
        unexplained_m2 = innovation_m**2 / self.settings.ground_gate - own_m2 - other_m2
        if unexplained_m2 > 0:
            self.covariance[GROUND, GROUND] += unexplained_m2
            own_m2 += unexplained_m2
        if own_m2 > other_m2:
            gain = self.covariance @ jacobian * ((1 - other_m2 / own_m2) / own_m2)
            self.covariance -= np.outer(gain, self.covariance @ jacobian)
            self._correct(gain * innovation_m)

    def _invert_heights(self, correction: Floats, covariance: Floats, pair: Pair) -> None:
        """Flow is linear in the inverse of the height, so a large step is restated, in place."""
        lower_m = correction[GROUND] + correction[SLOPE] @ pair.from_anchor_m[:2]
        growth = 1 / clamp(1 - lower_m * pair.plane[2], 0.5, 2)
        correction[GROUND:] *= growth
        covariance[GROUND:] *= growth**2
        covariance[:, GROUND:] *= growth**2

    def _judge_surface(
        self, velocity_mps: Vec3, covariance: Floats, speed_mps: float, dt_s: float
    ) -> None:
        """The doubt about the surface's velocity counts against a change of verdict."""
        settings, doubt_mps = self.settings, sqrt(covariance[:2, :2].trace())
        if not self.surface_moves:
            doubt_mps = -doubt_mps - settings.moving_surface_share * speed_mps
            doubt_mps = doubt_mps if speed_mps < settings.slow_flight_mps else -inf
        fading = min(dt_s / settings.moving_surface_lasts_s, 1)
        seen_mps = hypot(*velocity_mps[:2].tolist()) + doubt_mps
        self.surface_speed_mps = max(seen_mps, (1 - fading) * self.surface_speed_mps)

    @property
    def _heading_bias_rad(self) -> float:
        bias_rad, by_cos, by_sin = self.state[HEADING : DEVIATION.stop].tolist()
        return bias_rad + by_cos * cos(self.heading_rad) + by_sin * sin(self.heading_rad)

    def _reset(self, indices: NDArray[np.intp], value: float, sigmas: Floats | float) -> None:
        correction = np.zeros(SIZE)
        correction[indices] = value - self.state[indices]
        self._correct(correction)
        self.covariance[indices] = self.covariance[:, indices] = 0
        self.covariance[indices, indices] = sigmas**2

    def _advance(self, correction: Floats, dt_s: float, anchor_ned_m: Vec3) -> None:
        """Apply the transition F, with a correction that refers to the old anchor."""
        moved_m = self.from_anchor_m(anchor_ned_m)[:2]
        shift = np.eye(SIZE)
        shift[GROUND, SLOPE] = moved_m
        decay = self.settings.decay(dt_s, hypot(*moved_m.tolist()))
        if self.surface_moves:  # Water is level.
            shift[GROUND, SLOPE], decay[SLOPE] = 0, decay[VELOCITY.start]
        transition = decay[:, None] * shift
        self.covariance = transition @ self.covariance @ transition.T
        self.state, self.anchor_ned_m = transition @ self.state, anchor_ned_m
        self._correct(transition @ correction)

    def _correct(self, correction: Floats) -> None:
        """Within the bounds. The attitude's error is folded into the attitude."""
        settings, state = self.settings, self.state + correction
        values = state.tolist()
        state[MOUNT] /= max(hypot(*values[MOUNT]) / settings.max_mount_rad, 1)
        state[HEADING] = clamp(values[HEADING], -settings.max_heading_rad, settings.max_heading_rad)
        state[DELAY] = max(values[DELAY], MIN_DELAY_S)
        state[READOUT] = clamp(values[READOUT], 0, max(settings.max_readout_s, self.state[READOUT]))
        state[CLUTTER] = clamp(values[CLUTTER], 0, settings.max_clutter)
        state[SLOPE] /= max(hypot(*values[SLOPE]) / settings.max_slope, 1)
        focal = clamp(values[LENS.start], -settings.max_focal, settings.max_focal)
        barrel = clamp(values[LENS.start + 1], *settings.barrel_bounds)
        if self.lens_known:
            state[LENS] = 0
        else:
            state[LENS], self.lens = (focal, barrel), self._nominal_lens.adjusted(focal, barrel)
        if self.ned_from_cam is not None:
            self.ned_from_cam = rotation_from_vector(*values[ATTITUDE]) @ self.ned_from_cam
        state[ATTITUDE] = 0
        self.corrections = self.corrections + state - self.state
        self.state = state
        self.carrier_from_cam = rotation_from_vector(*state[MOUNT].tolist()) @ self._nominal_mount
