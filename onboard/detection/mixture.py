"""A mixture of Gaussians for each pixel (Stauffer and Grimson, CVPR 1999), warped with the scene.

A pixel's Gaussians are ranked by weight w over deviation. A colour x matches the first that is
near enough, or else replaces the last. With the learning rate a:

    all      w += a (matched - w)
    matched  mean += r (x - mean),  variance += r (|x - mean|² - variance),  r = max(a / w, drift)

OpenCV's cannot be warped, so this is our own. It is kept in 16-bit fixed point, and but for its
divisions is worked on so, which halves both the memory traffic and the instructions.
"""

from dataclasses import astuple, dataclass
from math import expm1
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.detection.mixture_layout import (
    CB,
    CHROMA_GAIN,
    COLOUR_UNIT,
    CR,
    FIELDS,
    PER_SIGMA,
    PITCH,
    VARIANCE,
    VARIANCE_UNIT,
    WEIGHT,
    Y,
)
from onboard.detection.mixture_warp import (
    SHIFT_ROWS,
    SPARE_ROWS,
    Warp,
    cell_flows,
    squared_gradient,
    warp_row,
)
from onboard.errors import InputError
from onboard.vision.downsample import MOST_COLUMNS
from onboard.vision.image import Image
from onboard.vision.linalg import clamp
from onboard.vision.simd import (
    LANES,
    WORD_ONE,
    WORDS,
    absolute,
    aligned,
    any_of,
    as_floats,
    as_words,
    load,
    load_words,
    maximum,
    minimum,
    prefetch,
    scaled,
    sqrt,
    store,
    where,
    words,
)

MOST_SIGMAS = 15.9  # What a byte can hold.
GOLDEN_SHARE = 0.618034  # Its multiples spread evenly between whole numbers.
GREY = 128 * COLOUR_UNIT  # The Cr and Cb of no colour.
# While Gaussians are compared: a deviation, and a grey level squared.
FINE_SIGMA, SQUARE_UNIT = 256, (2 * COLOUR_UNIT) ** 2 // WORD_ONE
# Where a line of the picture keeps its working values. `FLOOR` is the variance that noise and
# misalignment add, `UNCOUNTED` the weight that has yet to be counted as background, and `NEAREST`
# the distance from that so far.
FLOOR, RATE, UNMATCHED, UNCOUNTED, NEAREST, COLOUR = range(0, 6 * PITCH, PITCH)
LINE_SIZE = COLOUR + 3 * PITCH


@dataclass(frozen=True, slots=True)
class MixtureSettings:
    """The size of the motion detector's background model, and how fast it learns."""

    gaussians: int  # For each pixel.
    learning_rate_per_s: float  # How fast a lasting change becomes background.
    background_share: float  # The Gaussians that first add up to this weight are background.
    drift_rate_per_s: float  # How fast a Gaussian follows the values that match it.

    def __post_init__(self) -> None:
        if not (
            isinstance(self.gaussians, Integral)
            and all(isinstance(value, Real) for value in astuple(self))
            and 2 <= self.gaussians <= 8
            and 0 < self.background_share < 1
            and min(self.learning_rate_per_s, self.drift_rate_per_s) > 0
        ):
            raise InputError(f"Give 2 to 8 Gaussians, positive rates and a share under 1: {self}.")


class MatchSettings(NamedTuple):
    """How a colour is matched with the Gaussians. Tuned on the clips, but for the first."""

    match_sigmas: float = 2.5  # Stauffer and Grimson's.
    new_sigma_levels: float = 8.0
    slip_px: float = 0.3  # How far out of line the model may be, which matters at edges.
    held_rate_share: float = 0.05  # Of the learning rate, under a known mover.
    # Shadow is the background, dimmed no further than this, with its tint within a tolerance.
    darkest_shadow: float = 0.4
    shadow_tint_levels: float = 3.0
    shadow_tint_share: float = 0.06  # Of the brightness.
    # No gain is right for clipped colours. After a larger change of exposure than this...
    relearn_gain_change: float = 0.03
    relearn_steps: float = 0.3  # ...the model's age is cut to this over the change.


class _Learning(NamedTuple):
    """How one step learns, in the model's units. Rates are for this step, and not for a second."""

    rate: int
    held_rate: int
    least_follow: float  # The drift rate, over the learning rate.
    background_share: int
    gain_change: int
    noise_variance: int
    slip_variance: int  # A factor of `squared_gradient`.
    match_distance: int
    new_variance: int
    darkest_shadow: int
    shadow_tint: int
    shadow_tint_share: int


