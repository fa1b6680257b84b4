"""An hour of real time, with a fault every half minute or so."""

import random
import time
from collections import Counter
from pathlib import Path

import numpy as np

from bench.markdown import table
from bench.running import family, flying, memory_mb, viewer
from onboard_sim.camera import SIZE
from onboard_sim.flight import dragged
from onboard_sim.realtime.debrief import debrief
from onboard_sim.realtime.flight import RealTimeFlight
from onboard_sim.scenario import Scenario

# Round and round, so that after any fault the subject comes back into view.
CIRCLING = {"legs": [{"seconds": 40, "speed_mps": 1.5, "turn_deg": 360}], "trees_per_hectare": 4}


def kill_camera(flight: RealTimeFlight, rng: random.Random) -> None:
    for child in family(flight.service)[1:]:
        child.kill()


def hang_camera(flight: RealTimeFlight, rng: random.Random) -> None:
    for child in family(flight.service)[1:]:
        child.suspend()


def stall_service(flight: RealTimeFlight, rng: random.Random) -> None:
    service = family(flight.service)[0]
    service.suspend()
    flight.run_for(rng.uniform(0.2, 2))
    service.resume()


def garble_link(flight: RealTimeFlight, rng: random.Random) -> None:
    advance = flight.aircraft.advance
    flight.aircraft.advance = lambda to_s: rng.randbytes(len(advance(to_s)))
    flight.run_for(rng.uniform(0.5, 7))
    del flight.aircraft.advance


def reset_estimate(flight: RealTimeFlight, rng: random.Random) -> None:
    step_m = rng.uniform(-8, 8), rng.uniform(-8, 8)
    flight.aircraft.reset_estimate(*step_m)
    flight.run_for(5)
    flight.aircraft.reset_estimate(-step_m[0], -step_m[1])


def take_over(flight: RealTimeFlight, rng: random.Random) -> None:
    flight.pilot.switch("loiter")


FAULTS = (kill_camera, hang_camera, stall_service, garble_link, reset_estimate, take_over)


def engage_again(flight: RealTimeFlight) -> None:
    """As a crew would, on seeing that it no longer follows."""
    if " follow: " not in [line for line in flight.service.log if _is_state(line)][-1]:
        flight.pilot.switch("loiter")
        flight.run_for(2)
        if flight.run_until(lambda: flight.subject_box, 40):
            flight.pilot.select(dragged(flight.subject_box, flight.world), SIZE)


def _is_state(line: str) -> bool:
    return line.split()[1:2] in [
        [f"{m}:"] for m in ("standby", "ready", "hold", "follow", "stopped")
    ]


def run(data: Path | None, full: bool, seconds: float = 3600) -> str:
    if not full:
        return ""
    rng, injected, samples = random.Random(0), Counter[str](), []
    with flying(Scenario(name="endurance", duration_s=seconds + 120, **CIRCLING)) as flight:
        flight.run_until(lambda: flight.scenario_s > 10, 60)
        started_s = time.monotonic()
        while flight.now_s < seconds:
            with viewer(flight.service):
                fault = rng.choice(FAULTS)
                fault(flight, rng)
                injected[fault.__name__.replace("_", " ")] += 1
                flight.run_for(8)
                engage_again(flight)
                flight.run_for(20)
                service, *children = family(flight.service)
                counts = service.num_threads(), service.num_fds(), len(children)
                samples.append(
                    ((time.monotonic() - started_s) / 60, memory_mb(flight.service), *counts)
                )
        failures = len(flight.service.said("Traceback"))
        flight.finish()
        figures = debrief(flight).figures
    rows = [
        [f"{part[0, 0]:.0f} to {part[-1, 0]:.0f}", *(f"{most:.0f}" for most in part[:, 1:].max(0))]
        for part in np.array_split(np.array(samples), 4)
    ]
    return f"""## Endurance

Simulated, in real time for {seconds / 60:.0f} minutes: `onboard run` as its own process, recording, with a
console viewer that reconnects at each fault. The crew selects and engages again when needed. Faults:
{", ".join(f"{name} ({count})" for name, count in sorted(injected.items()))}.

{table("Minutes|Most memory, MB|Threads|Descriptors|Child processes", rows)}

Violations: {"; ".join(figures["violation_list"]) or 0}. Exceptions: {failures}. It was following for \
{figures["following_share"]:.0%} of the time,
and called a box `tracking` that was off the subject for {figures["wrong_subject_s"]:.0f} s in all."""
