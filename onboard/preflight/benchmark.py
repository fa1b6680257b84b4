"""Times each stage of the step on this computer, while it follows a subject in a made-up scene."""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from math import cos, radians, sin
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from onboard.config import Config, TrackerSettings, validated
from onboard.control.autopilot import Autopilot
from onboard.control.controller import PERIOD_S
from onboard.control.stopping import RunOn
from onboard.geometry.frames import MOUNT_FROM_CAM, rotation_from_euler, vec3
from onboard.geometry.geodesy import Origin
from onboard.geometry.lens import Lens
from onboard.pipeline.messages import Engage, Select
from onboard.pipeline.seams import Plugins
from onboard.pipeline.step import Pipeline
from onboard.pipeline.vision_frontend import VisionFrontend
from onboard.vision.image import Box, Frame, Image

FRAMES = 300
SETTLING_FRAMES = 20
LONGEST_S = 20.0
MOVERS = 6
PITCH_RAD = radians(-32)
BETWEEN_ARRIVAL_AND_ESTIMATE = ("camera motion", "tracker", "geolocation")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class StageTime:
    """How long one stage takes for a frame."""

    mean_ms: float  # For each frame.
    p99_ms: float


class _Stopwatch(Executor):
    """Also stands in for the workers: it does their jobs at once, and notes that time as theirs."""

    def __init__(self) -> None:
        self.frames_ms: list[dict[str, float]] = []
        self._lapped_s = 0.0

    def start_frame(self) -> None:
        self.frames_ms.append(defaultdict(float))
        self._lapped_s = time.perf_counter()

    def lap(self, stage: str) -> None:
        before_s, self._lapped_s = self._lapped_s, time.perf_counter()
        self.frames_ms[-1][stage] += (self._lapped_s - before_s) * 1e3

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        began_s = time.perf_counter()
        future.set_result(fn(*args, **kwargs))
        self.frames_ms[-1]["workers"] += (time.perf_counter() - began_s) * 1e3
        return future


def time_stages(
    size: tuple[int, int],
    fps: float,
    model: Path | None = None,
    footage: Iterable[tuple[Image, Box]] | None = None,
    *,
    plugins: Plugins | None = None,
) -> dict[str, StageTime]:
    """The stages, then "latency" (from frame to estimate), "vision thread" and "whole step".

    `footage` replaces the scene with frames and the subject's boxes, under the same made-up pose.
    """
    lens, autopilot = Lens.from_fov(*size, 80), _hovering()
    settings = {"authority": "follow", "camera": {"source": "none"}, "lens": {"hfov_deg": 80}}
    config = validated(Config, settings | {"mount": {"pitch_deg": -32, "delay_s": 0}}, "bench")
    pipeline = Pipeline(config, autopilot, lambda _: lens, None)
    gc.freeze()  # As the service does.
    watch = _Stopwatch()
    frontend = VisionFrontend(
        TrackerSettings(model=model), watch, plugins=plugins, on_stage=watch.lap
    )
    decided_s, deadline_s = 0.0, time.monotonic() + LONGEST_S

    for index, (image, box) in enumerate(footage or _scene(lens, fps)):
        now_s = index / fps
        autopilot.poses.add_attitude(now_s, *_rocking_rad(now_s))
        autopilot.poses.add_position(now_s, vec3(0, 0, -20), vec3(0, 0, 0))
        autopilot.attitude_s = autopilot.position_s = now_s
        if index == 0:
            pipeline.act(Select(*np.divide(box, size * 2).tolist()), now_s)
            pipeline.act(Engage(), now_s)
        watch.start_frame()
        request = pipeline.estimator.vision_request(now_s)
        watch.lap("geolocation")
        pipeline.perceive(frontend.process(Frame(index, image, now_s, now_s), request), now_s)
        watch.lap("geolocation")
        while decided_s <= now_s:
            pipeline.decide(now_s)
            decided_s += PERIOD_S
        watch.lap("control")
        if index > 2 * SETTLING_FRAMES and time.monotonic() > deadline_s:
            break

    stages = ("camera motion", "tracker", "detector", "geolocation", "control")
    rows = watch.frames_ms[SETTLING_FRAMES:]
    times_ms = {stage: np.array([row[stage] for row in rows]) for stage in stages}
    times_ms["latency"] = np.sum([times_ms[s] for s in BETWEEN_ARRIVAL_AND_ESTIMATE], axis=0)
    whole_ms = np.sum([times_ms[stage] for stage in stages], axis=0)
    times_ms["vision thread"] = whole_ms - [row["workers"] + row["control"] for row in rows]
    times_ms["whole step"] = whole_ms
    return {
        stage: StageTime(float(values.mean()), float(np.percentile(values, 99)))
        for stage, values in times_ms.items()
    }


def _hovering() -> Autopilot:
    return Autopilot(
        "ardupilot",
        link_problem=None,
        parameter_problem=None,
        armed=True,
        airborne=True,
        in_guided_mode=True,
        navigating=True,
        origin=Origin(47, 8, 400),
        home_ned_m=vec3(0, 0, 0),
        run_on=RunOn(1.0, 2.5),
    )


def _rocking_rad(now_s: float) -> tuple[float, float, float]:
    return 0.03 * sin(2 * now_s), 0.03 * sin(1.3 * now_s), 0.08 * sin(now_s)


def _scene(lens: Lens, fps: float) -> Iterator[tuple[Image, Box]]:
    """Frames and the subject's box, from a rocking aircraft."""
    rng, (width, height) = np.random.default_rng(0), (lens.width, lens.height)

    def texture(w: int, h: int, grains_px: tuple[float, ...]) -> Image:
        layers = (rng.random((int(h / g) + 2, int(w / g) + 2, 3), np.float32) for g in grains_px)
        total = sum(cv2.resize(layer, (w, h), interpolation=cv2.INTER_CUBIC) for layer in layers)
        return cv2.convertScaleAbs(total, alpha=255 / len(grains_px))

    ground = texture(width, height, (height / 180, height / 50, height / 12))
    w, h = height // 30, height // 15
    skins = [texture(w, h, (w / 3,)) for _ in range(MOVERS)]
    pixels_from_cam = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    body_from_pixels = (
        rotation_from_euler(0, PITCH_RAD, 0) @ MOUNT_FROM_CAM @ np.linalg.inv(pixels_from_cam)
    )
    for index in range(FRAMES):
        now_s = index / fps
        angles_rad = _rocking_rad(now_s)
        turn = np.linalg.inv(body_from_pixels) @ rotation_from_euler(*angles_rad) @ body_from_pixels
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        image = cv2.warpPerspective(ground, turn, (width, height), None, flags, cv2.BORDER_REFLECT)
        for number, skin in reversed(list(enumerate(skins))):
            phase_rad = 0.5 * now_s + 2.4 * number
            x = round(width * (0.5 + (0.05 + 0.06 * number) * cos(phase_rad)))
            y = round(height * (0.55 + (0.03 + 0.05 * number) * sin(phase_rad)))
            image[y : y + h, x : x + w] = skin
        yield image, Box(x, y, w, h)
