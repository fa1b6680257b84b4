"""The true lens and the rolling shutter. They share no code with the service that they test."""

from dataclasses import dataclass
from math import radians, tan

import cv2
import numpy as np

from onboard_sim.render.texels import Floats, kernel

NEAR_M = 0.5


@dataclass(frozen=True, slots=True)
class Optics:
    """A pinhole with radial distortion, in OpenCV's terms: pixel centres are whole numbers."""

    width: int
    height: int
    focal_px: float
    cx: float
    cy: float
    k1: float
    k2: float

    @classmethod
    def spanning(cls, width: int, height: int, hfov_deg: float, k1: float, k2: float) -> "Optics":
        """The lens that sees `hfov_deg` from edge to edge, distortion included."""
        edge = tan(radians(hfov_deg) / 2)
        focal_px = width / 2 / (edge * (1 + k1 * edge**2 + k2 * edge**4))
        return cls(width, height, focal_px, (width - 1) / 2, (height - 1) / 2, k1, k2)

    @property
    def packed(self) -> Floats:
        return np.array([self.focal_px, self.cx, self.cy, self.k1, self.k2, self.height])

    def rays_cam(self, pixels: Floats) -> Floats:
        """Rays of unit depth through (N, 2) pixels."""
        bent = (pixels - (self.cx, self.cy)) / self.focal_px
        straight = bent
        for _ in range(20):
            r2 = (straight**2).sum(axis=1, keepdims=True)
            straight = bent / (1 + self.k1 * r2 + self.k2 * r2**2)
        return cv2.convertPointsToHomogeneous(straight).reshape(-1, 3)

    def rows_of(self, rays_cam: Floats) -> Floats:
        r2 = rays_cam[:, 0] ** 2 + rays_cam[:, 1] ** 2
        return self.cy + self.focal_px * rays_cam[:, 1] * (1 + self.k1 * r2 + self.k2 * r2**2)


def sweep(first: Floats, last: Floats) -> Floats:
    """The camera during one readout: its middle row's pose, and the change from first to last.

    A pose is (4, 3): the rows of `ned_from_cam`, then the position.
    """
    return np.stack([(first + last) / 2, last - first])


@kernel
def project(view: Floats, lens: Floats, n: float, e: float, d: float) -> tuple[float, float, float]:
    """A point's column, row and depth, seen from where the camera was when it read that row."""
    u = v = depth_m = late = 0.0
    for _ in range(2):
        x = y = depth_m = 0.0
        for axis, place_m in enumerate((n, e, d)):
            offset_m = place_m - view[0, 3, axis] - late * view[1, 3, axis]
            x += offset_m * (view[0, axis, 0] + late * view[1, axis, 0])
            y += offset_m * (view[0, axis, 1] + late * view[1, axis, 1])
            depth_m += offset_m * (view[0, axis, 2] + late * view[1, axis, 2])
        scale = 1 / max(depth_m, NEAR_M)
        r2 = (x * x + y * y) * scale * scale
        scale *= lens[0] * (1 + r2 * (lens[3] + r2 * lens[4]))
        u, v = lens[1] + x * scale, lens[2] + y * scale
        late = min(max(v / lens[5] - 0.5, -1.0), 1.0)
    return u, v, depth_m


@kernel
def cast(view: Floats, planes: Floats, rays_cam: Floats, late: Floats) -> Floats:
    """Where rays meet the ground, as (north, east, 1) over depth; past the horizon it is negative.

    That form is linear across the picture, so it can be interpolated. The ground is the highest
    of `planes`, each (a, b, c) of down = a north + b east + c. `late` is each ray's row, from
    -0.5 at the top to 0.5.
    """
    hits = np.empty((len(rays_cam), 3))
    at, ray = np.empty(3), np.empty(3)
    for i in range(len(rays_cam)):
        for axis in range(3):
            at[axis] = view[0, 3, axis] + late[i] * view[1, 3, axis]
            ray[axis] = 0.0
            for k in range(3):
                ray[axis] += (view[0, axis, k] + late[i] * view[1, axis, k]) * rays_cam[i, k]
        nearness = -1e9
        for k in range(len(planes)):
            a, b, c = planes[k, 0], planes[k, 1], planes[k, 2]
            height_m = max(a * at[0] + b * at[1] + c - at[2], 0.05)
            nearness = max(nearness, (ray[2] - a * ray[0] - b * ray[1]) / height_m)
        hits[i, 0] = at[0] * nearness + ray[0]
        hits[i, 1] = at[1] * nearness + ray[1]
        hits[i, 2] = nearness
    return hits


@kernel
def project_all(view: Floats, lens: Floats, points_ned_m: Floats) -> Floats:
    seen = np.empty((len(points_ned_m), 3))
    for i in range(len(points_ned_m)):
        n, e, d = points_ned_m[i, 0], points_ned_m[i, 1], points_ned_m[i, 2]
        seen[i, 0], seen[i, 1], seen[i, 2] = project(view, lens, n, e, d)
    return seen
