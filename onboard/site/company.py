"""Counts the learnt tracks that did as a given track does: by state, and by pair of states."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from onboard.site.codebook import Codebook, separation
from onboard.site.states import HEADING_X, HEADING_Y, LOG_SIZE, LOG_SPEED, LOOK, PLACE_X, PLACE_Y
from onboard.site.tracks import Floats, Ints, Runs

# Columns of `Company.states`. Each count is of those in the one before that also agree in this.
HERE, SAME_WAY, SAME_SIZE, SAME_SPEED, SAME_LOOK, FASTER, LARGER, ASIDE = range(8)
PLATEAU = 2.0  # Deviations within which a state is wholly like a prototype.
SLOW_LIKENESS = 0.06  # Slowing down is less remarkable than speeding.
SEARCH_STEPS = 6.0
FARTHEST_REACHES = 3.0
ANCHORS = 12  # States of a track whose pairs are looked up.
MAX_MATCHES = 24
# A route is broader than a likeness: it takes in its lane's width and all its usual speeds.
ROUTE_WIDTH_STEPS, ROUTE_TURN, ROUTE_LOG_RATIO = 0.4, 0.6, 0.75


@dataclass(frozen=True, slots=True)
class Company:
    states: Floats
    nearest: Ints  # Each state's prototype, or -1 far from all.
    pairs: Floats  # [track, anchor, anchor]: tracks that passed both; NaN where unused.
    anchors: Ints  # [track, anchor]: which of the track's states.
    passes: Floats  # [track, prototype]: 1 where it lies on the track's route. Only if asked for.


def find_company(book: Codebook, states: Runs, *, with_passes: bool = False) -> Company:
    # Silhouettes count only if both the tracks and the codebook have them.
    rows = np.ascontiguousarray(states.rows[:, : book.means.shape[1]])
    company = Company(
        np.zeros((len(states.rows), ASIDE + 1), np.float32),
        np.full(len(states.rows), -1),
        np.full((len(states), ANCHORS, ANCHORS), np.nan, np.float32),
        np.zeros((len(states), ANCHORS), np.int64),
        np.zeros((len(states) * with_passes, len(book.counts)), np.float32),
    )
    _count(
        *(rows, states.starts, book.counts, book.means, book.variances(), book.together),
        *(company.states, company.nearest, company.pairs, company.anchors, company.passes),
    )
    return company


@njit(cache=True, nogil=True, fastmath=True)
def _likeness(squared_deviations: float) -> float:
    if squared_deviations <= PLATEAU**2:
        return 1.0
    beyond = np.sqrt(squared_deviations) - PLATEAU
    return np.exp(-(beyond**2)) if beyond < 3 else 0.0


@njit(cache=True, nogil=True, fastmath=True)
def _place_deviations(x: float, y: float, variance: Floats, widening: float) -> float:
    xx, yy, xy = variance[PLACE_X] + widening, variance[PLACE_Y] + widening, variance[0]
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


@njit(cache=True, nogil=True, fastmath=True)
def _shared(together: Floats, a: Ints, a_weights: Floats, b: Ints, b_weights: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            total += a_weights[i] * b_weights[j] * together[a[i], b[j]]
    return total


@njit(cache=True, nogil=True)
def _count(
    states: Floats,
    starts: Ints,
    counts: Floats,
    means: Floats,
    variances: Floats,
    together: Floats,
    out: Floats,
    nearest: Ints,
    pairs: Floats,
    anchors: Ints,
    passes: Floats,
) -> None:
    xs, ys = means[:, PLACE_X].copy(), means[:, PLACE_Y].copy()
    # The last slot is scratch, for states that are not anchors.
    matches = np.zeros((ANCHORS + 1, MAX_MATCHES), np.int64)
    weights, sizes = np.zeros((ANCHORS + 1, MAX_MATCHES)), np.zeros(ANCHORS + 1, np.int64)
    for track in range(len(starts) - 1):
        length, anchored = starts[track + 1] - starts[track], 0
        for index in range(length):
            row = starts[track] + index
            state, tally = states[row], out[row]
            slot = anchored if (2 * anchored + 1) * length // (2 * ANCHORS) <= index else ANCHORS
            found, least = 0, FARTHEST_REACHES**2
            for k in range(len(counts)):
                x, y = state[PLACE_X] - xs[k], state[PLACE_Y] - ys[k]
                if x * x + y * y > SEARCH_STEPS**2:
                    continue
                mean, variance = means[k], variances[k]
                distance = separation(state, mean)
                if distance < least:
                    least, nearest[row] = distance, k
                    tally[ASIDE] = y * mean[HEADING_X] - x * mean[HEADING_Y]
                turn = (state[HEADING_X] - mean[HEADING_X]) ** 2
                turn += (state[HEADING_Y] - mean[HEADING_Y]) ** 2
                faster, larger = (
                    state[LOG_SPEED] - mean[LOG_SPEED],
                    state[LOG_SIZE] - mean[LOG_SIZE],
                )
                if (
                    len(passes)
                    and turn < ROUTE_TURN**2
                    and max(abs(faster), abs(larger)) < ROUTE_LOG_RATIO
                    and _place_deviations(x, y, variance, ROUTE_WIDTH_STEPS**2) < PLATEAU**2
                ):
                    passes[track, k] = 1
                like = _likeness(_place_deviations(x, y, variance, 0.0))
                if like == 0:
                    continue
                tally[HERE] += like * counts[k]
                like *= _likeness(turn / (variance[HEADING_X] + variance[HEADING_Y]))
                tally[SAME_WAY] += like * counts[k]
                tally[LARGER] += like * counts[k] * larger
                like *= _likeness(larger**2 / variance[LOG_SIZE])
                tally[SAME_SIZE] += like * counts[k]
                tally[FASTER] += like * counts[k] * faster
                like *= max(
                    _likeness(faster**2 / variance[LOG_SPEED]), SLOW_LIKENESS * (faster < 0)
                )
                tally[SAME_SPEED] += like * counts[k]
                for column in range(LOOK, len(state)):
                    like *= _likeness((state[column] - mean[column]) ** 2 / variance[column])
                tally[SAME_LOOK] += like * counts[k]
                if like > 1e-3:
                    found = _keep(matches[slot], weights[slot], found, k, like, counts)
            tally[LARGER] /= max(tally[SAME_WAY], 1e-9)
            tally[FASTER] /= max(tally[SAME_SIZE], 1e-9)
            # A passing track leaves several states near here: divide by how many, to count tracks.
            own, own_weights = matches[slot, :found], weights[slot, :found]
            states_near = 1e-9
            for i in range(found):
                states_near += own_weights[i] * counts[own[i]]
            repeats = max(1.0, _shared(together, own, own_weights, own, own_weights) / states_near)
            for column in range(FASTER):
                tally[column] /= repeats
            if slot < ANCHORS:
                for i in range(found):
                    own_weights[i] /= repeats
                sizes[slot], anchors[track, slot] = found, index
                for other in range(slot):
                    pairs[track, other, slot] = _shared(
                        together,
                        matches[other, : sizes[other]],
                        weights[other, : sizes[other]],
                        own,
                        own_weights,
                    )
                anchored += 1


@njit(cache=True, nogil=True)
def _keep(matches: Ints, weights: Floats, found: int, k: int, like: float, counts: Floats) -> int:
    """Add a match, in place of the slightest one when there is no room."""
    if found < len(matches):
        matches[found], weights[found] = k, like
        return found + 1
    slightest = 0
    for i in range(found):
        if weights[i] * counts[matches[i]] < weights[slightest] * counts[matches[slightest]]:
            slightest = i
    if like * counts[k] > weights[slightest] * counts[matches[slightest]]:
        matches[slightest], weights[slightest] = k, like
    return found
