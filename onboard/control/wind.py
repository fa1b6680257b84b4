"""The air's push on the aircraft, from the lean that is not accelerating it.

A Kalman filter fits drag = k · velocity − push, where the push is k times the wind. Its state is
k and the push north and east. Unlike the drag, the push shows while flying with the wind.
"""

from math import hypot

import numpy as np

from onboard.geometry.frames import Vec3, vec3
from onboard.geometry.pose import Pose

GRAVITY_MPS2 = 9.81
SMOOTHING_S = 0.6
FIT_EVERY_S = 0.5
USUAL_DRAG_PER_S, DRAG_SIGMA_PER_S = 0.3, 0.2  # Multicopters lean 1° to 3° for each m/s.
FIRST_PUSH_SIGMA_MPS2, PUSH_WALK_MPS2 = 3.0, 0.1  # The walk is in a second.
GUST_SIGMA_MPS2 = 0.7


class Wind:
    """Call `update` with each decision's pose. Accelerations are level."""

    def __init__(self) -> None:
        self.drag_ned_mps2 = vec3(0, 0, 0)  # The thrust that is spent on the air at present.
        self._state = np.array((USUAL_DRAG_PER_S, 0.0, 0.0))
        self._covariance = np.diag((DRAG_SIGMA_PER_S, *[FIRST_PUSH_SIGMA_MPS2] * 2)) ** 2
        self._thrust_mps2: Vec3 | None = None
        self._velocity_mps = vec3(0, 0, 0)
        self._posed_s = self._fitted_s = -np.inf

    @property
    def push_mps2(self) -> float:
        """The thrust that it takes to hover."""
        return hypot(self._state[1], self._state[2])

    def steady_drag_ned_mps2(self, velocity_ned_mps: Vec3) -> Vec3:
        """The thrust that it would take to keep this velocity, gusts aside."""
        drag_per_s, north_mps2, east_mps2 = self._state.tolist()
        return drag_per_s * velocity_ned_mps * (1, 1, 0) - (north_mps2, east_mps2, 0.0)

    def resistance_mps2(self, heading_ned: Vec3, speed_mps: float, gust_factor: float) -> float:
        """How much the air helps to brake from this speed. It is negative in a tail wind."""
        return self._drag_per_s * speed_mps / 2 - gust_factor * self._behind_mps2(heading_ned)

    def fastest_mps(self, heading_ned: Vec3, lean_mps2: float, gust_factor: float) -> float:
        """The speed that this much thrust can keep."""
        spare_mps2 = lean_mps2 - gust_factor * self._behind_mps2(-heading_ned)
        return max(spare_mps2, 0.0) / self._drag_per_s

    @property
    def _drag_per_s(self) -> float:
        return max(self._state.item(0), 1e-3)

    def _behind_mps2(self, heading_ned: Vec3) -> float:
        _, north_mps2, east_mps2 = self._state.tolist()
        return max(north_mps2 * heading_ned.item(0) + east_mps2 * heading_ned.item(1), 0.0)

    def update(self, pose: Pose) -> None:
        dt_s, self._posed_s = pose.time_s - self._posed_s, pose.time_s
        body_down = pose.ned_from_body[:, 2]
        thrust_mps2 = -GRAVITY_MPS2 * body_down / max(body_down[2], 0.5)
        if self._thrust_mps2 is None or not 0 <= dt_s < SMOOTHING_S:
            self._thrust_mps2, self._velocity_mps, dt_s = thrust_mps2, pose.velocity_ned_mps, 0.0
        acceleration_mps2 = (pose.velocity_ned_mps - self._velocity_mps) / SMOOTHING_S
        self._thrust_mps2 = self._thrust_mps2 + dt_s / SMOOTHING_S * (
            thrust_mps2 - self._thrust_mps2
        )
        self._velocity_mps = self._velocity_mps + dt_s * acceleration_mps2
        self.drag_ned_mps2 = (self._thrust_mps2 - acceleration_mps2) * (1, 1, 0)
        if abs(pose.time_s - self._fitted_s) >= FIT_EVERY_S:
            self._fitted_s = pose.time_s
            self._fit()

    def _fit(self) -> None:
        covariance = self._covariance + np.diag((0, 1, 1)) * PUSH_WALK_MPS2**2 * FIT_EVERY_S
        jacobian = np.column_stack((self._velocity_mps[:2], -np.eye(2)))
        innovation_covariance = jacobian @ covariance @ jacobian.T + GUST_SIGMA_MPS2**2 * np.eye(2)
        gain = np.linalg.solve(innovation_covariance, jacobian @ covariance).T
        self._state = self._state + gain @ (self.drag_ned_mps2[:2] - jacobian @ self._state)
        self._covariance = covariance - gain @ jacobian @ covariance
