from itertools import combinations

import pytest

from onboard.control.modes import ENGAGED, IN_CONTROL, Event, Mode, transition

ENDINGS = (Event.PILOT_TOOK_OVER, Event.GROUNDED, Event.FAILSAFE, Event.CONTROL_LOST)
EVENT_SETS = [set(events) for count in range(4) for events in combinations(Event, count)]


def outcomes(modes, having=()):
    for mode in modes:
        for events in EVENT_SETS:
            yield mode, events | set(having), transition(mode, events | set(having))[0]


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_pilot_and_the_autopilot_win_whatever_else_happens(ending):
    assert {after for _, _, after in outcomes(Mode, [ending])} == {Mode.STANDBY}


@pytest.mark.parametrize("event", [Event.STOP, Event.REFUSED])
def test_nothing_stays_or_becomes_engaged_through_a_stop_or_a_refusal(event):
    assert not {after for _, _, after in outcomes(Mode, [event])} & ENGAGED


def test_only_a_person_engages():
    for mode, events, after in outcomes(set(Mode) - ENGAGED):
        by_switch = mode is Mode.READY and Event.ENTERED_MODE in events
        assert after not in ENGAGED or by_switch or Event.ENGAGE_IN_MODE in events


def test_doubt_never_ends_in_following():
    assert Mode.FOLLOW not in {after for _, _, after in outcomes(Mode, [Event.DOUBT])}


def test_following_starts_only_from_a_hold_with_a_confirmed_subject():
    starts = [(m, e) for m, e, after in outcomes(set(Mode) - {Mode.FOLLOW}) if after is Mode.FOLLOW]
    assert starts
    assert all(mode is Mode.HOLD and Event.SUBJECT_CONFIRMED in events for mode, events in starts)


def test_the_stream_never_just_ends_while_the_autopilot_obeys_it():
    for _, events, after in outcomes(IN_CONTROL):
        assert after in IN_CONTROL or events & {*ENDINGS, Event.RELEASED}


def test_a_new_selection_disengages():
    assert not {after for _, _, after in outcomes(ENGAGED, [Event.SELECT])} & ENGAGED
