"""What the subject looks like: finding it in a window, fitting its box, and learning from it."""

from copy import copy
from typing import NamedTuple

import cv2
import numpy as np

from onboard.vision.features import CELL_PX, SPARE, Floats, Pair, cut, describe, halved
from onboard.vision.fourier import Fourier, shifts, summit
from onboard.vision.frame import Image
from onboard.vision.kcf import CELLS, WINDOW, Kcf, Template
from onboard.vision.masked_filter import MaskedFilter
from onboard.vision.outline import BOX_PX, SIDE_PX, Outline, salience
from onboard.vision.palette import Palette
from onboard.vision.scale_filter import ScaleFilter

BOX_CELLS = 8.5
PAD_PX = 3.0  # A tiny subject is mostly its blurred edge.
MIN_SIDE_PX = 4.0
KCF_SHARE = 0.4  # Of the filters' vote. The masked filter has the rest.
COLOUR_WEIGHT = 0.7
DISTINCT_TINT = 0.4  # Below it, colour says less and less about where the subject is.
TINT_WEIGHT = 1.1
PRIOR_CELLS = 11.0
TEMPLATE_RATE, SCALE_RATE, COLOUR_RATE = 0.04, 0.02, 0.03
YOUNG_RATE = 0.1  # Rates start here and fall, so that the first frames are averaged evenly.
OUTLINE_GAIN = 0.8
GROWTH_BIAS = 1.15  # Faint limbs are missed more often than ground is mistaken for them.
ASPECT_PULL = 0.03
SHRINK = 0
# Scores are shares of a match's usual strength.
END_SCORE = 0.2  # Below it there is nothing left to follow.
TRUST_SCORE = 0.6  # Learning slows from here down.

WINDOW_PX = CELLS * CELL_PX
_RESPONSE = Fourier(CELLS, shifts(CELLS, 2))
_BELL = np.exp(-0.5 * (shifts(CELLS, 2) / PRIOR_CELLS) ** 2).astype(np.float32)
_PRIOR = np.outer(_BELL, _BELL)


class View(NamedTuple):
    """A search window. It is a copy, since a frame is only borrowed."""

    patch: Image
    centre: Pair
    step_px: Pair

    def cut(self, centre: Pair, step_px: Pair, side: int) -> Image:
        within = (centre - self.centre) / self.step_px + WINDOW_PX / 2
        return cut(self.patch, within, step_px / self.step_px, side)


class Match(NamedTuple):
    centre: Pair
    size: Pair
    peak: float  # The filters' response: near 1 for an unchanged subject, near 0 for ground.
    tint: float  # How much more of the subject's colours the box holds than the window does.
    view: View
    spectrum: Floats

    def shift_cells(self, point_px: Pair) -> Pair:
        return (point_px - self.view.centre) / (CELL_PX * self.view.step_px)

    @property
    def strength(self) -> float:
        return self.peak + TINT_WEIGHT * max(self.tint, 0.0)


