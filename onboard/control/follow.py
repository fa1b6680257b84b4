"""The follow law: where to look and how to move, given the subject.

It works in range and bearing from the subject, so every path goes around it, never across.
"""

from math import atan2, copysign, hypot, inf, radians

from onboard.config.control import FollowSettings
from onboard.control.bounds import Bounds
from onboard.control.framing import Framing
from onboard.control.gate import Setpoint
from onboard.control.keep_off import AGILITY, KeepOff
from onboard.control.shots import TRAVELLING_MPS, Shot
from onboard.geometry.frames import Vec3, clamp, level_direction, vec3, wrap_pi

RANGE_GAIN_PER_S = 0.4
HEIGHT_GAIN_PER_S = 0.8
MOST_STRETCH = 2.0  # Of the height and distance asked for, to suit a fixed camera's frame.
CATCH_UP_MPS = 4.0
# A new distance, height or style is moved to no faster than this, in any direction.
CHANGE_MPS, CHANGE_MPS2, HEIGHT_CHANGE_MPS = 2.5, 1.0, 1.2
STYLE_CHANGE_S = 3.0
SIDESTEP_FROM_S, SIDESTEP_MPS = 2.0, 3.5  # Unseen this long, a subject's path is left too.
SMOOTHING_S = 1.0  # Of the feed-forward, whose every wobble would tilt the camera,
MANOEUVRE_MPS = 1.0  # but less and less for a change in the subject's velocity beyond this.
OVERHEAD_RADIUS_M = 5.0
YAW_LEAD_S = 0.5  # The gate and the airframe together turn this late.


def yaw_toward(offset_ned_m: Vec3, closing_ned_mps: Vec3, mount_yaw_rad: float) -> float | None:
    """The heading that centres a subject at this offset and relative velocity."""
    north_m, east_m, down_m = offset_ned_m.tolist()
    range_m = hypot(north_m, east_m)
    if range_m < max(OVERHEAD_RADIUS_M, 0.2 * down_m):
        return None  # Here, centimetres of noise would spin the aircraft.
    turning_radps = (north_m * closing_ned_mps[1] - east_m * closing_ned_mps[0]) / range_m**2
    lead_rad = clamp(YAW_LEAD_S * turning_radps, -radians(15), radians(15))
    return wrap_pi(atan2(east_m, north_m) + lead_rad - mount_yaw_rad)


