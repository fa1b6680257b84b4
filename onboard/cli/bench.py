"""`onboard bench`: does this computer keep up?"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def bench(
    config: Annotated[
        str, typer.Option(metavar="F", help="Take the picture size, rate and tracker from this.")
    ] = "sim",
    compile_only: Annotated[
        bool, typer.Option("--compile", help="Only compile and cache the kernels.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON alone.")] = False,
) -> None:
    """Time each stage, and say whether this computer keeps up with the camera."""
    from onboard.config import load_config

    settings = load_config(config)

    from onboard.files.plugins import load_plugins
    from onboard.pipeline.warm_up import warm_up
    from onboard.preflight.benchmark import time_stages
    from onboard.preflight.computer import processor

    plugins = load_plugins(settings)
    warm_up(settings, plugins)
    if compile_only:
        return
    camera = settings.camera
    timings = time_stages(camera.size, camera.fps, settings.tracker.model, plugins=plugins)
    step_ms = timings["whole step"].mean_ms
    keeps_up = processor(settings, [timings["vision thread"].mean_ms / 1e3]).result == "pass"
    if as_json:
        stages = {stage: asdict(timing) for stage, timing in timings.items()}
        print(json.dumps({"stages": stages, "fps": 1e3 / step_ms, "keeps_up": keeps_up}))
        return
    print(f"{camera.width}x{camera.height}, one core, a made-up scene, in ms a frame")
    print(f"{'':<14}{'mean':>8}{'99%':>8}{'frames/s':>10}")
    for stage, timing in timings.items():
        print(f"{stage:<14}{timing.mean_ms:8.2f}{timing.p99_ms:8.2f}{1e3 / timing.mean_ms:10.0f}")
    if keeps_up:
        print(f"This computer keeps up with {camera.fps:g} frames/s.")
    else:
        print(
            f"This computer does not keep up with {camera.fps:g} frames/s. Stop other programs, "
            "check its cooling and power mode, or lower camera.fps or the picture size."
        )
