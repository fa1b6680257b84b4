"""The 8-connected regions of a nearly empty mask.

OpenCV's labelling visits every pixel, and does not list a region's own. This skips eight at a time,
which on the benchmark's clips is five times as fast, and saves 5 to 10% of the detector's time.
"""

from typing import Any

import numpy as np
from numba import njit

from onboard.vision.image import Image

BYTE, LAST_BYTE = np.uint64(8), np.uint64(56)  # Shifts, in a word of eight pixels.


@njit(cache=True, nogil=True)
def find_regions(mask: Image, least_area_px2: int, most: int) -> tuple[Any, Any, Any]:
    """The largest regions, labelled from 1 by size, of a mask of 0 and 255.

    Returns each pixel's label, rows of the x and y of each label's pixels in turn, and where each
    label's pixels end. The mask's width is a multiple of 8.
    """
    runs, regions = _runs(mask)
    areas, count = np.zeros(len(runs), np.int64), 0
    for i in range(len(runs)):  # A parent comes before its children, and becomes their region.
        count += regions[i] == i
        regions[i] = count - 1 if regions[i] == i else regions[regions[i]]
        areas[regions[i]] += runs[i, 2] - runs[i, 1]
    largest = _largest(areas[:count], least_area_px2, most)
    label_of, ends = np.zeros(count, np.uint16), np.zeros(len(largest) + 2, np.int64)
    for rank, region in enumerate(largest):
        label_of[region], ends[rank + 2] = rank + 1, ends[rank + 1] + areas[region]
    labels, pixels = np.zeros(mask.shape, np.uint16), np.empty((2, ends[-1]), np.int16)
    for i in range(len(runs)):
        y, first, end, label = np.uint32(runs[i, 0]), runs[i, 1], runs[i, 2], label_of[regions[i]]
        if label:
            offset = ends[label] - first
            ends[label] += end - first
            for x in range(first, end):
                at = np.uint32(offset + x)  # Unsigned indices skip numba's test for negatives.
                labels[y, np.uint32(x)], pixels[0, at], pixels[1, at] = label, x, y
    return labels, pixels, ends[:-1]


@njit
def _largest(areas: Any, least: int, most: int) -> Any:
    """The indices of the largest areas, in order, by insertion."""
    order, count = np.empty(most + 1, np.int64), 0
    for index, area in enumerate(areas):
        if area >= least:
            at, count = count, min(count + 1, most)
            while at and areas[order[at - 1]] < area:
                order[at], at = order[at - 1], at - 1
            order[at] = index
    return order[:count]


@njit
def _runs(mask: Image) -> tuple[Any, Any]:
    """Rows of y, first x and end x, and for each an earlier run of its region, or else itself."""
    height, width = mask.shape
    runs, parents = np.empty((mask.size // 2, 3), np.int16), np.empty(mask.size // 2, np.int32)
    words, edges, count, row_start = mask.view(np.uint64), np.empty(width + 1, np.int16), 0, 0
    changing = np.empty(width // 8, np.int64)
    for y in range(height):
        above, row_start = row_start, count
        for edge in range(0, _edges(words[y], changing, edges), 2):
            first, end = edges[edge], edges[edge + 1]
            runs[count, 0], runs[count, 1], runs[count, 2], parents[count] = y, first, end, count
            while above < row_start and runs[above, 2] < first:
                above += 1
            mine = count
            for other in range(above, row_start):
                if runs[other, 1] > end:
                    break
                its = _root(parents, other)
                parents[max(mine, its)] = mine = min(mine, its)
            count += 1
    return runs[:count], parents[:count]


@njit(forceinline=True, _nrt=False)
def _edges(words: Any, changing: Any, edges: Any) -> Any:
    """List where a row's runs start and end, with no branch to guess wrong. Returns how many."""
    listed = count = last = np.uint64(0)
    for word in range(len(words)):
        changing[listed] = word
        listed += np.uint64(words[word] != (words[word] << BYTE | last))
        last = words[word] >> LAST_BYTE
    for word in changing[:listed]:
        before = words[word - 1] >> LAST_BYTE if word else np.uint64(0)
        changes = words[word] ^ (words[word] << BYTE | before)
        for x in range(8):
            edges[count] = 8 * word + x
            count += changes >> np.uint64(8 * x) & np.uint64(1)
    edges[count] = 8 * len(words)  # In case a run reaches the end.
    return np.int64(count)


@njit(forceinline=True, _nrt=False)
def _root(parents: Any, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run
