"""The subject's own size, as a second witness of the range that a ray gives.

A box's sides in metres are its angles times the range, so a range that is too long by some factor
makes the subject seem as much larger than it was. That shows a slope which a hover cannot see.
Where the ray is sure, the size counts for little: a turn or a loose box changes it too.

Sizes here are natural logarithms, so their differences and deviations are shares.
"""

from dataclasses import dataclass, replace
from math import exp, hypot, inf, log

from onboard.geolocation.fix import Fix, Sides
from onboard.geolocation.subject_filter import Subject
from onboard.geometry.frames import clamp, vec3


@dataclass(frozen=True, slots=True)
class SizeSettings:
    """Chosen from the tracker's boxes in simulated flights."""

    smoothing_s: float = 0.5
    slack: float = 0.1  # A change of size that means nothing,
    sigma: float = 0.12  # and the deviation of the rest.
    walk: float = 0.01  # Of the subject's usual size, over a second.
    # The tracker holds a box near its usual size, so one that shrinks shows only part of the error.
    understated: float = 3.0
    most_shrunk: float = 0.25  # A box that shrinks by more has turned, or is partly hidden.


class SizeWitness:
    """One selection's size, as seen where the ray was surest."""

    def __init__(self, settings: SizeSettings = SizeSettings()) -> None:
        self._settings = settings
        self._time_s, self._variance = -inf, inf
        self._seen = self._usual = 0.0, 0.0  # Width and height.
        self._ray_ned, self._farther_m = vec3(0, 0, 1), 0.0

    def add(self, fix: Fix) -> None:
        settings, ray_variance = self._settings, _range_variance(fix)
        if fix.size_m is not None:
            self._learn(fix.time_s, fix.size_m, ray_variance)
        wider, taller = self._seen[0] - self._usual[0], self._seen[1] - self._usual[1]
        # To move it takes both sides: a turn widens a box, and a flatter view heightens it.
        larger = clamp((wider + taller) / 2, -settings.most_shrunk, max(min(wider, taller), 0.0))
        larger -= clamp(larger, -settings.slack, settings.slack)
        larger *= ray_variance / (ray_variance + settings.sigma**2)
        factor = exp(-larger) if larger > 0 else 1 - larger * settings.understated
        self._ray_ned, self._farther_m = fix.ray_ned, fix.range_m * (factor - 1)

    def checked(self, subject: Subject) -> Subject:
        """Less sure if the size contradicts its range, and nearer if the size says so.

        It is never moved away: a box that shrinks may have lost a part of the subject.
        """
        if not self._farther_m:
            return subject
        doubt_m = 2 * self._farther_m * hypot(*self._ray_ned[:2])
        return replace(
            subject,
            position_ned_m=subject.position_ned_m + min(self._farther_m, 0.0) * self._ray_ned,
            error_m=hypot(subject.error_m, doubt_m),
            relative_error_m=hypot(subject.relative_error_m, doubt_m),
        )

    def _learn(self, time_s: float, size_m: Sides, ray_variance: float) -> None:
        dt_s, self._time_s = abs(time_s - self._time_s), time_s
        rate = min(dt_s / self._settings.smoothing_s, 1.0)
        self._seen = _toward(self._seen, (log(size_m[0]), log(size_m[1])), rate)
        # The ray's error lasts, so it teaches only as far as it is surer than what is known.
        self._variance += self._settings.walk**2 * dt_s
        if ray_variance < self._variance:
            self._usual = _toward(self._usual, self._seen, 1 - ray_variance / self._variance)
            self._variance = ray_variance


def _toward(old: Sides, new: Sides, rate: float) -> Sides:
    return old[0] + rate * (new[0] - old[0]), old[1] + rate * (new[1] - old[1])


def _range_variance(fix: Fix) -> float:
    """Of its lasting error, as a share of the range. Straight down, the map shows none of that."""
    north, east, _ = fix.ray_ned.tolist()
    (a, b), (_, c) = fix.lasting_covariance.tolist()
    level = max(north * north + east * east, 0.1)
    return (a * north * north + 2 * b * north * east + c * east * east) / (level * fix.range_m) ** 2
