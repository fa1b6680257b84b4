"""Whether the picture moves as the telemetry says it should, and at what delay.

Every delay is tried, so this finds one that the Kalman filter, which looks only near its own
estimate, would miss. If none fits, the camera is not set up as the configuration says.
"""

from collections import deque
from math import cos, hypot, radians

import numpy as np
from numba import njit

from onboard.geometry.frames import Floats, Mat3, Vec3, clamp, vector_from_rotation

DELAYS_S = np.arange(-0.1, 1.5, 0.02)
TELEMETRY_LAG_S = 0.1  # Telemetry is read this long before a frame's stamp, so that it has come.
WINDOW_S = 0.5  # Turns are compared over this long: enough to stand out from noise.
EVERY_S = 0.2
WINDOWS = 8  # Windows judged together.
MAX_GAP_S = 0.4
CLEAR_RAD2 = radians(1.0) ** 2  # A mean squared miss that noise does not explain.
MAX_MISS_SHARE = 0.1  # Of the squared turn: an axis 18° off, or a focal length 37% off.
PARALLAX_SHARE = 0.35  # Close over treetops, this much of the parallax can pass for a turn.
SURE_MISS_SHARE = 0.15  # Of the squared turn, noise and all, for a new delay to be believed.
MAX_COURSE_MISS_RAD = radians(45)
MIN_TRAVEL = 0.02  # In heights above the ground, between two checks: 2 m/s at 20 m.
DEBOUNCE_CHECKS = 13  # More than the windows that straddle a step in the delay.

WRONG_TURN = (
    "The picture turns unlike the attitude. Check the mount's angles, the lens and the zoom"
)
WRONG_COURSE = "The picture moves unlike the aircraft. Check the mount's yaw and the gimbal's frame"


class _Turns:
    """The running sum of small turns, in the turning thing's own axes, over the last seconds."""

    SIZE = 512

    def __init__(self) -> None:
        self._rows = np.zeros((self.SIZE, 4))  # Time, then the sum.
        self._count = 0

    def add(self, time_s: float, turn_rad: Vec3 | None) -> None:
        """None breaks the run."""
        rows, count = self._rows, self._count
        if turn_rad is None or not count or abs(time_s - rows[count - 1, 0]) > MAX_GAP_S:
            rows[0], self._count = (time_s, 0, 0, 0), 1
            return
        if count == self.SIZE:
            count = self.SIZE * 3 // 4
            rows[:count] = rows[-count:]
        rows[count, 0] = max(time_s, rows[count - 1, 0])
        rows[count, 1:] = rows[count - 1, 1:] + turn_rad
        self._count = count + 1

    def until(self, ends_s: Floats) -> Floats | None:
        """The turn, (3, N), in windows that end at these falling times, if all are covered."""
        return _windows(self._rows[: self._count], ends_s)


@njit(cache=True, nogil=True, error_model="numpy")
def _windows(rows: Floats, ends_s: Floats) -> Floats | None:
    turns = np.zeros((3, len(ends_s)))
    for back_s, sign in (0.0, 1.0), (WINDOW_S, -1.0):
        row = len(rows) - 1
        for i, end_s in enumerate(ends_s):
            time_s = end_s - back_s
            if not (len(rows) > 1 and rows[0, 0] <= time_s <= rows[-1, 0]):
                return None
            while row > 1 and rows[row - 1, 0] > time_s:
                row -= 1
            before, after = rows[row - 1], rows[row]
            share = (time_s - before[0]) / max(after[0] - before[0], 1e-12)
            for j in range(1, 4):
                turns[j - 1, i] += sign * (before[j] + share * (after[j] - before[j]))
    return turns


class _Debounce:
    """A flag that sets after a run of failed checks, and clears after as many passed ones."""

    def __init__(self) -> None:
        self.failed = False
        self._count = 0.0

    def update(self, against: bool) -> None:
        self._count = clamp(self._count + (1 if against else -1), 0, DEBOUNCE_CHECKS)
        self.failed = self._count == DEBOUNCE_CHECKS or (self.failed and self._count > 0)


