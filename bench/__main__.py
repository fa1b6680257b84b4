"""Run the benchmarks: `python -m bench [AREA...] [--full]`.

A full run rewrites each area's part of the docs, and the README's, as it finishes, and resumes: an area
already measured on this very source is not measured again.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from bench import headlines
from bench.published import publish
from bench.saved import ROOT, saved_folder

AREAS = (
    "tracking",
    "movers",
    "detector",
    "step",
    "narrow",
    "flight",
    "field",
    "campaign",
    "shots",
    "sitl",
    "geolocation",
    "replay",
    "reframe",
    "subtitles",
    "findings",
    "sites",
    "shapes",
    "interfaces",
    "service",
    "video",
    "endurance",
)


def main(
    areas: Annotated[list[str] | None, typer.Argument()] = None,
    full: bool = False,
    seeds: Annotated[int | None, typer.Option(min=1, help="Of each scenario, in `field`.")] = None,
    shed: Annotated[
        int | None, typer.Option(min=0, help="How many of those to fly without mover detection.")
    ] = None,
) -> None:
    if unknown := set(areas or ()) - set(AREAS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(AREAS)}")
    # Every figure is for one core. The libraries read these when they are first imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import_module("onboard.pipeline.warm_up").warm_up()
    folder = Path(os.environ.get("ONBOARD_DATA", ROOT.parent / "shared" / "data"))
    data = folder if folder.is_dir() else None
    saved = saved_folder()
    for area in areas or AREAS:
        earlier = saved / f"{area}.md"
        if full and not areas and earlier.exists():
            text = earlier.read_text()
        else:
            options = {"seeds": seeds, "shed": shed} if area == "field" else {}
            text = import_module(f"bench.{area}").run(data, full, **options)
        print(text or f"Nothing to measure for {area}.", end="\n\n", flush=True)
        # A run that lacks its data or its SITL must not erase figures that had them.
        if full and text and data:
            saved.mkdir(parents=True, exist_ok=True)
            earlier.write_text(text)
            publish(area, text)
            publish("headlines", headlines.text())


if __name__ == "__main__":
    typer.run(main)
