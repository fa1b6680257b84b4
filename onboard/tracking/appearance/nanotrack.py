"""The NanoTrack network, v2 or v3 (Chu, SiamTrackers), run through ONNX Runtime."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from onboard.errors import InputError
from onboard.tracking.appearance.patch import Floats, Pair, Patch, sample_patch
from onboard.vision.image import Image
from onboard.vision.onnx_runtime import open_session

V2_FILES = "nanotrack_backbone_sim.onnx", "nanotrack_head_sim.onnx"
V3_FILES = "nanotrack_backbone.onnx", "nanotrack_head.onnx"
TEMPLATE_PX, SEARCH_PX = 127, 255
STRIDE_PX = 16
# Chosen on the tuning clips.
WINDOW_WEIGHT = 0.35  # Of the Hann window, which favours small moves.
SHAPE_PENALTY = 0.05  # For each unit of change in log width and log height.
MAX_SIZE_BIAS, MAX_SHIFT_BIAS = 1.33, 0.15  # A larger one is a mistake of the network's.
BIAS_SHARE = 0.5  # The rest of the first difference is that frame's chance, or the user's.
_ADVICE = "Name the folder that holds NanoTrack's two ONNX files (see docs/tracking.md)."


class Crop(NamedTuple):
    """A patch for the network, and the box that it was cut round."""

    patch: Patch
    centre: Pair
    size: Pair
    step_px: float


class Prediction(NamedTuple):
    """The network's box, and its score from 0 to 1."""

    centre: Pair
    size: Pair
    score: float


def model_files(folder: str | Path) -> list[Path]:
    """The backbone and the head: v3's if the folder has its backbone, and otherwise v2's."""
    folder = Path(folder).expanduser()
    paths = [folder / name for name in (V3_FILES if (folder / V3_FILES[0]).is_file() else V2_FILES)]
    for path in paths:
        if not path.is_file():
            raise InputError(f"There is no {path}. {_ADVICE}")
    return paths


def crop(image: Image, centre: Pair, size: Pair, side: int) -> Crop:
    """The framing that the network was trained on: the box, with its mean side added to each."""
    step_px = float(np.sqrt((size + size.mean()).prod())) / TEMPLATE_PX
    patch = sample_patch(image, centre, np.full(2, step_px), side)
    return Crop(patch, centre, size, step_px)


class NanoTrack:
    """A Siamese network that finds the subject's first appearance in a window.

    It has its own idea of where a thing ends. Half of how that differs from the user's box in the
    `first` window is taken out of every answer.
    """

    def __init__(self, files: list[Path], subject: Crop, first: Crop) -> None:
        try:
            self._backbone, self._head = map(open_session, files)
            # ONNX Runtime is twice as fast, but only OpenCV will take the template's smaller size.
            once = cv2.dnn.readNetFromONNX(str(files[0]))
            once.setInput(_tensor(subject))
            self._template = once.forward().copy()
            classes, reach = self._run(_tensor(first))
        except Exception:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                f"{files[0].parent} holds a damaged or other model. {_ADVICE}"
            ) from None
        cells = math.isqrt(classes.shape[1])
        at_px = (np.arange(cells) - cells // 2) * STRIDE_PX
        self._grid_px = np.stack(np.meshgrid(at_px, at_px)).reshape(2, -1)
        self._hann = np.cos(np.pi * self._grid_px / (cells * STRIDE_PX)).prod(axis=0) ** 2
        own = self._decode(first, classes, reach)
        factor = (first.size / own.size).clip(1 / MAX_SIZE_BIAS, MAX_SIZE_BIAS)
        shift = ((first.centre - own.centre) / first.size).clip(-MAX_SHIFT_BIAS, MAX_SHIFT_BIAS)
        self._size_factor, self._shift = factor**BIAS_SHARE, BIAS_SHARE * shift

    def locate(self, window: Crop) -> Prediction:
        own = self._decode(window, *self._run(_tensor(window)))
        size = own.size * self._size_factor
        return Prediction(own.centre + self._shift * size, size, own.score)

    def _decode(self, window: Crop, classes: Floats, reach: Floats) -> Prediction:
        score = 0.5 + 0.5 * np.tanh((classes[1] - classes[0]) / 2)
        sizes = (reach[:2] + reach[2:]) * window.step_px
        change = np.abs(np.log(sizes / window.size[:, None] + 1e-9)).sum(axis=0)
        penalised = score * np.exp(-SHAPE_PENALTY * change)
        best = (penalised * (1 - WINDOW_WEIGHT) + WINDOW_WEIGHT * self._hann).argmax()
        offset = self._grid_px[:, best] + (reach[2:, best] - reach[:2, best]) / 2
        centre = window.centre + offset * window.step_px
        return Prediction(centre, sizes[:, best].astype(float), float(score[best]))

    def _run(self, window: Floats) -> tuple[Floats, Floats]:
        """For each cell: two class scores, and the reach to the left, top, right and bottom."""
        (features,) = self._backbone.run(None, {"input": window})
        inputs = {"input1": self._template, "input2": features}
        classes, reach = self._head.run(["output1", "output2"], inputs)
        return classes.reshape(2, -1), reach.reshape(4, -1)


def _tensor(window: Crop) -> Floats:
    return window.patch[None, ::-1].astype(np.float32, order="C")
