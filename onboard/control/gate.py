"""The one gate. Every setpoint is made here, so none can skip a limit."""

from dataclasses import dataclass
from math import cos, hypot, inf, isfinite, radians, sin, sqrt

from onboard.config.control import Limits
from onboard.control.bounds import TOO_FAST, Bounds
from onboard.control.keep_off import KeepOff
from onboard.geometry.frames import Vec3, clamp, level_direction, vec3, wrap_pi
from onboard.geometry.pose import Pose

LEASH_M = 5.0  # The setpoint waits for an aircraft that is this far behind it.
REIN_M = 1.2  # Toward the subject, it leads by no more than this.
POSITION_GAIN_PER_S = 1.0  # Both autopilots', as shipped.
POSE_AGE_S = 0.05  # Of the newest position, usually.
OFF_COURSE_M = 12.0  # Farther than this, the frame has moved and the setpoint means nothing.
URGENT_MPS = 0.5  # Over a limit by this much, framing and the follow law wait.
YAW_LEASH_RAD = radians(45)
YAW_RESPONSE_S = 0.3
YAW_SPIN_UP_S = 0.4
LONGEST_STEP_S = 0.3
STILL = vec3(0.0, 0.0, 0.0)
STILL.flags.writeable = False  # It is handed out in setpoints.


@dataclass(frozen=True, slots=True)
class Setpoint:
    """What the autopilot is asked to fly."""

    position_ned_m: Vec3 | None  # None while our own position is unknown.
    velocity_ned_mps: Vec3
    yaw_rad: float


@dataclass(frozen=True, slots=True)
class VelocityRequest:
    """What the follow law would like. The default is to stop."""

    velocity_ned_mps: Vec3 | None = None  # None brakes and holds.
    yaw_rad: float | None = None  # None keeps the heading.
    subject: KeepOff | None = None
    # Acceleration along the nose that keeps the subject in frame; safety overrides it.
    forward_mps2: tuple[float, float] = (-inf, inf)
    climbs: bool = False  # Although stopped, to keep the floor and clear the subject's head.

    @property
    def finite(self) -> bool:
        vectors = [self.velocity_ned_mps, *(self.subject or ())[:2]]
        return (
            all(vector is None or isfinite(vector.dot(vector)) for vector in vectors)
            and isfinite(self.yaw_rad or 0.0)
            and self.forward_mps2[0] <= 0 <= self.forward_mps2[1]
        )


