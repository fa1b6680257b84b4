"""Where the aircraft may go, and so how fast it may be going now."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, sqrt, tan
from operator import attrgetter
from typing import NamedTuple

from onboard.config.control import FENCE_MARGIN_M, HEIGHT_MARGIN_M, Limits
from onboard.control.autopilot import Envelope
from onboard.control.fence import Fence
from onboard.control.keep_off import AGILITY, KeepOff
from onboard.control.stopping import RunOn
from onboard.control.wind import GRAVITY_MPS2, Wind
from onboard.geometry.frames import Vec3, clamp, level_direction, vec3
from onboard.geometry.ground import GroundLevel


@dataclass(frozen=True, slots=True)
class Margins:
    """What is kept in hand at each limit, for the gate's lag, for drift and for gusts."""

    shaping_s: float = 0.7  # The gate's jerk limit makes it this late in slowing for a boundary.
    overflight_m: float = 2.0  # However high, a run-on ends at least this far short of the subject.
    return_per_s: float = 0.5  # From inside a margin,
    return_mps: float = 1.5  # and no faster than this.
    least_climb_mps: float = 0.3  # So that a stop comes to rest.
    ground_step_m: float = 5.0
    fleeing_rise_m: float = 0.5  # Of the ground, within the run-on.
    headroom: float = 0.98  # Of each speed limit.
    position_sigmas: float = 3.0  # Of the aircraft's own position, between it and a fence.
    gust_factor: float = 1.5  # A strong gust over the mean wind.
    least_brake_mps2: float = 0.5
    spare_lean_mps2: float = 1.5  # With less in hand in a gust, it may be blown off its place:
    blown_s2: float = 4.0  # by this many metres for each m/s² that it lacks.


MARGINS = Margins()

AT_FENCE = "at the fence"
AT_TERRAIN = "high or unknown ground ahead"
AT_CEILING = "the ground falls away"
TOO_LOW = "climbing to the height floor"
TOO_CLOSE = "subject too close"
ROOM_TO_STOP = "leaving room for the subject to stop"
TOO_FAST = "at the speed limit"


class GroundAhead(NamedTuple):
    """The ground within the run-on, in metres down, and how far the way is clear at this height."""

    firm_down_m: float  # The highest of each but the last.
    highest_down_m: float
    lowest_down_m: float
    clear_m: float
    blocked_by: str


