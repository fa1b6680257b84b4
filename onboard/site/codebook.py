"""An online codebook of states, and how often its prototypes occur within one track."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from onboard.site.states import PLACE_X, PLACE_Y
from onboard.site.tracks import Floats, Ints, Runs

MAX_PROTOTYPES = 2400
KEPT_PROTOTYPES = 1600  # The least used make way, so that rare states cannot fill the book.
BATCH_TRACKS = 500
# By column of a state: how far from every prototype a state must be to found another, and the
# deviation that a prototype is given until it has seen enough to know its own.
REACH = np.array([np.inf, 2.4, 2.4, 0.55, 0.55, 0.5, 0.55, 0.5, 0.5, 0.4])
FIRST_DEVIATION = np.array([1.0, 1.0, 0.4, 0.15, 0.15, 0.12, 0.15, 0.15, 0.15, 0.12])
FIRST_WEIGHT = 8.0
LEAST_DEVIATION = np.array([1.0, 0.05, 0.05, 0.08, 0.08, 0.06, 0.1, 0.08, 0.08, 0.08])


@dataclass(frozen=True, slots=True)
class Codebook:
    counts: Floats  # Of the states that each prototype has taken.
    means: Floats
    scatter: Floats  # Sums of squares; in place of the duration's, the places' cross product.
    together: Floats  # Over all tracks, the product of their numbers of states at i and at j.

    @staticmethod
    def empty(columns: int) -> "Codebook":
        none = np.zeros((0, columns))
        return Codebook(np.zeros(0), none, none, np.zeros((0, 0), np.float32))

    def learning(self, states: Runs) -> "Codebook":
        """This codebook after it has also seen these tracks."""
        used, spare = len(self.counts), MAX_PROTOTYPES - len(self.counts)
        counts = np.pad(self.counts, (0, spare))
        means, scatter = (np.pad(part, ((0, spare), (0, 0))) for part in (self.means, self.scatter))
        together = np.pad(self.together, (0, spare))
        order = np.random.default_rng(0).permutation(len(states))
        for first in range(0, len(order), BATCH_TRACKS):
            if used > (KEPT_PROTOTYPES + MAX_PROTOTYPES) // 2:
                kept, used = np.argsort(-counts, kind="stable")[:KEPT_PROTOTYPES], KEPT_PROTOTYPES
                for table in (counts, means, scatter):
                    table[:used], table[used:] = table[kept], 0
                together = np.pad(together[np.ix_(kept, kept)], (0, MAX_PROTOTYPES - used))
            batch = states.take(order[first : first + BATCH_TRACKS])
            used = _learn(batch.rows, batch.starts, counts, means, scatter, together, used)
        return Codebook(counts[:used], means[:used], scatter[:used], together[:used, :used].copy())

    def variances(self) -> Floats:
        """Laid out as `scatter` is. A young prototype is taken to be long in its own direction."""
        columns = self.means.shape[1]
        first = np.tile(FIRST_DEVIATION[:columns] ** 2, (len(self.counts), 1))
        along_x, along_y = self.means[:, PLACE_Y + 1], self.means[:, PLACE_Y + 2]
        along, across = FIRST_DEVIATION[PLACE_X] ** 2, FIRST_DEVIATION[PLACE_Y] ** 2
        first[:, 0] = along * along_x * along_y
        first[:, PLACE_X] = across + along * along_x**2
        first[:, PLACE_Y] = across + along * along_y**2
        youth = (FIRST_WEIGHT / (self.counts + FIRST_WEIGHT))[:, None] ** 1.5
        variances = (1 - youth) * self.scatter / self.counts[:, None] + youth * first
        variances[:, 1:] += LEAST_DEVIATION[1:columns] ** 2
        return variances


@njit(cache=True, nogil=True, fastmath=True)
def separation(state: Floats, mean: Floats) -> float:
    """Squared, in reaches."""
    total = 0.0
    for column in range(PLACE_X, len(state)):
        total += ((state[column] - mean[column]) / REACH[column]) ** 2
    return total


@njit(cache=True, nogil=True)
def _learn(
    states: Floats,
    starts: Ints,
    counts: Floats,
    means: Floats,
    scatter: Floats,
    together: Floats,
    used: int,
) -> int:
    xs, ys = means[:, PLACE_X].copy(), means[:, PLACE_Y].copy()
    visits, visited = np.zeros(len(counts), np.float32), np.empty(len(counts), np.int64)
    for track in range(len(starts) - 1):
        distinct = 0
        for state in states[starts[track] : starts[track + 1]]:
            nearest, least = -1, 1.0
            x, y = state[PLACE_X], state[PLACE_Y]
            for k in range(used):
                if (xs[k] - x) ** 2 + (ys[k] - y) ** 2 < least * REACH[PLACE_X] ** 2:
                    distance = separation(state, means[k])
                    if distance < least:
                        nearest, least = k, distance
            if nearest < 0:
                if used == len(counts):
                    continue
                nearest, used = used, used + 1
            counts[nearest] += 1
            mean, share = means[nearest], 1 / counts[nearest]
            scatter[nearest, 0] += (1 - share) * (x - mean[PLACE_X]) * (y - mean[PLACE_Y])
            for column in range(PLACE_X, len(state)):
                error = state[column] - mean[column]
                scatter[nearest, column] += (1 - share) * error**2
                mean[column] += share * error
            xs[nearest], ys[nearest] = mean[PLACE_X], mean[PLACE_Y]
            if visits[nearest] == 0:
                visited[distinct] = nearest
                distinct += 1
            visits[nearest] += 1
        for i in visited[:distinct]:
            for j in visited[:distinct]:
                together[i, j] += visits[i] * visits[j]
        for i in visited[:distinct]:
            visits[i] = 0
    return used