class Gate:
    """Flies a smooth reference point, within every limit, for the aircraft to chase."""

    def __init__(self, limits: Limits, pose: Pose, *, at_rest: bool = False) -> None:
        self._limits = limits
        self._position_m: Vec3 | None = pose.position_ned_m
        self._velocity_mps = STILL if at_rest else self._within_speeds(pose.velocity_ned_mps)
        self._acceleration_mps2 = STILL
        self._yaw_rad = pose.yaw_rad
        self._yaw_radps = 0.0
        self.active_limit: str | None = None

    @property
    def setpoint(self) -> Setpoint:
        return Setpoint(self._position_m, self._velocity_mps, self._yaw_rad)

    @property
    def at_rest(self) -> bool:
        return not self._velocity_mps.any()

    def forget_position(self, yaw_jump_rad: float = 0.0) -> None:
        """The autopilot's frame has jumped, so flying back to the old point would be a lunge."""
        self._position_m = None
        self._yaw_rad = wrap_pi(self._yaw_rad + yaw_jump_rad)

    def off_course(self, pose: Pose) -> bool:
        here_m = self._position_m
        return here_m is not None and _length(here_m - pose.position_ned_m) > OFF_COURSE_M

    def step(
        self, request: VelocityRequest, pose: Pose | None, bounds: Bounds | None, dt_s: float
    ) -> Setpoint:
        if pose is None:
            self._position_m = None
        elif self._position_m is None or self.off_course(pose):
            self._position_m, request = pose.position_ned_m, VelocityRequest()
        if pose is None or bounds is None or not request.finite:
            request = VelocityRequest()

        target_mps, forward_mps2, self.active_limit = STILL, (-inf, inf), None
        here_m, before_mps = self._position_m, self._velocity_mps
        if pose is not None and bounds is not None and here_m is not None:
            target_mps, forward_mps2 = self._target(request, here_m, pose, bounds)

        step_s = min(dt_s, LONGEST_STEP_S)
        self._accelerate(target_mps, forward_mps2, step_s)
        if pose is not None and here_m is not None:
            there_m = here_m + 0.5 * dt_s * (before_mps + self._velocity_mps)
            self._advance(here_m, _reined(there_m, pose, request.subject), pose, bounds)
        self._turn(request.yaw_rad, pose, step_s)
        return self.setpoint

    def _target(
        self, request: VelocityRequest, here_m: Vec3, pose: Pose, bounds: Bounds
    ) -> tuple[Vec3, tuple[float, float]]:
        """The velocity to accelerate toward, and the acceleration allowed along the nose."""
        subject = request.subject and _from_nearer(request.subject, here_m, pose.position_ned_m)
        if request.velocity_ned_mps is None:
            climb_mps = bounds.climb_mps(here_m, subject) if request.climbs else 0.0
            return vec3(0, 0, -climb_mps), (-inf, inf)
        target_mps, self.active_limit = bounds.permit(request.velocity_ned_mps, here_m, subject)
        before_mps = self._velocity_mps
        safe_mps, _ = bounds.permit(before_mps, here_m, subject)
        remedy, excess_mps = level_direction(safe_mps - before_mps)
        if excess_mps < URGENT_MPS:
            return target_mps, request.forward_mps2
        # All the acceleration goes to the limit that is being overrun.
        level_mps = before_mps + max(float((target_mps - before_mps) @ remedy), excess_mps) * remedy
        return vec3(level_mps[0], level_mps[1], target_mps[2]), (-inf, inf)

    def _advance(self, here_m: Vec3, there_m: Vec3, pose: Pose, bounds: Bounds | None) -> None:
        """Move the reference point, unless it leaves the aircraft behind or crosses a boundary."""
        heading, speed_mps = level_direction(self._velocity_mps)
        # The autopilot adds speed of its own to close a gap, so near the limit none may open.
        spare_m = (self._limits.max_speed_mps - speed_mps) / POSITION_GAIN_PER_S
        excess_m = (
            float((there_m - pose.position_ned_m) @ heading) - spare_m - speed_mps * POSE_AGE_S
        )
        there_m = there_m - clamp(excess_m, 0.0, _length(there_m - here_m)) * heading
        lead_m = _length(there_m - pose.position_ned_m)
        if lead_m > max(LEASH_M, _length(here_m - pose.position_ned_m)):
            self.active_limit = self.active_limit or TOO_FAST
        elif bounds is None or not _crosses(bounds, here_m, there_m):
            self._position_m = there_m

    def _accelerate(self, target_mps: Vec3, forward_mps2: tuple[float, float], dt_s: float) -> None:
        most_mps2, jerk_mps3 = self._limits.max_acceleration_mps2, self._limits.max_jerk_mps3
        # With this gain the acceleration dies away exactly as fast as the jerk limit allows.
        gain_per_s = min(jerk_mps3 / most_mps2, 3.0)
        wanted_mps2 = _shared(gain_per_s * (target_mps - self._velocity_mps), most_mps2)
        nose = vec3(cos(self._yaw_rad), sin(self._yaw_rad), 0.0)
        along_mps2 = float(wanted_mps2 @ nose)
        wanted_mps2 += (clamp(along_mps2, *forward_mps2) - along_mps2) * nose
        change_mps2 = _shared(wanted_mps2 - self._acceleration_mps2, jerk_mps3 * dt_s)
        if _length(self._acceleration_mps2 + change_mps2) > most_mps2:
            # Only the straight way between two allowed accelerations is sure to stay allowed.
            change_mps2 = _capped(wanted_mps2 - self._acceleration_mps2, jerk_mps3 * dt_s)
        self._acceleration_mps2 = self._acceleration_mps2 + change_mps2
        self._velocity_mps = self._within_speeds(
            self._velocity_mps + dt_s * self._acceleration_mps2
        )
        creeping = _length(self._velocity_mps) < 0.004 and _length(self._acceleration_mps2) < 0.02
        if creeping and not target_mps.any():
            self._velocity_mps = self._acceleration_mps2 = STILL

    def _within_speeds(self, velocity_mps: Vec3) -> Vec3:
        limits = self._limits
        limited_mps = _capped(vec3(velocity_mps[0], velocity_mps[1], 0.0), limits.max_speed_mps)
        limited_mps[2] = clamp(velocity_mps[2], -limits.max_climb_mps, limits.max_descent_mps)
        return limited_mps

    def _turn(self, yaw_rad: float | None, pose: Pose | None, dt_s: float) -> None:
        most_radps = radians(self._limits.max_yaw_rate_degps)
        wanted_radps = 0.0
        if yaw_rad is not None and pose is not None:
            # Measured from the real heading, so that a lagging airframe is never lapped.
            goal_rad = pose.yaw_rad + _within(wrap_pi(yaw_rad - pose.yaw_rad), YAW_LEASH_RAD)
            wanted_radps = _within(wrap_pi(goal_rad - self._yaw_rad) / YAW_RESPONSE_S, most_radps)
        self._yaw_radps += _within(
            wanted_radps - self._yaw_radps, most_radps * dt_s / YAW_SPIN_UP_S
        )
        self._yaw_rad = wrap_pi(self._yaw_rad + self._yaw_radps * dt_s)


