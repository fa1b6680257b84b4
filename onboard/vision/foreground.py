"""Which pixels differ from the background, whatever the exposure and the noise."""

import cv2
import numpy as np
from numpy.typing import NDArray

from onboard.vision.frame import Image
from onboard.vision.ground_flow import cell_centres
from onboard.vision.mixture import Mixture, MixtureSettings

LEAST_NOISE = 2.0  # Grey levels. Compression changes even a still picture by this much.
NOISE_PER_QUARTILE = 2.7  # 3.1 for pure noise, but the misses include some texture.
LEAST_MOVE_PX = 0.15
OWED_FADE = 0.95  # Or the errors of measuring a still camera would add up too.


def planes_of(picture: Image, planes: Image) -> Image:
    """Fill the planes with Y, Cr and Cb."""
    if picture.ndim == 2:
        planes[0], planes[1:] = picture, 128
    else:
        cv2.split(cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb), list(planes))
    return planes


class Foreground:
    def __init__(self, height: int, width: int, settings: MixtureSettings) -> None:
        self.mixture = Mixture(height, width, settings)
        self.gain = 1.0  # The last change of exposure.
        self.noise = LEAST_NOISE
        self._samples = cell_centres(height, width).reshape(-1, 2)
        self._owed = np.zeros_like(cell_centres(height, width))
        self._limit = np.array([width - 1, height - 1], np.float32)

    def update(self, planes: Image, dt_s: float, flow: NDArray[np.float32], held: Image) -> None:
        # Each move blurs the model a little, so small ones wait until they add up.
        self._owed += flow
        self._measure_light(planes[0])
        back_flow = None
        if np.abs(self._owed).mean() > LEAST_MOVE_PX:
            back_flow, self._owed = self._owed, np.zeros_like(flow)
        self._owed *= OWED_FADE
        self.mixture.update(
            planes, dt_s, gain=self.gain, noise=self.noise, held=held, back_flow=back_flow
        )

    def _measure_light(self, luma: Image) -> None:
        """From one pixel in each cell. Quantiles, so that movers do not count."""
        flow = self._owed.reshape(-1, 2)
        were = np.clip(np.rint(self._samples + flow), 0, self._limit)
        before = self.mixture.brightness(were[:, 1].astype(np.intp), were[:, 0].astype(np.intp))
        now = cv2.remap(luma, (were - flow)[None], None, cv2.INTER_LINEAR)[0]  # type: ignore[call-overload]
        usable = (np.minimum(before, now) > 16) & (np.maximum(before, now) < 250)
        before, now, self.gain = before[usable], now[usable], 1.0
        if len(now) >= 16:
            misses = np.abs(now - np.sort(now / before)[len(now) // 2] * before)
            quartile, _, most = np.sort(misses)[len(now) // 4 :: len(now) // 4][:3]
            agree = misses <= most
            self.gain = float(now[agree].sum() / before[agree].sum())
            self.noise = float(np.hypot(LEAST_NOISE, NOISE_PER_QUARTILE * quartile))