def _factor(share: float) -> int:
    """As `scaled` takes it."""
    return clamp(round(share * WORD_ONE), 1 - WORD_ONE, WORD_ONE - 1)


class Mixture:
    """The background model of planes of Y, Cr and Cb, whose width is a multiple of `LANES`."""

    def __init__(
        self, height: int, width: int, settings: MixtureSettings, match: MatchSettings
    ) -> None:
        assert width <= MOST_COLUMNS
        self._settings, self._match = settings, match
        self._shape = height, settings.gaussians, FIELDS, PITCH
        self._row = settings.gaussians * FIELDS * PITCH
        self._model = aligned((height + SHIFT_ROWS + 2 * SPARE_ROWS + 1) * self._row, np.int16)
        self._start = SPARE_ROWS * self._row
        self._steps, self._age = 0, 0.0
        self.distance = np.zeros((height, width), np.uint8)  # To the background; see PER_SIGMA.
        self.shadow = np.zeros((height, width), np.uint8)  # 255 where it is background, darkened.

    def brightness(self, rows: Any, columns: Any) -> NDArray[np.float32]:
        """Of these pixels' first Gaussians."""
        return self.gaussians()[rows, 0, Y, columns] / np.float32(COLOUR_UNIT)

    def update(
        self,
        planes: Image,
        dt_s: float,
        *,
        gain: float,
        noise: float,
        held: Image,
        back_flow: NDArray[np.float32] | None,
    ) -> None:
        """Compare a picture with the model, then learn from it.

        `gain` is the change of exposure, and `noise` the camera's deviation in grey levels. Pixels
        set in `held` learn slowly. `back_flow[row, column]` says where the middle of each 16×16
        cell was in the last picture, relative to where it is now; None is a still camera.
        """
        self._steps, self._age = self._steps + 1, self._age + 1
        settings, start = self._settings, self._start
        if abs(gain - 1) > self._match.relearn_gain_change:
            self._age = min(self._age, max(self._match.relearn_steps / abs(gain - 1), 1))
        if back_flow is not None:
            self._start = (2 * SPARE_ROWS + SHIFT_ROWS) * self._row - start
        warp = Warp(
            start=start,
            new_start=self._start,
            back_flow=np.empty((0, 0, 2), np.float32) if back_flow is None else back_flow,
            dither=self._steps * GOLDEN_SHARE % 1,
            fields=(0,) * (settings.gaussians * FIELDS),
        )
        # A young model has little to keep.
        rate, match = (
            max(-expm1(-settings.learning_rate_per_s * dt_s), 0.5 / self._age),
            self._match,
        )
        learning = _Learning(
            rate=max(_factor(rate), 1),
            held_rate=max(_factor(rate * match.held_rate_share), 1),
            least_follow=-expm1(-settings.drift_rate_per_s * dt_s) / rate,
            background_share=_factor(settings.background_share),
            gain_change=_factor(gain - 1),
            noise_variance=clamp(round(noise**2 * SQUARE_UNIT), 1, WORD_ONE - 1),
            slip_variance=_factor(match.slip_px**2),
            match_distance=round(match.match_sigmas * FINE_SIGMA),
            new_variance=min(round(match.new_sigma_levels**2 * VARIANCE_UNIT), WORD_ONE - 1),
            darkest_shadow=_factor(match.darkest_shadow),
            shadow_tint=round(match.shadow_tint_levels * COLOUR_UNIT),
            shadow_tint_share=_factor(match.shadow_tint_share),
        )
        _update(self._model, warp, learning, planes, held, (self.distance, self.shadow))

    def gaussians(self) -> NDArray[np.int16]:
        """The model itself, as `[row, rank, field, column]`, with spare columns."""
        return self._model[self._start :][: self._shape[0] * self._row].reshape(self._shape)