@dataclass(frozen=True, slots=True)
class Bounds:
    """Every limit on the aircraft's place and speed, as they stand for one decision."""

    limits: Limits
    run_on: RunOn
    fence: Fence  # Ours and the autopilot's together.
    ground: Callable[[float, float], GroundLevel | None]
    envelope: Envelope = field(default_factory=Envelope)
    wind: Wind = field(default_factory=Wind)
    position_sigma_m: float = 0.0  # The aircraft's, on each horizontal axis.
    altitude_sigma_m: float = 0.0

    @property
    def heights_m(self) -> tuple[float, float]:
        """The floor and the ceiling, above the ground."""
        limits, fence = self.limits, self.fence
        return (
            max(limits.min_height_m, fence.floor_above_ground_m),
            min(limits.max_height_m, fence.ceiling_above_ground_m),
        )

    @property
    def wind_margin_m(self) -> float:
        """How much further it keeps from the fence, because a gust would leave too little lean."""
        spare_mps2 = self._lean_mps2 - MARGINS.gust_factor * self.wind.push_mps2
        return MARGINS.blown_s2 * max(MARGINS.spare_lean_mps2 - spare_mps2, 0.0)

    def permit(
        self, velocity_mps: Vec3, position_ned_m: Vec3, subject: KeepOff | None
    ) -> tuple[Vec3, str | None]:
        """The nearest safe velocity, and what stood in the way.

        The fence and the ground outrank the subject, which can be passed over or stepped round.
        """
        level_mps, why, closing_mps = vec3(velocity_mps[0], velocity_mps[1], 0.0), None, inf
        if subject is not None:
            toward, closing_mps, cause = self._closing_mps(level_mps, position_ned_m, subject)
            if (excess_mps := float(level_mps @ toward) - closing_mps) > 0:
                level_mps, why = level_mps - excess_mps * toward, cause
            level_mps = self._range_first(level_mps, toward)
        permitted_mps, ahead, active_limit = self._confine(
            level_mps, position_ned_m, closing_mps < 0
        )
        if ahead is None:
            return permitted_mps, active_limit
        if subject is not None and self._flown(permitted_mps, toward) @ toward > closing_mps + 0.5:
            # It cannot back away fast enough, so it takes the side that leaves more room.
            aside_mps = self.limits.max_speed_mps * vec3(-toward[1], toward[0], 0.0)
            sides = [
                self._confine(level_mps + side * aside_mps, position_ned_m, closing_mps < 0)
                for side in (-1, 1)
            ]
            permitted_mps, ahead, _ = max(
                [(permitted_mps, ahead, active_limit), *sides],
                key=lambda way: subject.passes_m(position_ned_m, self._flown(way[0], toward)),
            )
            assert ahead is not None
        permitted_mps[2] = self._descent_mps(velocity_mps[2], position_ned_m, ahead, subject)
        return permitted_mps, active_limit or why

    def climb_mps(self, position_ned_m: Vec3, subject: KeepOff | None) -> float:
        """What a stopped aircraft needs to keep the floor, and to clear the subject's head."""
        ahead = self.ground_ahead(position_ned_m, vec3(0, 0, 0))
        climb_mps = -self._descent_mps(0.0, position_ned_m, ahead, subject) if ahead else 0.0
        return climb_mps if climb_mps > MARGINS.least_climb_mps else 0.0

    def ground_ahead(
        self, position_ned_m: Vec3, velocity_mps: Vec3, fleeing: bool = False
    ) -> GroundAhead | None:
        """None off the terrain file.

        While the aircraft backs away from the subject, ground that is merely credible makes it
        climb, but does not stop it. Nor does being under the floor, where the climb outpaces
        the ground.
        """
        north_m, east_m, down_m = position_ned_m.tolist()
        heading, speed_mps = level_direction(velocity_mps)
        if (beneath := self.ground(north_m, east_m)) is None:
            return None
        _, _, firm_m, highest_m, lowest_m = beneath
        floor_m, ceiling_m = self.heights_m
        blocking = attrgetter("firm_down_m" if fleeing else "highest_down_m")
        too_low = not fleeing and highest_m - down_m < floor_m
        clear_m, blocked_by = (0.0, TOO_LOW) if too_low else (inf, AT_TERRAIN)
        reach_m = self._run_on(heading, speed_mps).distance_m(speed_mps, MARGINS.shaping_s)
        steps, (north, east, _) = int(reach_m / MARGINS.ground_step_m) + 1, heading.tolist()
        # Already past a limit's margin, it may still go where that gets no worse.
        rise_m = MARGINS.fleeing_rise_m if fleeing else 0.01
        high_m = min(down_m + floor_m + HEIGHT_MARGIN_M / 2, blocking(beneath) - rise_m)
        low_m = inf if fleeing else max(down_m + ceiling_m - HEIGHT_MARGIN_M / 2, lowest_m + 0.01)
        for step in range(1, steps + 1):
            along_m = reach_m * step / steps
            ground = self.ground(north_m + along_m * north, east_m + along_m * east)
            too_high = ground is None or blocking(ground) < high_m
            if clear_m == inf and (too_high or (ground and ground.lowest_down_m > low_m)):
                clear_m = reach_m * (step - 1) / steps
                blocked_by = AT_TERRAIN if too_high else AT_CEILING
            if ground is not None:
                firm_m = min(firm_m, ground.firm_down_m)
                highest_m = min(highest_m, ground.highest_down_m)
                lowest_m = max(lowest_m, ground.lowest_down_m)
        return GroundAhead(firm_m, highest_m, lowest_m, clear_m, blocked_by)

    @property
    def _lean_mps2(self) -> float:
        return GRAVITY_MPS2 * tan(min(self.envelope.lean_rad, 1.4))

    def _run_on(self, heading_ned: Vec3, speed_mps: float) -> RunOn:
        """Braking no harder than the lean limit allows, in a gust from behind."""
        air_mps2 = self.wind.resistance_mps2(heading_ned, speed_mps, MARGINS.gust_factor)
        most_mps2 = min(self.run_on.brake_mps2, self.limits.max_acceleration_mps2)
        brake_mps2 = min(max(self._lean_mps2 + air_mps2, MARGINS.least_brake_mps2), most_mps2)
        return RunOn(self.run_on.timeout_s, brake_mps2)

    def _flown(self, level_mps: Vec3, toward: Vec3) -> Vec3:
        """What the lean limit leaves of this velocity, in backing away against a gust."""
        fastest_mps = self.wind.fastest_mps(-toward, self._lean_mps2, MARGINS.gust_factor)
        return level_mps + max(-fastest_mps - float(level_mps @ toward), 0.0) * toward

    def _closing_mps(
        self, level_mps: Vec3, position_ned_m: Vec3, subject: KeepOff
    ) -> tuple[Vec3, float, str]:
        """The subject's direction, the most speed toward it, and why."""
        toward, distance_m = level_direction(subject.position_ned_m - position_ned_m)
        least_m = self.limits.min_distance_m
        run_on = self._run_on(toward, max(float(level_mps @ toward), 0.0))
        # Should the service die as the subject stops, the run-on must still keep the slant range.
        above_m = subject.position_ned_m.item(2) - AGILITY.head_m - position_ned_m.item(2)
        short_m = max(sqrt(max(least_m**2 - above_m**2, 0.0)), MARGINS.overflight_m)
        closing_mps = min(
            subject.closing_mps(toward, distance_m - least_m, run_on.brake_mps2),
            run_on.speed_mps(distance_m - short_m),
        )
        return toward, closing_mps, TOO_CLOSE if closing_mps < 0 else ROOM_TO_STOP

    @property
    def _fastest_mps(self) -> float:
        return MARGINS.headroom * min(self.limits.max_speed_mps, self.envelope.speed_mps)

    def _range_first(self, level_mps: Vec3, toward: Vec3) -> Vec3:
        """Circling the subject gets the speed that backing away from it leaves."""
        closing_mps = float(level_mps @ toward)
        around, around_mps = level_direction(level_mps - closing_mps * toward)
        spare_mps = sqrt(max(self._fastest_mps**2 - closing_mps**2, 0.0))
        if closing_mps >= 0 or around_mps <= spare_mps:
            return level_mps
        return closing_mps * toward + spare_mps * around

    def _confine(
        self, level_mps: Vec3, position_ned_m: Vec3, fleeing: bool
    ) -> tuple[Vec3, GroundAhead | None, str | None]:
        """Within the speed limit, the fence and the ground."""
        fastest_mps, (heading, speed_mps) = self._fastest_mps, level_direction(level_mps)
        why = TOO_FAST if speed_mps > fastest_mps else None
        level_mps, room_m = min(speed_mps, fastest_mps) * heading, inf
        margin_m = max(FENCE_MARGIN_M, 1 + MARGINS.position_sigmas * self.position_sigma_m)
        margin_m += self.wind_margin_m
        for outward, wall_m in self.fence.walls(position_ned_m):
            outward_mps, room_m = float(level_mps @ outward), min(room_m, wall_m)
            run_on = self._run_on(outward, max(outward_mps, 0.0))
            if (excess_mps := outward_mps - _approach_mps(run_on, wall_m - margin_m)) > 0:
                level_mps, why = level_mps - excess_mps * outward, AT_FENCE

        heading, speed_mps = level_direction(level_mps)
        run_on, caps = self._run_on(heading, speed_mps), []
        reach_m = run_on.distance_m(speed_mps, MARGINS.shaping_s)
        if room_m < reach_m + margin_m:
            # Sliding along the fence is allowed, but a straight run-on must stay inside it.
            kept_m = min(margin_m - 1.0, room_m - 0.2)
            caps.append((self.fence.clear_m(position_ned_m, heading, reach_m, kept_m), AT_FENCE))
        ahead = self.ground_ahead(position_ned_m, level_mps, fleeing)
        caps.append((ahead.clear_m, ahead.blocked_by) if ahead else (0.0, AT_TERRAIN))
        for clear_m, cause in caps:
            if speed_mps > (cap_mps := run_on.speed_mps(clear_m, MARGINS.shaping_s)):
                speed_mps, why = cap_mps, cause
        return speed_mps * heading, ahead, why

    def _descent_mps(
        self, wanted_mps: float, position_ned_m: Vec3, ahead: GroundAhead, subject: KeepOff | None
    ) -> float:
        limits, fence, down_m = self.limits, self.fence, position_ned_m.item(2)
        floor_m, ceiling_m = self.heights_m
        fence_margin_m = max(FENCE_MARGIN_M / 2, MARGINS.position_sigmas * self.altitude_sigma_m)
        above_m = floor_m + HEIGHT_MARGIN_M
        if subject is not None:
            # Should the aircraft stop here and the subject come on, height is the distance left.
            passes_m = max(subject.passes_m(position_ned_m, vec3(0, 0, 0)) - subject.strayed_m, 0.0)
            needed_m = sqrt(max(limits.nearest_m**2 - passes_m**2, 0.0))
            above_m = max(above_m, min(needed_m, limits.min_distance_m + AGILITY.head_m))
        lowest_down_m = ahead.highest_down_m - above_m
        highest_down_m = ahead.lowest_down_m - ceiling_m + HEIGHT_MARGIN_M
        # Where no height keeps both margins they give way alike, but the floor itself never does.
        midway_m = (lowest_down_m + highest_down_m) / 2
        floor_down_m = min(ahead.highest_down_m, ahead.firm_down_m - HEIGHT_MARGIN_M) - floor_m
        lowest_down_m = max(lowest_down_m, min(midway_m, floor_down_m))
        lowest_down_m = min(lowest_down_m, fence.floor_down_m - fence_margin_m)

        def toward_mps(room_m: float) -> float:
            return self.run_on.speed_mps(room_m, MARGINS.shaping_s) if room_m > 0 else room_m

        def under_fence_mps(margin_m: float) -> float:
            """The autopilot's ceiling stops a climb, but never pushes toward the ground."""
            return max(toward_mps(down_m - fence.ceiling_down_m - margin_m), 0.0)

        descent_mps = max(wanted_mps, -toward_mps(down_m - highest_down_m))
        descent_mps = max(descent_mps, -under_fence_mps(fence_margin_m))
        descent_mps = min(descent_mps, toward_mps(lowest_down_m - down_m))
        # The floor outranks the margin for a drifting altitude, though not the fence itself.
        descent_mps = max(descent_mps, -under_fence_mps(FENCE_MARGIN_M / 2))
        return clamp(
            descent_mps,
            -MARGINS.headroom * min(limits.max_climb_mps, self.envelope.climb_mps),
            MARGINS.headroom * min(limits.max_descent_mps, self.envelope.descent_mps),
        )


def _approach_mps(run_on: RunOn, room_m: float) -> float:
    """The most speed toward a boundary; past it, a gentle return."""
    if room_m > 0:
        return run_on.speed_mps(room_m, MARGINS.shaping_s)
    return max(MARGINS.return_per_s * room_m, -MARGINS.return_mps)
