"""Takes the jitter out of frame stamps: a camera exposes steadily, however its frames arrive."""

from math import sqrt

MEMORY_FRAMES = 150
SETTLED_FRAMES = 12  # Before this the jitter's size is unknown, and only gross jumps count.


class FrameClock:
    """A running straight-line fit of stamp against frame count, begun afresh when it breaks."""

    def __init__(self) -> None:
        self.stamp_s: float | None = None  # The newest, as it came.
        self.steady_s = 0.0  # The same, without its jitter.
        self.period_s = 0.0
        self._count = 0
        self._jitter_s2 = 0.0
        self._lag_s = 0.0

    @property
    def settled(self) -> bool:
        return self._count >= SETTLED_FRAMES

    def steadied(self, stamp_s: float) -> float:
        return self.steady_s if stamp_s == self.stamp_s else stamp_s

    def tick(self, previous_stamp_s: float, stamp_s: float, frames: int) -> bool:
        """True if the stamps have just left their line, as when the camera's delay changes."""
        frames = max(frames, 1)
        miss_s = stamp_s - self.steady_s - frames * self.period_s
        self._lag_s += (miss_s - self._lag_s) / 8
        unrelated = previous_stamp_s != self.stamp_s
        broken = not unrelated and self._broken(miss_s)
        if unrelated or broken:
            self._count, self._jitter_s2, self._lag_s = 2, 0.0, 0.0
            self.steady_s, self.period_s = stamp_s, (stamp_s - previous_stamp_s) / frames
        else:
            n = self._count = min(self._count + 1, MEMORY_FRAMES)
            # Capped, or a step in the stamps would pass itself off as jitter.
            miss_s2 = min(miss_s**2, 6 * self._jitter_s2 + 1e-6) if self.settled else miss_s**2
            self._jitter_s2 += (miss_s2 - self._jitter_s2) / (n - 2)
            self.steady_s = stamp_s - miss_s * (1 - (4 * n - 2) / (n * (n + 1)))
            self.period_s += miss_s * 6 / (n * (n + 1)) / frames
        self.stamp_s = stamp_s
        return broken

    def _broken(self, miss_s: float) -> bool:
        if not self.settled:
            return abs(miss_s) > 0.15
        jitter_s = sqrt(self._jitter_s2) + 0.0005
        return abs(miss_s) > 8 * jitter_s or abs(self._lag_s) > 1.4 * jitter_s
