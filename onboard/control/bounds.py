"""Where the aircraft may go, and so how fast it may be going now."""

from collections.abc import Callable
from dataclasses import dataclass
from math import hypot, inf, sqrt

from onboard.control.settings import FENCE_MARGIN_M, Limits
from onboard.geometry.frames import Vec3, vec3

RESPONSE_S = 0.5  # From a change of setpoint until the airframe is really braking.
SHAPING_S = 0.7  # The gate's own jerk limit makes it this late in slowing for a fixed boundary.
OVERFLIGHT_M = 2.0  # However high, a run-on ends at least this far short of the subject.
BACK_AWAY_PER_S = 1.0
GROUND_STEP_M = 4.0

AT_FENCE = "at the fence"
AT_TERRAIN = "high or unknown ground ahead"
TOO_CLOSE = "subject too close"
TOO_FAST = "at the speed limit"


@dataclass(frozen=True, slots=True)
class RunOn:
    """How the aircraft stops when setpoints cease: it flies on, then brakes."""

    timeout_s: float
    brake_mps2: float

    def distance_m(self, speed_mps: float, late_s: float = 0.0) -> float:
        coast_s = self.timeout_s + RESPONSE_S + late_s
        return speed_mps * coast_s + speed_mps**2 / (2 * self.brake_mps2)

    def speed_mps(self, room_m: float, late_s: float = 0.0) -> float:
        """The inverse: the fastest speed whose run-on fits the room."""
        lost_mps = self.brake_mps2 * (self.timeout_s + RESPONSE_S + late_s)
        return sqrt(lost_mps**2 + 2 * self.brake_mps2 * max(room_m, 0.0)) - lost_mps


