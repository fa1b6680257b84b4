"""The air, and the errors of the autopilot's estimate and clock."""

from dataclasses import dataclass, fields
from math import exp, sqrt

import numpy as np


@dataclass(frozen=True, slots=True)
class Conditions:
    """The defaults are the standard conditions. Errors are one standard deviation."""

    wind_mps: float = 5.0
    wind_from_rad: float | None = None  # Drawn at random when None.
    gust_mps: float = 1.0
    drift_horizontal_m: float = 1.5
    drift_vertical_m: float = 0.7
    velocity_noise_mps: float = 0.05
    attitude_noise_deg: float = 0.3
    yaw_bias_deg: float = 2.0
    clock_drift_ppm: float = 50.0

    @classmethod
    def perfect(cls) -> "Conditions":
        return cls(*[0.0] * len(fields(cls)))


class Noise:
    """Normal deviates, drawn in blocks because one at a time is slow."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = np.random.default_rng(rng.integers(2**63))
        self._block: list[float] = []

    def __call__(self, deviation: float) -> float:
        if not self._block:
            self._block = self._rng.standard_normal(4096).tolist()
        return deviation * self._block.pop()


class Wander:
    """A first-order Gauss-Markov process, which starts already settled."""

    def __init__(self, noise: Noise, deviation: float, over_s: float, step_s: float) -> None:
        self._noise = noise
        self._kept = exp(-step_s / over_s)
        self._kick = deviation * sqrt(1 - self._kept**2)
        self.value = noise(deviation)

    def step(self) -> float:
        self.value = self._kept * self.value + self._noise(self._kick)
        return self.value
