"""Arithmetic on packed BGRA words, two channels to a multiplication, in loops that vectorise."""

import numpy as np
from numba import njit, uint32
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Floats = NDArray[np.float64]

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

PAIR = np.uint32(0x00FF00FF)
HALVES = np.uint32(0x00800080)
BRIGHTEST = 248.0  # Leaves room for rounding, which would carry into the next channel.
HAZE = np.uint32(0x00C8D6E2)
HAZE_HALF_M = 700.0  # At this depth, half of what is seen is haze.


def words(bgra: NDArray[np.uint8]) -> Words:
    return np.ascontiguousarray(bgra).view(np.uint32)[..., 0]


@kernel
def mix(a: np.uint32, b: np.uint32, share: np.uint32) -> np.uint32:
    """`share` 256ths of b, and the rest of a."""
    rest = uint32(256 - share)
    even = uint32((a & PAIR) * rest + (b & PAIR) * share + HALVES)
    odd = uint32((uint32(a >> 8) & PAIR) * rest + (uint32(b >> 8) & PAIR) * share + HALVES)
    return uint32((uint32(even >> 8) & PAIR) | (odd & ~PAIR))


@kernel
def sample(texels: Words, stride: int, x: Words, y: Words, count: int, work: Words) -> None:
    """Interpolate at (x, y), in 256ths of a texel, leaving the colours in `work[0]`."""
    a, b, c, d, index = work[0], work[1], work[2], work[3], work[4]
    for i in range(count):
        index[i] = uint32(y[i] >> 8) * uint32(stride) + uint32(x[i] >> 8)
    # Fetching has a loop of its own, so that the arithmetic around it runs in SIMD.
    right, below, across = texels[1:], texels[stride:], texels[stride + 1 :]
    for i in range(count):
        at = index[i]
        a[i], b[i], c[i], d[i] = texels[at], right[at], below[at], across[at]
    for i in range(count):
        fx, fy = uint32(x[i] & 255), uint32(y[i] & 255)
        a[i] = mix(mix(a[i], b[i], fx), mix(c[i], d[i], fx), fy)


@kernel
def haze_share(depth_m: float) -> float:
    return depth_m**2 / (depth_m**2 + HAZE_HALF_M**2)
