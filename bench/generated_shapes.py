"""Point tracks of a turning mesh amid clutter, with the truth. The tests use them too."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from onboard.shape.models import Mesh, scatter
from onboard.shape.types import Floats, Ints

CLUTTERS = ("scenery", "bodies", "wanderers")
SIZE_PX = np.array([640, 480])


@dataclass(frozen=True)
class Scene:
    xy: Floats
    on_object: Ints
    rotations: Floats  # The camera from the mesh, by frame.


def generate(
    mesh: Mesh, seed: int, clutter: str, count: int = 300, frames: int = 15, share: float = 0.3
) -> Scene:
    """With 0.5 px of noise. A track is NaN while the object hides its point."""
    rng = np.random.default_rng(seed)
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    mesh = Mesh((mesh.vertices - (low + high) / 2) / np.linalg.norm(high - low), mesh.faces)
    rotations, scales, shifts = _motion(rng, frames, rng.uniform(200, 300), rng.uniform(20, 50))
    points = scatter(mesh, 3000, rng)[0]
    shown = np.array([_in_sight(mesh, points, rotation) for rotation in rotations])
    chosen = np.flatnonzero(shown.mean(axis=0) > 0.5)[: round(share * count)]
    parts = [_seen(points[chosen], rotations, scales, shifts)]
    parts[0][~shown[:, chosen]] = np.nan
    rest = count - len(chosen)
    if clutter == "scenery":
        parts.append(_seen(rng.uniform(-0.5, 0.5, (rest, 3)), *_motion(rng, frames, 700, 6)))
    elif clutter == "bodies":
        for part in np.array_split(np.arange(rest), 3):
            cloud = rng.uniform(-0.5, 0.5, (len(part), 3)) * rng.uniform(0.3, 1, 3)
            parts.append(_seen(cloud, *_motion(rng, frames, 220, rng.uniform(10, 50))))
    else:
        steps = rng.normal(0, 2, (frames, rest, 2)) + rng.normal(0, 4, (rest, 2))
        parts.append(rng.uniform(0, SIZE_PX, (rest, 2)) + np.cumsum(steps, axis=0))
    order = rng.permutation(count)
    xy = np.concatenate(parts, axis=1)[:, order] + rng.normal(0, 0.5, (frames, count, 2))
    return Scene(xy, np.flatnonzero(order < len(chosen)), rotations)


def _motion(
    rng: np.random.Generator, frames: int, size_px: float, turn_deg: float
) -> tuple[Floats, Floats, Floats]:
    times = np.linspace(-0.5, 0.5, frames)[:, None]
    axis = np.append(rng.normal(size=2), rng.normal(0, 0.4))
    turns = Rotation.from_rotvec(times * np.radians(turn_deg) * axis / np.linalg.norm(axis))
    rotations = (turns * Rotation.from_quat(rng.normal(size=4))).as_matrix()
    shifts = SIZE_PX * rng.uniform(0.35, 0.65, 2) + times * rng.normal(0, 80, 2)
    return rotations, size_px * (1 + times[:, 0] * rng.uniform(-0.2, 0.2)), shifts


def _seen(points: Floats, rotations: Floats, scales: Floats, shifts: Floats) -> Floats:
    return scales[:, None, None] * points @ np.swapaxes(rotations[:, :2], 1, 2) + shifts[:, None]


def _in_sight(mesh: Mesh, points: Floats, rotation: Floats) -> Floats:
    """By a depth buffer of a dense cloud, closed so that nothing shows through it."""
    cloud = scatter(mesh, 40_000, np.random.default_rng(0))[0] @ rotation.T
    depths = np.full((100, 100), 9, np.float32)
    np.minimum.at(depths, tuple(((cloud[:, :2] + 0.5) * 99).astype(int).T), cloud[:, 2])
    depths = cv2.morphologyEx(depths, cv2.MORPH_OPEN, np.ones((3, 3)))
    seen = points @ rotation.T
    return seen[:, 2] < depths[tuple(((seen[:, :2] + 0.5) * 99).astype(int).T)] + 0.025


def f_measure(chosen: Ints, true: Ints) -> float:
    return 2 * len(np.intersect1d(chosen, true)) / (len(chosen) + len(true))


def rotation_error_deg(found: Floats, true: Floats, mesh: Mesh) -> float:
    """The median over frames, allowing any half turn that leaves the mesh as it was."""
    points = scatter(mesh, 20_000, np.random.default_rng(0))[0]
    points -= (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    tree, tolerance = KDTree(points), 0.01 * np.linalg.norm(np.ptp(points, axis=0))
    known = np.isfinite(found).all(axis=(1, 2))
    if not known.any():
        return 180.0
    errors = [
        np.median(
            Rotation.from_matrix(found[known] @ turn @ true[known].swapaxes(1, 2)).magnitude()
        )
        for turn in Rotation.create_group("D2").as_matrix()
        if np.percentile(tree.query(points[:300] @ turn)[0], 95) < tolerance
    ]
    return float(np.degrees(min(errors)))
