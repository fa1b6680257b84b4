import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onboard.capture.stamps import Stamps

EXPOSED_S = 1000 + np.arange(300) / 30
DELAY_S = 0.04
ARRIVED_S = EXPOSED_S + DELAY_S + np.random.default_rng(0).uniform(0, 0.015, 300)


def check(raw_s, arrived_s=ARRIVED_S, claims_our_clock=True):
    stamps = Stamps()
    pairs = zip(raw_s, arrived_s, strict=True)
    return np.array([stamps.check(*pair, claims_our_clock=claims_our_clock) for pair in pairs])


def test_stamps_from_our_clock_are_kept():
    assert np.array_equal(check(EXPOSED_S), EXPOSED_S)


@pytest.mark.parametrize("offset_s", [29, -29, -1000, 1.7e9])
def test_another_clock_gives_arrival_without_its_jitter(offset_s):
    error_s = check(EXPOSED_S + offset_s) - (EXPOSED_S + DELAY_S)

    assert np.abs(error_s[60:]).max() < 0.002


@pytest.mark.parametrize("raw_s", [EXPOSED_S * 0, 5000 - EXPOSED_S, [None] * 300])
def test_stamps_that_are_zero_backwards_or_absent_give_way_to_arrival(raw_s):
    assert check(raw_s) == pytest.approx(ARRIVED_S, abs=1e-5)


@pytest.mark.parametrize("ours", [True, False])
def test_a_step_in_delay_shows_as_age(ours):
    arrived_s = ARRIVED_S + 0.6 * (np.arange(300) >= 150)

    age_s = arrived_s - check(EXPOSED_S, arrived_s, claims_our_clock=ours)

    assert age_s[150:].min() > 0.59


def test_a_stream_whose_clock_restarts_is_picked_up_again():
    raw_s = np.concatenate([EXPOSED_S[:150], EXPOSED_S[150:] - 1003])

    error_s = check(raw_s, claims_our_clock=False) - (EXPOSED_S + DELAY_S)

    assert np.abs(error_s[200:]).max() < 0.002


def test_a_slow_crystal_builds_up_no_age_in_an_hour():
    exposed_s = np.arange(0, 3600, 0.5)

    stamps_s = check(exposed_s * (1 - 1e-4), exposed_s + DELAY_S, claims_our_clock=False)

    assert stamps_s == pytest.approx(exposed_s + DELAY_S, abs=1e-3)


@given(st.lists(st.none() | st.floats(-1e10, 1e10) | st.floats(999, 1001), max_size=30))
def test_any_stamps_come_out_rising_and_not_after_arrival(raw_s):
    arrived_s = EXPOSED_S[: len(raw_s)]

    stamps_s = check(raw_s, arrived_s)

    assert (np.diff(stamps_s) > 0).all()
    assert (stamps_s <= arrived_s + 1e-5).all()
