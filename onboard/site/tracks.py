"""Many tracks in flat arrays, so that a hundred thousand cost no Python loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

# Columns of an observation. On the ground X is east and Y is south, so that a map is drawn like a
# picture. Silhouette columns are there only when masks were given.
TIME, X, Y, SIZE, SILHOUETTE = range(5)
SILHOUETTE_COLUMNS = 3


@dataclass(frozen=True, slots=True)
class Runs:
    """A table whose rows fall into consecutive runs, one a track."""

    rows: Floats
    starts: Ints  # One more than there are runs.

    @staticmethod
    def of_lengths(rows: Floats, lengths: Ints) -> "Runs":
        return Runs(rows, np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))

    @staticmethod
    def joined(parts: Sequence["Runs"]) -> "Runs":
        rows = np.concatenate([part.rows for part in parts])
        return Runs.of_lengths(rows, np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Floats:
        return self.rows[self.starts[index] : self.starts[index + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """The run that each row is in."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, indices: Ints) -> "Runs":
        lengths = self.lengths[indices]
        shifts = np.repeat(self.starts[indices] - (np.cumsum(lengths) - lengths), lengths)
        return Runs.of_lengths(self.rows[shifts + np.arange(len(shifts))], lengths)

    def means(self, values: Floats) -> Floats:
        """Each run's mean of a value given for every row; 0 for an empty run."""
        return np.bincount(self.owners, values, len(self)) / np.maximum(self.lengths, 1)


@dataclass(frozen=True, slots=True)
class Recording:
    """The tracks of one file, on one clock."""

    name: str
    ids: Ints
    tracks: Runs
    began_unix_s: float | None = None  # When its clock read zero.

    @staticmethod
    def of_rows(
        name: str, ids: Ints, rows: Floats, began_unix_s: float | None = None
    ) -> "Recording":
        """Group observations by id, in time order, keeping one of any that share an instant."""
        order = np.lexsort((rows[:, TIME], ids))
        ids, rows = ids[order], rows[order]
        fresh = np.ones(len(ids), bool)
        fresh[1:] = (np.diff(ids) != 0) | (np.diff(rows[:, TIME]) != 0)
        distinct, lengths = np.unique(ids[fresh], return_counts=True)
        return Recording(name, distinct, Runs.of_lengths(rows[fresh], lengths), began_unix_s)
