"""The calibration filter's state, its prior and its process model.

    State       Size  Unit  Meaning                                           Process
    ATTITUDE    3     rad   Error of the attitude that the picture carries    Random walk
    MOUNT       3     rad   Camera from its nominal mount, in carrier axes    Random walk
    TILT        2     rad   True less reported tilt, about north and east     Gauss-Markov
    HEADING     1     rad   True less reported heading                        Random walk
    DEVIATION   2     rad   More of it, by cos and sin of the heading         Constant
    DELAY       1     s     A frame's stamp less its middle row's exposure    Random walk
    READOUT     1     s     From the top row to the bottom one                Constant
    LENS        2           Focal length and barrel, as in `Lens.adjusted`    Random walk
    VELOCITY    3     m/s   Velocity over the surface less the reported one   Gauss-Markov
    CLUTTER     1           See below                                         Random walk
    GROUND      1     m     The ground below the given surface, at an anchor  Random walk
    SLOPE       2           Its fall to the north and to the east             Gauss-Markov

The carrier is what the camera is fixed to: the airframe, or the gimbal's head. The anchor moves
with the subject, so the ground is the tangent plane where it matters.

The flatter a ray, the more trees it passes, and a patch of the picture blends them with the ground.
So a wood seems to rise away from the camera, whichever way that looks. CLUTTER is that rise. A
real slope differs in that it brings the ground up as the aircraft flies on.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from math import cos, exp, radians, sin

import numpy as np
from numba import njit

from onboard.geometry.frames import Floats, Mat3, Vec3

ATTITUDE, MOUNT, TILT, HEADING, DEVIATION = slice(0, 3), slice(3, 6), slice(6, 8), 8, slice(9, 11)
DELAY, READOUT, LENS, VELOCITY = 11, 12, slice(13, 15), slice(15, 18)
CLUTTER, GROUND, SLOPE, SIZE = 18, 19, slice(20, 22), 22


class Noise(IntEnum):
    """The variance components. Each but the first has a scale that is estimated in flight."""

    FIXED = 0
    POINT = 1  # Of one point's flow.
    ROW = 2  # What a band of rows shares: vibration, through a rolling shutter.
    RELIEF = 3  # The ground's departure from a plane.
    ATTITUDE = 4  # The telemetry's, from sample to sample.
    DRIFT = 5  # From here on, process noise. This is the picture's attitude's.
    TILT = 6
    HEADING = 7
    DELAY = 8
    VELOCITY = 9
    GROUND = 10
    SLOPE = 11
    SWING = 12  # Of the heading as the aircraft tilts, until the autopilot has found its own.


@dataclass(frozen=True, slots=True)
class EkfSettings:
    """Chosen by hand for a hobby-grade aircraft. Noises are only where their estimates start.

    Sigmas are standard deviations. A walk is one over a second, or over a metre for the land.
    """

    window_s: float = 0.4  # Vibration cancels within a window, while parallax adds up.
    least_window_frames: int = 3
    mount_sigma_rad: float = radians(2.2)
    mount_walk_rad: float = radians(0.01)
    tilt_sigma_rad: float = radians(0.6)
    tilt_lasts_s: float = 8.0
    heading_sigma_rad: float = radians(3)
    heading_walk_rad: float = radians(0.15)
    swing_share: float = 1.0  # Of the change in tilt.
    deviation_sigma_rad: float = radians(2.5)  # A compass's semicircular deviation.
    delay_sigma_s: float = 0.12
    delay_walk_s: float = 0.002
    readout_sigma_s: float = 0.015  # If the configuration gives none,
    stated_readout_sigma_s: float = 0.003  # and if it does.
    lens_sigmas: tuple[float, float] = 0.08, 0.1  # Of a lens known only by its field of view.
    lens_walk_share: float = 0.02  # Of those.
    # A calibrated lens is believed: the flow's small biases would wear its focal length down.
    calibrated_lens_sigma: float = 1e-4
    velocity_sigma_mps: float = 0.06
    surface_sigma_mps: float = 0.6  # Of a surface that may be water.
    wave_sigma_mps: float = 1.0  # Of one band of it against the rest.
    wave_bias_rad: float = radians(1.0)  # Water shows the mount no better than this.
    velocity_lasts_s: float = 3.0
    ground_sigma_m: float = 2.0  # Mostly the altimeter's error.
    altimeter_walk_m: float = 0.25
    ground_walk_m: float = 0.06
    slope_sigma: float = 0.05
    slope_walk: float = 0.012
    slope_lasts_m: float = 150.0
    clutter_sigma: float = 0.04
    clutter_walk: float = 0.002
    max_clutter: float = 0.25
    roughness_m: float = 0.25  # The relief at the anchor,
    curvature_per_m: float = 0.005  # and away from it.
    # Window after window shows the same relief, so it does not average out. Its
    # variance is counted so many times more.
    relief_repeats: float = 4.0
    drift_radps: float = radians(0.15)  # Of the picture's attitude,
    drift_share: float = 0.1  # with this share of the parallax, which can pass for a turn,
    turn_share: float = 0.01  # and this of the turn.
    point_sigma_widths: float = 2e-4  # Of the picture.
    # Of the flow: what sums over cells miss, in a lens that spans a radian and more in a longer
    # one; and what a lens known only by its field of view adds.
    misfit_share: float = 0.016
    rough_lens_misfit_share: float = 0.035
    row_sigma_widths: float = 6e-4
    attitude_sigma_rad: float = radians(0.2)
    timing_sigma_s: float = 0.008  # Of a frame against its attitude.
    # Corrections of the delay and the lens that keep one sign over so many windows are more than
    # noise. This many times their mean is added to those states' doubt.
    trend_windows: int = 5
    trend_gain: float = 2.0
    # Below these, noise in a Jacobian would pass for information.
    least_speed_mps: float = 0.6
    least_acceleration_mps2: float = 0.5
    least_heading_change_rad: float = radians(1.5)
    least_rate_radps: float = radians(1.5)
    least_turn_rad: float = radians(1)
    least_rate_change_radps: float = radians(12)
    # At these, a state takes half of its correction. The telemetry's errors last for many windows,
    # so in gentler motion they would add up to a false calibration.
    telling_speed_mps: float = 3.0
    telling_turn_rad: float = radians(8)  # In a window.
    # A surface that moves faster than this is not the ground. At speed, a change of height or of
    # heading looks the same, so it is first taken so only in slow flight, and past a share of that.
    moving_surface_mps: float = 0.4
    slow_flight_mps: float = 2.0
    moving_surface_share: float = 0.25
    moving_surface_lasts_s: float = 6.0
    # Past these, an error is no misalignment.
    max_mount_rad: float = radians(15)
    max_heading_rad: float = radians(25)
    max_tilt_rad: float = radians(8)
    max_velocity_mps: float = 0.8
    max_focal: float = 0.3
    barrel_bounds: tuple[float, float] = -0.1, 0.35
    max_slope: float = 0.6
    max_readout_s: float = 0.05
    ground_gate: float = 4.0  # On the NIS of an outside estimate of the ground.

    def for_rough_velocity(self) -> "EkfSettings":
        """For one that is only the change in positions. Its noise must not pass for waves."""
        return replace(self, velocity_sigma_mps=0.8, velocity_lasts_s=0.5, moving_surface_mps=1.5)

    def prior_sigmas(self, *, lens_known: bool, readout_known: bool) -> Floats:
        sigmas = np.empty(SIZE)
        sigmas[ATTITUDE], sigmas[MOUNT] = self.attitude_sigma_rad, self.mount_sigma_rad
        sigmas[TILT], sigmas[HEADING] = self.tilt_sigma_rad, self.heading_sigma_rad
        sigmas[DEVIATION], sigmas[DELAY] = self.deviation_sigma_rad, self.delay_sigma_s
        sigmas[READOUT] = self.stated_readout_sigma_s if readout_known else self.readout_sigma_s
        sigmas[LENS] = self.calibrated_lens_sigma if lens_known else self.lens_sigmas
        sigmas[VELOCITY], sigmas[CLUTTER] = self.velocity_sigma_mps, self.clutter_sigma
        sigmas[GROUND], sigmas[SLOPE] = self.ground_sigma_m, self.slope_sigma
        return sigmas

    def shown(self, speed_mps: float, turn_rad: float) -> Floats:
        """The share of its correction that each state takes, from a window with this motion."""
        by_travel = (speed_mps / self.telling_speed_mps) ** 2
        by_either = by_travel + (turn_rad / self.telling_turn_rad) ** 2
        shares = np.ones(SIZE)
        shares[CLUTTER:] = by_travel / (1 + by_travel)
        shares[MOUNT] = shares[HEADING : DEVIATION.stop] = by_either / (1 + by_either)
        # Without a turn, a shorter lens looks like nearer ground and another pitch.
        shares[LENS] = turn_rad > self.least_turn_rad
        return shares

    def decay(self, dt_s: float, moved_m: float) -> Floats:
        """The diagonal of the transition matrix, when the anchor has moved so far."""
        kept = np.ones(SIZE)
        kept[TILT] = exp(-dt_s / self.tilt_lasts_s)
        kept[VELOCITY] = exp(-dt_s / self.velocity_lasts_s)
        kept[SLOPE] = exp(-moved_m / self.slope_lasts_m)
        return kept

    def process_noise(self, dt_s: float, moved_m: float, prior_sigmas: Floats) -> Floats:
        """The variance that each state gains from each component, (SIZE, len(Noise))."""
        noise = np.zeros((SIZE, len(Noise)))
        noise[:, Noise.FIXED] = 1e-12
        noise[MOUNT, Noise.FIXED] += self.mount_walk_rad**2 * dt_s
        noise[LENS, Noise.FIXED] += (self.lens_walk_share * prior_sigmas[LENS]) ** 2 * dt_s
        noise[CLUTTER, Noise.FIXED] += self.clutter_walk**2 * moved_m
        noise[TILT, Noise.TILT] = 2 * self.tilt_sigma_rad**2 * dt_s / self.tilt_lasts_s
        noise[HEADING, Noise.HEADING] = self.heading_walk_rad**2 * dt_s
        noise[DELAY, Noise.DELAY] = self.delay_walk_s**2 * dt_s
        velocity_m2ps2 = 2 * self.velocity_sigma_mps**2 * dt_s / self.velocity_lasts_s
        noise[VELOCITY, Noise.VELOCITY] = velocity_m2ps2
        noise[GROUND, Noise.GROUND] = self.altimeter_walk_m**2 * dt_s
        noise[GROUND, Noise.GROUND] += self.ground_walk_m**2 * moved_m
        noise[SLOPE, Noise.SLOPE] = self.slope_walk**2 * moved_m
        return noise

    def relief_m2(self, distance_m: Floats | float) -> Floats | float:
        """The variance of the ground about its tangent plane, so far from the anchor."""
        return self.roughness_m**2 + (self.curvature_per_m * distance_m**2 / 2) ** 2


@njit(cache=True, nogil=True)
def attitude_jacobian(ned_from_carrier: Mat3, heading_rad: float, rate_radps: Vec3) -> Floats:
    """Of the calibrated telemetry's attitude by the state, (3, SIZE)."""
    jacobian = np.zeros((3, SIZE))
    for i in range(3):
        jacobian[i, DELAY] = -rate_radps[i]
        for j in range(3):
            jacobian[i, MOUNT.start + j] = ned_from_carrier[i, j]
    jacobian[0, TILT.start] = jacobian[1, TILT.start + 1] = jacobian[2, HEADING] = 1
    jacobian[2, DEVIATION.start] = cos(heading_rad)
    jacobian[2, DEVIATION.start + 1] = sin(heading_rad)
    return jacobian
