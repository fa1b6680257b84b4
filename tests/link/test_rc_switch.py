from types import SimpleNamespace

import pytest

from onboard.link.rc_switch import RcSwitch
from onboard.records import Cancel, Engage, Select, Stop

PULSES_US = {"L": 1000, "M": 1500, "H": 2000, "-": 0}
CENTRE = Select(0.5, 0.5)


def actions(positions, selected=False):
    """One letter for each tenth of a second."""
    switch = RcSwitch(7)
    return [
        action
        for tick, letter in enumerate(positions)
        for action in switch.hear(
            SimpleNamespace(chancount=16, chan7_raw=PULSES_US[letter]), tick / 10, selected=selected
        )
    ]


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ("LLLMMMHHHMMMLLL", [CENTRE, Engage(), Stop(), Cancel()]),
        ("LLLMHHH", [CENTRE, Engage()]),
        ("HHHHHH", []),
        ("LLL---HHHH", []),
        ("LLLHLLL", []),
    ],
    ids=["each step", "flicked up", "found high", "RC loss", "glitch"],
)
def test_only_a_deliberate_movement_acts(positions, expected):
    assert actions(positions) == expected


def test_a_subject_picked_on_a_screen_is_kept():
    assert actions("LLLMMMHHH", selected=True) == [Engage()]
