"""The cut's path: a level camera that pans, tilts and zooms smoothly inside the real one's view.

Its state is yaw, pitch and the logarithm of its reach: the tangent of half its vertical view. The
whole flight is one least-squares problem, in which limits cost nothing until they are crossed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from onboard.geometry.frames import Floats
from onboard.geometry.lens import Lens
from onboard.video.reframing.exposure import Exposure
from onboard.video.reframing.smoothing import acceleration

USUAL_SHARE = 0.7  # Of the largest cut that fits the picture. The rest is room to steady it.
LEAST_SHARE = 0.25  # It tightens, for a subject near the edge, until the picture would be too soft.
MIDDLE = 0.45  # Of the way from the cut's centre to its edge: where the subject is kept.
EDGE_MARGIN = 0.008  # Of the picture's sides, for its rows' own turns.
WIDEST_REACH = 1.5  # A flat picture of a fisheye's whole view would be all edges.
PAN_S, ZOOM_S = 0.8, 1.0  # Quicker moves than these are smoothed away.
# The weights of misfits, where that of a radian between the subject and the centre is 1.
HEADING, WIDTH, OFF_MIDDLE, TOO_TIGHT, OUTSIDE = 0.05, 0.35, 25.0, 40.0, 300.0
CORNERS = np.array(((-1, -1), (1, -1), (1, 1), (-1, 1)))
# The picture's edges harden by stages. Hard from the start, any one frame's would hold up them all.
FIRMNESS = 0.01, 0.03, 0.1, 0.3, 1.0
MOST_STEPS = 20  # At each stage.


def ned_from_cut(path: Floats) -> Floats:
    """The level camera's attitudes, (N, 3, 3), for states (N, 3)."""
    yaw, pitch = path[:, 0], path[:, 1]
    right = np.column_stack((-np.sin(yaw), np.cos(yaw), 0 * yaw))
    ahead = np.column_stack(
        (np.cos(pitch) * right[:, 1], -np.cos(pitch) * right[:, 0], -np.sin(pitch))
    )
    return np.stack((right, np.cross(ahead, right), ahead), axis=2)


def plan_path(exposures: Sequence[Exposure], subjects_ned: Floats, aspect: float) -> Floats:
    """States, (N, 3). `subjects_ned` are unit rays; `aspect` is the cut's width over its height."""
    attitudes = np.array([each.ned_from_cam for each in exposures])
    bounds = np.array([_bounds(each.lens) for each in exposures])
    walls = np.zeros((len(bounds), 4, 3))
    walls[..., :2], walls[..., 2] = ((-1, 0), (1, 0), (0, -1), (0, 1)), -bounds
    largest = np.log(np.minimum(bounds[:, :2].mean(axis=1) / aspect, bounds[:, 2:].mean(axis=1)))
    # By the camera's side, which has a heading even when it looks straight down.
    headings = np.unwrap(np.arctan2(-attitudes[:, 0, 0], attitudes[:, 1, 0]))
    misfits = _Misfits(
        walls @ attitudes.transpose(0, 2, 1), subjects_ned, headings, largest, aspect
    )
    pitches = np.arcsin(np.clip(-attitudes[:, 2, 2], -1, 1))
    path = np.column_stack((headings, pitches, largest + np.log(USUAL_SHARE)))
    second = acceleration(np.array([each.time_s for each in exposures]))
    stiffness = sparse.kron(second, sparse.diags((PAN_S**2, PAN_S**2, WIDTH * ZOOM_S**2)))
    for firmness in FIRMNESS:
        path = _minimise(replace(misfits, firmness=firmness), stiffness.tocsr(), path)
    return path


@lru_cache(64)
def _bounds(lens: Lens) -> Floats:
    """Tangents to the left, right, top and bottom of a rectangle that lies within the picture."""
    along, ends = np.linspace(0, 1, 9), (EDGE_MARGIN, 1 - EDGE_MARGIN)
    bounds = []
    for axis in (0, 1):
        for sign, end in zip((-1, 1), ends, strict=True):
            edge = np.roll(np.column_stack((np.full(9, end), along)), axis, axis=1)
            rays = lens.rays_cam(edge * (lens.width - 1, lens.height - 1))
            tangents = sign * rays[:, axis] / np.maximum(rays[:, 2], 1e-3)
            bounds.append(np.fmin.reduce(tangents, initial=WIDEST_REACH))
    return np.array(bounds)


@dataclass(frozen=True)
class _Misfits:
    """What is wrong with each frame's state, by itself."""

    walls_ned: Floats  # (N, 4, 3): the outward normals of the real camera's view.
    subjects_ned: Floats
    headings: Floats
    largest: Floats
    aspect: float
    firmness: float = 1.0

    def __call__(self, path: Floats) -> Floats:
        attitudes, reaches = ned_from_cut(path), np.exp(path[:, 2:]) * (self.aspect, 1)
        walls = self.walls_ned @ attitudes
        outside = (walls[..., :2] * reaches[:, None]) @ CORNERS.T + walls[..., 2:]
        subjects = (self.subjects_ned[:, None] @ attitudes)[:, 0]
        off_middle = abs(subjects[:, :2]) - MIDDLE * reaches * subjects[:, 2:]
        log_share = path[:, 2] - self.largest
        return np.column_stack(
            (
                subjects[:, :2],
                HEADING * (path[:, 0] - self.headings),
                WIDTH * (log_share - np.log(USUAL_SHARE)),
                OFF_MIDDLE * np.maximum(off_middle, 0),
                TOO_TIGHT * np.maximum(np.log(LEAST_SHARE) - log_share, 0),
                self.firmness * OUTSIDE * np.maximum(outside.reshape(len(path), -1), 0),
            )
        )


def _minimise(misfits: _Misfits, stiffness: sparse.csr_matrix, path: Floats) -> Floats:
    """Gauss-Newton, halving a step that runs into a limit which it did not see."""
    bending, frames, nudge = stiffness.T @ stiffness, np.arange(len(path) + 1), 1e-6

    def cost(path: Floats) -> float:
        return float((misfits(path) ** 2).sum() + ((stiffness @ path.ravel()) ** 2).sum())

    for _ in range(MOST_STEPS):
        now, before = misfits(path), cost(path)
        slopes = np.stack([misfits(path + step) - now for step in nudge * np.eye(3)], 1) / nudge
        own = sparse.bsr_matrix((slopes @ slopes.transpose(0, 2, 1), frames[:-1], frames))
        gradient = (slopes @ now[..., None]).ravel() + bending @ path.ravel()
        step = spsolve((own + bending).tocsc(), -gradient, "NATURAL").reshape(-1, 3)
        if abs(step).max() < 1e-4:
            break
        while cost(path + step) > before and abs(step).max() > nudge:
            step /= 2
        path = path + step
    return path
