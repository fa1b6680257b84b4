"""Run the benchmarks: `python -m bench [AREA...] [--full]`.

A full run rewrites each area's part of docs/benchmarks.md as it finishes, and resumes: an area
already measured on this very source is not measured again.
"""

import hashlib
import os
import re
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
AREAS = (
    "tracking",
    "movers",
    "step",
    "flight",
    "sitl",
    "geolocation",
    "replay",
    "sites",
    "shapes",
    "service",
    "endurance",
)


def source_hash() -> str:
    digest = hashlib.sha256()
    for folder in ("onboard", "sim", "configs", "bench"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".py", ".yaml"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def publish(area: str, text: str) -> None:
    opening, closing = f"<!-- {area} -->\n", f"\n<!-- /{area} -->"
    part = re.compile(re.escape(opening) + ".*?" + re.escape(closing), re.DOTALL)
    PAGE.write_text(part.sub(lambda _: opening + text.strip() + closing, PAGE.read_text()))


def main(areas: Annotated[list[str] | None, typer.Argument()] = None, full: bool = False) -> None:
    if unknown := set(areas or ()) - set(AREAS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(AREAS)}")
    # Every figure is for one core. The libraries read these when they are first imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import_module("onboard.warm_up").warm_up()
    folder = Path(os.environ.get("ONBOARD_DATA", ROOT.parent / "shared" / "data"))
    data = folder if folder.is_dir() else None
    saved = ROOT / "out" / "bench" / source_hash()
    for area in areas or AREAS:
        earlier = saved / f"{area}.md"
        if full and not areas and earlier.exists():
            text = earlier.read_text()
        else:
            text = import_module(f"bench.{area}").run(data, full)
        print(text or f"Nothing to measure for {area}.", end="\n\n", flush=True)
        # A run that lacks its data or its SITL must not erase figures that had them.
        if full and text and data:
            saved.mkdir(parents=True, exist_ok=True)
            earlier.write_text(text)
            publish(area, text)


if __name__ == "__main__":
    typer.run(main)
