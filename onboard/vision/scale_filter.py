"""The subject's change of size, by a correlation filter along scale (Danelljan et al. 2014)."""

import cv2
import numpy as np

from onboard.vision.features import Pair, cut, describe
from onboard.vision.frame import Image

SCALES = 9
LOG_STEP = 0.04
TILE_PX = 20
SOURCE_PX = 48
CONTEXT = 1.1

_RUNGS = np.arange(SCALES) - SCALES // 2
_WIDEST = float(np.exp(LOG_STEP * _RUNGS[-1]))
_TURNS = np.arange(SCALES // 2 + 1) / SCALES
_TAPER = np.cos(np.pi * _RUNGS / (SCALES + 1)) ** 2
_FORWARD = (np.exp(-2j * np.pi * np.outer(_TURNS, _RUNGS)) * _TAPER).astype(np.complex64)
_LABEL = np.exp(-2 * (np.pi * _TURNS) ** 2)
_FINE = np.linspace(-3, 3, 121)
_INVERSE = np.exp(2j * np.pi * np.outer(_FINE, _TURNS))


def _ladder() -> np.ndarray:
    """Where in one source patch each pixel of each scale's tile lies."""
    tile = (np.arange(TILE_PX) - (TILE_PX - 1) / 2) * SOURCE_PX / TILE_PX / _WIDEST
    grid = np.stack(np.meshgrid(tile, tile), axis=-1)
    tiles = [grid * np.exp(LOG_STEP * rung) + (SOURCE_PX - 1) / 2 for rung in _RUNGS]
    return np.concatenate(tiles).astype(np.float32)


_LADDER = _ladder()


class ScaleFilter:
    def __init__(self, image: Image, centre: Pair, size: Pair) -> None:
        spectrum = _spectrum(image, centre, size)
        self._numerator = spectrum * _LABEL.astype(np.float32)[:, None]
        self._power = _power(spectrum)

    def measure(self, image: Image, centre: Pair, size: Pair, rate: float) -> float:
        """The factor by which `size` should grow. The filter learns from the same sample."""
        spectrum = _spectrum(image, centre, size)
        response = (self._numerator.conj() * spectrum).sum(axis=1) / (self._power + 0.01)
        rung = _FINE[(_INVERSE @ response).real.argmax()] if response[1:].any() else 0.0
        label = (rate * _LABEL * np.exp(2j * np.pi * _TURNS * rung)).astype(np.complex64)
        self._numerator = self._numerator * (1 - rate) + spectrum * label[:, None]
        self._power = self._power * (1 - rate) + rate * _power(spectrum)
        return float(np.exp(LOG_STEP * rung))


def _spectrum(image: Image, centre: Pair, size: Pair) -> np.ndarray:
    source = cut(image, centre, size * (CONTEXT * _WIDEST / SOURCE_PX), SOURCE_PX)
    tiles = cv2.remap(source, _LADDER, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return _FORWARD @ describe(tiles).reshape(SCALES, -1)


def _power(spectrum: np.ndarray) -> np.ndarray:
    parts = spectrum.view(np.float32)
    return np.einsum("ij,ij->i", parts, parts)