class Appearance:
    def __init__(self, image: Image, centre: Pair, size: Pair) -> None:
        # A long subject is squeezed part of the way to a square, to leave room at its ends.
        stretch = np.clip(((size[0] + PAD_PX) / (size[1] + PAD_PX)) ** 0.25, 0.67, 1.5)
        self._box_cells = BOX_CELLS * np.array([stretch, 1 / stretch])
        self._aspect = size[0] / size[1]
        self._lessons = 1
        self._distinct = 1.0
        patch, _, half = _close_up(image, centre, size)
        salient = salience(patch)
        self.palette = Palette(patch, half, salient**2)
        self._outline = Outline(self._foreground(patch, salient), half)
        self._scale = ScaleFilter(image, centre, size + PAD_PX)
        view, spectrum, _ = self._sample(image, centre, size)
        self._template = Template(spectrum)
        self._kcf = Kcf(self._template.mean)
        self._masked = MaskedFilter(self._template, self._box_cells)
        self._first = copy(self._masked)
        self._last = view, centre

    def find(self, image: Image, centre: Pair, size: Pair) -> Match:
        """The best match within about a box's length of `centre`."""
        view, spectrum, likelihood = self._sample(image, centre, size)
        shape = _RESPONSE.inverse(
            KCF_SHARE * self._kcf.respond(spectrum)
            + (1 - KCF_SHARE) * self._masked.respond(spectrum)
        )
        across, down = (size / view.step_px).tolist()
        colour = cv2.blur(
            likelihood, (2 * max(round(across / 4.6), 1), 2 * max(round(down / 4.6), 1))
        )
        shift, at = summit((shape + COLOUR_WEIGHT * self._distinct * colour) * _PRIOR)
        found = centre + shift * view.step_px * (CELL_PX / 2)
        return Match(
            found, size, shape.item(at), colour.item(at) - cv2.mean(likelihood)[0], view, spectrum
        )

    def familiar(self, match: Match) -> bool:
        """Whether the match has the subject's colours, or still something of its first shape."""
        if match.tint > 0.3:
            return True
        response = _RESPONSE.inverse(self._first.respond(match.spectrum))
        x, y = (
            (2 * match.shift_cells(match.centre) + CELLS + 0.5).astype(int).clip(2, 2 * CELLS - 3)
        )
        return bool(response[y - 2 : y + 3, x - 2 : x + 3].max() > 0.17)

    def follow(
        self, image: Image, match: Match, ground_px: Pair | None, score: float, fit: bool
    ) -> tuple[Pair, Pair]:
        """Learn from a match, and return its centre and size: if `fit`, drawn to its outline.

        `ground_px` is how far the ground there moved in the picture since the last call.
        """
        self._lessons += 1
        trust = learning_share(score)
        youth = 1 / (self._lessons + 1 / YOUNG_RATE)
        template_rate, scale_rate, colour_rate = (
            trust * max(rate, youth) for rate in (TEMPLATE_RATE, SCALE_RATE, COLOUR_RATE)
        )
        self._distinct += template_rate * (
            min(max(match.tint / DISTINCT_TINT, 0), 1) - self._distinct
        )
        centre = match.centre
        size = match.size * self._scale.measure(image, centre, match.size + PAD_PX, scale_rate)
        patch, step_px, half = _close_up(image, centre, size)
        salient = salience(patch)
        if fit and ground_px is not None:
            view, before = self._last
            ground, own = (view.cut(at, step_px, SIDE_PX) for at in (centre - ground_px, before))
            salient = self._outline.favour_moving(salient, patch, ground, own)
        self._last = match.view, centre
        self.palette.learn(patch, half, salient**2, colour_rate)
        if fit:
            edges = self._outline.measure(self._foreground(patch, salient), half)
            # Drift comes with change: while the filters know the subject well, leave the box be.
            gain = OUTLINE_GAIN * trust * self._distinct**2 * min(max(1 - match.peak, 0.05), 0.6)
            edges = np.where(edges > 0, GROWTH_BIAS * min(score, 1.0) ** SHRINK, 1) * edges
            before, after = edges.T * (gain / 2 * size)
            # Twice the edges' mean move, since the filters undo most of it on the next frame.
            centre, size = centre + after - before, size + before + after
            pull = (self._aspect * size[1] / size[0]) ** (ASPECT_PULL / 2)
            size = size * (pull, 1 / pull)
        self._train(match.spectrum, match.shift_cells(centre), template_rate)
        return centre, np.minimum(np.maximum(size, MIN_SIDE_PX), max(image.shape))

    def adopt(self, image: Image, centre: Pair, size: Pair, moved_px: Pair) -> None:
        """Learn a box known by other means, `moved_px` from where the filters would put it."""
        view, spectrum, _ = self._sample(image, centre, size)
        moved_cells = moved_px / (CELL_PX * view.step_px)
        self._template.recentre(moved_cells)
        self._masked.recentre(moved_cells)
        self._train(spectrum, np.zeros(2), YOUNG_RATE)
        self._scale = ScaleFilter(image, centre, size + PAD_PX)
        self._last = view, centre

    def copy(self) -> "Appearance":
        """Parts never change their arrays in place, so a copy may share them."""
        twin = copy(self)
        for part in ("palette", "_outline", "_scale", "_template", "_masked"):
            setattr(twin, part, copy(getattr(self, part)))
        return twin

    def _train(self, spectrum: Floats, shift_cells: Pair, rate: float) -> None:
        self._template.learn(spectrum, shift_cells, rate)
        self._kcf = Kcf(self._template.mean)
        self._masked.learn(self._template)

    def _sample(self, image: Image, centre: Pair, size: Pair) -> tuple[View, Floats, Floats]:
        step_px = (size + PAD_PX) / (CELL_PX * self._box_cells)
        patch = cut(image, centre, step_px, WINDOW_PX)
        likelihood = halved(self.palette.likelihood(patch))
        features = describe(patch)[0]
        features[..., SPARE] = halved(likelihood) - 0.3
        return View(patch, centre, step_px), WINDOW.forward(features), likelihood

    def _foreground(self, patch: Image, salient: Floats) -> Floats:
        return cv2.GaussianBlur(self.palette.likelihood(patch) * salient, (3, 3), 0)


def learning_share(score: float) -> float:
    return min((score - END_SCORE) / (TRUST_SCORE - END_SCORE), 1.0)


def _close_up(image: Image, centre: Pair, size: Pair) -> tuple[Image, Pair, Pair]:
    """The outline's patch, its pixels' spacing, and half the box in those pixels."""
    step_px = (size + PAD_PX) / BOX_PX
    return cut(image, centre, step_px, SIDE_PX), step_px, size / step_px / 2
