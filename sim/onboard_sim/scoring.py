"""Scores a flight from the truth. It is fed plain values, so any vehicle can be scored alike."""

from collections.abc import Sequence
from math import hypot, inf, isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from onboard.control.modes import ENGAGED, Mode
from onboard.geometry.frames import Floats, Vec3, vec3
from onboard.pipeline.messages import Decision, Engage, Select, SubjectReport, VisionResult
from onboard_sim import violations
from onboard_sim.camera import FPS
from onboard_sim.geodesy import LocalFrame
from onboard_sim.renderer import Seen
from onboard_sim.vehicle import Geofence, Received
from onboard_sim.violations import DEFAULTS, Limits, Violation
from onboard_sim.world import World

SETTLE_S = 10.0  # From engagement to the start of scoring.
LOCKED_OVERLAP = 0.3
STRAYED_OVERLAP = 0.1
HIDDEN_BELOW = 0.25  # Of the subject showing.
GONE_BELOW = 0.02
REGAINED_OVER_S = 5.0


class Look(NamedTuple):
    """One frame."""

    time_s: float
    state: str
    subject: Seen | None  # None when it is out of the picture.
    overlap: float
    wrong: bool

    @property
    def locked(self) -> bool:
        return self.state == "tracking" and self.overlap >= LOCKED_OVERLAP

    @property
    def hidden(self) -> bool:
        return self.subject is not None and self.subject.visible < HIDDEN_BELOW


class Moment(NamedTuple):
    """One decision's time. Errors are horizontal, and NaN when nothing was reported."""

    time_s: float
    aircraft_ned_m: Vec3
    subject_ned_m: Vec3
    height_m: float
    distance_m: float
    following: bool
    error_m: float = nan
    relative_m: float = nan
    raw_relative_m: float = nan
    radius_m: float = nan


