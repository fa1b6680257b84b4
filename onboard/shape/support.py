"""Support tracks: an object's extremes, which are no convex combination of other tracks."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.optimize import linprog

from onboard.shape.types import Flags, Floats, Ints

PIVOTS_PER_ROW = 15
CLOSE_CALL = 1e-6
TINY = 1e-9


@dataclass(frozen=True, slots=True)
class Supports:
    indices: Ints
    explains: Floats  # [support, track]: the support's weight when the track is made of supports.


def plain_error(tracks: Floats, index: int) -> tuple[float, Floats]:
    """The L1 distance from a track to the others' convex hull, and the weights that give it."""
    count, size = tracks.shape
    others = np.delete(tracks, index, axis=0) - tracks[index]
    slack = np.vstack([np.hstack([np.eye(size), -np.eye(size)]), np.zeros(2 * size)])
    result = linprog(
        np.concatenate([np.zeros(count - 1), np.ones(2 * size)]),
        A_eq=np.hstack([np.vstack([others.T, np.ones(count - 1)]), slack]),
        b_eq=np.append(np.zeros(size), 1),
        method="highs-ds",
        options={"presolve": False},
    )
    return result.fun, np.insert(result.x[: count - 1], index, 0)


def find_supports(tracks: Floats, wanted: int) -> Supports:
    """The `wanted` tracks, rows of coordinates, with the largest `plain_error`.

    The programmes are tiny and dense, so a general solver spends its time setting up. A bare
    simplex screens them all; HiGHS settles those that it could not finish or that lie on the cut.
    """
    tracks = np.ascontiguousarray(tracks - tracks.mean(axis=0), float)
    tracks /= np.abs(tracks).mean() + TINY
    errors, weights, finished = _screen(tracks)
    doubtful = ~finished & (errors > np.sort(errors * finished)[-wanted])
    cut = np.argsort(-errors)[wanted - 1 : wanted + 1]
    doubtful[cut] |= np.ptp(errors[cut]) < CLOSE_CALL
    for index in np.flatnonzero(doubtful).tolist():
        errors[index], weights[index] = plain_error(tracks, index)
    indices = np.sort(np.argsort(-errors, kind="stable")[:wanted])
    return Supports(indices, _through_supports(weights, indices))


@njit(cache=True, nogil=True, fastmath=True)
def _screen(tracks: Floats) -> tuple[Floats, Floats, Flags]:
    """Each track's error and weights. Where it is not `finished`, the error is an upper bound."""
    count, size = tracks.shape
    errors, weights, finished = np.zeros(count), np.zeros((count, count)), np.zeros(count, np.bool_)
    # Columns: weights, each coordinate's miss, then the values. Rows: misses, the sum, the costs.
    table, basis = np.empty((size + 2, count + size + 1)), np.empty(size + 1, np.int64)
    for index in range(count):
        _start(tracks, index, table, basis)
        for _ in range(PIVOTS_PER_ROW * size):
            if not _pivot(table, basis, count):
                finished[index] = True
                break
        errors[index] = -table[-1, -1]
        for row in range(size + 1):
            if basis[row] < count:
                weights[index, basis[row]] = max(table[row, -1], 0)
    return errors, weights, finished


@njit(cache=True, nogil=True, fastmath=True)
def _start(tracks: Floats, index: int, table: Floats, basis: Ints) -> None:
    """With all the weight on the nearest other track."""
    count, size = tracks.shape
    nearest, least = 0, 1e300
    for other in range(count):
        distance = 0.0
        for k in range(size):
            distance += abs(tracks[other, k] - tracks[index, k])
        if other != index and distance < least:
            nearest, least = other, distance
    table[:] = 0
    for k in range(size):
        miss = tracks[index, k] - tracks[nearest, k]
        sign = 1.0 if miss >= 0 else -1.0
        for other in range(count):
            table[k, other] = sign * (tracks[other, k] - tracks[nearest, k]) * (other != index)
            table[-1, other] -= table[k, other]
        table[k, count + k], table[k, -1], basis[k] = 1, abs(miss), count + k
    table[size, :count] = 1
    table[size, -1], table[-1, -1], basis[size] = 1, -least, nearest
    table[size, index] = 0


@njit(cache=True, nogil=True, fastmath=True)
def _pivot(table: Floats, basis: Ints, count: int) -> bool:
    """A step of Barrodale and Roberts's simplex, where misses may change sign. False at best."""
    costs, rows = table[-1], len(basis)
    for column in range(count, len(costs) - 1):
        if costs[column] > 1 + TINY:  # The miss of the other sign is the cheaper.
            for row in range(rows):
                table[row, column] *= -1
            costs[column] = 2 - costs[column]
    lengths = np.ones(len(costs))
    for row in range(rows):
        for column in range(len(costs)):
            lengths[column] += table[row, column] ** 2
    entering, steepest = -1, 0.0
    for column in range(len(costs) - 1):
        if costs[column] < -TINY and costs[column] ** 2 > steepest * lengths[column]:
            entering, steepest = column, costs[column] ** 2 / lengths[column]
    while entering >= 0:
        leaving, least = -1, 1e300
        for row in range(rows):
            if table[row, entering] > TINY and table[row, -1] < least * table[row, entering]:
                leaving, least = row, table[row, -1] / table[row, entering]
        if leaving < 0:
            break
        line = table[leaving]
        if basis[leaving] >= count and costs[entering] + 2 * line[entering] < -TINY:
            for column in range(len(costs)):  # Go on through zero: the error is still falling.
                costs[column] += 2 * line[column]
                line[column] *= -1
            line[basis[leaving]], costs[basis[leaving]] = 1, 0
            continue
        line *= 1 / line[entering]
        for row in range(rows + 1):
            factor = table[row, entering]
            if row != leaving:
                for column in range(len(costs)):
                    table[row, column] -= factor * line[column]
        basis[leaving] = entering
        return True
    return False


def _through_supports(weights: Floats, indices: Ints) -> Floats:
    """Substitute blends into blends 1,024 times, with each support standing for itself."""
    chain = weights.astype(np.float32)
    chain[indices] = 0
    chain[indices, indices] = 1
    for _ in range(10):
        chain = chain @ chain
        chain[chain < 1e-7] = 0  # Denormal numbers are slow.
        if chain[:, indices].sum(axis=1).min() > 0.999:
            break
    return chain[:, indices].T


def guided_samples(supports: Supports, count: int, rng: np.random.Generator) -> Ints:
    """Random walks through four supports, drawn to those that explain the same tracks."""
    explained = (supports.explains > 2 / len(supports.indices)).astype(float)
    shared, sizes = explained @ explained.T, explained.sum(axis=1)
    jaccard = shared / np.maximum(sizes[:, None] + sizes - shared, 1) + 1e-6
    # A support that explains nothing else is a stray track, and a poor place to start.
    walks = rng.choice(len(sizes), (count, 1), p=sizes / sizes.sum())
    for _ in range(3):
        odds = jaccard[walks[:, -1]]
        np.put_along_axis(odds, walks, 0, axis=1)
        odds = odds.cumsum(axis=1)
        steps = np.argmax(odds > rng.random((count, 1)) * odds[:, -1:], axis=1)
        walks = np.column_stack([walks, steps])
    return supports.indices[walks]
