"""The manual's `sh` blocks are run. Its `console` blocks need a board, a SITL or your own files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import onboard
from bench import headlines
from bench.published import published
from onboard.geometry.geodesy import Origin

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
    assert metrics["relative_median_m"] < 1.5
    assert 28 < metrics["min_distance_m"] < 37  # It leaves room to stop from 6 m/s.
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


def test_the_python_page_runs_and_finds_the_cyclist(out, monkeypatch):
    monkeypatch.chdir(out)
    names = {}

    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), names)

    truth = np.genfromtxt("demo/truth.csv", delimiter=",", names=True)

    def miss_m(lat_deg, lon_deg, time_s):
        row = truth[np.abs(truth["time_s"] - time_s).argmin()]
        true = Origin(row["subject_lat"], row["subject_lon"], 0)
        return np.hypot(*true.ned(lat_deg, lon_deg, 0)[:2])

    place, last = names["place"], names["seen"][-1]
    assert miss_m(place.lat, place.lon, 5) < min(place.error_m, 5)
    assert miss_m(last.subject.lat_deg, last.subject.lon_deg, last.time_s) < 5
    assert (out / "red" / "report.html").exists()
    names["LastPlace"]().on_decision(last)


def test_the_python_page_lists_the_public_names():
    table = (ROOT / "docs" / "python.md").read_text().partition("\n## ")[0].partition("|")[2]

    assert {*re.findall(r"`(\w+)`", table), "InputError"} == set(onboard.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_paths_that_it_names_exist(page):
    paths = re.findall(r"`((?:onboard|sim|bench|tests)/[\w/.]*)`", page.read_text())

    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_repeats_the_figures_of_the_manual():
    assert published("headlines") == headlines.text()
