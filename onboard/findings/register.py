"""Merges movers' tracks into findings, and numbers those and the operator's marks together.

Calling two people one hides a person, and calling one person two only costs a second look. So
tracks that were seen together are never merged, and a merge is undone if a closer look belies it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from math import floor, inf, isfinite
from typing import NamedTuple

from onboard.detection.neural.kinds import PERSON
from onboard.findings.thumbnails import Thumbnail, Thumbnails
from onboard.findings.tracks import Look, Track, are_two, better, coincide, elected, mismatch
from onboard.geolocation.mover_filter import GroundMover
from onboard.geometry.frames import vec3
from onboard.geometry.geodesy import Origin
from onboard.pipeline.messages import Decision, Finding

MOVER = "mover"  # The kind of what no detector recognised.
LOOKS_PER_S = 5
REVIEW_S = 2.0
PASS_GAP_S = 6.0  # Unseen for longer, a thing begins another track.
RECOGNISED_LOOKS = 2
# What only moves counts once it has lasted and travelled, which a tree's parallax seldom does.
MOVER_LASTS_S, MOVER_TRAVELS_M = 2.0, 2.0
AS_SHARP = 1.5  # A pass whose radius is within this factor of the best one's is a second witness.


class Listing(NamedTuple):
    """A finding, as it is listed. `time_s` is when it was at this place."""

    id: int
    kind: str
    time_s: float
    lat_deg: float
    lon_deg: float
    error_m: float  # A 95% radius.
    is_moving: bool = False
    jpeg: bytes | None = None
    unix_s: float | None = None  # A mark's, by the operator's clock.


class Sight(NamedTuple):
    """One thing in one picture, on the map."""

    kind: str | None
    lat_deg: float
    lon_deg: float
    error_m: float


class _Member(Track):
    """A track, with the finding that it belongs to for now."""

    thing: "_Thing | None" = None
    thumbnail: Thumbnail | None = None
    reviewed_s = -inf


@dataclass(eq=False)
class _Thing:
    id: int
    members: list[_Member] = field(default_factory=list)


class Register:
    """The findings of one flight. The same decisions give the same numbers, live or replayed."""

    def __init__(self) -> None:
        self.thumbnails = Thumbnails()
        self._origin: Origin | None = None
        self._things: list[_Thing] = []
        self._marks: list[Listing] = []
        self._live: dict[int, _Member] = {}
        self._ids, self._picture, self._start_s = count(1), -1, 0.0

    def add_decision(self, decision: Decision, start_s: float = 0.0) -> None:
        """Movers count only while the flight is being recorded. Times will count from `start_s`."""
        self._start_s = start_s
        for mark in decision.findings:
            self._add_mark(mark, decision.time_s - start_s)
        is_wanted = (decision.armed or decision.selected) and not decision.contradicted
        self.add_movers(decision.time_s, decision.movers if is_wanted else ())

    def add_movers(self, time_s: float, movers: Iterable[GroundMover]) -> None:
        if (picture := floor(time_s * LOOKS_PER_S)) == self._picture:
            return
        self._picture = picture
        live = self._live
        for key in [key for key, track in live.items() if time_s - track.last.time_s > PASS_GAP_S]:
            self._review(live.pop(key))
        placed = [mover for mover in movers if mover.error_m and isfinite(mover.error_m)]
        for mover in sorted(placed, key=lambda mover: mover.id not in live):
            sight = Sight(mover.kind, mover.lat_deg, mover.lon_deg, mover.error_m or 0.0)
            self._extend(mover, self._look(time_s, sight))
        for track in self._live.values():
            if time_s - track.reviewed_s > REVIEW_S and self._review(track):
                track.reviewed_s = time_s

    def add_photo(self, time_s: float, sights: Iterable[tuple[Sight, Thumbnail]]) -> None:
        self._picture, tracks = self._picture + 1, []
        for sight, thumbnail in sights:
            tracks.append(track := _Member(self._look(time_s, sight)))
            track.thumbnail = thumbnail
            track.votes[sight.kind or MOVER] = RECOGNISED_LOOKS
        # The best matches choose first.
        for track in sorted(tracks, key=lambda track: self._match(track)[0]):
            self._review(track)

    def listings(self) -> list[Listing]:
        """By number. A number is skipped if its finding proved to be an earlier one."""
        return sorted([*self._marks, *map(self._listing, self._things)])

    def _add_mark(self, mark: Finding, time_s: float) -> None:
        place = mark.lat_deg, mark.lon_deg, mark.error_m
        self._marks.append(Listing(next(self._ids), mark.kind, time_s, *place, unix_s=mark.unix_s))

    def _look(self, time_s: float, sight: Sight) -> Look:
        self._origin = self._origin or Origin(sight.lat_deg, sight.lon_deg, 0.0)
        north_m, east_m, _ = self._origin.ned(sight.lat_deg, sight.lon_deg, 0.0).tolist()
        return Look(self._picture, time_s, complex(north_m, east_m), sight.error_m)

    def _extend(self, mover: GroundMover, look: Look) -> None:
        track = self._live.pop(mover.id, None)
        if track and track.leap(look, complex(mover.north_mps, mover.east_mps)) > 1:
            self._review(track)  # Its number has passed to another thing.
            self.thumbnails.forget(mover.id)
            track = None
        if track := track or self._broken_track(mover, look):
            track.add(look)
        track = self._live[mover.id] = track or _Member(look)
        track.votes.update([mover.kind] if mover.kind else [])
        track.thumbnail = _best([track.thumbnail, self.thumbnails.get(mover.id)])

    def _broken_track(self, mover: GroundMover, look: Look) -> _Member | None:
        """Takes from its old number the track that this new one goes on with."""
        leaps = [
            (track.leap(look, track.last_velocity_mps), key)
            for key, track in self._live.items()
            if track.last.picture < look.picture
            and (track.kind == mover.kind or not (track.kind and mover.kind))
        ]
        leap, key = min(leaps, default=(inf, 0))
        return self._live.pop(key) if leap < 1 else None

    def _review(self, track: _Member) -> bool:
        """Put it with the finding that it fits best, or in its own. False if it counts for none."""
        if not (track.thing or _counts(track)):
            return False
        was, thing = track.thing, self._match(track)[1]
        if thing is None and was and was.members[0] is track:
            return True
        if thing is None:
            self._things.append(thing := _Thing(next(self._ids)))
        if thing is not was:
            track.thing = thing
            thing.members.append(track)
            if was:
                was.members.remove(track)
            if was and not was.members:
                self._things.remove(was)
        return True

    def _match(self, track: _Member) -> tuple[float, _Thing | None]:
        best: tuple[float, _Thing | None] = 1.0, None
        for thing in self._things:
            others = [each for each in thing.members if each is not track]
            earlier = (each for each in others if each.first.picture <= track.first.picture)
            latest = max(earlier, key=lambda each: each.last.picture, default=None)
            if latest is None or (cost := mismatch(latest, track)) >= best[0]:
                continue
            kinds = {each.kind for each in others} - {None}
            is_alike = not (track.kind and kinds) or track.kind in kinds or coincide(latest, track)
            if is_alike and not any(are_two(each, track) for each in others):
                best = cost, thing
        return best

    def _listing(self, thing: _Thing) -> Listing:
        assert self._origin
        tracks = sorted(thing.members, key=lambda track: track.last.picture)
        newest = tracks[-1]
        look, error_m = newest.last, newest.last.error_m
        if not newest.is_moving:
            look = reduce(better, (track.best for track in tracks))
            witnesses = (
                track.best
                for track in tracks
                if not track.is_moving and track.best.error_m < AS_SHARP * look.error_m
            )
            error_m = max([look.error_m, *(abs(each.place_m - look.place_m) for each in witnesses)])
        lat_deg, lon_deg, _ = self._origin.geodetic(vec3(look.place_m.real, look.place_m.imag, 0))
        votes = sum((track.votes for track in tracks), Counter[str]())
        # A person is the costlier one to miss.
        kind = PERSON if votes[PERSON] >= RECOGNISED_LOOKS else elected(votes) or MOVER
        thumbnail = _best(track.thumbnail for track in tracks)
        head = thing.id, kind, look.time_s - self._start_s, lat_deg, lon_deg, error_m
        return Listing(*head, newest.is_moving, thumbnail.jpeg if thumbnail else None)


def _best(thumbnails: Iterable[Thumbnail | None]) -> Thumbnail | None:
    return max(filter(None, thumbnails), default=None)


def _counts(track: Track) -> bool:
    first, last = track.first, track.last
    has_lasted = last.time_s - first.time_s >= MOVER_LASTS_S
    has_travelled = has_lasted and abs(last.place_m - first.place_m) >= MOVER_TRAVELS_M
    return has_travelled or track.votes.total() >= RECOGNISED_LOOKS