class FollowLaw:
    """One engagement's following. An unset distance or height keeps its first value, if safe."""

    def __init__(self) -> None:
        self.shot, self.framing = Shot(), Framing()
        self._distance_m: float | None = None
        self._height_m: float | None = None
        self._goal_distance_m = self._goal_height_m = self._swing_mps = 0.0  # On their way there.
        self._towed = 0.0  # From 1 when trailing to 0 in the other styles.
        self._subject_mps = vec3(0.0, 0.0, 0.0)

    def smoothed_mps(self, subject_mps: Vec3, dt_s: float) -> Vec3:
        change_mps = subject_mps - self._subject_mps
        lag_s = SMOOTHING_S / (1 + (hypot(*change_mps.tolist()) / MANOEUVRE_MPS) ** 2)
        self._subject_mps = self._subject_mps + dt_s / (dt_s + lag_s) * change_mps
        return self._subject_mps

    def velocity_ned_mps(
        self,
        settings: FollowSettings,
        reference: Setpoint,
        subject_ned_m: Vec3,
        subject_mps: Vec3,
        bounds: Bounds,
        dt_s: float,
    ) -> Vec3 | None:
        here_m = reference.position_ned_m
        if here_m is None:
            return None
        ahead = bounds.ground_ahead(here_m, reference.velocity_ned_mps)
        if ahead is None:
            return None
        ground_m = ahead.firm_down_m
        outward, range_m = level_direction(here_m - subject_ned_m)
        clockwise = vec3(-outward[1], outward[0], 0.0)

        if self._distance_m is None or self._height_m is None:
            self._distance_m = self._goal_distance_m = max(range_m, bounds.limits.nearest_m)
            self._goal_height_m = clamp(ground_m - here_m[2], *bounds.limits.heights_m)
            self._towed = float(settings.style == "trail")
            # Should the service die, only height keeps the distance from someone who walks beneath.
            clear_m = min(bounds.limits.min_distance_m + AGILITY.head_m, bounds.limits.heights_m[1])
            self._height_m = clamp(clear_m, self._goal_height_m, MOST_STRETCH * self._goal_height_m)
        # A goal that is held up, as at the fence, does not run on ahead of the aircraft.
        asked_m = settings.distance_m or self._distance_m
        asked_m = min(asked_m, max(range_m + CHANGE_MPS / RANGE_GAIN_PER_S, self._goal_distance_m))
        self._goal_distance_m = _toward(self._goal_distance_m, asked_m, CHANGE_MPS * dt_s)
        farthest_m = MOST_STRETCH * self._goal_distance_m
        range_error_m = (
            clamp(self.framing.least_range_m, self._goal_distance_m, farthest_m) - range_m
        )
        outward_mps = clamp(RANGE_GAIN_PER_S * range_error_m, -CATCH_UP_MPS, CHANGE_MPS)
        outward_mps = clamp(outward_mps, -self.framing.ranging_mps, self.framing.ranging_mps)
        outward_mps += float(subject_mps @ outward)

        across_mps = float(subject_mps @ clockwise)
        swing_mps = self.shot.swing_mps(settings, here_m - subject_ned_m, subject_mps, dt_s)
        # A trailing aircraft is towed, as on a rigid bar: it falls in behind by itself, and
        # backs straight away from a subject that turns round.
        self._towed = _toward(self._towed, float(swing_mps is None), dt_s / STYLE_CHANGE_S)
        swing_mps = self.framing.swing_share * (swing_mps or 0.0)
        self._swing_mps = _toward(self._swing_mps, swing_mps, CHANGE_MPS2 * dt_s)
        around_mps = (1 - self._towed) * across_mps + self._swing_mps

        velocity_mps = outward_mps * outward + around_mps * clockwise
        asked_m = settings.height_m or self._height_m
        self._goal_height_m = _toward(self._goal_height_m, asked_m, HEIGHT_CHANGE_MPS * dt_s)
        least_height_m = self.framing.least_height_m
        framed_m = ground_m - subject_ned_m[2] + least_height_m if least_height_m > 0 else 0.0
        height_m = clamp(framed_m, self._goal_height_m, MOST_STRETCH * self._goal_height_m)
        velocity_mps[2] = HEIGHT_GAIN_PER_S * (ground_m - height_m - here_m[2])
        return velocity_mps

    def retreat_ned_mps(self, here_m: Vec3, subject: KeepOff, clearance_m: float) -> Vec3:
        """Back from a subject that was being followed and is coming on, and out of its path."""
        outward, range_m = level_direction(here_m - subject.position_ned_m)
        coming_mps = float(subject.velocity_ned_mps @ outward)
        retreat_mps = vec3(0.0, 0.0, 0.0)
        if coming_mps < TRAVELLING_MPS:
            return retreat_mps
        if subject.strayed_m < inf:
            # Flying backwards blind has its own risk, so it keeps its distance but regains none.
            spare_m = max(range_m - subject.strayed_m - self._goal_distance_m, 0.0)
            outward_mps = coming_mps + subject.haste_mps - RANGE_GAIN_PER_S * spare_m
            retreat_mps += max(outward_mps, 0.0) * outward
        if subject.unseen_s > SIDESTEP_FROM_S:
            course, _ = level_direction(subject.velocity_ned_mps)
            right = vec3(-course[1], course[0], 0.0)
            right_m = range_m * float(outward @ right)
            aside_mps = clamp(clearance_m - abs(right_m), 0.0, SIDESTEP_MPS)
            retreat_mps += copysign(aside_mps, right_m) * right
        return retreat_mps


def _toward(value: float, goal: float, most: float) -> float:
    return clamp(goal, value - most, value + most)