class MotionConsistencyCheck:
    """Compares the picture's turns and travel with the telemetry's, at every delay."""

    def __init__(self) -> None:
        self._seen, self._reported = _Turns(), _Turns()
        self._ned_from_carrier: Mat3 | None = None
        self._travel = np.zeros((2, 3))  # Seen and reported, since the last check.
        self._checked_s = -np.inf
        self._parallaxes_rad: deque[float] = deque(maxlen=WINDOWS)  # As over one window.
        self._windows: deque[tuple[Floats, Floats]] = deque(maxlen=WINDOWS)
        self._turn, self._course = _Debounce(), _Debounce()

    @property
    def contradiction(self) -> str | None:
        return WRONG_TURN if self._turn.failed else WRONG_COURSE if self._course.failed else None

    def add_attitude(self, time_s: float, ned_from_carrier: Mat3 | None) -> None:
        """The telemetry's attitude, by the time at which it held."""
        before, self._ned_from_carrier = self._ned_from_carrier, ned_from_carrier
        if before is None or ned_from_carrier is None:
            self._reported.add(time_s, None)
        else:
            self._reported.add(time_s, vector_from_rotation(before.T.dot(ned_from_carrier)))

    def add_turn(self, stamp_s: float, turn_carrier_rad: Vec3 | None) -> None:
        """The picture's turn since the frame before, or None if it could not be measured."""
        self._seen.add(stamp_s, turn_carrier_rad)

    def add_travel(self, seen_heights: Vec3, reported_heights: Vec3) -> None:
        self._travel[0] += seen_heights
        self._travel[1] += reported_heights

    def better_delay_s(self, stamp_s: float, delay_s: float) -> float | None:
        """Now and then, judge what has come in. Gives a delay only if it clearly beats this one."""
        if abs(stamp_s - self._checked_s) < EVERY_S:
            return None
        since_s, self._checked_s = abs(stamp_s - self._checked_s), stamp_s
        self._parallaxes_rad.append(hypot(*self._travel[1]) * WINDOW_S / since_s)
        self._judge_course()
        end_s = stamp_s - TELEMETRY_LAG_S + DELAYS_S[0] - 0.01
        seen, reported = self._seen.until(np.array([end_s])), self._reported.until(end_s - DELAYS_S)
        if seen is None or reported is None:
            self._windows.clear()
            return None
        sizes = ((reported**2).sum(axis=0) + (seen**2).sum()) / 2
        self._windows.append((((reported - seen) ** 2).sum(axis=0), sizes))
        if len(self._windows) < WINDOWS // 2:
            return None
        misses, sizes = np.mean(self._windows, axis=0)
        best = int(misses.argmin())
        excess_rad2 = misses[best] - MAX_MISS_SHARE * sizes[best] - 2 * CLEAR_RAD2
        fits = excess_rad2 < 0
        excused_rad2 = (PARALLAX_SHARE * max(self._parallaxes_rad)) ** 2
        if excess_rad2 > excused_rad2 or (fits and sizes[best] > 10 * CLEAR_RAD2):
            self._turn.update(against=not fits)
        # With a steady gimbal, a wandering heading half resembles the picture at some delay.
        explained = misses[best] < SURE_MISS_SHARE * sizes[best]
        better = np.interp(delay_s, DELAYS_S, misses) > 2.5 * misses[best] + CLEAR_RAD2
        return float(DELAYS_S[best]) if fits and explained and better else None

    def _judge_course(self) -> None:
        seen, reported = self._travel
        lengths = hypot(*seen), hypot(*reported)
        if min(lengths) > MIN_TRAVEL:
            least = cos(MAX_COURSE_MISS_RAD) * lengths[0] * lengths[1]
            self._course.update(float(seen @ reported) < least)
        self._travel[:] = 0
