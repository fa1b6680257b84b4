"""The appearance model: detects the subject in a window, fits its box, and learns from it."""

from copy import copy
from typing import NamedTuple

import numpy as np

from onboard.geometry.frames import clamp
from onboard.tracking.appearance.bacf import Bacf
from onboard.tracking.appearance.box_refinement import BOX_PX, SIDE_PX, BoxRefiner, foreground
from onboard.tracking.appearance.colour_histogram import (
    ColourHistogram,
    ColourSample,
    sample_colours,
)
from onboard.tracking.appearance.dft import CELLS
from onboard.tracking.appearance.frame_difference import FrameDifference
from onboard.tracking.appearance.hog import CELL_PX
from onboard.tracking.appearance.kcf import Kcf, Template
from onboard.tracking.appearance.patch import F, Floats, Pair, Patch, sample_patch
from onboard.tracking.appearance.response import NO_MOTION, find_peak
from onboard.tracking.appearance.saliency import saliency
from onboard.tracking.appearance.scale import ScaleEstimator
from onboard.tracking.appearance.window import WINDOW_PX, describe
from onboard.tracking.settings import TrackerTuning
from onboard.vision.image import Box, Image

# The window's layout. The weights and rates that can be tuned are in `AppearanceTuning`.
BOX_CELLS = 8.9  # The padded box's span in the window.
# A long subject is squeezed part of the way to a square, to leave room at its ends.
ASPECT_POWER, ASPECT_RANGE = 0.25, (0.67, 1.5)
PAD_PX = 2.0  # A tiny subject is mostly its blurred edge.
MIN_SIDE_PX = 4.0
CONTRAST_WEIGHT = 0.75  # In a match's strength, beside the peak.


class Match(NamedTuple):
    """The peak of the response in one window."""

    centre: Pair
    size: Pair
    peak: float  # Of the two filters: near 1 for an unchanged subject, near 0 for ground.
    colour_contrast: float  # The box's mean colour likelihood, less the window's.
    spectrum: Floats  # Of the window's features.
    window_centre: Pair
    cell_px: Pair

    @property
    def box(self) -> Box:
        return Box(*(self.centre - self.size / 2).tolist(), *self.size.tolist())

    @property
    def strength(self) -> float:
        return self.peak + CONTRAST_WEIGHT * max(self.colour_contrast, 0.0)


