"""Lock and position under field conditions: rendered flights of each scenario with a subject."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.flight import AUTOPILOTS, SCENARIOS, SEEDS, Result, column
from bench.markdown import table
from bench.saved import each_saved
from onboard.geometry.frames import Floats
from onboard.link.companion import Companion
from onboard_sim.flight import Flight
from onboard_sim.scoring import SETTLE_S, Judge

FURTHER = ("wood", "recede", "fall", "group", "boat")  # `sweep` has no subject to score.
FIRST_SEED = 1000  # No constant was tuned on these; one mend was made for `walker` 1009.
FARTHEST_M = 100.0
SURE = 0.9  # Of the tracker's confidence.
BRIEFLY_S, POOR_COVERAGE = 0.5, 0.6

METHOD = f"""\
Simulated, with rendered pictures and `--conditions field`, where each seed draws a rougher \
aircraft, camera and [world](simulator.md#field-conditions). The autopilots take turns. Lock is \
the mean over flights, with the worst in brackets. Position errors are medians of all reports of \
a subject within {FARTHEST_M:.0f} m. The figures without self-calibration come from a second step \
that is given the same telemetry and boxes, and steers nothing. In `recede` the aircraft only \
looks."""


class Job(NamedTuple):
    """One flight."""

    scenario: str
    autopilot: str
    seed: int
    detect_movers: bool


class Uncalibrated:
    """A step with `self_calibrate: false` that listens in on a flight, and its own judge."""

    def __init__(self, flight: Flight) -> None:
        mount = flight.config.mount.model_copy(update={"self_calibrate": False})
        self._companion = Companion(flight.config.model_copy(update={"mount": mount}))
        self._flight, self.judge = flight, Judge(flight.world)
        flight.journals.append(self._hear)

    def _hear(self, kind: str, now_s: float, value: Any) -> None:
        companion, vehicle = self._companion, self._flight.vehicle
        if kind == "received":
            companion.receive(value, now_s)
        elif kind == "sighting":
            companion.perceive(value, now_s)
        elif kind == "decision":
            truth = vehicle.truth_at(now_s).position_ned_m, vehicle.position_error_ned_m
            self.judge.engaged_at_s = self._flight.judge.engaged_at_s
            self.judge.moment(now_s, *truth, "loiter", companion.decide(now_s), vehicle.geofence)
            companion.drain()


def fly(job: Job) -> Result:
    config = {"tracker.detect_movers": job.detect_movers}
    flight = Flight(job.scenario, job.autopilot, job.seed, config, conditions="field")
    uncalibrated, judge = Uncalibrated(flight), flight.judge
    confidences: list[float] = []
    flight.watchers.append(lambda frame, sighting: confidences.append(sighting.confidence))
    flight.run()
    from_s = np.inf if judge.engaged_at_s is None else judge.engaged_at_s + SETTLE_S
    sure = [
        not look.wrong
        for look, confidence in zip(judge.looks, confidences, strict=True)
        if look.state == "tracking" and confidence >= SURE and look.time_s >= from_s
    ]
    return {
        **flight.score(),
        "longest_wrong_s": _longest_wrong_s(judge),
        "sure_frames": len(sure),
        "sure_and_right": sum(sure),
        "errors_m": judge.errors_m(FARTHEST_M).round(3).tolist(),
        "uncalibrated_m": uncalibrated.judge.errors_m(FARTHEST_M).round(3).tolist(),
    }


def _longest_wrong_s(judge: Judge) -> float:
    longest_s, since_s = 0.0, 0.0
    for look in judge.looks:
        since_s = since_s if look.wrong else look.time_s
        longest_s = max(longest_s, look.time_s - since_s)
    return longest_s


def run(data: Path | None, full: bool, seeds: int | None = None, shed: int | None = None) -> str:
    """Of each scenario, `seeds` flights, and the first `shed` again without mover detection."""
    seeds = seeds or (SEEDS if full else 1)
    shed = min(seeds, (SEEDS if full else 0) if shed is None else shed)
    jobs = [
        Job(name, AUTOPILOTS[(i + seed) % 2], FIRST_SEED + seed, detect_movers)
        for detect_movers, count in ((True, seeds), (False, shed))
        for seed in range(count)
        for i, name in enumerate(SCENARIOS + FURTHER)
    ]
    results = each_saved("field", fly, jobs)
    usual = _groups({job: result for job, result in results.items() if job.detect_movers})
    sections = ["## Simulated flights in field conditions", METHOD, _lock(usual), _positions(usual)]
    if shed:
        flights = {job: result for job, result in results.items() if not job.detect_movers}
        sections += [
            f"With mover detection shed, on the first {shed} seeds:",
            _lock(_groups(flights)),
        ]
    return "\n\n".join(sections) + "\n"


def _groups(results: dict[Job, Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for job, result in results.items():
        groups.setdefault(f"`{job.scenario}`", []).append(result)
    followed = [result for job, result in results.items() if job.scenario != "recede"]
    return groups | {"All but `recede`": followed, "All": list(results.values())}


def _lock(groups: dict[str, list[Result]]) -> str:
    rows = []
    for name, flights in groups.items():
        locked, sure = column(flights, "locked_share"), column(flights, "sure_frames").sum()
        rows.append(
            (
                name,
                len(flights),
                f"{locked.mean():.3f} ({locked.min():.3f})",
                int(column(flights, "locked_at_end").sum()),
                int((column(flights, "wrong_subject_s") > BRIEFLY_S).sum()),
                f"{column(flights, 'longest_wrong_s').max():.1f}",
                f"{column(flights, 'sure_and_right').sum() / sure:.3f}" if sure else "none",
                int(column(flights, "violations").sum()),
            )
        )
    heads = f"Scenario|Flights|Locked share|Locked at the end|Wrong for over {BRIEFLY_S} s|"
    return table(heads + f"Longest wrong, s|Right at confidence {SURE} or more|Violations", rows)


def _positions(groups: dict[str, list[Result]]) -> str:
    rows = []
    for name, flights in groups.items():
        each = [_errors_m(flight, "errors_m") for flight in flights]
        error_m, relative_m, raw_m, radius_m = np.vstack(each).T
        uncalibrated_m = np.vstack([_errors_m(flight, "uncalibrated_m") for flight in flights])
        medians_m = error_m, relative_m, uncalibrated_m[:, 1], raw_m[np.isfinite(raw_m)], radius_m
        rows.append(
            (
                name,
                *(f"{np.median(values):.2f}" if len(values) else "none" for values in medians_m),
                f"{np.mean(error_m <= radius_m):.3f}" if len(error_m) else "none",
                sum(np.mean(m[:, 0] <= m[:, 3]) < POOR_COVERAGE for m in each if len(m)),
            )
        )
    heads = "Scenario|Error, m|Relative to the aircraft, m|Without self-calibration, m|"
    heads += "One uncorrected ray, m|95% radius, m|Inside it|"
    return table(heads + f"Flights with under {POOR_COVERAGE:.0%} inside", rows)


def _errors_m(flight: Result, key: str) -> Floats:
    return np.reshape(flight[key], (-1, 4))
