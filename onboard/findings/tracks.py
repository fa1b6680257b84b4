"""A thing's path on the ground in one pass, and whether two such paths are of one thing.

Places and velocities are complex numbers, north + i·east.
"""

from bisect import bisect
from collections import Counter
from math import hypot, inf
from operator import attrgetter
from typing import NamedTuple

PATH_STEP_S = 1.0
VELOCITY_SPAN_S = 8.0
MOVING_MPS = 0.7  # Errors of height and angle make a still thing seem to creep.
WALKING_MPS = 1.5
# Two boxes of one thing, moments apart, can differ on the ground by this and a share of the radius.
SLIP_M, SLIP_RADII = 2.0, 0.15
ONE_PLACE_M = 0.6  # A detector can put two boxes on one person, and two people stand further apart.
PASS_RADII = 0.5  # Of both radii together, since two passes share much of their error.
STRAY = 0.5  # Of the way travelled unseen: a bend of 30°, or a change of pace.
LONGEST_UNSEEN_S = 40.0  # After this, something that was moving could be anywhere.
SHARED_PICTURES = 6  # A box can outlast its thing by fewer, while another takes over.


class Look(NamedTuple):
    """One place of one mover. `error_m` is a 95% radius."""

    picture: int  # Looks that share this were seen together.
    time_s: float
    place_m: complex
    error_m: float

    @property
    def slip_m(self) -> float:
        return SLIP_M + SLIP_RADII * self.error_m


class Track:
    """A look a second, the last one, and the best one."""

    def __init__(self, look: Look) -> None:
        self.path, self.best = [look], look
        self.shown = 1  # A bit for each picture from its first, set if it was in that one.
        self.votes: Counter[str] = Counter()

    @property
    def first(self) -> Look:
        return self.path[0]

    @property
    def last(self) -> Look:
        return self.path[-1]

    @property
    def kind(self) -> str | None:
        return elected(self.votes)

    @property
    def first_velocity_mps(self) -> complex:
        return self._velocity_mps(self.first.time_s)

    @property
    def last_velocity_mps(self) -> complex:
        return self._velocity_mps(self.last.time_s - VELOCITY_SPAN_S)

    @property
    def is_moving(self) -> bool:
        return self.last_velocity_mps != 0

    @property
    def may_be_still(self) -> bool:
        """Whether a position's error could be all that moved."""
        return abs(self.last.place_m - self.first.place_m) < _pass_m(self.first, self.last)

    def add(self, look: Look) -> None:
        self.best = better(self.best, look)
        self.shown |= 1 << (look.picture - self.first.picture)
        if len(self.path) > 1 and self.last.time_s - self.path[-2].time_s < PATH_STEP_S:
            self.path.pop()
        self.path.append(look)

    def leap(self, look: Look, velocity_mps: complex) -> float:
        """Under 1 if this look, a few seconds on at most, can be of the same thing."""
        gap_s = look.time_s - self.last.time_s
        leap_m = abs(look.place_m - self.last.place_m - velocity_mps * gap_s)
        stray_m = STRAY * gap_s * max(abs(velocity_mps), WALKING_MPS)
        return leap_m / (max(look.slip_m, self.last.slip_m) + stray_m)

    def place_m(self, time_s: float) -> complex:
        """Interpolated, and held beyond its ends."""
        index = bisect(self.path, time_s, key=attrgetter("time_s"))
        before, after = self.path[max(index - 1, 0)], self.path[min(index, len(self.path) - 1)]
        share = (time_s - before.time_s) / (after.time_s - before.time_s or inf)
        return before.place_m + share * (after.place_m - before.place_m)

    def _velocity_mps(self, from_s: float) -> complex:
        """Zero unless it is more than the positions' errors could make."""
        span_s = min(self.last.time_s - self.first.time_s, VELOCITY_SPAN_S)
        travel_m = self.place_m(from_s + VELOCITY_SPAN_S) - self.place_m(from_s)
        least_m = max(self.first.slip_m, self.last.slip_m, MOVING_MPS * span_s)
        return travel_m / span_s if abs(travel_m) > least_m else 0j


def elected(votes: Counter[str]) -> str | None:
    return max(votes, key=votes.__getitem__, default=None)


def better(earlier: Look, later: Look) -> Look:
    """The sharper of the two, unless the later shows that the thing is no longer there."""
    has_left = abs(later.place_m - earlier.place_m) > later.error_m
    return later if has_left or later.error_m <= earlier.error_m else earlier


def are_two(one: Track, other: Track) -> bool:
    """Whether pictures showed them together and apart, which proves that they are two things."""
    early, late = sorted((one, other), key=lambda track: track.first.picture)
    shared = ((early.shown >> (late.first.picture - early.first.picture)) & late.shown).bit_count()
    if shared < min(SHARED_PICTURES, early.shown.bit_count(), late.shown.bit_count()):
        return False
    # A shadow or a limb can be a mover too.
    return _apart_m(early, late) > (ONE_PLACE_M if early.kind and late.kind else late.first.slip_m)


def coincide(early: Track, late: Track) -> bool:
    """Whether they are two boxes on one spot, whatever the kind of each."""
    return late.first.picture <= early.last.picture and _apart_m(early, late) < ONE_PLACE_M


def mismatch(early: Track, late: Track) -> float:
    """Under 1 if the later track begins where the earlier one's thing could be."""
    end, start = early.last, late.first
    if start.picture <= end.picture:
        return _apart_m(early, late) / start.slip_m
    gap_s = start.time_s - end.time_s
    if_still = abs(late.best.place_m - early.best.place_m) / _pass_m(early.best, late.best)
    if gap_s > LONGEST_UNSEEN_S and if_still > 1:  # Most pairs, in a long flight.
        return inf
    if not (early.may_be_still and late.may_be_still):
        if_still = inf
    if gap_s > LONGEST_UNSEEN_S:
        return if_still
    # Each one's own velocity must lead to the other. A short track may show none.
    ways_m = [gap_s * mps for mps in (early.last_velocity_mps, late.first_velocity_mps) if mps]
    apart_m, radius_m = start.place_m - end.place_m, _pass_m(end, start)
    misses = (abs(apart_m - way_m) / hypot(radius_m, STRAY * abs(way_m)) for way_m in ways_m)
    return min(if_still, max(misses, default=inf))


def _pass_m(one: Look, other: Look) -> float:
    return max(PASS_RADII * hypot(one.error_m, other.error_m), SLIP_M)


def _apart_m(early: Track, late: Track) -> float:
    """Their distance over the time that they share."""
    start_s, end_s = late.first.time_s, min(early.last.time_s, late.last.time_s)
    times_s = start_s, (start_s + end_s) / 2, end_s
    return sum(abs(early.place_m(at_s) - late.place_m(at_s)) for at_s in times_s) / len(times_s)
