"""Each style of shot, with each camera: whether the subject stays locked, and the limits hold."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple, get_args

from bench.markdown import table
from onboard.config.control import Style
from onboard.vision.image import Box
from onboard_sim.camera import SIZE
from onboard_sim.flight import Flight
from onboard_sim.scenario import load_scenario

DURATION_S = 45.0
ANGLE_DEG = 45.0
SEEDS = range(900, 903)
NEAR_EDGE = 0.05  # Of the picture's sides.


class Take(NamedTuple):
    style: str
    camera: str
    scenario: str
    seed: int
    boxes: bool


def fly(take: Take) -> dict[str, Any]:
    changes = {"camera": take.camera, "duration_s": DURATION_S}
    scenario = load_scenario(take.scenario).model_copy(update=changes)
    config = {"follow.style": take.style, "follow.angle_deg": ANGLE_DEG}
    conditions = "field" if take.boxes else "standard"
    autopilot = ("ardupilot", "px4")[take.seed % 2]
    flight = Flight(scenario, autopilot, take.seed, config, boxes=take.boxes, conditions=conditions)
    score = flight.run().score()
    looks = [look for look in flight.judge.looks if look.time_s >= score["engaged_at_s"]]
    rooms = [room(look.subject.box) if look.subject else 0.0 for look in looks]
    return score | {
        "in_frame": mean(each > 0 for each in rooms),
        "clear": mean(each > NEAR_EDGE for each in rooms),
    }


def room(box: Box) -> float:
    """Between the box and the picture's nearest edge, as a share of that side, less a pixel."""
    (width, height), right, bottom = SIZE, box.x + box.w, box.y + box.h
    return min((min(box.x, width - right) - 1) / width, (min(box.y, height - bottom) - 1) / height)


def run(data: Path | None, full: bool) -> str:
    shots, seeds = list(product(get_args(Style), ("fixed", "gimbal"))), SEEDS if full else SEEDS[:1]
    takes = [
        Take(*shot, name, n, True)
        for shot in shots
        for name in ("walker", "cyclist")
        for n in seeds
    ]
    takes += [Take(*shot, "cyclist", SEEDS[0], False) for shot in shots if full]
    with ProcessPoolExecutor() as pool:
        scores = dict(zip(takes, pool.map(fly, takes), strict=True))
    rows = []
    for shot in shots:
        flown = {take: score for take, score in scores.items() if take[:2] == shot}
        figures = (
            [score[key] for take, score in flown.items() if take.boxes == boxes]
            for key, boxes in (("locked_share", False), ("in_frame", True), ("clear", True))
        )
        shares = [f"{mean(each):.3f}" if each else "" for each in figures]
        rows.append(
            [f"`{shot[0]}`", shot[1], *shares, sum(s["violations"] for s in flown.values())]
        )
    return f"""## Shots

Simulated flights of {DURATION_S:.0f} s, which start behind the subject and swing round to the shot; `angle` is at
{ANGLE_DEG:.0f}°. Lock is of one `cyclist` flight with pictures, in the standard conditions. The next two are shares
of the time from engagement, with boxes in place of pictures, over {len(seeds)} seeds each of `walker` and `cyclist` in field conditions.

{table("Style|Camera|Locked share|Wholly in frame|Over 5% from every edge|Violations", rows)}"""
