"""How far a place on the ground may be wrong: the calibration's doubt, and what it leaves out."""

from dataclasses import dataclass
from math import hypot, radians
from typing import NamedTuple

import numpy as np
from numba import njit

from onboard.geolocation.fix import View
from onboard.geolocation.online_calibration.ekf import SelfCalibration
from onboard.geolocation.online_calibration.state_model import (
    DELAY,
    GROUND,
    LENS,
    SIZE,
    SLOPE,
    attitude_jacobian,
)
from onboard.geometry.frames import Floats, Mat3, Vec3
from onboard.geometry.sight import Hit, radius_95_m

# How a unit offset along each axis moves, by a turn about each. `np.cross` is slow to call.
_SWINGS = np.cross(np.eye(3), np.eye(3)[:, None]).transpose(0, 2, 1).reshape(3, 9)


@dataclass(frozen=True, slots=True)
class BudgetSettings:
    """The errors that the calibration filter does not hold. Each is one deviation."""

    position_sigma_m: float = 2.0  # The aircraft's, on each axis, if its receiver gives none.
    accuracy_margin: float = 1.2  # On the receiver's figure, which is itself an estimate.
    least_position_sigma_m: float = 0.3
    telemetry_noise_rad: float = radians(0.4)  # Of an attitude that no flow has steadied.
    timing_sigma_s: float = 0.01
    picture_noise_rad: float = radians(0.08)  # Vibration, and the flow's own noise.
    lens_sigma_rad: float = radians(0.2)
    # Of the box's size: its centre's wobble, doubled since that lasts a few frames,
    box_noise: float = 0.15
    box_bias: float = 0.15  # and how far it sits from the subject's.
    ground_share: float = 0.02  # Of the range: the flow's lasting biases, as a height.
    mover_sigma_m: float = 0.7  # A detector's box takes in shadow, and misses limbs.


class Steadiness(NamedTuple):
    """Of a view's attitude."""

    rate_ned_radps: Vec3
    noise_rad: float | None = None  # If the picture has steadied it.
    mistimed_s: float = 0.0  # By how much it may be of another moment.


class FixErrors(NamedTuple):
    """North and east."""

    quick_m2: Floats
    lasting_m2: Floats
    jacobian: Floats  # By the calibration's state.


