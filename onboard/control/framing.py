"""Keeps the subject in a fixed camera's frame, although the airframe tilts to accelerate."""

from math import atan2, cos, inf, radians, sin, tan

from onboard.control.gate import POSITION_GAIN_PER_S
from onboard.control.wind import GRAVITY_MPS2, Wind
from onboard.geometry.frames import Vec3, clamp, level_direction, vec3
from onboard.geometry.pose import Pose

EDGE_MARGIN = 1 / 6  # Of the view's height: for the subject's size, a gust, and a reframed cut.
STEEPEST_RAD, FLATTEST_RAD = radians(60), radians(10)
LEAST_MPS2 = 0.8  # Always allowed, or the subject would draw away, and so reach the edge anyway.
BACKING_MPS2 = 1.8  # With less than this in hand, the aircraft stands farther off.
CATCHING_UP_MPS2 = 0.7  # With less than this in hand, it flies higher;
MATCHING_S = 1.5  # and more, to match in this time a subject that draws away.
GUST_SHARE = 0.3  # Of the wind's push: in hand on top of both.
CLIMBING_S = 3.0  # It climbs for the range that it will have by the time that it is up.
# Height is taken at once and given up slowly, so that gusts do not make it bob. Range changes
# slowly both ways, since backing away lifts the nose, which at first makes matters worse.
DESCENDING_S, RANGING_S = 2.5, 5.0
RANGING_MPS = 1.5  # In or out: the tilt that ends a rush would lose the subject.
LEAST_SWING = 0.2  # Of a shot's speed round the subject, so that it gets past a bad bearing.


class Tilt:
    """How the airframe's pitch moves the subject in the frame, for one decision.

    `view_rad` is how far the frame's top and bottom edges lie below the nose.
    """

    def __init__(
        self, pose: Pose, wind: Wind, offset_ned_m: Vec3, view_rad: tuple[float, float]
    ) -> None:
        self._wind, self._velocity_mps = wind, pose.velocity_ned_mps
        self._nose = vec3(cos(pose.yaw_rad), sin(pose.yaw_rad), 0.0)
        self._drag_mps2 = float(wind.drag_ned_mps2 @ self._nose)
        self._toward, self._range_m = level_direction(offset_ned_m)
        self._height_m = offset_ned_m.item(2)
        forward_m, _, down_m = (offset_ned_m @ pose.ned_from_body).tolist()
        self._below_nose_rad = atan2(down_m, forward_m)
        self._margin_rad = EDGE_MARGIN * (view_rad[1] - view_rad[0])
        self._top_rad = view_rad[0] + self._margin_rad
        self._bottom_rad = view_rad[1] - self._margin_rad

    @property
    def swing_share(self) -> float:
        """Of a shot's speed round the subject: all, while that is in the frame's middle third."""
        room_rad = min(
            self._below_nose_rad - self._top_rad, self._bottom_rad - self._below_nose_rad
        )
        if room_rad <= 0:
            return LEAST_SWING
        return clamp(room_rad / self._margin_rad, LEAST_SWING, 1.0)

    def forward_mps2(self, asked_mps: Vec3) -> tuple[float, float]:
        """The least and most acceleration along the nose, given the setpoint's velocity."""
        # While it trails the setpoint, the autopilot adds this much of its own to make up ground.
        added_mps2 = POSITION_GAIN_PER_S * float((asked_mps - self._velocity_mps) @ self._nose)
        least_mps2 = self._spare_mps2(self._bottom_rad) - min(added_mps2, 0.0)
        most_mps2 = self._spare_mps2(self._top_rad) - max(added_mps2, 0.0)
        return min(least_mps2, -LEAST_MPS2), max(most_mps2, LEAST_MPS2)

    def least_height_and_range_m(self, subject_mps: Vec3) -> tuple[float, float]:
        """From the subject, to keep it off the frame's top edge and its bottom edge."""
        # At the subject's speed, drag lowers the nose. Backing away or a tail wind lifts it.
        keeping_up_mps2 = float(self._wind.steady_drag_ned_mps2(subject_mps) @ self._toward)
        gust_mps2 = GUST_SHARE * self._wind.push_mps2
        opening_mps = max(float((subject_mps - self._velocity_mps) @ self._toward), 0.0)
        spare_mps2 = CATCHING_UP_MPS2 + gust_mps2 + opening_mps / MATCHING_S
        nose_down_rad = atan2(keeping_up_mps2 + spare_mps2, GRAVITY_MPS2)
        nose_up_rad = atan2(BACKING_MPS2 + gust_mps2 - keeping_up_mps2, GRAVITY_MPS2)
        flattest_rad = min(self._top_rad + nose_down_rad, self._bottom_rad, STEEPEST_RAD)
        # With a narrow lens the two cross, and height and range must not then chase each other.
        steepest_rad = max(self._bottom_rad - nose_up_rad, flattest_rad, FLATTEST_RAD)
        soon_m = self._range_m + CLIMBING_S * opening_mps
        return soon_m * tan(flattest_rad), self._height_m / tan(steepest_rad)

    def _spare_mps2(self, edge_rad: float) -> float:
        nose_down_rad = atan2(self._height_m, self._range_m) - edge_rad
        return (
            GRAVITY_MPS2 * tan(clamp(nose_down_rad, -STEEPEST_RAD, STEEPEST_RAD)) - self._drag_mps2
        )


class Framing:
    """What a fixed camera asks of the follow law. Until it is updated, that is nothing."""

    def __init__(self) -> None:
        self.least_height_m = self.least_range_m = 0.0  # From the subject.
        self.swing_share, self.ranging_mps = 1.0, inf

    def update(self, tilt: Tilt, subject_mps: Vec3, dt_s: float) -> None:
        height_m, range_m = tilt.least_height_and_range_m(subject_mps)
        self.least_height_m = max(
            _eased(self.least_height_m, height_m, dt_s / DESCENDING_S), height_m
        )
        self.least_range_m = _eased(self.least_range_m, range_m, dt_s / RANGING_S)
        self.swing_share, self.ranging_mps = tilt.swing_share, RANGING_MPS


def _eased(now_m: float, wanted_m: float, share: float) -> float:
    return now_m + min(share, 1.0) * (wanted_m - now_m)