class AppearanceModel:
    """KCF, BACF, the colour histogram and the two box estimators of one subject."""

    def __init__(self, image: Image, centre: Pair, size: Pair, tuning: TrackerTuning) -> None:
        self._tuning, self._box_tuning = tuning.appearance, tuning.box
        squeeze = np.clip(((size[0] + PAD_PX) / (size[1] + PAD_PX)) ** ASPECT_POWER, *ASPECT_RANGE)
        self._box_cells = BOX_CELLS * np.array([squeeze, 1 / squeeze])
        self._first_aspect = float(size[0] / size[1])
        self._update_count, self._frames_owed = 1, 0
        self._distinctness = 1.0  # 0 to 1: how well colour has lately told it from the window.
        patch, half = _close_up(image, centre, size)
        salient = saliency(patch)
        self.colours = ColourHistogram(sample_colours(patch, half, salient))
        upright = self._first_aspect < tuning.box.upright_aspect
        self._refiner = BoxRefiner(patch, self._foreground(patch, salient), half, upright)
        self._scale = ScaleEstimator(image, centre, size + PAD_PX, tuning.box.scale_gain)
        spectrum, _ = self._sample(image, centre, self._cell_px(size))
        self._template = Template(spectrum)
        self._kcf = Kcf(self._template.mean)
        self._bacf = Bacf(self._template, self._box_cells)
        self._first_bacf = copy(self._bacf)
        kcf, bacf = self._tuning.kcf_weight, self._tuning.bacf_weight
        self._weights = np.array([kcf, bacf, bacf * self._tuning.first_bacf_weight], F)
        self._difference = self._keep_window(image, centre, size)

    def detect(
        self, image: Image, centre: Pair, size: Pair, ground_px: Pair | None = None
    ) -> Match:
        """The best match within about a box's length of `centre`.

        `ground_px` is how far the ground has moved since the last `update`, if that is known.
        """
        tuning, cell_px = self._tuning, self._cell_px(size)
        spectrum, likelihood = self._sample(image, centre, cell_px)
        filters = (
            self._kcf.detect(spectrum),
            self._bacf.detect(spectrum),
            self._first_bacf.detect(spectrum),
        )
        motion = NO_MOTION
        if self._difference and ground_px is not None:
            motion = tuning.motion_weight * self._difference.change(image, ground_px, centre)
        colour_weight = tuning.colour_weight * self._distinctness
        shift_px, peak, contrast = find_peak(
            filters, self._weights, likelihood, colour_weight, motion, size, cell_px
        )
        return Match(
            centre=centre + shift_px,
            size=size,
            peak=peak,
            colour_contrast=contrast,
            spectrum=spectrum,
            window_centre=centre,
            cell_px=cell_px,
        )

    def _keep_window(self, image: Image, centre: Pair, size: Pair) -> FrameDifference | None:
        if self._update_count > self._tuning.motion_frames:
            return None
        return FrameDifference(image, centre, self._cell_px(size) / 2, 2 * CELLS)

    def learning_share(self, score: float) -> float:
        """The share of the full rates that a match earns; negative if it is too weak to follow."""
        least, full = self._tuning.min_learning_score, self._tuning.full_learning_score
        return min((score - least) / (full - least), 1.0)

    def update(
        self, image: Image, match: Match, learning_share: float, refine: bool = True
    ) -> tuple[Pair, Pair]:
        """Learn from a match, and return the centre and size of the box fitted to it."""
        self._update_count += 1
        tuning = self._tuning
        warm_up_rate = 1 / (self._update_count + 1 / tuning.warm_up_rate)
        template_rate, scale_rate, colour_rate = (
            learning_share * max(rate, warm_up_rate)
            for rate in (tuning.template_rate, tuning.scale_rate, tuning.colour_rate)
        )
        distinctness = clamp(match.colour_contrast / tuning.distinct_contrast, 0, 1)
        self._distinctness += template_rate * (distinctness - self._distinctness)
        size = match.size * self._scale.update(image, match.centre, match.size + PAD_PX, scale_rate)
        centre = match.centre
        # While little changes, the slower parts do two frames' work on every other frame.
        self._frames_owed += 1
        if self._frames_owed > 1 or match.peak < tuning.steady_peak:
            patch, half = _close_up(image, centre, size)
            salient = saliency(patch)
            colours = sample_colours(patch, half, salient)
            self.colours.update(colours, self._frames_owed * colour_rate)
            edges = self._refiner.update(patch, self._foreground(patch, salient), half)
            if refine:
                centre, size = self._refined(match, size, self._frames_owed * edges, learning_share)
            self._frames_owed = 0
        self._train(match.spectrum, (centre - match.window_centre) / match.cell_px, template_rate)
        size = np.minimum(np.maximum(size, MIN_SIDE_PX), max(image.shape))
        self._difference = self._keep_window(image, centre, size)
        return centre, size

    def _refined(
        self, match: Match, size: Pair, edges: np.ndarray, learning_share: float
    ) -> tuple[Pair, Pair]:
        """The box, moved part of the way to the subject's edges and to its first aspect ratio."""
        tuning = self._box_tuning
        # Drift comes with change: while the filters know the subject well, leave the box be.
        change = clamp(1 - match.peak, *tuning.change_range)
        clarity = self._distinctness**tuning.distinctness_power
        gain = tuning.edge_gain * learning_share * clarity * change
        outward, inward = tuning.edge_bias
        left, right, top, bottom = (
            gain / 2 * edge * (outward if edge > 0 else inward) for edge in edges.ravel().tolist()
        )
        (x, y), (w, h) = match.centre.tolist(), size.tolist()
        # Twice the edges' mean move, since the filters undo most of it on the next frame.
        centre = np.array([x + w * (right - left), y + h * (bottom - top)])
        w, h = w * (1 + left + right), h * (1 + top + bottom)
        pull = (self._first_aspect * h / w) ** (self._frames_owed * tuning.aspect_rate / 2)
        return centre, np.array([w * pull, h / pull])

    def adopt(self, image: Image, centre: Pair, size: Pair, moved_px: Pair) -> None:
        """Learn a box known by other means, `moved_px` from where the filters would put it."""
        moved_cells = moved_px / self._cell_px(size)
        self._template.recentre(moved_cells)
        self._bacf.recentre(moved_cells)
        self._scale = ScaleEstimator(image, centre, size + PAD_PX, self._box_tuning.scale_gain)
        self.resume(image, centre, size)

    def resume(self, image: Image, centre: Pair, size: Pair) -> None:
        """Learn a box that the search found. Its size is rough, so the scale estimator does not."""
        spectrum, _ = self._sample(image, centre, self._cell_px(size))
        self._train(spectrum, np.zeros(2), self._tuning.warm_up_rate)
        self._difference = self._keep_window(image, centre, size)

    def copy(self) -> "AppearanceModel":
        """Parts never change their arrays in place, so a copy may share them."""
        twin = copy(self)
        for part in ("colours", "_refiner", "_scale", "_template", "_bacf"):
            setattr(twin, part, copy(getattr(self, part)))
        return twin

    def _train(self, spectrum: Floats, shift_cells: Pair, rate: float) -> None:
        self._template.update(spectrum, shift_cells, rate)
        if not self._frames_owed:
            self._kcf = Kcf(self._template.mean)
        self._bacf.update(self._template)

    def _cell_px(self, size: Pair) -> Pair:
        return (size + PAD_PX) / self._box_cells

    def _sample(self, image: Image, centre: Pair, cell_px: Pair) -> tuple[Floats, Floats]:
        patch = sample_patch(image, centre, cell_px / CELL_PX, WINDOW_PX)
        return describe(patch, self.colours.table)

    def _foreground(self, patch: Patch, salient: Floats) -> Floats:
        return foreground(self.colours.likelihood(patch), salient)


def colours_at(image: Image, centre: Pair, size: Pair) -> ColourSample:
    patch, half = _close_up(image, centre, size)
    return sample_colours(patch, half, saliency(patch))


def _close_up(image: Image, centre: Pair, size: Pair) -> tuple[Patch, Pair]:
    """The box refiner's patch, and half the box in its pixels."""
    step_px = (size + PAD_PX) / BOX_PX
    return sample_patch(image, centre, step_px, SIDE_PX), size / step_px / 2
