"""An operator's whole job, in Chromium, with the real service flying the simulated aircraft."""

import csv
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from playwright.sync_api import expect

from onboard.geometry.geodesy import Origin
from tests.console.support import on_screen, wait_for_picture

# The gimbal starts out aimed at the car, which sets off once the service is engaged.
SCENARIO = """
subject: car
camera: gimbal
trees_per_hectare: 0
duration_s: 120
legs: [{seconds: 120, speed_mps: 3}]
"""


@pytest.fixture
def simulator(tmp_path):
    (tmp_path / "slow-car.yaml").write_text(SCENARIO)
    command = [sys.executable, "-m", "onboard_sim", "fly", "slow-car.yaml", "--out", "."]
    with subprocess.Popen(
        [*command, "--live", "--port", "0"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process
        process.terminate()


def subject_shown(page):
    """Its place, and its distance from the aircraft, or None while it has neither."""
    text = page.locator("aside").text_content()
    shown = re.search(r"(-?\d+\.\d{6}), (-?\d+\.\d{6}).*?Distance(\d+) m", text, re.DOTALL)
    return shown and (Origin(float(shown[1]), float(shown[2]), 0), int(shown[3]))


def test_operator_selects_engages_and_the_aircraft_follows(new_page, simulator, tmp_path):
    url = next(line for line in simulator.stdout if line.startswith("http://"))
    page = new_page(viewport={"width": 800, "height": 520})
    page.goto(url.strip())
    wait_for_picture(page)
    expect(page.locator("#aircraft")).to_contain_text(re.compile(r"height\d+ m"))

    deadline_s = time.monotonic() + 120
    while not page.locator("#mark").is_enabled():  # A busy computer may be too late to select.
        assert time.monotonic() < deadline_s, page.locator("#warnings").text_content()
        print(page.locator("#warnings").text_content())
        page.mouse.move(*on_screen(page, 0.47, 0.44))
        page.mouse.down()
        page.mouse.move(*on_screen(page, 0.53, 0.56))
        page.mouse.up()
        with suppress(AssertionError):
            expect(page.locator("#mark")).to_be_enabled(timeout=4000)
    expect(page.locator("#coordinates")).to_have_text(re.compile(r"-?\d+\.\d{6}, -?\d+\.\d{6}"))
    page.get_by_role("button", name="Mark subject").click()

    # It may back away at first, so only its way toward the car counts.
    first, advanced_m = None, 0.0
    while advanced_m < 12:
        assert time.monotonic() < deadline_s, page.locator("header").inner_text()
        # A busy computer can stall the service, which then rightly waits for a person.
        if page.locator("#mode").text_content() != "Following":
            page.locator("#engage").dispatch_event("click")
            time.sleep(0.5)
        elif shown := subject_shown(page):
            first = first or shown
            (start, first_distance_m), (place, distance_m) = first, shown
            driven_m = np.hypot(*start.ned(place.lat_deg, place.lon_deg, 0)[:2])
            advanced_m = driven_m - (distance_m - first_distance_m)
        time.sleep(0.5)
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.locator("#reason")).to_have_text("Stopped by the operator")
    page.close()
    simulator.send_signal(signal.SIGINT)
    assert "Ctrl-C skips the video" in next(simulator.stdout)
    simulator.send_signal(signal.SIGINT)
    assert "flight.mp4" not in simulator.stdout.read() and simulator.wait() == 0
    assert not (tmp_path / "flight.mp4").exists()
    assert "Switch to" not in (tmp_path / "service.log").read_text()  # The user has no switch.
    assert (tmp_path / "findings.csv").read_text().splitlines()[1].startswith("1,subject,")

    with (tmp_path / "truth.csv").open() as file:
        truth = list(csv.DictReader(file))
    aircraft_m, subject_m = (
        np.array([(row[f"{who}_north_m"], row[f"{who}_east_m"]) for row in truth], float)
        for who in ("aircraft", "subject")
    )
    way = subject_m[-1] - subject_m[0]
    assert (aircraft_m[-1] - aircraft_m[0]) @ way / np.hypot(*way) > 8
    assert np.hypot(*(subject_m - aircraft_m).T).min() > 15
