"""Which pixels differ from the background, whatever the exposure and the noise."""

from math import hypot
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.detection.ground_flow import cell_centres
from onboard.detection.mixture import MatchSettings, Mixture, MixtureSettings
from onboard.detection.mixture_layout import COLOUR_UNIT, Y
from onboard.vision.image import Image
from onboard.vision.simd import LANES

QUANTILE_BITS = 20


class ForegroundSettings(NamedTuple):
    """How noise, exposure and small moves are handled. Tuned on the benchmark's clips."""

    least_noise_levels: float = 2.0  # Compression changes even a still picture by this much.
    noise_per_quartile: float = 2.7  # 3.1 for pure noise, but the residuals include some texture.
    least_samples: int = 16
    darkest_level: int = 16  # Samples beyond these may be clipped.
    brightest_level: int = 250
    least_move_px: float = 0.15  # Each move blurs the model, so small ones wait and add up.
    pending_fade: float = 0.95  # Or the errors of measuring a still camera would add up too.
    match: MatchSettings = MatchSettings()


class Foreground:
    """Background subtraction: a `Mixture`, fed with the measured exposure, noise and flow."""

    def __init__(
        self, shape: tuple[int, int], mixture: MixtureSettings, settings: ForegroundSettings
    ) -> None:
        self.mixture = Mixture(*shape, mixture, settings.match)
        self.noise = settings.least_noise_levels  # The camera's deviation, in grey levels.
        self._settings = settings
        self._pending_flow = np.zeros_like(cell_centres(*shape))

    def update(self, planes: Image, dt_s: float, flow: NDArray[np.float32], held: Image) -> None:
        self._pending_flow += flow
        gain = self._measure_light(planes[0])
        back_flow = None
        if cv2.norm(self._pending_flow, cv2.NORM_L1) > self._settings.least_move_px * flow.size:
            back_flow, self._pending_flow = self._pending_flow, np.zeros_like(flow)
        self._pending_flow *= self._settings.pending_fade
        self.mixture.update(
            planes, dt_s, gain=gain, noise=self.noise, held=held, back_flow=back_flow
        )

    def _measure_light(self, luma: Image) -> float:
        """Note the noise, and return the change of exposure. Quantiles leave movers out."""
        settings = self._settings
        levels = settings.darkest_level, settings.brightest_level
        before, now = _sample(luma, self.mixture.gaussians(), self._pending_flow, levels)
        if len(now) < settings.least_samples:
            return 1.0
        gain, quartile = _fit_gain(before, now)
        self.noise = hypot(settings.least_noise_levels, settings.noise_per_quartile * quartile)
        return gain


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_gain(before: Any, now: Any) -> tuple[float, float]:
    """The ratio of the pairs that agree with the median one, and the lower quartile of misfits."""
    work = np.empty_like(now)
    for i in range(len(now)):
        work[i] = now[i] / before[i]
    median = _quantile(work, 0.5)
    for i in range(len(now)):
        work[i] = abs(now[i] - median * before[i])
    upper_quartile, sum_now, sum_before = _quantile(work, 0.75), 0.0, 0.0
    for i in range(len(now)):
        agrees = work[i] <= upper_quartile
        sum_now, sum_before = sum_now + agrees * now[i], sum_before + agrees * before[i]
    return sum_now / sum_before, _quantile(work, 0.25)


@njit(_nrt=False)
def _quantile(values: Any, share: float) -> Any:
    """Of values from 0 to 256, by bisection: counting has no branches, unlike a sort."""
    bound = step = np.float32(256)
    for _ in range(QUANTILE_BITS):
        step, count = step * np.float32(0.5), np.int32(0)
        for i in range(len(values)):
            count = np.int32(count + (values[i] <= bound - step))
        if count > share * len(values):
            bound -= step
    return bound


@njit(cache=True, nogil=True)
def _sample(luma: Image, gaussians: Any, back_flow: Any, levels: tuple[int, int]) -> Any:
    """The background's brightness and the picture's, at one well-exposed place in each cell."""
    height, width = luma.shape
    pairs, count = np.empty((2, back_flow.size // 2), np.float32), 0
    for cell in range(pairs.shape[1]):
        row, column = divmod(cell, back_flow.shape[1])
        dx, dy = back_flow[row, column, 0], back_flow[row, column, 1]
        u, v = int((column + 0.5) * LANES + dx), int((row + 0.5) * LANES + dy)
        x, y = u - dx, v - dy
        if min(u, v, x, y) < 0 or max(u, x) >= width - 1 or max(v, y) >= height - 1:
            continue
        left, top, now = int(x), int(y), 0.0
        for i, j in (0, 0), (0, 1), (1, 0), (1, 1):
            now += (1 - abs(top + i - y)) * (1 - abs(left + j - x)) * luma[top + i, left + j]
        before = gaussians[v, 0, Y, u] / COLOUR_UNIT
        if min(before, now) > levels[0] and max(before, now) < levels[1]:
            pairs[0, count], pairs[1, count], count = before, now, count + 1
    return pairs[0][:count], pairs[1][:count]
