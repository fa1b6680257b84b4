"""A pool of Kalman trackers, which turns each frame's boxes into movers with stable numbers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

MAX_TRACKS = 400
BIRTH_FRAMES = 3
GATE = 11.0

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 until it is confirmed.
        ("centre", "f8", 2),
        ("velocity", "f8", 2),  # Over the background, in pixels a second.
        ("size", "f8", 2),
        ("covariance", "f8", 3),  # Position, cross and velocity terms, the same on both axes.
        ("hits", "i8"),
        ("unseen_s", "f8"),
    ]
)


class Pool:
    def __init__(self) -> None:
        self.tracks = np.zeros(0, TRACK)
        self._last_id = 0

    def predict(self, carry: Callable[[NDArray], NDArray], dt_s: float) -> None:
        t = self.tracks
        t["centre"] = carry(t["centre"] + dt_s * t["velocity"])
        pp, pv, vv = t["covariance"].T
        q = (3 * t["size"].mean(axis=1)) ** 2
        pp += dt_s * (2 * pv + dt_s * vv) + q * dt_s**3 / 3
        pv += dt_s * vv + q * dt_s**2 / 2
        vv += q * dt_s
        t["unseen_s"] += dt_s

    def update(self, boxes: NDArray) -> None:
        t = self.tracks
        centres, sizes = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]
        spread = t["covariance"][:, 0] + (0.15 * t["size"].mean(axis=1)) ** 2 + 1
        cost = ((t["centre"][:, None] - centres) ** 2).sum(axis=2) / spread[:, None]
        rows, columns = linear_sum_assignment(np.minimum(cost, GATE))
        good = cost[rows, columns] < GATE
        rows, columns = rows[good], columns[good]
        pp, pv, vv = t["covariance"][rows].T
        kp, kv = pp / spread[rows], pv / spread[rows]
        miss = centres[columns] - t["centre"][rows]
        t["centre"][rows] += kp[:, None] * miss
        t["velocity"][rows] += kv[:, None] * miss
        t["covariance"][rows] = np.column_stack([pp - kp * pp, pv - kp * pv, vv - kv * pv])
        t["size"][rows] += 0.4 * (sizes[columns] - t["size"][rows])
        t["hits"][rows] += 1
        t["unseen_s"][rows] = 0
        for row in np.flatnonzero((t["id"] == 0) & (t["hits"] >= BIRTH_FRAMES)):
            self._last_id += 1
            t["id"][row] = self._last_id
        t = t[t["unseen_s"] <= np.where(t["id"] > 0, 0.7, 0)]
        fresh = np.setdiff1d(np.arange(len(boxes)), columns)[: MAX_TRACKS - len(t)]
        born = np.zeros(len(fresh), TRACK)
        born["centre"], born["size"], born["hits"] = centres[fresh], sizes[fresh], 1
        born["covariance"] = np.outer(sizes[fresh].mean(axis=1) ** 2, [0.03, 0, 16])
        self.tracks = np.concatenate([t, born])
