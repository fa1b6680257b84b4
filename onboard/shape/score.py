"""The scaled-orthographic fit, and the convex-hull score that both paths judge a pose by."""

import cv2
import numpy as np

from onboard.shape.types import Floats


def outline(points_px: Floats) -> Floats:
    return cv2.convexHull(np.ascontiguousarray(points_px, np.float32)).reshape(-1, 2)


def hull_score(model_px: Floats, tracks_outline: Floats) -> float:
    """The area that two outlines share, over the area of the hull round both: 0 to 1."""
    model = outline(model_px)
    around = cv2.contourArea(outline(np.concatenate([model, tracks_outline])))
    if min(len(model), len(tracks_outline)) < 3 or not around > 0:
        return 0.0
    return min(1.0, max(0.0, cv2.intersectConvexConvex(model, tracks_outline)[0] / around))


def fit_motion(points: Floats, xy: Floats) -> Floats:
    """Each frame's scaled rotation and shift, [..., frame, 2, 4], from four or more model points.

    `points` is [..., point, 3] and `xy` is [..., frame, point, 2].
    """
    middle, centres = points.mean(axis=-2), xy.mean(axis=-2)
    inverse = np.linalg.pinv(points - middle[..., None, :])[..., None, :, :]
    affine = np.swapaxes(inverse @ (xy - centres[..., None, :]), -1, -2)
    left, stretches, right = np.linalg.svd(affine, full_matrices=False)
    turned = stretches.mean(axis=-1)[..., None, None] * (left @ right)
    shifts = centres[..., None] - turned @ middle[..., None, :, None]
    return np.concatenate([turned, shifts], axis=-1)


def project(motion: Floats, points: Floats) -> Floats:
    """[..., point, 2] for a motion of [..., 2, 4]."""
    return points @ np.swapaxes(motion[..., :3], -1, -2) + motion[..., None, :, 3]


def rotation_of(motion: Floats) -> tuple[Floats, Floats]:
    """The camera (right, down, forward) from the model, and pixels to a unit of the model."""
    scale = np.linalg.norm(motion[..., 0, :3], axis=-1)
    rows = motion[..., :3] / scale[..., None, None]
    forward = np.cross(rows[..., 0, :], rows[..., 1, :])
    return np.concatenate([rows, forward[..., None, :]], axis=-2), scale
