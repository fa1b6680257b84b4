"""The link, geolocation and control, in a flight short enough for an emulator."""

from onboard_sim.flight import SELECT_AT_S, Flight


def test_a_cyclist_is_selected_located_and_followed():
    flight = Flight("cyclist", boxes=True).run_until(4.5)

    # The usual figures begin only 10 s after engaging.
    looks = [look for look in flight.judge.looks if look.time_s > SELECT_AT_S + 0.5]
    last = flight.judge.moments[-1]
    assert len(looks) > 30 and all(look.locked for look in looks)
    assert last.following
    assert last.error_m < last.radius_m < 12
    assert not flight.violations()