@dataclass(frozen=True, slots=True)
class Bounds:
    limits: Limits
    run_on: RunOn
    home_ned_m: Vec3
    fence_radius_m: float  # The tighter of ours and the autopilot's; both are around home.
    fence_height_m: float  # The autopilot's, above home.
    ground_down_m: Callable[[float, float], float | None]

    def fence_room_m(self, position_ned_m: Vec3) -> float:
        north_m, east_m, _ = (position_ned_m - self.home_ned_m).tolist()
        return self.fence_radius_m - hypot(north_m, east_m)

    def height_m(self, position_ned_m: Vec3) -> float | None:
        north_m, east_m, down_m = position_ned_m.tolist()
        ground_m = self.ground_down_m(north_m, east_m)
        return None if ground_m is None else ground_m - down_m

    def ground_ahead(self, position_ned_m: Vec3, velocity_mps: Vec3) -> tuple[float | None, float]:
        """The highest ground within the run-on, and how far the way is clear at this height."""
        north_m, east_m, down_m = position_ned_m.tolist()
        north_mps, east_mps, _ = velocity_mps.tolist()
        speed_mps = max(hypot(north_mps, east_mps), 1e-6)
        reach_m = self.run_on.distance_m(speed_mps, SHAPING_S)
        steps = int(reach_m / GROUND_STEP_M) + 1
        highest_m, clear_m = self.ground_down_m(north_m, east_m), inf
        if highest_m is None:
            return None, 0.0
        # Already too low, it may still fly level or downhill while it climbs.
        blocking_m = min(down_m + self.limits.min_height_m + 1.0, highest_m - 0.01)
        for step in range(1, steps + 1):
            ahead_s = reach_m * step / steps / speed_mps
            ground_m = self.ground_down_m(
                north_m + ahead_s * north_mps, east_m + ahead_s * east_mps
            )
            if ground_m is None or ground_m < blocking_m:
                clear_m = min(clear_m, reach_m * (step - 1) / steps)
            if ground_m is not None:
                highest_m = min(highest_m, ground_m)
        return highest_m, clear_m

    def permit(
        self, velocity_mps: Vec3, position_ned_m: Vec3, subject: tuple[Vec3, Vec3] | None
    ) -> tuple[Vec3, str | None]:
        """The nearest safe velocity, and what stood in the way. Later rules outrank earlier."""
        level_mps, why = vec3(velocity_mps[0], velocity_mps[1], 0.0), None
        if subject is not None:
            level_mps, why = self._keep_off(level_mps, position_ned_m, *subject)

        outward, range_m = level_direction(position_ned_m - self.home_ned_m)
        radius_m = self.fence_radius_m - FENCE_MARGIN_M
        excess_mps = float(level_mps @ outward) - self.run_on.speed_mps(
            radius_m - range_m, SHAPING_S
        )
        if excess_mps > 0:
            level_mps, why = level_mps - excess_mps * outward, AT_FENCE

        heading, speed_mps = level_direction(level_mps)
        along_m = range_m * float(heading @ outward)
        # Sliding along the fence is allowed, but a straight run-on must stay inside its curve.
        outer_m = max(radius_m + 1.0, range_m)
        to_fence_m = sqrt(max(along_m**2 + outer_m**2 - range_m**2, 0.0)) - along_m
        fastest_mps = 0.98 * self.limits.max_speed_mps
        ground_m, clear_m = self.ground_ahead(position_ned_m, min(speed_mps, fastest_mps) * heading)
        for cap_mps, cause in (
            (fastest_mps, TOO_FAST),
            (self.run_on.speed_mps(to_fence_m, SHAPING_S), AT_FENCE),
            (self.run_on.speed_mps(clear_m, SHAPING_S), AT_TERRAIN),
        ):
            if speed_mps > cap_mps:
                speed_mps, why = cap_mps, cause

        permitted_mps = speed_mps * heading
        if ground_m is not None:
            permitted_mps[2] = self._descent_mps(velocity_mps[2], position_ned_m, ground_m, subject)
        return permitted_mps, why

    def _keep_off(
        self, level_mps: Vec3, position_ned_m: Vec3, subject_ned_m: Vec3, subject_mps: Vec3
    ) -> tuple[Vec3, str | None]:
        toward, distance_m = level_direction(subject_ned_m - position_ned_m)
        least_m = self.limits.min_distance_m
        room_m = distance_m - least_m
        gain_mps = BACK_AWAY_PER_S * room_m
        if room_m > 0:
            gain_mps = min(gain_mps, sqrt(self.run_on.brake_mps2 * room_m))
        # Should the service die as the subject stops, the run-on must still keep the slant range.
        above_m = subject_ned_m[2] - position_ned_m[2]
        short_m = max(sqrt(max(least_m**2 - above_m**2, 0.0)), OVERFLIGHT_M)
        run_on_mps = self.run_on.speed_mps(distance_m - short_m)
        cap_mps = min(float(subject_mps @ toward) + gain_mps, run_on_mps)
        excess_mps = max(float(level_mps @ toward) - cap_mps, 0.0)
        return level_mps - excess_mps * toward, TOO_CLOSE if room_m < 0 else None

    def _descent_mps(
        self,
        wanted_mps: float,
        position_ned_m: Vec3,
        ground_m: float,
        subject: tuple[Vec3, Vec3] | None,
    ) -> float:
        limits, down_m = self.limits, position_ned_m.item(2)
        lowest_m, highest_m = limits.heights_m
        floor_m = ground_m - lowest_m
        if subject is not None:
            # Cornered, with the subject about to pass beneath, height is the distance left.
            _, distance_m = level_direction(subject[0] - position_ned_m)
            above_m = sqrt(max(limits.nearest_m**2 - distance_m**2, 0.0))
            floor_m = min(floor_m, subject[0][2] - min(above_m, limits.min_distance_m + 2.0))
        fence_m = self.home_ned_m[2] - self.fence_height_m + FENCE_MARGIN_M / 2

        def toward_mps(room_m: float) -> float:
            return self.run_on.speed_mps(room_m, SHAPING_S) if room_m > 0 else 0.5 * room_m

        descent_mps = max(wanted_mps, -toward_mps(down_m - (ground_m - highest_m)))
        descent_mps = min(descent_mps, toward_mps(floor_m - down_m))
        # The autopilot's fence stops a climb, but never pushes the aircraft toward the ground.
        descent_mps = max(descent_mps, -max(toward_mps(down_m - fence_m), 0.0))
        return min(max(descent_mps, -0.98 * limits.max_climb_mps), 0.98 * limits.max_descent_mps)


def level_direction(vector_ned: Vec3) -> tuple[Vec3, float]:
    """The horizontal unit vector and length; north stands in for the direction of nothing."""
    north, east, _ = vector_ned.tolist()
    length = hypot(north, east)
    if length < 1e-9:
        return vec3(1.0, 0.0, 0.0), 0.0
    return vec3(north / length, east / length, 0.0), length
