"""Where things on the ground go: the subject's legs, a scripted path, and passers-by."""

from collections.abc import Callable, Sequence
from itertools import cycle
from math import atan2, cos, radians, sin, sqrt
from typing import NamedTuple

import numpy as np

from onboard.geometry.frames import Floats, Vec3, wrap_pi
from onboard_sim.scenario import Leg, draw

STEP_S = 0.05
SETS_OFF_S = 5.0  # The subject waits this long, while the operator selects it and engages.
MAX_ACCELERATION_MPS2 = 1.5
MAX_AIRSPEED_MPS = 11.0
MAX_TURN_RADPS = 2.5

Script = Callable[[float], Sequence[float] | Vec3]  # From time to north and east.


class Step(NamedTuple):
    north_m: float
    east_m: float
    heading_rad: float
    speed_mps: float
    travelled_m: float


class Route:
    """A `Step` every STEP_S from time 0. It rests at either end."""

    def __init__(self, steps: Floats) -> None:
        self.steps = steps

    @classmethod
    def through(cls, places_m: Floats, first_heading_rad: float = 0.0) -> "Route":
        """From north and east at each step. It faces where it goes, or last went."""
        moves_m = np.gradient(places_m, axis=0)
        lengths_m = np.hypot(*moves_m.T)
        last_move = np.maximum.accumulate(np.where(lengths_m > 1e-4, range(len(moves_m)), -1))
        headings_rad = np.append(np.arctan2(moves_m[:, 1], moves_m[:, 0]), first_heading_rad)
        motion = np.unwrap(headings_rad[last_move]), lengths_m / STEP_S, np.cumsum(lengths_m)
        return cls(np.column_stack([places_m, *motion]))

    @classmethod
    def scripted(cls, script: Script, duration_s: float) -> "Route":
        return cls.through(np.array([script(t)[:2] for t in step_times_s(duration_s)], float))

    @property
    def places_m(self) -> Floats:
        return self.steps[:, :2]

    def at(self, time_s: float) -> Step:
        position = min(max(time_s / STEP_S, 0.0), len(self.steps) - 1.000001)
        before, after = self.steps[int(position) : int(position) + 2].tolist()
        share = position % 1
        return Step(*[a + (b - a) * share for a, b in zip(before, after, strict=True)])

    def steer(self, time_s: float, aircraft_ned_m: Vec3) -> None:
        """Tell the route where the aircraft is now. Most take no notice."""


