"""The manual's `sh` blocks are run. Its `console` blocks need a board, a SITL or your own files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command, environment = ["bash", "-euc", script], os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The folder that `make demo` leaves."""
    folder = tmp_path_factory.mktemp("checkout")
    (demo,) = re.findall(r"^demo:.*\n\t\.venv/bin/(.*)", (ROOT / "Makefile").read_text(), re.M)
    shell(demo, folder)
    return folder / "out"


def test_the_demo_follows_its_cyclist(out):
    metrics = json.loads((out / "demo" / "metrics.json").read_text())
    assert metrics["locked_share"] >= 0.95
    assert metrics["violations"] == 0


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_its_commands_run(page, out):
    shell("".join(blocks(page, "sh")), out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