def _from_nearer(subject: KeepOff, reference_ned_m: Vec3, aircraft_ned_m: Vec3) -> KeepOff:
    """Seen from the reference point, but no farther than it is from the aircraft."""
    toward, _ = level_direction(subject.position_ned_m - reference_ned_m)
    nearer_m = max(float((aircraft_ned_m - reference_ned_m) @ toward), 0.0)
    return subject._replace(position_ned_m=subject.position_ned_m - nearer_m * toward)


def _reined(reference_ned_m: Vec3, pose: Pose, subject: KeepOff | None) -> Vec3:
    """A gap that opens toward the subject is given up, or the autopilot would lunge to close it."""
    if subject is None:
        return reference_ned_m
    toward, _ = level_direction(subject.position_ned_m - pose.position_ned_m)
    gap_m = reference_ned_m - pose.position_ned_m - POSE_AGE_S * pose.velocity_ned_mps
    return reference_ned_m - max(float(gap_m @ toward) - REIN_M, 0.0) * toward


def _crosses(bounds: Bounds, here_m: Vec3, there_m: Vec3) -> bool:
    """Whether this step of the reference point would go past the fence or the floor, or further."""

    def rooms_m(point_m: Vec3) -> tuple[float, ...]:
        north_m, east_m, down_m = point_m.tolist()
        ground, fence = bounds.ground(north_m, east_m), bounds.fence
        above_floor_m = ground.firm_down_m - down_m - bounds.heights_m[0] if ground else -inf
        return fence.room_m(point_m), down_m - fence.ceiling_down_m, above_floor_m

    after_m = rooms_m(there_m)
    return min(after_m) < 0 and any(
        after < min(before, 0.0) for before, after in zip(rooms_m(here_m), after_m, strict=True)
    )


def _length(vector: Vec3) -> float:
    return hypot(*vector.tolist())


def _capped(vector: Vec3, most: float) -> Vec3:
    length = _length(vector)
    return vector * (most / length) if length > most else vector


def _shared(vector_ned: Vec3, most: float) -> Vec3:
    """Capped, but height takes its share first, or hard braking would leave none for a descent."""
    down = _within(vector_ned[2], 0.6 * most)
    capped = _capped(vec3(vector_ned[0], vector_ned[1], 0.0), sqrt(most**2 - down**2))
    capped[2] = down
    return capped


def _within(value: float, most: float) -> float:
    return clamp(value, -most, most)
