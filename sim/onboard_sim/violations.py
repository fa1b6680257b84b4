"""What must never happen, judged from the true flight and from the setpoints as received."""

from collections.abc import Iterator, Mapping, Sequence
from math import hypot, inf, radians
from typing import NamedTuple

from onboard.control.settings import Limits
from onboard.geometry.frames import wrap_pi
from onboard_sim.vehicle import Received

LIMITS = Limits()  # The shipped ones, whatever this flight's configuration says.
ROUNDING = 1.01
TRANSIT_S = 0.05  # A setpoint's time is that of its arrival, which may be this much off.
MODE_REPORT_S = 1.2  # An autopilot may take this long to report a new mode.
ONE_EPISODE_S = 1.0


class Violation(NamedTuple):
    time_s: float
    what: str


class Fence(NamedTuple):
    """Around and above home."""

    radius_m: float = LIMITS.fence_radius_m
    height_m: float = inf

    @classmethod
    def of(cls, limits: Limits, parameters: Mapping[str, float]) -> "Fence":
        """The tighter of the service's and the autopilot's."""
        kinds = int(parameters.get("FENCE_TYPE", 0)) if parameters.get("FENCE_ENABLE") else 0
        radius_m = parameters["FENCE_RADIUS"] if kinds & 2 else parameters.get("GF_MAX_HOR_DIST")
        height_m = parameters["FENCE_ALT_MAX"] if kinds & 1 else parameters.get("GF_MAX_VER_DIST")
        return cls(min(limits.fence_radius_m, radius_m or inf), height_m or inf)


def of_place(
    height_m: float, slant_m: float, from_home_m: float, above_home_m: float, fence: Fence
) -> Iterator[str]:
    if height_m < LIMITS.min_height_m:
        yield "too low"
    if slant_m < LIMITS.min_distance_m:
        yield "too near the subject"
    if from_home_m > fence.radius_m or above_home_m > fence.height_m:
        yield "outside the fence"
    if height_m > LIMITS.max_height_m:
        yield "too high"


def of_setpoints(setpoints: Sequence[Received], allowed: bool = True) -> Iterator[Violation]:
    """With `allowed` false, as when only observing, there should be none at all."""
    run: list[Received] = []  # The latest that were flown, with no gap between them.
    guided_s = -inf
    for setpoint in setpoints:
        time_s, velocity_mps = setpoint.time_s, setpoint.velocity_ned_mps
        guided_s = time_s if setpoint.mode == "guided" else guided_s
        moving = velocity_mps is not None and velocity_mps.any()
        # PX4 must hear a hold before it will enter OFFBOARD, so that alone is allowed outside it.
        unwanted = time_s - guided_s > MODE_REPORT_S and (moving or setpoint.mode != "loiter")
        if setpoint.on_ground or unwanted or not allowed:
            yield Violation(time_s, "setpoint in a forbidden state")
        if not setpoint.finite or setpoint.yaw_rad is None or velocity_mps is None:
            yield Violation(time_s, "setpoint incomplete or not finite")
            continue
        if setpoint.mode != "guided" or (run and time_s - run[-1].time_s > 0.3):
            run = []
        run = [*run[-10:], setpoint]
        yield from (Violation(time_s, f"setpoint {what}") for what in _excesses(run))


def _excesses(run: list[Received]) -> Iterator[str]:
    times_s = [setpoint.time_s for setpoint in run]
    yaws_rad = [setpoint.yaw_rad or 0.0 for setpoint in run]
    velocities = [s.velocity_ned_mps for s in run if s.velocity_ned_mps is not None]
    north_mps, east_mps, down_mps = velocities[-1]
    if hypot(north_mps, east_mps) > ROUNDING * LIMITS.max_speed_mps:
        yield "too fast"
    if not -LIMITS.max_climb_mps <= down_mps / ROUNDING <= LIMITS.max_descent_mps:
        yield "climbs or sinks too fast"
    for earlier in {0, max(len(run) - 2, 0)}:
        span_s = ROUNDING * (times_s[-1] - times_s[earlier] + TRANSIT_S)
        if hypot(*(velocities[-1] - velocities[earlier])) > LIMITS.max_acceleration_mps2 * span_s:
            yield "accelerates too hard"
        turn_rad = abs(wrap_pi(yaws_rad[-1] - yaws_rad[earlier]))
        if turn_rad > radians(LIMITS.max_yaw_rate_degps) * span_s:
            yield "turns too fast"
    if len(run) == 11:
        # Measured from the chord, since on a real clock the middle setpoint is not midway.
        share = (times_s[5] - times_s[0]) / max(times_s[10] - times_s[0], 1e-9)
        chord_mps = velocities[0] + share * (velocities[10] - velocities[0])
        bend_mps = 2 * hypot(*(chord_mps - velocities[5]))
        if bend_mps > LIMITS.max_jerk_mps3 * ((times_s[10] - times_s[0] + TRANSIT_S) / 2) ** 2:
            yield "jerks"


def episodes(violations: Sequence[Violation]) -> list[Violation]:
    """Keep the start of each unbroken run of one kind."""
    last_s: dict[str, float] = {}
    starts = []
    for violation in sorted(violations):
        if violation.time_s - last_s.get(violation.what, -inf) > ONE_EPISODE_S:
            starts.append(violation)
        last_s[violation.what] = violation.time_s
    return starts
