"""Closed-loop flights on real ArduPilot and PX4 SITLs, whose addresses are in ONBOARD_SITL."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.markdown import table
from onboard_sim.realtime.commands import fly_connected
from onboard_sim.results import AUTOPILOT_NAMES
from onboard_sim.scenario import load_scenario

COLUMNS = {
    "locked_share": ("Locked share", "{:.3f}"),
    "violations": ("Violations", "{}"),
    "standoff_rms_m": ("Stand-off RMS, m", "{:.2f}"),
    "min_distance_m": ("Least distance, m", "{:.1f}"),
    "geolocation_median_m": ("Position error, m", "{:.2f}"),
    "frames_per_s": ("Frames/s", "{:.1f}"),
}
METHOD = """\
## Real autopilots (simulated flights)

`onboard-sim fly --connect`: the autopilot's own SITL flies the aircraft in still air, the camera is
rendered from its true pose, and `onboard run` follows in real time, as a process of its own.
Subjects keep to 8 m/s. `cyclist` has a fixed camera and `car` a gimbal. These are single flights,
which vary. `make bench-full` renews them only with the SITLs' addresses in `ONBOARD_SITL`.
"""


def run(data: Path | None, full: bool) -> str:
    rows = []
    for url in os.environ.get("ONBOARD_SITL", "").split():
        for name in ("cyclist", "car") if full else ("cyclist",):
            with TemporaryDirectory() as out:
                metrics = fly_connected(load_scenario(name), url, Path(out))
            cells = [
                "none" if metrics[key] is None else form.format(metrics[key])
                for key, (_, form) in COLUMNS.items()
            ]
            autopilot = f"{AUTOPILOT_NAMES[metrics['autopilot']]} {metrics['sitl_version']}"
            rows.append([autopilot, f"`{name}`", *cells])
    if not rows:
        return ""
    heads = "|".join(["Autopilot", "Scenario", *(label for label, _ in COLUMNS.values())])
    return f"{METHOD}\n{table(heads, rows)}"
