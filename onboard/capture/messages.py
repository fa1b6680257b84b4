"""What the child process tells the capture thread.

The thread sends the settings to have the camera opened, and then a free slot's number for every
picture. It answers `Opened` with the first one, once the shared memory has the right length.
"""

from typing import NamedTuple

from onboard.capture.stamps import Basis


class Opened(NamedTuple):
    size: tuple[int, int]


class Written(NamedTuple):
    frames: int  # That the camera has given since the last one written.
    stamp_s: float
    arrived_s: float
    basis: Basis


class Dropped(NamedTuple):
    reason: str


class Closed(NamedTuple):
    error: str | None  # None at the end of a file.


Message = Opened | Written | Dropped | Closed
