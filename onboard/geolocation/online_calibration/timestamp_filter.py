"""Takes the jitter out of frame stamps: a camera exposes steadily, however its frames arrive."""

from dataclasses import dataclass
from math import sqrt


@dataclass(frozen=True, slots=True)
class ClockSettings:
    """Chosen by hand, for cameras of 15 to 60 frames a second."""

    memory_frames: int = 150
    settled_frames: int = 12  # Before this the jitter's size is unknown,
    gross_jump_s: float = 0.15  # and only such a jump breaks the line.
    jump_sigmas: float = 8.0  # Later, so does one stamp this far from it,
    lag_sigmas: float = 1.4  # or a mean residual this large,
    lag_frames: int = 8  # over this many frames.
    least_jitter_s: float = 0.0005
    jitter_cap: float = 6.0  # On one squared residual, in variances: a step is not jitter.
    even_s: float = 0.0015  # Intervals this alike come from the camera's own clock,
    even_share: float = 0.35  # if they are this share
    even_frames: int = 20  # of about so many.


class FrameClock:
    """A recursive least-squares line of stamp against frame count, begun afresh when it breaks.

    Stamps that have no jitter are believed as they are, since their gaps are frames that were lost
    before anyone could count them.
    """

    def __init__(self, settings: ClockSettings = ClockSettings()) -> None:
        self._settings = settings
        self.stamp_s: float | None = None  # The newest, as it came.
        self.steady_s = 0.0  # The same, without its jitter,
        self.interval_s = 0.0  # and the time since the frame before.
        self._line_s = self._period_s = 0.0
        self._count = 0
        self._jitter_s2 = self._lag_s = 0.0
        self._last_period_s = 0.0
        self._even_share = 0.0

    @property
    def settled(self) -> bool:
        return self._count >= self._settings.settled_frames or self._exact

    @property
    def _exact(self) -> bool:
        return self._even_share > self._settings.even_share

    def steadied(self, stamp_s: float) -> float:
        return self.steady_s if stamp_s == self.stamp_s else stamp_s

    def tick(self, previous_stamp_s: float, stamp_s: float, frames: int) -> float:
        """How far the stamps have just left their line, as when the delay changes; else 0."""
        settings, frames = self._settings, max(frames, 1)
        period_s = (stamp_s - previous_stamp_s) / frames
        # The frames of a burst are evenly spaced too, but closer than they were exposed.
        alike = abs(period_s - self._last_period_s) < settings.even_s
        even = alike and period_s > self._period_s / 3
        self._even_share += (even - self._even_share) / settings.even_frames
        self._last_period_s = period_s

        residual_s = stamp_s - self._line_s - frames * self._period_s
        self._lag_s += (residual_s - self._lag_s) / settings.lag_frames
        unrelated = previous_stamp_s != self.stamp_s
        broken = not unrelated and self._broken(residual_s)
        if unrelated or broken:
            self._count, self._jitter_s2, self._lag_s = 2, 0.0, 0.0
            self._line_s, self._period_s = stamp_s, period_s
        else:
            n = self._count = min(self._count + 1, settings.memory_frames)
            cap_s2 = (
                settings.jitter_cap * self._jitter_s2 + 1e-6 if n > settings.settled_frames else 1.0
            )
            self._jitter_s2 += (min(residual_s**2, cap_s2) - self._jitter_s2) / (n - 2)
            self._line_s = stamp_s - residual_s * (1 - (4 * n - 2) / (n * (n + 1)))
            self._period_s += residual_s * 6 / (n * (n + 1)) / frames
        self.stamp_s = stamp_s
        self.steady_s = stamp_s if self._exact else self._line_s
        self.interval_s = frames * (period_s if self._exact else self._period_s)
        return abs(residual_s) if broken and not self._exact else 0.0

    def _broken(self, residual_s: float) -> bool:
        settings = self._settings
        if self._count < settings.settled_frames:
            return abs(residual_s) > settings.gross_jump_s
        jitter_s = sqrt(self._jitter_s2) + settings.least_jitter_s
        jumped = abs(residual_s) > settings.jump_sigmas * jitter_s
        return jumped or abs(self._lag_s) > settings.lag_sigmas * jitter_s
