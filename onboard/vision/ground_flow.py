"""How the ground moved between two of the detector's pictures, and how tall things would."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.vision.camera_motion import CameraMotion
from onboard.vision.flow import Points
from onboard.vision.homography import Homography, transform
from onboard.vision.lanes import COUNT

BEND_REACH = 0.08  # Of the picture's width: how far one point's departure from the plane spreads.
BENDING_PX = 0.4
USUAL_FOCAL = 0.7  # Of the picture's width. The direction of parallax needs only a rough one.
USUAL_DOWN_CAM = np.array([0, 0.7, 0.7])


class GroundFlow(NamedTuple):
    """In the picture's pixels."""

    current_from_previous: Homography
    # [row, column]: where the middle of each 16×16 cell was, relative to where it is.
    back: NDArray[np.float32]


@lru_cache(maxsize=4)
def cell_centres(height: int, width: int) -> Points:
    ys, xs = (np.arange(0, side, COUNT) + (COUNT - 1) / 2 for side in (height, width))
    return np.stack(np.meshgrid(xs, ys), axis=-1).astype(np.float32)


def ground_flow(motions: Sequence[CameraMotion], height: int, width: int) -> GroundFlow:
    """Over consecutive frames. One with no corners to go by counts as still.

    The homography is bent toward the measured points, for lenses, shutters and hills.
    """
    across, down = motions[-1].size[0] / width, motions[-1].size[1] / height
    frame_from_picture = np.array(
        [[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]]
    )
    picture_from_frame = cv2.invert(frame_from_picture)[1]
    cells = cell_centres(height, width)
    forward, back = np.eye(3), -cells
    for motion in motions:
        if motion.current_from_previous is None:
            continue
        forward = motion.current_from_previous @ forward
        planar = transform(cv2.invert(motion.current_from_previous)[1], motion.current_px)
        # A still camera bends nothing: there, a miss is a slow mover.
        flow_px = float(np.abs(planar - motion.current_px).mean()) / across
        misses = (motion.previous_px - planar) * min(flow_px / BENDING_PX, 1) ** 2
        _bend(back, transform(picture_from_frame, motion.current_px), misses, across, down)
    forward = picture_from_frame @ forward @ frame_from_picture
    back += cv2.perspectiveTransform(cells, cv2.invert(forward)[1])
    return GroundFlow(forward, back)


def parallax(current_from_previous: Homography, points: Points, height: int, width: int) -> Points:
    """How far a still point at half the camera's height would have moved over the ground.

    For a small motion, the homography is a rotation plus `travel ⊗ normal`. Its symmetric part
    holds only the product, whose two factors come from its outer eigenvectors.
    """
    focal_px, centre = USUAL_FOCAL * max(height, width), (width / 2, height / 2)
    pixel_from_ray = np.array([[focal_px, 0, centre[0]], [0, focal_px, centre[1]], [0, 0, 1]])
    motion = cv2.invert(pixel_from_ray)[1] @ current_from_previous @ pixel_from_ray
    stretch = motion.T @ motion
    _, ((most,), (middle,), (least,)), axes = cv2.eigen(stretch)
    first = axes[0] * np.sqrt(max(most / middle - 1, 0) / 2)
    last = axes[2] * np.sqrt(max(1 - least / middle, 0) / 2)
    normal, travel = first + last, first - last
    if abs(travel @ USUAL_DOWN_CAM) > abs(normal @ USUAL_DOWN_CAM):
        normal, travel = travel, normal
    if normal @ USUAL_DOWN_CAM < 0:
        normal, travel = -normal, -travel
    rays = (points - centre) / focal_px
    nearness = np.maximum(rays @ normal[:2] + normal[2], 0.15 * np.linalg.norm(normal))
    return (focal_px * nearness[:, None] * (travel[:2] - rays * travel[2])).astype(np.float32)


@njit(forceinline=True)
def back_at(back: Any, x: float, y: float) -> tuple[float, float]:
    """Where the ground at a pixel was, relative to where it is."""
    across, down = (x - (COUNT - 1) / 2) / COUNT, (y - (COUNT - 1) / 2) / COUNT
    column = min(max(int(across), 0), back.shape[1] - 2)
    row = min(max(int(down), 0), back.shape[0] - 2)
    across, down = across - column, down - row
    dx = dy = 0.0
    for i, j in (0, 0), (0, 1), (1, 0), (1, 1):
        weight = (down if i else 1 - down) * (across if j else 1 - across)
        dx += weight * back[row + i, column + j, 0]
        dy += weight * back[row + i, column + j, 1]
    return dx, dy


@njit(cache=True, nogil=True)
def were_at(back: Any, points: Points) -> Points:
    earlier = np.empty_like(points)
    for i in range(len(points)):
        dx, dy = back_at(back, points[i, 0], points[i, 1])
        earlier[i, 0], earlier[i, 1] = points[i, 0] + dx, points[i, 1] + dy
    return earlier


@njit(cache=True, nogil=True, fastmath=True)
def _bend(back: Any, points: Points, misses: Points, across: float, down: float) -> None:
    """Add a smooth mean of the nearby misses to each cell."""
    rows, columns, _ = back.shape
    sums, along = np.zeros((3, rows, columns), np.float32), np.empty(columns, np.float32)
    reach = BEND_REACH * max(rows, columns)
    for i in range(len(points)):
        x, y = points[i, 0] / COUNT - 0.5, points[i, 1] / COUNT - 0.5
        for column in range(columns):
            along[column] = max(1 - ((column - x) / reach) ** 2 / 5, 0.0) ** 2
        for row in range(rows):
            weight = max(1 - ((row - y) / reach) ** 2 / 5, 0.0) ** 2
            if weight > 0:
                for part, value in enumerate((misses[i, 0] / across, misses[i, 1] / down, 1.0)):
                    for column in range(columns):
                        sums[part, row, column] += np.float32(weight * value) * along[column]
    for row in range(rows):
        for column in range(columns):
            for part in range(2):
                back[row, column, part] += sums[part, row, column] / (sums[2, row, column] + 0.5)