class ErrorBudget:
    """Carries a calibration's covariance, as it is at each call, to places on the ground."""

    def __init__(
        self, estimate: SelfCalibration, settings: BudgetSettings = BudgetSettings()
    ) -> None:
        self._estimate, self._settings = estimate, settings

    def position_sigma_m(self, accuracy_m: float) -> float:
        """The aircraft's own error, from its receiver's figure, or 0 if that gives none."""
        settings = self._settings
        if not accuracy_m > 0:
            return settings.position_sigma_m
        return max(settings.accuracy_margin * accuracy_m, settings.least_position_sigma_m)

    def of_fix(
        self,
        hit: Hit,
        view: View,
        steadiness: Steadiness,
        size_rad: float,
        zoom_rad: float,
        levelled_m: float,
    ) -> FixErrors:
        """For a box of this size, whose direction the zoom leaves in doubt by so much.

        `levelled_m` is how far water lies from the terrain file, which may be right after all.
        """
        settings, estimate, rate_radps = self._settings, self._estimate, steadiness.rate_ned_radps
        if steadiness.noise_rad is None:
            late_rad = hypot(settings.timing_sigma_s, steadiness.mistimed_s) * hypot(*rate_radps)
            noise_rad = hypot(settings.telemetry_noise_rad, late_rad)
        else:
            noise_rad = hypot(settings.picture_noise_rad, steadiness.noise_rad)
        ground_m = hypot(settings.ground_share * hit.range_m, levelled_m / 2)
        errors = _fix_errors(
            hit.jacobian(),
            self._turn_by_state(view, rate_radps),
            estimate.covariance,
            hit.ray_ned,
            view.ned_from_cam,
            view.pose.velocity_ned_mps,
            estimate.from_anchor_m(hit.position_ned_m),
            hypot(noise_rad, settings.box_noise * size_rad, 1 / view.lens.fx, zoom_rad),
            hypot(settings.lens_sigma_rad, settings.box_bias * size_rad, zoom_rad),
            float(estimate.relief_m2(0.0)) + ground_m**2,
        )
        return FixErrors(*errors)

    def of_turn(self, view: View) -> Mat3:
        """The covariance of the attitude's lasting error, about north, east and down."""
        jacobian = self._turn_by_state(view, np.zeros(3))
        return jacobian @ self._estimate.covariance @ jacobian.T

    def radii_m(self, places_ned_m: Floats, view: View, position_sigma_m: float) -> list[float]:
        """The 95% radius on the map of each of many movers' places."""
        settings, estimate = self._settings, self._estimate
        offsets_m = places_ned_m - view.position_ned_m
        reaches, from_anchor_m = (
            offsets_m[:, :2] / offsets_m[:, 2:],
            estimate.from_anchor_m(places_ned_m),
        )
        swings_m = (offsets_m @ _SWINGS).reshape(-1, 3, 3)
        by_turn = swings_m[:, :2] - reaches[..., None] * swings_m[:, 2:]
        jacobian = by_turn @ self._turn_by_state(view, np.zeros(3))
        jacobian[..., DELAY], jacobian[..., GROUND] = -view.pose.velocity_ned_mps[:2], reaches
        jacobian[..., SLOPE] = reaches[..., None] * from_anchor_m[:, None, :2]
        relief_m2 = np.reshape(estimate.relief_m2(np.hypot(*from_anchor_m.T[:2])), (-1, 1, 1))
        spread = np.concatenate(
            (settings.telemetry_noise_rad * by_turn, np.sqrt(relief_m2) * reaches[..., None]),
            axis=2,
        )
        covariances = jacobian @ estimate.covariance @ jacobian.transpose(0, 2, 1)
        covariances += spread @ spread.transpose(0, 2, 1)
        covariances += (position_sigma_m**2 + settings.mover_sigma_m**2) * np.eye(2)
        return [radius_95_m(covariance) for covariance in covariances]

    def _turn_by_state(self, view: View, rate_ned_radps: Vec3) -> Floats:
        carrier = view.ned_from_cam.dot(self._estimate.carrier_from_cam.T)
        return attitude_jacobian(carrier, self._estimate.heading_rad, rate_ned_radps)


@njit(cache=True, nogil=True)
def _fix_errors(
    by_errors: Floats,
    turn_by_state: Floats,
    covariance: Floats,
    ray_ned: Vec3,
    ned_from_cam: Mat3,
    velocity_mps: Vec3,
    from_anchor_m: Vec3,
    quick_rad: float,
    lasting_rad: float,
    ground_m2: float,
) -> tuple[Floats, Floats, Floats]:
    """`FixErrors`, from `Hit.jacobian` and the errors that are not the state's."""
    (a, b, c), (x, y, z) = ned_from_cam[:, 2], ray_ned
    outward, cosine = (b * z - c * y, c * x - a * z, a * y - b * x), a * x + b * y + c * z
    jacobian, quick_m2, lasting_m2 = np.zeros((2, SIZE)), np.zeros((2, 2)), np.zeros((2, 2))
    for i in range(2):
        for axis in range(3):
            for k in range(SIZE):
                jacobian[i, k] += by_errors[i, axis] * turn_by_state[axis, k]
            by_stretch = by_errors[i, axis] * outward[axis]
            jacobian[i, LENS.start] -= by_stretch * cosine
            jacobian[i, LENS.start + 1] += by_stretch * (1 / max(cosine, 0.3) - cosine)
        jacobian[i, DELAY] -= velocity_mps[i]
        jacobian[i, GROUND] = by_errors[i, 3]
        for axis in range(2):
            jacobian[i, SLOPE.start + axis] = by_errors[i, 3] * from_anchor_m[axis]
    for i in range(2):
        for j in range(2):
            for axis in range(3):
                quick_m2[i, j] += quick_rad**2 * by_errors[i, axis] * by_errors[j, axis]
                lasting_m2[i, j] += lasting_rad**2 * by_errors[i, axis] * by_errors[j, axis]
            lasting_m2[i, j] += ground_m2 * by_errors[i, 3] * by_errors[j, 3]
            for k in range(SIZE):
                for m in range(SIZE):
                    lasting_m2[i, j] += jacobian[i, k] * covariance[k, m] * jacobian[j, m]
    return quick_m2, lasting_m2, jacobian
