"""Arithmetic on packed BGRA words, two channels to a multiplication, in loops that vectorise."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint32, uint64
from numba.extending import intrinsic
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


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


@intrinsic
def pair_at(_context: Any, texels: Any, index: Any) -> Any:
    """A texel and its right-hand neighbour, in one word that costs one fetch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(64))
        return builder.load(address, align=4)

    return types.uint64(texels, types.int64), generate


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to load `array[index]` soon. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        byte, number = address.type, ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [byte, number, number, number])
        call = builder.module.declare_intrinsic("llvm.prefetch", [byte], form)
        builder.call(call, [address, number(0), number(3), number(1)])

    return types.void(array, types.int64), generate


@kernel
def sample(
    texels: Words, first: int, stride: int, x: Words, y: Words, count: int, work: Words, out: Words
) -> None:
    """Interpolate the texture that starts at `first`, at (x, y) in 256ths of a texel.

    `work` has room for four times `count`.
    """
    for i in range(count):
        out[i] = uint32(uint32(uint32(y[i] >> 8) * uint32(stride)) + uint32(x[i] >> 8))
    # Fetching has a loop of its own, so that the arithmetic around it runs in SIMD.
    pairs, lower = work.view(np.uint64), uint64(count)
    for i in range(count):
        at = first + out[i]
        pairs[i], pairs[lower + uint64(i)] = pair_at(texels, at), pair_at(texels, at + stride)
    for i in range(count):
        fx, fy, at = uint32(x[i] & 255), uint32(y[i] & 255), uint64(2 * (count + i))
        above = mix(work[2 * i], work[2 * i + 1], fx)
        out[i] = mix(above, mix(work[at], work[at + uint64(1)], fx), fy)


@kernel
def haze_share(depth_m: float) -> float:
    return depth_m**2 / (depth_m**2 + HAZE_HALF_M**2)
