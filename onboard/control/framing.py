"""Keeps the subject in a fixed camera's frame, although the airframe tilts to accelerate."""

from math import atan2, cos, hypot, radians, sin, tan

from onboard.geometry.frames import Vec3, vec3
from onboard.geometry.pose import Pose

GRAVITY_MPS2 = 9.81
SMOOTHING_S = 0.6
EDGE_MARGIN_RAD = radians(5)  # The subject's own size, and a gust.
LEAST_MPS2 = 0.5  # Always allowed, or a strong wind would pin the aircraft.
BRAKING_MPS2 = 2.0  # With less than this in hand, the aircraft stands a little farther off.
MOST_EXTRA_DISTANCE = 0.09
EXTRA_SMOOTHING_S = 2.0
STEEPEST_RAD = radians(60)


class Framing:
    def __init__(self) -> None:
        self.extra_distance_share = 0.0
        self._tilt_mps2: Vec3 | None = None
        self._velocity_mps = vec3(0.0, 0.0, 0.0)

    def forward_mps2(
        self, pose: Pose, offset_ned_m: Vec3, view_rad: tuple[float, float], dt_s: float
    ) -> tuple[float, float]:
        """The least and most acceleration along the nose.

        `view_rad` is how far the frame's top and bottom edges lie below the nose.
        """
        body_down = pose.ned_from_body[:, 2]
        tilt_mps2 = -GRAVITY_MPS2 * body_down / max(body_down[2], 0.5)
        if self._tilt_mps2 is None:
            self._tilt_mps2, self._velocity_mps = tilt_mps2, pose.velocity_ned_mps
        share = min(dt_s / SMOOTHING_S, 1.0)
        acceleration_mps2 = (pose.velocity_ned_mps - self._velocity_mps) / SMOOTHING_S
        self._tilt_mps2 = self._tilt_mps2 + share * (tilt_mps2 - self._tilt_mps2)
        self._velocity_mps = self._velocity_mps + share * SMOOTHING_S * acceleration_mps2

        # The tilt that is not accelerating the aircraft is spent on drag.
        nose = vec3(cos(pose.yaw_rad), sin(pose.yaw_rad), 0.0)
        drag_mps2 = float((self._tilt_mps2 - acceleration_mps2) @ nose)
        depression_rad = atan2(offset_ned_m[2], hypot(offset_ned_m[0], offset_ned_m[1]))

        def spare_mps2(edge_rad: float) -> float:
            nose_down_rad = min(max(depression_rad - edge_rad, -STEEPEST_RAD), STEEPEST_RAD)
            return GRAVITY_MPS2 * tan(nose_down_rad) - drag_mps2

        top_rad, bottom_rad = view_rad
        least_mps2 = spare_mps2(bottom_rad - EDGE_MARGIN_RAD)
        # A tail wind lifts the nose, and leaves the subject near the frame's bottom edge.
        extra = MOST_EXTRA_DISTANCE * min(max(BRAKING_MPS2 + least_mps2, 0.0), 1.0)
        self.extra_distance_share += dt_s / EXTRA_SMOOTHING_S * (extra - self.extra_distance_share)
        return min(least_mps2, -LEAST_MPS2), max(spare_mps2(top_rad + EDGE_MARGIN_RAD), LEAST_MPS2)
