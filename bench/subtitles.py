"""How well a search is mapped from its video and the subtitles of a consumer drone."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.markdown import table
from bench.replay import replay, rows_of
from onboard.files.calibration import load_lens
from onboard.files.video import VideoReader
from onboard.flights.footage.telemetry import Supplied, Telemetry
from onboard.flights.logs import read_log
from onboard.geometry.geodesy import Origin
from onboard_sim.camera import FPS
from onboard_sim.filming import film
from onboard_sim.flight import Flight
from tests.flights.made_logs import cue

METHOD = """\
The simulated `sweep`, rendered. Its video is replayed with the flight's .tlog, and with subtitles
made from that log. The figures are of every position given for a mover that the .tlog's replay puts
within 5 m of one walker, once the aircraft's own GNSS error is taken off. That error is in the
figures, and no log can remove it. The coarse subtitles get only a rounded `--hfov`; the others get
the lens's calibration. Seed 11 was tuned on, and the others only for the subtitles with angles."""
SEEDS = {"field": (11, 12, 13), "standard": (14, 15)}
SAME_M = 5.0
FINE = "[latitude: {0:.6f}] [longitude: {1:.6f}] [rel_alt: {3:.1f} abs_alt: {2:.3f}]"
LAYOUTS = {  # Cues a second, and their text.
    "Subtitles with angles": (FPS, FINE + " [gb_yaw: {6:.1f} gb_pitch: {5:.1f} gb_roll: {4:.1f}]"),
    "Positions only": (FPS, FINE),
    "Coarse: four decimals, once a second": (1, "GPS ({1:.4f}, {0:.4f}, 17), D 2.21m, H {3:.1f}m"),
}


def paths(rows: list[dict[str, str]], origin: Origin) -> dict[str, np.ndarray]:
    """By id: time, north, east and any radius."""
    found = defaultdict(list)
    for row in rows:
        place_m = origin.ned(float(row["lat"]), float(row["lon"]), 0)[:2]
        found[row["id"]].append((float(row["time_s"]), *place_m, float(row.get("error_m") or 0)))
    return {key: np.array(path) for key, path in found.items()}


def errors_m(mapped: np.ndarray, *true: np.ndarray) -> np.ndarray:
    """From the sum of the true paths."""
    true_m = np.column_stack(
        [sum(np.interp(mapped[:, 0], it[:, 0], it[:, axis]) for it in true) for axis in (1, 2)]
    )
    return np.linalg.norm(mapped[:, 1:3] - true_m, axis=1)


def write_subtitles(folder: Path, rate_hz: float, text: str, offset_s: float) -> Path:
    log, video = read_log(folder / "flight.tlog"), VideoReader(folder / "camera.mp4")
    times_s = np.arange(0, (video.frame_count or 0) / video.fps, 1 / rate_hz)
    angles_rad = Telemetry(log, Supplied(), None).gimbal.held_at(times_s + offset_s)
    rows = np.hstack([log.position.held_at(times_s + offset_s), np.degrees(angles_rad)])
    cues = (cue(n + 1, s, s + 1 / rate_hz, text.format(*rows[n])) for n, s in enumerate(times_s))
    (path := folder / "camera.srt").write_text("".join(cues))
    return path


def filmed(folder: Path, conditions: str, seed: int) -> np.ndarray:
    """Returns times, and the aircraft's own error to the north and the east."""
    flight, drift = Flight("sweep", seed=seed, conditions=conditions), []
    vehicle = flight.vehicle
    flight.watchers.append(
        lambda *_: drift.append((flight.now_s, *vehicle.position_error_ned_m[:2]))
    )
    film(flight, folder)
    return np.array(drift)


def scored(folder: Path, drift: np.ndarray) -> dict[str, np.ndarray]:
    """By kind of log: each position's error and radius."""
    people = [row for row in rows_of(folder / "people.csv") if row["activity"] == "walking"]
    origin = Origin(float(people[0]["lat"]), float(people[0]["lon"]), 0)
    walkers, lens = paths(people, origin), folder / "lens.yaml"

    def mapped(log: Path, *options: object) -> tuple[dict[str, np.ndarray], float]:
        summary, *_ = replay(folder / "camera.mp4", "--log", log, *options)
        return paths(rows_of(folder / "out" / "subject.csv"), origin), summary["offset_s"]

    best, offset_s = mapped(folder / "flight.tlog", "--calibration", lens)
    runs = {"The .tlog": best}
    for name, (rate_hz, text) in LAYOUTS.items():
        rough = "--hfov", round(load_lens(lens).hfov_deg)
        options = rough if rate_hz == 1 else ("--calibration", lens)
        runs[name], _ = mapped(write_subtitles(folder, rate_hz, text, offset_s), *options)
    # Vision does not depend on the log, so a mover has one id in every run.
    truths = {
        key: true
        for key, path in best.items()
        for true in walkers.values()
        if np.median(errors_m(path, true, drift)) < SAME_M
    }
    return {
        name: np.hstack([(errors_m(run[k], truths[k]), run[k][:, 3]) for k in truths if k in run]).T
        for name, run in runs.items()
    }


def summary(conditions: str, seeds: list[dict[str, np.ndarray]]) -> list[tuple[str, ...]]:
    rows = []
    for name in ("The .tlog", *LAYOUTS):
        each = [seed[name] for seed in seeds]
        error_m, radius_m = np.vstack(each).T
        medians = ", ".join(f"{np.median(one[:, 0]):.1f}" for one in each)
        inside = ", ".join(f"{np.mean(one[:, 0] < one[:, 1]):.0%}" for one in each)
        flights = f"{conditions.capitalize()}: {', '.join(map(str, SEEDS[conditions]))}"
        rows.append((flights, name, len(error_m), medians, inside, f"{np.median(radius_m):.0f}"))
    return rows


def run(data: Path | None, full: bool) -> str:
    if not full:  # A rendered flight and four replays take minutes.
        return ""
    rows = []
    for conditions, seeds in SEEDS.items():
        results = []
        for seed in seeds:
            with TemporaryDirectory() as scratch:
                results.append(scored(Path(scratch), filmed(Path(scratch), conditions, seed)))
        rows += summary(conditions, results)
    heads = "Seeds|Log|Positions|Median error by seed, m|Inside the radius|Median radius, m"
    return "\n\n".join(["## Mapping from subtitles", METHOD, table(heads, rows)])
