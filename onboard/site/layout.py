"""The rough site model: the ground plane, and where things travel, enter, leave and are hidden."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numba import njit

from onboard.site.states import LOG_SIZE, PLACE_X, PLACE_Y, Scale
from onboard.site.tracks import TIME, Flags, Floats, Ints, Runs, X, Y

CELLS_PER_STEP = 2
SEEN, HIDDEN, ENTERED, LEFT = range(4)
HIDDEN_INTERVALS = 3.5  # A shorter gap is a missed detection.
HIDDEN_SHARE = 0.6
MAX_SEGMENT_CELLS = 60
MAX_CELL = 1 << 27
MIN_TRACKS = 3


@dataclass(frozen=True, slots=True)
class Zone:
    outline: Floats  # A convex polygon, in the tracks' units.
    centre: Floats
    tracks: int


@dataclass(frozen=True, slots=True)
class Layout:
    """Numbers of tracks in a sparse grid, which has no edge for a later flight to cross."""

    cells: Ints  # Column and row.
    tallies: Ints  # By SEEN, HIDDEN, ENTERED and LEFT.

    @staticmethod
    def empty() -> "Layout":
        return Layout(np.zeros((0, 2), np.int64), np.zeros((0, 4), np.int64))

    def adding(self, tracks: Runs, scale: Scale) -> "Layout":
        cell, gap = scale.step / CELLS_PER_STEP, HIDDEN_INTERVALS * scale.interval
        size = _trace(tracks.rows, tracks.starts, cell, gap, np.empty(0, np.int64))
        marks = np.empty(size, np.int64)
        _trace(tracks.rows, tracks.starts, cell, gap, marks)
        marks, counts = np.unique(marks, return_counts=True)
        cells = np.column_stack(np.divmod(marks // 4, 2 * MAX_CELL)) - MAX_CELL
        cells, where = np.unique(np.vstack([self.cells, cells]), axis=0, return_inverse=True)
        old, new = np.split(where.ravel(), [len(self.cells)])
        tallies = np.zeros((len(cells), 4), np.int64)
        tallies[old] = self.tallies
        tallies[new, marks % 4] += counts
        return Layout(cells, tallies)

    def occluders(self, scale: Scale) -> list[Zone]:
        """Where most of the tracks that pass go unseen."""
        seen, hidden = self.tallies[:, SEEN], self.tallies[:, HIDDEN]
        chosen = (hidden >= 2) & (hidden >= HIDDEN_SHARE * (hidden + seen))
        zones = self._zones(chosen, hidden, scale, np.max)
        # Where tracks often break, a few will do so in one place by chance.
        chance = np.clip(hidden.sum() / max(1, (hidden + seen).sum()), 0.01, 0.5)
        least = max(MIN_TRACKS, np.log(1e-5) / np.log(1.5 * chance))
        return [zone for zone in zones if zone.tracks >= least]

    def doorways(self, column: int, scale: Scale) -> list[Zone]:
        """Where many tracks have ENTERED or LEFT, and not merely been dropped in passing."""
        ends = self.tallies[:, column]
        zones = self._zones(ends > 0.25 * self.tallies[:, SEEN], ends, scale, np.sum)
        return [zone for zone in zones if zone.tracks >= max(2, 0.02 * ends.sum())]

    def _zones(
        self, chosen: Flags, counts: Ints, scale: Scale, total: Callable[[Ints], Any]
    ) -> list[Zone]:
        from scipy.sparse.csgraph import connected_components
        from scipy.spatial import KDTree

        cells, counts, size = self.cells[chosen], counts[chosen], scale.step / CELLS_PER_STEP
        if not len(cells):
            return []
        tree = KDTree(cells)
        number, labels = connected_components(tree.sparse_distance_matrix(tree, 3.0), False)
        zones = []
        for label in range(number):
            own, weights = cells[labels == label], counts[labels == label]
            corners = (own[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).astype(np.int32)
            outline = cv2.convexHull(corners.reshape(-1, 2)).reshape(-1, 2) * size
            centre = (np.average(own, 0, weights) + 0.5) * size
            zones.append(Zone(outline, centre, int(total(weights))))
        return sorted(zones, key=lambda zone: -zone.tracks)


@dataclass(frozen=True, slots=True)
class GroundPlane:
    """On level ground, a thing's size in the picture is linear in where it stands."""

    horizon: Floats  # a, b, c: ax + by + c is 0 on the horizon, and 1 amid the tracks.

    def distance(self, points: Floats) -> Floats:
        """From the camera, as a multiple of the distance to the middle of the tracks."""
        return 1 / np.maximum(points @ self.horizon[:2] + self.horizon[2], 1e-3)


def fit_ground(states: Runs, scale: Scale) -> GroundPlane | None:
    """From how each track's size changes along it. None if no perspective shows."""
    from scipy.optimize import least_squares

    states = states.take(np.flatnonzero(states.lengths >= 5)[:500])
    if len(states) < MIN_TRACKS:
        return None
    places, owners = states.rows[:, PLACE_X : PLACE_Y + 1].astype(float), states.owners
    middle = np.median(places, axis=0)

    def errors(slope: Floats) -> Floats:
        raw = states.rows[:, LOG_SIZE] - np.log(np.maximum(1 + (places - middle) @ slope, 0.02))
        return raw - states.means(raw)[owners]

    level = np.abs(errors(np.zeros(2))).mean()
    fit = least_squares(errors, np.zeros(2), loss="soft_l1", f_scale=0.05, x_scale=0.01)
    if level < 0.02 or np.abs(fit.fun).mean() > 0.85 * level:
        return None
    return GroundPlane(np.append(fit.x / scale.step, 1 - middle @ fit.x))


@njit(cache=True, nogil=True)
def _trace(rows: Floats, starts: Ints, cell: float, gap: float, marks: Ints) -> int:
    """Write a mark (cell and kind) for each cell that each track crosses; or only count them."""
    count = 0
    for track in range(len(starts) - 1):
        first, last = starts[track], starts[track + 1] - 1
        recent = older = oldest = -1
        for row in range(first, last):
            x, y = rows[row, X] / cell, rows[row, Y] / cell
            across, down = rows[row + 1, X] / cell - x, rows[row + 1, Y] / cell - y
            length = max(abs(across), abs(down))
            if length > MAX_SEGMENT_CELLS:
                continue
            kind = HIDDEN if rows[row + 1, TIME] - rows[row, TIME] > gap else SEEN
            parts = int(2 * length) + 1
            for part in range(parts + 1):
                mark = _mark(x + across * part / parts, y + down * part / parts) + kind
                if mark != recent and mark != older and mark != oldest:
                    recent, older, oldest = mark, recent, older
                    if len(marks):
                        marks[count] = mark
                    count += 1
        if len(marks):
            marks[count] = _mark(rows[first, X] / cell, rows[first, Y] / cell) + ENTERED
            marks[count + 1] = _mark(rows[last, X] / cell, rows[last, Y] / cell) + LEFT
        count += 2
    return count


@njit(cache=True, nogil=True)
def _mark(x: float, y: float) -> int:
    column = int(min(max(x + MAX_CELL, 0), 2 * MAX_CELL - 1))
    return 4 * (2 * MAX_CELL * column + int(min(max(y + MAX_CELL, 0), 2 * MAX_CELL - 1)))