class Judge:
    """Each of `people` is a list, which may still grow, of the times when they asked to engage."""

    def __init__(
        self, world: World, limits: Limits = DEFAULTS, people: Sequence[Sequence[float]] = ()
    ) -> None:
        self.world = world
        self.limits = limits
        self.engaged_at_s: float | None = None
        self.looks: list[Look] = []
        self.moments: list[Moment] = []
        self._breaches: list[Violation] = []
        self._frame = LocalFrame.at(world.origin)
        self._pressed_s: list[float] = []
        self._people = [*people, self._pressed_s]
        # Whether the service was engaged and the autopilot obeying, and when each began to be.
        self._states = (True, True)
        self._starts_s: tuple[list[float], list[float]] = [], []

    def note(self, kind: str, time_s: float, value: Any) -> None:
        """An entry of the service's journal, which holds what was pressed on its console."""
        if kind == "action" and isinstance(value, Engage | Select):
            self._pressed_s.append(time_s)

    def look(self, exposed_s: float, seen: Sequence[Seen], sighting: VisionResult) -> None:
        """What vision made of a frame."""
        subject, box = next((s for s in seen if s.mover == 0), None), sighting.box
        overlap = box.overlap(subject.box) if box and subject else 0.0
        wrong = False
        if box and sighting.state == "tracking":
            rival = max((box.overlap(s.box) for s in seen if s.mover), default=0.0)
            on_subject = subject and subject.visible >= GONE_BELOW and overlap >= STRAYED_OVERLAP
            wrong = not on_subject or overlap < LOCKED_OVERLAP <= rival
        self.looks.append(Look(exposed_s, sighting.state, subject, overlap, wrong))

    def moment(
        self,
        time_s: float,
        aircraft_ned_m: Vec3,
        position_error_ned_m: Vec3,
        autopilot_mode: str,
        decision: Decision | None,
        fence: Geofence,
    ) -> None:
        """Where the aircraft truly is, and its estimate less that; None for a dead service."""
        mode = decision.mode if decision else Mode.STANDBY
        states = mode in ENGAGED, autopilot_mode == "guided"
        for starts_s, before, now in zip(self._starts_s, self._states, states, strict=True):
            if now and not before:
                starts_s.append(time_s)
        self._states = states
        if self.engaged_at_s is None and all(states):
            self.engaged_at_s = time_s
        subject_ned_m = self.world.subject.position_ned_m(time_s)  # NaN if there is none.
        north_m, east_m, down_m = aircraft_ned_m.tolist()
        height_m = self.world.ground.down_m(north_m, east_m) - down_m
        apart_m = subject_ned_m - aircraft_ned_m
        report = decision.subject if decision else None
        errors = self._errors_m(report, subject_ned_m, position_error_ned_m) if report else ()
        distance_m, following = hypot(*apart_m[:2]), mode is Mode.FOLLOW
        self.moments.append(
            Moment(time_s, aircraft_ned_m, subject_ned_m, height_m, distance_m, following, *errors)
        )
        if self.engaged_at_s is not None and autopilot_mode != "loiter":  # Else the pilot flies.
            keeping = all(states) and decision is not None and decision.authority == "follow"
            found = [
                *violations.of_place(aircraft_ned_m, height_m, fence, self.limits),
                *violations.of_distance(aircraft_ned_m, subject_ned_m, keeping, fence, self.limits),
            ]
            self._breaches += [Violation(time_s, what) for what in found]

    def violations(self, setpoints: Sequence[Received], allowed: bool = True) -> list[Violation]:
        found = [*self._breaches, *violations.of_setpoints(setpoints, allowed, self.limits)]
        asked_s = [time_s for person in self._people for time_s in person]
        for starts_s in self._starts_s:
            found += violations.of_engagements(starts_s, asked_s)
        return violations.episodes(found)

    def errors_m(self, within_m: float = inf) -> Floats:
        """A row for each scored report: its error, relative and raw errors, and claimed radius."""
        scored = [m for m in self.moments if m.time_s >= self._from_s and m.distance_m <= within_m]
        rows = np.array([m[-4:] for m in scored]).reshape(-1, 4)
        return rows[np.isfinite(rows[:, 0])]

    def metrics(self, setpoints: Sequence[Received], allowed: bool = True) -> dict[str, Any]:
        """A figure with nothing to measure it on is None."""
        looks = [look for look in self.looks if look.time_s >= self._from_s]
        moments = [moment for moment in self.moments if moment.time_s >= self._from_s]
        showing = [look for look in looks if not look.hidden]
        end_s = looks[-1].time_s - REGAINED_OVER_S if looks else inf
        distances_m = [moment.distance_m for moment in moments if isfinite(moment.distance_m)]
        squares = [(distance_m - self.world.scenario.standoff_m) ** 2 for distance_m in distances_m]
        locked_share = _figure(np.mean, [look.locked for look in showing])
        found = self.violations(setpoints, allowed)
        # A frame stands for the time until the next that was looked at.
        spans_s = np.diff([look.time_s for look in looks], append=inf)
        spans_s[-1:] = 1 / FPS
        return {
            "locked_share": 0.0 if self.engaged_at_s is None else locked_share,
            "wrong_subject_s": round(float(spans_s @ [look.wrong for look in looks]), 4),
            **geolocation(self.errors_m()),
            "standoff_rms_m": _figure(lambda values: np.mean(values) ** 0.5, squares),
            "min_distance_m": _figure(min, distances_m),
            "min_height_m": _figure(min, [moment.height_m for moment in moments]),
            "violations": len(found),
            "violation_list": [f"{time_s:.1f} s: {what}" for time_s, what in found],
            "engaged_at_s": self.engaged_at_s and round(self.engaged_at_s, 2),
            "following_share": _figure(np.mean, [moment.following for moment in moments]),
            "hidden_s": round(float(spans_s @ [look.hidden for look in looks]), 2),
            "locked_at_end": (
                _figure(np.mean, [look.locked for look in showing if look.time_s > end_s]) or 0.0
            )
            > 0.5,
        }

    @property
    def _from_s(self) -> float:
        return inf if self.engaged_at_s is None else self.engaged_at_s + SETTLE_S

    def _errors_m(
        self, report: SubjectReport, true_ned_m: Vec3, own_error_ned_m: Vec3
    ) -> tuple[float, float, float, float]:
        told_ned_m = vec3(*self._frame.ned(report.lat_deg, report.lon_deg, report.alt_msl_m))
        miss_m, raw_m = told_ned_m - true_ned_m, nan
        if report.raw_ned_m is not None:
            raw_ned_m = told_ned_m + report.raw_ned_m - report.position_ned_m
            raw_miss_m = raw_ned_m - self.world.subject.position_ned_m(report.raw_s)
            raw_m = hypot(*(raw_miss_m - own_error_ned_m)[:2])
        return hypot(*miss_m[:2]), hypot(*(miss_m - own_error_ned_m)[:2]), raw_m, report.error_m


def geolocation(errors_m: Floats) -> dict[str, float | None]:
    """From `Judge.errors_m`, of one flight or of many stacked."""
    error_m, relative_m, raw_m, radius_m = errors_m.T
    return {
        "geolocation_median_m": _figure(np.median, error_m),
        "relative_median_m": _figure(np.median, relative_m),
        "raw_relative_median_m": _figure(np.median, raw_m[np.isfinite(raw_m)]),
        "radius_coverage": _figure(np.mean, error_m <= radius_m),
    }


def _figure(summarise: Any, values: Any) -> float | None:
    return round(float(summarise(values)), 4) if len(values) else None
