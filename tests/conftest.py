import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of footage, logs and calibrations made by others."""
    folder = Path(os.environ.get("ONBOARD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the third-party data set: point ONBOARD_DATA at it")
    return folder


@pytest.fixture(scope="session")
def onboard_cli():
    """Run the `onboard` command as a user would."""

    def run(*arguments):
        command = [sys.executable, "-m", "onboard", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    return run
