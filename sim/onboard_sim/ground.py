"""The true shape of the ground: level, or level up to the foot of a slope."""

from math import cos, sin
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from onboard.errors import InputError
from onboard.files.output import replacing
from onboard.geometry.frames import Floats
from onboard.geometry.geodesy import Origin, metres_per_degree

POSTS_APART_M = 5.0


class TrueGround:
    def __init__(self, slope: float, uphill_rad: float, foot_m: float) -> None:
        """The slope begins `foot_m` from the origin."""
        self._hill = (-slope * cos(uphill_rad), -slope * sin(uphill_rad), slope * foot_m)
        self.planes = np.array([(0.0, 0.0, 0.0), self._hill])  # down = a north + b east + c

    def down_m(self, north_m: float, east_m: float) -> float:
        a, b, c = self._hill
        return min(a * north_m + b * east_m + c, 0.0)

    def downs_m(self, north_m: ArrayLike, east_m: ArrayLike) -> Floats:
        a, b, c = self._hill
        return np.minimum(a * np.asarray(north_m) + b * np.asarray(east_m) + c, 0.0)

    def write_terrain(self, path: Path, origin: Origin, reach_m: float) -> None:
        """A GeoTIFF of heights above sea level, as a survey would give it."""
        try:
            import rasterio
        except ImportError:
            raise InputError(
                "A scenario with a slope needs rasterio for its terrain file. "
                "Install it: pip install 'onboard-follow[terrain]'"
            ) from None
        step_m = max(POSTS_APART_M, reach_m / 1000)
        posts_m = np.arange(-reach_m, reach_m, step_m)
        heights_m = origin.alt_msl_m - self.downs_m(-posts_m[:, None], posts_m)
        per_lat, per_lon = metres_per_degree(origin.lat_deg, origin.alt_msl_m)
        edge_m = reach_m + step_m / 2
        west, north = origin.lon_deg - edge_m / per_lon, origin.lat_deg + edge_m / per_lat
        grid = rasterio.Affine(step_m / per_lon, 0, west, 0, -step_m / per_lat, north)
        size = len(posts_m)
        with (
            replacing(path) as partial,
            rasterio.open(
                partial, "w", "GTiff", size, size, 1, "EPSG:4326", grid, "float32", compress="lzw"
            ) as file,
        ):
            file.write(heights_m.astype(np.float32), 1)