class Itinerary(Route):
    """A subject's legs, within its limits on acceleration and on speed through the air."""

    def __init__(
        self,
        legs: Sequence[Leg],
        start: Step,
        wind_ned_mps: Vec3,
        duration_s: float,
        rng: np.random.Generator,
        top_speed_mps: float,
    ) -> None:
        self._wind_mps = float(wind_ned_mps[0]), float(wind_ned_mps[1])
        count = len(step_times_s(duration_s))
        self._orders = [(0.0, 0.0, False)] * round(SETS_OFF_S / STEP_S)
        mirror = float(rng.choice((-1, 1)))
        for leg in cycle(legs):
            seconds = draw(rng, leg.seconds)
            speed_mps = min(draw(rng, leg.speed_mps), top_speed_mps)
            turn_radps = mirror * radians(draw(rng, leg.turn_deg)) / seconds
            self._orders += [(speed_mps, turn_radps, leg.at_aircraft)] * round(seconds / STEP_S)
            if len(self._orders) >= count:
                break
        steps = [start]
        for index in range(1, count):
            if not self._orders[index - 1][2]:  # Until told, take the aircraft to be behind.
                north_m, east_m, heading_rad = steps[-1][:3]
                behind_m = north_m - 1e4 * cos(heading_rad), east_m - 1e4 * sin(heading_rad)
            steps.append(self._next(steps[-1], index, behind_m))
        super().__init__(np.array(steps))
        self._steered = 0 if any(leg.at_aircraft for leg in legs) else count

    def steer(self, time_s: float, aircraft_ned_m: Vec3) -> None:
        while self._steered < min(time_s / STEP_S + 3, len(self.steps) - 1):
            self._steered += 1
            before = Step(*self.steps[self._steered - 1])
            self.steps[self._steered] = self._next(before, self._steered, aircraft_ned_m.tolist())

    def _next(self, now: Step, index: int, aircraft_m: Sequence[float]) -> Step:
        wanted_mps, turn_radps, at_aircraft = self._orders[index]
        if at_aircraft:
            bearing_rad = atan2(aircraft_m[1] - now.east_m, aircraft_m[0] - now.north_m)
            turn_radps = 3 * wrap_pi(bearing_rad - now.heading_rad)
        for ahead_s in (0.0, 0.5):
            heading_rad = now.heading_rad + ahead_s * turn_radps
            wanted_mps = min(wanted_mps, top_speed_into(heading_rad, self._wind_mps))
        # Speeding up leaves a little of the limit for steering.
        limit_mps2 = 0.95 * MAX_ACCELERATION_MPS2
        along_mps2 = min(max((wanted_mps - now.speed_mps) / STEP_S, -limit_mps2), limit_mps2)
        speed_mps = now.speed_mps + along_mps2 * STEP_S
        across_mps2 = sqrt(MAX_ACCELERATION_MPS2**2 - along_mps2**2)
        limit_radps = min(across_mps2 / max(speed_mps, now.speed_mps, 1e-3), MAX_TURN_RADPS)
        turn_rad = min(max(turn_radps, -limit_radps), limit_radps) * STEP_S
        moved_m, course_rad = (
            (speed_mps + now.speed_mps) / 2 * STEP_S,
            now.heading_rad + turn_rad / 2,
        )
        return Step(
            now.north_m + moved_m * cos(course_rad),
            now.east_m + moved_m * sin(course_rad),
            now.heading_rad + turn_rad,
            speed_mps,
            now.travelled_m + moved_m,
        )


def top_speed_into(heading_rad: float, wind_mps: Sequence[float] | Vec3) -> float:
    """The fastest that a subject goes over the ground on this heading."""
    behind_mps = wind_mps[0] * cos(heading_rad) + wind_mps[1] * sin(heading_rad)
    across_mps = wind_mps[1] * cos(heading_rad) - wind_mps[0] * sin(heading_rad)
    return behind_mps + sqrt(max(MAX_AIRSPEED_MPS**2 - across_mps**2, 0.0))


def step_times_s(duration_s: float) -> Floats:
    return np.arange(0, duration_s + 1, STEP_S)


def wander(
    passes_m: Floats,
    at_s: float,
    heading_rad: float,
    speed_mps: float,
    duration_s: float,
    phase: float,
) -> Route:
    """A gently winding route that is at a given place at a given time."""
    times_s = step_times_s(duration_s)
    course_rad = heading_rad + 0.3 * np.sin(speed_mps**0.5 * (times_s - at_s) / 14 + phase)
    moves_m = speed_mps * STEP_S * np.column_stack([np.cos(course_rad), np.sin(course_rad)])
    places_m = np.cumsum(moves_m, axis=0)
    return Route.through(places_m + passes_m - places_m[round(at_s / STEP_S)])


def line_of(route: Route, beyond_m: float) -> Floats:
    """The route as north, east and heading every metre, carried straight on past both ends."""
    along_m, kept = route.steps[:, 4], route.steps[:, :3]
    onward = np.column_stack([np.cos(kept[[0, -1], 2]), np.sin(kept[[0, -1], 2]), (0, 0)])
    kept = np.vstack([kept[0] - beyond_m * onward[0], kept, kept[-1] + beyond_m * onward[1]])
    along_m = np.concatenate([[along_m[0] - beyond_m], along_m, [along_m[-1] + beyond_m]])
    metres = np.arange(along_m[0], along_m[-1] + 1)
    return np.column_stack([np.interp(metres, along_m, column) for column in kept.T])


def beside(line: Floats, right_m: float | Floats) -> Floats:
    """North and east, moved sideways from rows of north, east and heading."""
    across = np.column_stack([-np.sin(line[:, 2]), np.cos(line[:, 2])])
    return line[:, :2] + np.reshape(right_m, (-1, 1)) * across
