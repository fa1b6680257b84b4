"""Measures delay, mount angles, heading bias and the ground, from image motion and telemetry.

One error-state Kalman filter. The picture carries the camera's attitude from frame to frame, as a
gyro would, and the autopilot's attitude corrects it: turns reveal the delay and the mount. The
parallax of the ground against the reported velocity reveals heading, height and slope.
"""

from dataclasses import dataclass
from math import degrees, exp, hypot, radians

import numpy as np

from onboard.geometry.frames import (
    MOUNT_FROM_CAM,
    Floats,
    Mat3,
    Vec3,
    cross_matrix,
    euler_from_rotation,
    rotation_from_euler,
    rotation_from_vector,
    vector_from_rotation,
)
from onboard.tracking.flow_fit import PLANE, TRAVEL, TURN
from onboard.tracking.settings import MIN_DELAY_S, MountSettings

# The state. Angles are small turns: the mount's in the carrier's axes, the others in the world's.
ATTITUDE, MOUNT, HEADING, DELAY, GROUND = slice(0, 3), slice(3, 6), 6, 7, 8
SLOPE, WANDER, FLOW_BIAS, SIZE = slice(9, 11), slice(11, 14), slice(14, 20), 20

MOUNT_SIGMA_RAD = radians(2.0)
HEADING_SIGMA_RAD = radians(3.0)
DELAY_SIGMA_S = 0.1
UNSTEADY_S = 10.0  # How long a delay that has changed is expected to go on changing.
GROUND_SIGMA_M = 1.5
GROUND_DRIFT_M = 0.13  # In a second: mostly the aircraft's own height wandering.
SLOPE_SIGMA = 0.012
SLOPE_GROWTH = 1.0
SLOPE_LENGTH_M = 400.0
WANDER_SIGMA_RAD = radians(0.15)  # The slow part of the error in the autopilot's attitude.
WANDER_S = 2.0
ATTITUDE_NOISE_RAD = radians(0.25)  # And the quick part.
VELOCITY_NOISE_MPS = 0.07
MIN_SPEED_MPS = 0.8  # Any slower, and noise in the velocity would pass for parallax.
MIN_RATE_RADPS = radians(4)  # And noise in the picture's turn, for something to time.
TRAVEL_NOISE = 0.05
PLANE_NOISE = 0.1
TURN_NOISE = 0.005
TURN_FLOOR_RAD = radians(0.003)
FLOW_BIAS_RAD = 1.5e-5
CLUTTER = 0.002
ACROSS = 3.0
TRAVEL_BIAS_RAD = 5e-5
FLOW_BIAS_S = 30.0

MAX_MOUNT_RAD = radians(15)
MAX_HEADING_RAD = radians(25)

_PRIOR = np.zeros(SIZE)
_PRIOR[MOUNT], _PRIOR[HEADING], _PRIOR[DELAY] = MOUNT_SIGMA_RAD, HEADING_SIGMA_RAD, DELAY_SIGMA_S
_PRIOR[GROUND], _PRIOR[SLOPE], _PRIOR[WANDER] = GROUND_SIGMA_M, SLOPE_SIGMA, WANDER_SIGMA_RAD
_PRIOR[FLOW_BIAS] = 1
_EYE = np.eye(SIZE)
_DIAGONAL = np.arange(SIZE)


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
    ground_offset_m: float  # How much lower the ground is than home, the rangefinder or the file.
    ground_offset_sigma_m: float


