"""The running service: start-up, idling, latency, and a processor cut to a third and a sixth."""

import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from bench.markdown import table
from bench.running import family, flying, memory_mb, throttled, viewer
from onboard.flights.recording import Recording
from onboard_sim.realtime.debrief import debrief
from onboard_sim.scenario import load_scenario

SHEDDING_S = 8.0  # A board is slow from the start, and has shed what it must before anyone selects.


def help_s() -> float:
    times_s = []
    for _ in range(5):
        started_s = time.monotonic()
        subprocess.run([sys.executable, "-m", "onboard", "--help"], capture_output=True, check=True)
        times_s.append(time.monotonic() - started_s)
    return float(np.median(times_s))


def idle() -> tuple[float, float]:
    """Seconds to be ready again after a kill, and the share of a core used on the ground."""
    with flying(load_scenario("walker")) as flight:
        flight.operator, flight.aircraft.firmware.armed = False, False
        flight.service.kill()
        started_s = time.monotonic()
        flight.start_service()
        while not flight.service.ready:
            time.sleep(0.01)
        ready_s = time.monotonic() - started_s
        flight.run_for(4)
        before_s = sum(sum(process.cpu_times()[:2]) for process in family(flight.service))
        flight.run_for(8)
        return ready_s, (sum(sum(p.cpu_times()[:2]) for p in family(flight.service)) - before_s) / 8


def follow(seconds: float, share: float) -> list[str]:
    with flying(load_scenario("cyclist")) as flight:
        with viewer(flight.service), throttled(flight, share) if share < 1 else nullcontext():
            flight.operator = False
            flight.run_for(SHEDDING_S)
            flight.operator = True
            flight.run_until(lambda: flight.scenario_s > 0, 30)
            flight.run_for(seconds)
            used_mb = memory_mb(flight.service)
        flight.finish()
        found = debrief(flight)
        entries = Recording(found.recording).entries(("sighting",))
        latencies_ms = [(now_s - seen.arrived_s) * 1e3 for _, now_s, seen in entries if seen.box]
        sent_s = [sent.time_s for sent in flight.aircraft.setpoints if sent.mode == "guided"]
    gaps_s = np.diff(sent_s)
    shed = [w for decision in found.decisions for w in decision.warnings if "overloaded" in w]
    return [
        "Whole" if share == 1 else f"1/{1 / share:.0f}",
        f"{np.median(latencies_ms):.1f} / {np.percentile(latencies_ms, 99):.1f}",
        f"{1 / gaps_s.mean():.1f} / {gaps_s.max() * 1e3:.0f}" if len(gaps_s) else "none",
        f"{found.figures['frames_per_s']}",
        f"{found.figures['locked_share']:.3f}",
        "; ".join(found.figures["violation_list"]) or "0",
        f"{used_mb:.0f}",
        max(shed, key=len, default=": nothing").partition(": ")[2],
    ]


def run(data: Path | None, full: bool) -> str:
    ready_s, idle_share = idle()
    rows = [follow(55 if full else 20, share) for share in (1, 1 / 3, 1 / 6)]
    heads = (
        "Processor|Latency, ms: median / 99%|Setpoints: Hz / longest gap, ms|Frames/s"
        "|Locked share|Violations|Memory, MB|Shed"
    )
    return f"""## The running service

Simulated `cyclist` in real time: `onboard run` as its own process, with recording and one console
viewer on. One core is left to the simulator. Latency runs from a frame's arrival to the subject
estimate; half a frame period is 16.7 ms. A cut stops the service for the rest of each 12 ms, from
the start. A third is about two of a board's cores, here pooled, and a sixth is one.

{table(heads, rows)}

`onboard --help` answers in {help_s():.2f} s. A restarted service is ready in {ready_s:.1f} s. Disarmed,
with camera and link running, it uses {idle_share:.1%} of a core."""
