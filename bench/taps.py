"""Fits the weights that turn a tap into a box: `python -m bench.taps DATA`.

It learns from the clips and from MOT15's pedestrians. As a check, each quarter of those videos is
scored with weights from the other three. Every other tap is off the box's centre, as a finger's is.
"""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from bench.clips import Clip, load_clips
from onboard.files.video import VideoReader
from onboard.tracking.point_select import FEATURES, candidates, consensus
from onboard.vision.image import Box, overlaps

DRONE_TAPS, OTB_TAPS, MOT_TAPS = 20, 8, 40  # In each clip.
MISS, MAX_MISS = 0.1, 0.25  # Of the box's size.
SHARPNESS = 4  # A candidate's worth is this power of its overlap with the truth.
HOPELESS = 0.02  # Added to the worth, so that a tap that nothing explains does not bend the fit.
RIDGE = 4e-3
SOFTENING = 0.45  # The fit backs one box, but the mean of several is better.
FOLDS = 4


class Tap(NamedTuple):
    """The candidates round one tap."""

    truth: NDArray
    boxes: NDArray
    features: NDArray


def taps(clip: Clip, count: int) -> Iterator[Tap]:
    rng, shown = np.random.default_rng(0), np.flatnonzero(np.isfinite(clip.truth[:, 0]))
    chosen = shown[np.linspace(0, len(shown) - 1, count).astype(int)].tolist()
    for index, (_, image) in enumerate(VideoReader(clip.folder / "video.mp4")):
        if index in chosen:
            truth = clip.truth[index]
            miss = chosen.index(index) % 2 * rng.normal(0, MISS, 2).clip(-MAX_MISS, MAX_MISS)
            yield Tap(truth, *candidates(image, truth[:2] + (0.5 + miss) * truth[2:], None))


def pedestrians(folder: Path) -> Clip:
    """One person from each frame, drawn at random."""
    rows = np.random.default_rng(0).permutation(np.loadtxt(folder / "gt.txt", delimiter=","))
    truth = np.full((int(rows[:, 0].max()), 4), np.nan)
    for row in rows[rows[:, 6] > 0]:
        truth[int(row[0]) - 1] = row[2:6] - (1, 1, 0, 0)
    return Clip(folder, False, True, truth)


def fit(examples: list[Tap]) -> NDArray:
    """Maximises the logarithm of each tap's expected worth."""
    spread = np.vstack([tap.features for tap in examples]).std(axis=0)
    pairs = [
        (tap.features / spread, overlaps(tap.boxes, tap.truth) ** SHARPNESS + HOPELESS)
        for tap in examples
    ]

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        value, slope = RIDGE * weights @ weights, 2 * RIDGE * weights
        for features, worth in pairs:
            chance = softmax(features @ weights)
            value -= np.log(expected := chance @ worth) / len(pairs)
            slope -= (chance * (worth / expected - 1)) @ features / len(pairs)
        return value, slope

    best = minimize(loss, np.zeros(len(FEATURES)), jac=True, method="L-BFGS-B")
    return SOFTENING * best.x / spread


def mean_overlap(examples: list[Tap], weights: NDArray) -> float:
    boxes = (consensus(tap.boxes, tap.features @ weights) for tap in examples)
    return np.mean([box.overlap(Box(*tap.truth)) for box, tap in zip(boxes, examples, strict=True)])


def main(data: Path) -> None:
    videos = [list(taps(c, DRONE_TAPS if c.aerial else OTB_TAPS)) for c in load_clips(data)]
    videos += [list(taps(pedestrians(f), MOT_TAPS)) for f in sorted(data.glob("fixed/mot15_*"))]
    folds = [list(chain(*videos[i::FOLDS])) for i in range(FOLDS)]
    weights = fit(list(chain(*folds)))
    print(dict(zip(FEATURES, weights.round(2).tolist(), strict=True)))
    unseen = [
        mean_overlap(fold, fit([tap for other in folds if other is not fold for tap in other]))
        for fold in folds
    ]
    print(f"Mean overlap on videos left out of the fit: {np.mean(unseen):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
