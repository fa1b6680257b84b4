"""Runs `onboard` as a user would, and measures it from outside."""

import subprocess
import sys
import time
from typing import NamedTuple

# Peak memory counts that of the process forked from, so a small one starts the command.
LAUNCHER = """import os, sys
_, status, use = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, sys.argv[1:]), 0)
print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1e3)
sys.exit(status != 0)"""


class Run(NamedTuple):
    output: str
    wall_s: float
    cpu_s: float
    memory_mb: float


def onboard(*arguments: object) -> Run:
    """A first argument of `fly` is the simulator's."""
    module = "onboard_sim" if arguments[0] == "fly" else "onboard"
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", module, *arguments]
    started_s = time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"onboard {arguments[0]} failed:\n{done.stderr}")
    output, _, use = done.stdout.rstrip().rpartition("\n")
    return Run(output, time.monotonic() - started_s, *map(float, use.split()))
