"""Pyramidal Lucas-Kanade flow, blind to changes of brightness.

OpenCV's differentiates the whole picture first, which costs more than we spend on all the points.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from onboard.vision.frame import Image

Points = NDArray[np.float32]  # (N, 2), x then y, with whole numbers at pixel centres.

# A patch is copied into a flat buffer, so that each sum over it is one long SIMD loop.
SIDE = 16
ROWS = 14
WINDOW = SIDE * (ROWS - 2)  # The patch less its first and last rows, which only feed gradients.
CENTRE_X, CENTRE_Y = (SIDE - 1) / 2, (ROWS - 1) / 2
MAX_STEPS = 6

_taper_x = np.sin(np.linspace(0, np.pi, SIDE)) ** 0.5
_taper_y = np.sin(np.linspace(0, np.pi, ROWS))[1:-1] ** 0.5
_taper_x[[0, -1]] = 0
WEIGHTS = (np.outer(_taper_y, _taper_x) / _taper_y.sum() / _taper_x.sum()).astype("f4").ravel()


def follow_points(
    previous: Sequence[Image], current: Sequence[Image], points: Points, guesses: Points
) -> tuple[Points, NDArray[np.float32]]:
    """Follow points down two grey pyramids, finest level first, each level half the last.

    Returns the new positions, and the standard error of each in pixels: infinite where the patch
    is blank, has left the picture or no longer looks the same. The points must be patch centres
    (see `snap`).
    """
    flow = guesses - points
    error_px = np.empty(len(points), np.float32)
    for level in reversed(range(len(previous))):
        _refine(previous[level], current[level], points, flow, error_px, 0.5**level)
    return points + flow, error_px


def snap(points: NDArray[Any]) -> Points:
    """The nearest patch centres, which lie between pixels."""
    return (np.floor(points) + 0.5).astype(np.float32)


@intrinsic
def _widen_row(context: Any, target: Any, at: Any, image: Any, start: Any) -> Any:
    """`target[at:at + 16] = image.flat[start:start + 16]`, too short a loop to be vectorised."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(index: int, element: Any) -> Any:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            first = builder.gep(array.data, [arguments[index + 1]])
            return builder.bitcast(first, ir.VectorType(element, SIDE).as_pointer())

        row = builder.load(address(2, ir.IntType(8)), align=1)
        floats = builder.uitofp(row, ir.VectorType(ir.FloatType(), SIDE))
        builder.store(floats, address(0, ir.FloatType()), align=4)

    return types.void(target, types.intp, image, types.intp), build


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _refine(
    previous: Image, current: Image, points: Points, flow: Points, error_px: Any, scale: float
) -> None:
    height, width = previous.shape
    patch = np.empty(SIDE * (ROWS + 1) + 1, np.float32)
    moved = np.zeros(SIDE * (ROWS + 1) + 1, np.float32)
    slope_x, slope_y = np.empty(WINDOW, np.float32), np.empty(WINDOW, np.float32)
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    finest = scale == 1
    for point in range(len(points)):
        error_px[point] = np.inf
        dx, dy = flow[point, 0] * scale, flow[point, 1] * scale
        if not (abs(dx) < width and abs(dy) < height):
            continue
        left = int(np.floor(points[point, 0] * scale - CENTRE_X + 0.5))
        top = int(np.floor(points[point, 1] * scale - CENTRE_Y + 0.5))
        if not finest:  # A coarse level only has to come close, so its patch may slide inward.
            left = min(max(left, 0, int(3 - dx)), width - SIDE, int(width - SIDE - 3 - dx))
            top = min(max(top, 0, int(3 - dy)), height - ROWS, int(height - ROWS - 3 - dy))
        if left < 0 or top < 0 or left + SIDE > width or top + ROWS > height:
            continue
        for row in range(ROWS):
            _widen_row(patch, row * SIDE, previous, (top + row) * width + left)

        mean_x = mean_y = xx = xy = yy = mean = power = zero
        for i in range(WINDOW):
            gx = half * (patch[i + SIDE + 1] - patch[i + SIDE - 1])
            gy = half * (patch[i + 2 * SIDE] - patch[i])
            slope_x[i], slope_y[i] = WEIGHTS[i] * gx, WEIGHTS[i] * gy
            mean_x += WEIGHTS[i] * gx
            mean_y += WEIGHTS[i] * gy
            xx += WEIGHTS[i] * gx * gx
            xy += WEIGHTS[i] * gx * gy
            yy += WEIGHTS[i] * gy * gy
            mean += WEIGHTS[i] * patch[i + SIDE]
            power += WEIGHTS[i] * patch[i + SIDE] * patch[i + SIDE]
        xx, xy, yy = xx - mean_x * mean_x, xy - mean_x * mean_y, yy - mean_y * mean_y
        weakest = (xx + yy) / 2 - np.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
        if weakest < 0.02:
            continue
        determinant = xx * yy - xy * xy

        mismatch = np.inf
        for _ in range(MAX_STEPS):
            x, y = int(np.floor(left + dx)), int(np.floor(top + dy))
            if x < 0 or y < -1 or x + SIDE > width or y + ROWS > height:
                mismatch = np.inf
                break
            for row in range(ROWS - 1):
                _widen_row(moved, row * SIDE, current, (y + 1 + row) * width + x)
            right, down = np.float32(left + dx - x), np.float32(top + dy - y)
            push_x = push_y = offset = squares = zero
            for i in range(WINDOW):
                upper = (one - right) * moved[i] + right * moved[i + 1]
                lower = (one - right) * moved[i + SIDE] + right * moved[i + SIDE + 1]
                change = (one - down) * upper + down * lower - patch[i + SIDE]
                push_x += slope_x[i] * change
                push_y += slope_y[i] * change
                offset += WEIGHTS[i] * change
                squares += WEIGHTS[i] * change * change
            push_x, push_y = push_x - mean_x * offset, push_y - mean_y * offset
            step_x = (yy * push_x - xy * push_y) / determinant
            step_y = (xx * push_y - xy * push_x) / determinant
            dx, dy = dx - step_x, dy - step_y
            mismatch = max(squares - offset * offset - step_x * push_x - step_y * push_y, 0.0)
            if step_x * step_x + step_y * step_y < (0.001 if finest else 0.05):
                break
        if mismatch < 0.5 * (power - mean * mean):
            flow[point, 0], flow[point, 1] = dx / scale, dy / scale
            # Neighbouring pixels share their noise, so a window holds about 30 free samples.
            error_px[point] = np.sqrt((mismatch + 0.1) / (30 * weakest))