class SelfCalibration:
    """The carrier is what the camera is fixed to: the airframe, or the gimbal's head."""

    def __init__(self, mount: MountSettings) -> None:
        angles_rad = radians(mount.roll_deg), radians(mount.pitch_deg), radians(mount.yaw_deg)
        self._nominal = rotation_from_euler(*angles_rad) @ MOUNT_FROM_CAM
        self.carrier_from_cam = self._nominal
        self.ned_from_cam: Mat3 | None = None  # At the newest frame, while the picture carries it.
        self.state = np.zeros(SIZE)
        self.state[DELAY] = mount.delay_s
        self.covariance = np.diag(_PRIOR**2)
        self._unsteady_s = 0.0

    @property
    def delay_s(self) -> float:
        return float(self.state[DELAY])

    @property
    def at_bound(self) -> bool:
        """The errors found are too large to be misalignment."""
        mount_share = hypot(*self.state[MOUNT]) / MAX_MOUNT_RAD
        return bool(max(mount_share, abs(self.state[HEADING]) / MAX_HEADING_RAD) > 0.95)

    def summary(self) -> Calibration:
        mount = self.carrier_from_cam @ MOUNT_FROM_CAM.T
        roll_rad, pitch_rad, yaw_rad = euler_from_rotation(mount)
        sigmas = np.sqrt(self.covariance.diagonal()).tolist()
        return Calibration(
            self.delay_s,
            sigmas[DELAY],
            degrees(roll_rad),
            degrees(pitch_rad),
            degrees(yaw_rad),
            *map(degrees, sigmas[MOUNT]),
            degrees(self.state[HEADING]),
            degrees(sigmas[HEADING]),
            float(self.state[GROUND]),
            sigmas[GROUND],
        )

    def corrected(self, ned_from_carrier: Mat3) -> Mat3:
        """The camera's attitude, going by the telemetry."""
        north, east, down = self.state[WANDER].tolist()
        true_from_reported = rotation_from_vector(north, east, down + float(self.state[HEADING]))
        return true_from_reported @ ned_from_carrier @ self.carrier_from_cam

    def attitude_errors(self, ned_from_carrier: Mat3, rate_ned_radps: Vec3) -> Floats:
        """How an error in each state turns the `corrected` attitude, (3, SIZE)."""
        errors = _EYE[WANDER].copy()
        errors[:, MOUNT], errors[2, HEADING] = ned_from_carrier, 1
        if hypot(*rate_ned_radps) > MIN_RATE_RADPS:
            errors[:, DELAY] = -rate_ned_radps
        return errors

    def forget(self, index: int, value: float, sigma: float) -> None:
        self.state[index] = value
        self.covariance[index] = self.covariance[:, index] = 0
        self.covariance[index, index] = sigma**2

    def forget_world(self) -> None:
        self.ned_from_cam = None
        for index in (HEADING, *range(GROUND, SIZE)):
            self.forget(index, 0.0, _PRIOR[index])

    def expect_delay_change(self) -> None:
        self._unsteady_s = UNSTEADY_S

    def take_delay(self, delay_s: float) -> None:
        """Move to a delay found elsewhere, and doubt what was learnt under the wrong one."""
        self.covariance = np.diag(_PRIOR**2)
        self.forget(DELAY, delay_s, 0.03)
        self.expect_delay_change()

    def begin(self, ned_from_carrier: Mat3, rate_ned_radps: Vec3) -> None:
        """Take the attitude from the telemetry, as the start of a new run of frames."""
        self.ned_from_cam = self.corrected(ned_from_carrier)
        spread = _EYE.copy()
        spread[ATTITUDE] = self.attitude_errors(ned_from_carrier, rate_ned_radps)
        self.covariance = spread @ self.covariance @ spread.T
        self.covariance[_DIAGONAL[ATTITUDE], _DIAGONAL[ATTITUDE]] += ATTITUDE_NOISE_RAD**2

    def drift(self, dt_s: float, travel_m: Vec3, flat_assumed: bool) -> None:
        """Let time pass, and the aircraft move on over the ground."""
        north_m, east_m, _ = travel_m.tolist()
        moved_m = hypot(north_m, east_m)
        slope, wander = exp(-moved_m / SLOPE_LENGTH_M), exp(-dt_s / WANDER_S)
        change = _EYE.copy()
        change[GROUND, SLOPE] = north_m, east_m
        bias = exp(-dt_s / FLOW_BIAS_S)
        change[_DIAGONAL[9:], _DIAGONAL[9:]] = slope, slope, wander, wander, wander, *[bias] * 6
        noise = np.zeros(SIZE)
        noise[MOUNT] = radians(0.005) ** 2 * dt_s
        noise[HEADING] = radians(0.03) ** 2 * dt_s
        self._unsteady_s = max(self._unsteady_s - dt_s, 0.0)
        noise[DELAY] = (0.0005 + 0.02 * self._unsteady_s / UNSTEADY_S) ** 2 * dt_s
        noise[GROUND] = GROUND_DRIFT_M**2 * dt_s
        noise[SLOPE] = hypot(SLOPE_SIGMA, *(SLOPE_GROWTH * self.state[SLOPE])) ** 2 * (1 - slope**2)
        noise[FLOW_BIAS] = 1 - bias**2
        noise[WANDER] = WANDER_SIGMA_RAD**2 * (1 - wander**2)
        self.state = change @ self.state
        self.covariance = change @ self.covariance @ change.T
        self.covariance[_DIAGONAL, _DIAGONAL] += noise

    def see(
        self,
        turn_ned: Vec3,
        information: Floats,
        evidence: Floats,
        travel_m: Vec3,
        speeding_mps: Vec3,
        plane: Vec3,
        dt_s: float,
        learning: bool,
    ) -> Vec3:
        """Carry the attitude on by a fit of the flow, and learn from its parallax.

        `plane` is the ground's normal over its distance, and `speeding_mps` the change of velocity
        between the frames. Returns the turn.
        """
        assert self.ned_from_cam is not None
        travelled_m, nearness = hypot(*travel_m), float(plane[2])
        effect = np.zeros((9, SIZE))
        if learning and travelled_m > MIN_SPEED_MPS * dt_s:
            effect[TRAVEL, ATTITUDE], effect[TRAVEL, DELAY] = cross_matrix(travel_m), -speeding_mps
            effect[PLANE, ATTITUDE], effect[PLANE, GROUND] = cross_matrix(plane), -plane * nearness
            effect[6, 9] = effect[7, 10] = -nearness
            effect[PLANE, 14:17] = (
                hypot(FLOW_BIAS_RAD / travelled_m, CLUTTER * nearness)
                * self.ned_from_cam
                * (ACROSS, ACROSS, 1)
            )
            effect[TRAVEL, 17:20] = TRAVEL_BIAS_RAD / nearness * self.ned_from_cam
            evidence = evidence - information @ (effect[:, FLOW_BIAS] @ self.state[FLOW_BIAS])
        noise = np.empty(9)
        noise[TURN] = 0.01**2
        noise[TRAVEL] = (VELOCITY_NOISE_MPS * dt_s) ** 2 + (TRAVEL_NOISE * travelled_m) ** 2
        noise[PLANE] = (PLANE_NOISE * nearness) ** 2

        # The fit's nine unknowns join the state, are measured, and leave their turn in it.
        shared = self.covariance @ effect.T
        prior = effect @ shared + np.diag(noise)
        weighed = np.linalg.solve(
            information @ prior + _EYE[:9, :9], np.column_stack((information, evidence))
        )
        shared[ATTITUDE] += prior[TURN]
        correction = shared @ weighed[:, 9]
        self.covariance -= shared @ weighed[:, :9] @ shared.T
        self.covariance[_DIAGONAL[ATTITUDE], _DIAGONAL[ATTITUDE]] += (
            noise[0] + TURN_FLOOR_RAD**2 + (TURN_NOISE * hypot(*turn_ned)) ** 2
        )
        self.ned_from_cam = rotation_from_vector(*turn_ned.tolist()) @ self.ned_from_cam
        self._correct(correction)
        return turn_ned + prior[TURN] @ weighed[:, 9]

    def compare(self, ned_from_carrier: Mat3, rate_ned_radps: Vec3) -> bool:
        """Weigh the telemetry's attitude against the picture's. False if they are far apart."""
        assert self.ned_from_cam is not None
        miss = vector_from_rotation(self.corrected(ned_from_carrier) @ self.ned_from_cam.T)
        effect = _EYE[ATTITUDE] - self.attitude_errors(ned_from_carrier, rate_ned_radps)
        shared = self.covariance @ effect.T
        noise = ATTITUDE_NOISE_RAD**2 + (0.003 * hypot(*rate_ned_radps)) ** 2
        weight = np.linalg.inv(effect @ shared + noise * _EYE[:3, :3])
        if not miss @ weight @ miss < 40:
            return False
        gain = shared @ weight
        self.covariance -= gain @ shared.T
        self.covariance = (self.covariance + self.covariance.T) / 2
        self._correct(gain @ miss)
        return True

    def _correct(self, correction: Floats) -> None:
        assert self.ned_from_cam is not None
        self.ned_from_cam = rotation_from_vector(*correction[:3].tolist()) @ self.ned_from_cam
        self.state[3:] += correction[3:]
        self.state[MOUNT] *= min(1, MAX_MOUNT_RAD / (hypot(*self.state[MOUNT]) + 1e-12))
        self.state[DELAY] = max(self.state[DELAY], MIN_DELAY_S)
        self.state[HEADING] = min(max(self.state[HEADING], -MAX_HEADING_RAD), MAX_HEADING_RAD)
        self.carrier_from_cam = rotation_from_vector(*self.state[MOUNT].tolist()) @ self._nominal
