import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

needs_index = pytest.mark.skipif(
    not os.environ.get("ONBOARD_TEST_INDEX"),
    reason="uses the package index: set ONBOARD_TEST_INDEX=1",
)