@njit(cache=True, nogil=True, error_model="numpy")
def _update(
    model: Any, warp: Warp, learning: _Learning, planes: Image, held: Image, out: tuple[Any, Any]
) -> None:
    """Warp, learn and rank the model, and fill `out`: the distance and the shadow.

    Each stage crosses a whole row, since the processor cannot overlap one long chain with the next.
    Mostly the first Gaussian matches and is the whole background, so each lists the runs of pixels
    that are left for the next. A branch for that would be guessed wrong too often.
    """
    (_, height, width), (distance, shadow) = planes.shape, out
    fields, downward = len(warp.fields), warp.new_start <= warp.start
    gaussians, stride = fields // FIELDS, fields * PITCH
    flows = cell_flows(warp.back_flow, height)
    line, runs = (
        aligned(LINE_SIZE, np.int16),
        np.empty((gaussians + 1, width // WORDS + 1), np.int64),
    )
    runs[0], counts = np.arange(0, width + 1, WORDS), np.full(gaussians + 1, width // WORDS)
    for row in range(height):
        y = row if downward else height - 1 - row
        home = warp.new_start + y * stride
        if len(warp.back_flow):
            warp_row(model, warp, flows, (height, width), y, line)
        else:
            for x in range(0, width, LANES):
                store(line, FLOOR + x, squared_gradient(model, home + x, stride))
        ahead = warp.start + (y + (6 if downward else -6)) * stride
        for x in range(0, width, WORDS):
            pixel = y * width + x
            for plane in range(3):
                colour = load_words(planes, pixel + plane * height * width, WORDS) * COLOUR_UNIT
                store(line, COLOUR + plane * PITCH + x, colour)
            slip = scaled(load_words(line, FLOOR + x, WORDS), learning.slip_variance)
            store(line, FLOOR + x, slip + learning.noise_variance)
            rate = where(load_words(held, pixel, WORDS), learning.held_rate, learning.rate)
            _fade(model, home, gaussians, line, x, rate, learning)
            shaded = _is_shadow(_colour(line, COLOUR + x), _colour(model, home + x), learning)
            store(shadow, pixel, where(shaded, 255, 0))
        for k in range(gaussians):
            count, listed, left = np.uint64(0), runs[k], runs[k + 1]
            for i in range(counts[k]):
                x = left[count] = listed[i]
                # The processor cannot foresee so many short streams. They load meanwhile.
                if k == 0 and x % (2 * LANES) == 0:
                    for field in range(fields):
                        prefetch(model, ahead + x + field * PITCH)
                at = home + k * FIELDS * PITCH + x
                count += np.uint64(_learn(model, at, line, x, learning))
            counts[k + 1] = count
        for i in range(counts[gaussians]):
            x = runs[gaussians, i]
            _replace(model, home + stride - FIELDS * PITCH + x, line, x, learning)
        # Only one Gaussian has gained, so one pass upward restores the ranking.
        for k in range(gaussians - 1, 0, -1):
            for i in range(counts[k]):
                x = runs[k, i]
                _rank(model, home + k * FIELDS * PITCH + x, load_words(line, FLOOR + x, WORDS))
        for x in range(0, width, LANES):
            sigmas = scaled(load_words(line, NEAREST + x), PER_SIGMA * WORD_ONE // FINE_SIGMA)
            store(distance, y * width + x, sigmas)


@njit(forceinline=True, _nrt=False)
def _colour(rows: Any, at: int) -> Any:
    red, blue = load_words(rows, at + CR * PITCH, WORDS), load_words(rows, at + CB * PITCH, WORDS)
    return load_words(rows, at, WORDS), red, blue


@njit(forceinline=True, _nrt=False)
def _fade(
    model: Any, home: int, gaussians: int, line: Any, x: int, rate: Any, learning: _Learning
) -> None:
    """Bring every Gaussian to this picture's exposure, lower its weight, and start the search."""
    whole = words(0, WORDS)
    for k in range(gaussians):
        at = home + k * FIELDS * PITCH + x
        for field in range(VARIANCE):
            mean = load_words(model, at + field * PITCH, WORDS)
            change = scaled(mean if field == Y else mean - GREY, learning.gain_change)
            store(model, at + field * PITCH, mean + change)
        weight = load_words(model, at + WEIGHT * PITCH, WORDS)
        weight -= scaled(weight, rate)
        store(model, at + WEIGHT * PITCH, weight)
        whole += weight
    store(line, RATE + x, rate)
    store(line, UNMATCHED + x, words(1, WORDS))
    store(line, UNCOUNTED + x, scaled(whole, learning.background_share))
    store(line, NEAREST + x, where(whole, int(MOST_SIGMAS * FINE_SIGMA), 0))


@njit(forceinline=True, _nrt=False)
def _is_shadow(colour: Any, mean: Any, learning: _Learning) -> Any:
    """The tints are multiplied by the mean's brightness, which saves dividing by it."""
    luma, lit = colour[0], mean[0]
    tint = absolute(scaled(colour[1] - GREY, lit) - scaled(mean[1] - GREY, luma))
    tint += absolute(scaled(colour[2] - GREY, lit) - scaled(mean[2] - GREY, luma))
    most_tint = scaled(scaled(luma, learning.shadow_tint_share) + learning.shadow_tint, lit)
    return (luma > scaled(lit, learning.darkest_shadow)) & (luma < lit) & (tint < most_tint)


@njit(forceinline=True, _nrt=False)
def _square(offset: Any, gain: int) -> Any:
    """Of a difference of colours times the gain. It saturates at 128 levels."""
    doubled = minimum(absolute(offset), (WORD_ONE - 1) // (2 * gain)) * (2 * gain)
    return scaled(doubled, doubled)


@njit(forceinline=True, _nrt=False)
def _spread(variance: Any, floor: Any) -> Any:
    """All the variance that a colour is judged by, as floats."""
    return as_floats(scaled(variance, WORD_ONE * SQUARE_UNIT // VARIANCE_UNIT) + floor)


@njit(forceinline=True, _nrt=False)
def _toward(variance: Any, squared: Any, share: Any) -> Any:
    """A variance, moved by a share of the way. What its finer unit cannot hold is moved apart."""
    finer = VARIANCE_UNIT // SQUARE_UNIT
    most = (WORD_ONE - 1) // finer
    within = minimum(squared, most)
    beyond = minimum(scaled(squared - within, share), most)
    return variance + scaled(within * finer - variance, share) + beyond * finer


@njit(forceinline=True, _nrt=False)
def _learn(model: Any, at: int, line: Any, x: int, learning: _Learning) -> bool:
    """Compare one Gaussian with the colours, and learn those that match. Is the next one needed?"""
    (luma, red, blue), mean = _colour(line, COLOUR + x), _colour(model, at)
    offsets = luma - mean[Y], red - mean[CR], blue - mean[CB]
    squared = (
        _square(offsets[Y], 1)
        + _square(offsets[CR], CHROMA_GAIN)
        + _square(offsets[CB], CHROMA_GAIN)
    )
    variance = load_words(model, at + VARIANCE * PITCH, WORDS)
    spread = _spread(variance, load_words(line, FLOOR + x, WORDS))
    sigmas = as_words(sqrt(as_floats(squared) / spread) * FINE_SIGMA)
    uncounted, nearest = (
        load_words(line, UNCOUNTED + x, WORDS),
        load_words(line, NEAREST + x, WORDS),
    )
    store(line, NEAREST + x, where(uncounted > 0, minimum(nearest, sigmas), nearest))

    # What a match would teach does not wait for the distance, so the two divisions overlap.
    old, rate = load_words(model, at + WEIGHT * PITCH, WORDS), load_words(line, RATE + x, WORDS)
    follow = as_floats(rate) * maximum(WORD_ONE / as_floats(old + rate), learning.least_follow)
    unmatched = load_words(line, UNMATCHED + x, WORDS)
    matched = (sigmas < learning.match_distance) & (old > 0) & (unmatched > 0)
    share = matched & as_words(follow)
    for field in range(VARIANCE):
        store(model, at + field * PITCH, mean[field] + scaled(offsets[field], share))
    store(model, at + VARIANCE * PITCH, _toward(variance, squared, share))
    store(model, at + WEIGHT * PITCH, old + (matched & rate))
    unmatched, uncounted = where(matched, 0, unmatched), uncounted - old
    store(line, UNMATCHED + x, unmatched)
    store(line, UNCOUNTED + x, uncounted)
    return any_of(maximum(unmatched, uncounted) > 0)


@njit(forceinline=True, _nrt=False)
def _replace(model: Any, at: int, line: Any, x: int, learning: _Learning) -> None:
    """A colour that nothing matched replaces this Gaussian."""
    unmatched, rate = load_words(line, UNMATCHED + x, WORDS), load_words(line, RATE + x, WORDS)
    new = (*_colour(line, COLOUR + x), words(learning.new_variance, WORDS), rate)
    for field in range(FIELDS):
        old = load_words(model, at + field * PITCH, WORDS)
        store(model, at + field * PITCH, where(unmatched, new[field], old))


@njit(forceinline=True, _nrt=False)
def _rank(model: Any, at: int, floor: Any) -> None:
    """Swap a Gaussian with the one above, where it has the greater weight over deviation."""
    above = at - FIELDS * PITCH
    mine, its = load(model, at + WEIGHT * PITCH, WORDS), load(model, above + WEIGHT * PITCH, WORDS)
    my_variance = _spread(load_words(model, at + VARIANCE * PITCH, WORDS), floor)
    its_variance = _spread(load_words(model, above + VARIANCE * PITCH, WORDS), floor)
    rises = mine * mine * its_variance > its * its * my_variance
    if any_of(rises):
        for field in range(0, FIELDS * PITCH, PITCH):
            lower, upper = (
                load_words(model, at + field, WORDS),
                load_words(model, above + field, WORDS),
            )
            store(model, at + field, where(rises, upper, lower))
            store(model, above + field, where(rises, lower, upper))
