"""Read the logs of other people's aircraft into one form."""

from importlib import import_module
from pathlib import Path

from onboard.errors import InputError
from onboard.flights.logs.log import MAX_DURATION_S, FlightLog

READERS = {".tlog": "tlog", ".bin": "dataflash", ".ulg": "ulog", ".srt": "srt", ".csv": "airdata"}
TEXT_SUFFIXES = (".srt", ".csv")
MAX_BINARY_MB = 4000
MAX_TEXT_MB = 500  # An hour of subtitles at 120 frames/s takes under 250.


def read_log(path: Path) -> FlightLog:
    """Read a .tlog, ArduPilot .bin, PX4 .ulg, DJI .SRT or Airdata .csv."""
    suffix = path.suffix.lower()
    size_mb = path.stat().st_size / 1e6
    if suffix not in READERS:
        raise InputError(f"{path} is not a kind of log that I read. Give a {', '.join(READERS)}.")
    if size_mb == 0:
        raise InputError(f"{path} is empty. Copy it from the aircraft again.")
    limit_mb = MAX_TEXT_MB if suffix in TEXT_SUFFIXES else MAX_BINARY_MB
    if size_mb > limit_mb:
        raise InputError(f"{path} is over the limit of {limit_mb} MB. Cut it to the one flight.")
    log: FlightLog = import_module(f"{__name__}.{READERS[suffix]}").read(path)
    if log.duration_s > MAX_DURATION_S:
        raise InputError(
            f"{path} spans {log.duration_s / 3600:.3g} hours, and the limit is a day. "
            "Cut it to the one flight, or mend the row whose time is wrong."
        )
    return log.cleaned()
