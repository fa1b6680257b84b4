"""The README's figures, taken from the tables that the other areas have put in the manual."""

import re

from bench.markdown import table
from bench.published import cell, published, rows


def _pair(area: str, row: str, column: str) -> list[str]:
    return cell(area, row, column).split(" / ")


def _ratios(part: str) -> str:
    _, _, _, natively, _, narrow = next(row for row in rows("narrow") if part in row)
    return f"{natively} / {narrow}".replace("×", "")


def _table() -> str:
    kcf, csrt, nanotrack, default, assisted = (
        _pair("tracking", tracker, "Drone precision")[1]
        for tracker in ("OpenCV KCF", "OpenCV CSRT", "OpenCV NanoTrack", "Default", "Assisted")
    )
    tap = cell("tracking", "Default", "Drone AUC from a tap").split()[0]
    (assisted_ratio,) = re.findall(r"assisted one (\S+)× as fast", published("tracking"))
    ours, flow = (float(cell("movers", row, "Hit rate")) for row in ("Ours", "Sparse flow alone"))
    native_ms, narrow_ms = (_pair("narrow", "Whole step", at)[0] for at in ("Natively", "At 128"))
    flights, error_m, relative_m, raw_m = (
        cell("field", "All", column) for column in ("Flights", "Error", "Relative", "One uncorr")
    )
    lines = (
        (
            "Tracking on 16 real drone clips, AUC",
            f"**{default}**; {tap} from a tap",
            f"OpenCV KCF {kcf}, CSRT {csrt}",
            f"{_ratios('Tracker')}, of KCF",
        ),
        (
            "The same, assisted by a small network",
            f"**{assisted}**",
            f"OpenCV NanoTrack {nanotrack}",
            assisted_ratio,
        ),
        (
            "Finding the subject among movers, 10 drone clips",
            f"**{ours:.0%}** of frames",
            f"Sparse flow {flow:.0%}",
            _ratios("Mover detector"),
        ),
        (
            "The whole step at 720p",
            f"**{native_ms} ms**; {narrow_ms} ms at 128 bits",
            "Sparse flow and OpenCV KCF",
            _ratios("Whole step"),
        ),
        (
            f"Position error in {flights} simulated flights in field conditions, median",
            f"**{float(error_m):.1f} m**; {float(relative_m):.1f} m relative to the aircraft",
            f"One uncorrected ray {float(raw_m):.1f} m, relative",
            "",
        ),
    )
    return table("|onboard|Peer|Times as fast: natively / at 128 bits", lines)


def _catches() -> str:
    nanotrack, default, assisted = (
        _pair("tracking", tracker, "OTB precision")[1]
        for tracker in ("OpenCV NanoTrack", "Default", "Assisted")
    )
    from_box, from_tap = (cell("tracking", "Default", of) for of in ("False lock", "Its false"))
    flights, locked, wrong, longest_s, inside = (
        cell("field", "All but `recede`", column)
        for column in ("Flights", "Locked share", "Wrong for", "Longest wrong", "Inside it")
    )
    flown, broke, unavoidable = (
        sum(int(cell("campaign", str(faults), column)) for faults in range(4))
        for column in ("Flights", "Broke a limit", "Could not")
    )
    return f"""\
Half of the tracking clips were tuned on and the rest vetoed changes; all the movers' clips were in view. Of the drone
frames called `tracking`, {from_box} miss the subject from a box and {from_tap} from a tap, and more
[from other starts](docs/tracking.md#figures). On 8 clips that are not aerial, NanoTrack scores {nanotrack}, against our {default}, or
{assisted} assisted. Stronger baselines, not rerun here, score 0.634 on the drone clips (NanoTrack v3, the assisted tracker's own network)
and hit 49% of the movers' frames (three-frame differencing).

In the {flights} of [those flights](docs/benchmarks.md#simulated-flights-in-field-conditions) that follow, it held the subject
{float(locked.split()[0]):.0%} of the time, and {float(inside):.0%} of positions lay inside their radius. In {wrong} of them it was on the wrong thing for over
half a second, and the longest such spell was {longest_s} s. In the [safety campaign](docs/benchmarks.md#safety-campaign) of {flown:,} simulated flights,
in rough conditions and with up to three faults, {broke} broke a limit that they might have kept, and {unavoidable} one that they could not."""


def text() -> str:
    return f"{_table()}\n\n{_catches()}"
