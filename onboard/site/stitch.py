"""Joins the pieces of a track that was lost for a while and came back under a new id."""

import numpy as np
from numba import njit

from onboard.site.states import Scale
from onboard.site.tracks import SIZE, TIME, Floats, Ints, Runs, X, Y

MAX_GAP_STEPS = 14.0
MAX_COST = 14.0  # Chi-squared of six terms.
MIN_MARGIN = 3.0  # By which the best partner must beat the next.
MAX_CANDIDATES = 3000


def stitch(tracks: Runs, scale: Scale) -> tuple[Runs, Ints]:
    """The whole tracks, and which of them each piece went into."""
    heads, tails = _ends(tracks.rows, tracks.starts, scale.step, scale.noise)
    by_start = np.argsort(heads[:, 0], kind="stable")
    start_times = heads[by_start, 0]
    soonest = np.searchsorted(start_times, tails[:, 0], side="right")
    previous = _link(heads, tails, by_start, soonest, scale.step, scale.noise)
    roots = np.where(previous < 0, np.arange(len(tracks)), previous)
    while not np.array_equal(roots[roots], roots):
        roots = roots[roots]
    whole = np.unique(roots, return_inverse=True)[1]
    rows = tracks.take(np.lexsort((heads[:, 0], whole))).rows
    return Runs.of_lengths(rows, np.bincount(whole, tracks.lengths).astype(np.int64)), whole


@njit(cache=True, nogil=True)
def _ends(rows: Floats, starts: Ints, step: float, noise: float) -> tuple[Floats, Floats]:
    """Time, place, velocity, its deviation and log size, at both ends of each track."""
    heads, tails = np.zeros((len(starts) - 1, 7)), np.zeros((len(starts) - 1, 7))
    for track in range(len(heads)):
        first, last = starts[track], starts[track + 1] - 1
        for out, end, other, inward in ((heads, first, last, 1), (tails, last, first, -1)):
            near, chord, size = end, 0.0, rows[end, SIZE]
            while near != other and chord < 1.5 * step:
                near += inward
                chord = np.hypot(rows[near, X] - rows[end, X], rows[near, Y] - rows[end, Y])
                size += rows[near, SIZE]
            out[track, 0], out[track, 1] = rows[end, TIME], rows[end, X]
            out[track, 2], out[track, 5] = rows[end, Y], np.inf
            out[track, 6] = np.log(size / (abs(near - end) + 1) + 0.01 * step)
            if near != end:
                span = rows[near, TIME] - rows[end, TIME]
                out[track, 3] = (rows[near, X] - rows[end, X]) / span
                out[track, 4] = (rows[near, Y] - rows[end, Y]) / span
                out[track, 5] = (1.5 * noise + 0.01 * step) / abs(span)
    return heads, tails


@njit(cache=True, nogil=True)
def _link(
    heads: Floats, tails: Floats, by_start: Ints, soonest: Ints, step: float, noise: float
) -> Ints:
    """Each piece's predecessor, where the two prefer each other clearly; otherwise -1."""
    count = len(heads)
    partner = np.full((2, count), -1)
    best, second = np.full((2, count), np.inf), np.full((2, count), np.inf)
    for earlier in range(count):
        tail = tails[earlier]
        speed = np.hypot(tail[3], tail[4])
        if not speed > 2 * tail[5]:
            continue
        for later in by_start[soonest[earlier] : soonest[earlier] + MAX_CANDIDATES]:
            head = heads[later]
            gap = head[0] - tail[0]
            if gap * speed > MAX_GAP_STEPS * step:
                break
            if not head[5] < speed:
                continue
            unsure = tail[5] ** 2 + head[5] ** 2
            turn = (head[3] - tail[3]) ** 2 + (head[4] - tail[4]) ** 2
            miss_x = head[1] - tail[1] - gap * (head[3] + tail[3]) / 2
            miss_y = head[2] - tail[2] - gap * (head[4] + tail[4]) / 2
            slack = 2 * noise**2 + (0.1 * step) ** 2 + gap**2 * (unsure / 4 + (0.04 * speed) ** 2)
            slack += turn * (0.15 * gap) ** 2  # The bend may have come early or late.
            faster = np.hypot(head[3], head[4]) - speed
            cost = (miss_x**2 + miss_y**2) / slack + turn / (unsure + (0.5 * speed) ** 2)
            cost += faster**2 / (unsure + (0.2 * speed) ** 2)
            cost += ((head[6] - tail[6]) / 0.2) ** 2 + 4 * gap * speed / (MAX_GAP_STEPS * step)
            for side, own, other in ((0, np.int64(earlier), later), (1, later, np.int64(earlier))):
                second[side, own] = min(second[side, own], max(cost, best[side, own]))
                if cost < best[side, own]:
                    best[side, own], partner[side, own] = cost, other
    previous = np.full(count, -1)
    for later in range(count):
        earlier, cost = partner[1, later], best[1, later]
        if cost < MAX_COST and min(second[0, earlier], second[1, later]) > cost + MIN_MARGIN:
            previous[later] = earlier if partner[0, earlier] == later else -1
    return previous
