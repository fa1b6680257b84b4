"""A grid of heights in any projection, and where rays meet it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from onboard.geometry.frames import Floats
from onboard.geometry.geodesy import metres_per_degree, wrap_180

Heights = NDArray[np.float32]

PACES_M = 3.0
STEEPEST_SLOPE = 2.0  # A ray strides as if nothing steeper than this lay in its way.


@dataclass(frozen=True, eq=False)
class Terrain:
    """Heights above sea level, NaN where unknown, each standing at the middle of its cell.

    The projection is held as a lattice that is regular in latitude and longitude and gives the
    row and column at each knot, so that nothing in flight needs a projection library.
    """

    heights_m: Heights
    rows: Floats
    columns: Floats
    south_deg: float
    west_deg: float
    lat_span_deg: float
    lon_span_deg: float
    cell_m: float

    @classmethod
    def from_grid(
        cls, heights_m: NDArray, south_deg: float, west_deg: float, step_deg: float
    ) -> "Terrain":
        """Rows run north to south, and the south-west height stands at the given place."""
        last_row, last_column = heights_m.shape[0] - 1.0, heights_m.shape[1] - 1.0
        return cls(
            np.ascontiguousarray(heights_m, np.float32),
            np.array([[last_row, last_row], [0, 0]]),
            np.array([[0, last_column], [0, last_column]]),
            south_deg,
            west_deg,
            last_row * step_deg,
            last_column * step_deg,
            step_deg * metres_per_degree(south_deg, 0)[0],
        )

    def __deepcopy__(self, memo: dict[int, object]) -> "Terrain":
        """It never changes, and may be 100 MB."""
        return self

    def around(self, lat_deg: float, lon_deg: float, reach_m: float) -> "Terrain":
        """A part that holds all within this reach of a place, or of the cell nearest to it."""
        up, across, _, _ = self._on_lattice(lat_deg, lon_deg)
        middle = [round(_bilinear(grid, up, across)) for grid in (self.rows, self.columns)]
        cells = math.ceil(2 * reach_m / self.cell_m) + 2  # Far north, they are half as wide.
        row, column = np.clip(middle, 0, self.heights_m.shape).tolist()
        top, left = max(row - cells, 0), max(column - cells, 0)
        heights_m = self.heights_m[top : row + cells, left : column + cells].copy()
        return replace(self, heights_m=heights_m, rows=self.rows - top, columns=self.columns - left)

    def alt_msl_m(self, lat_deg: float, lon_deg: float) -> float | None:
        up, across, _, _ = self._on_lattice(lat_deg, lon_deg)
        height_m = _height(self.heights_m, self.rows, self.columns, up, across)
        return None if math.isnan(height_m) else height_m

    def gradient(self, lat_deg: float, lon_deg: float) -> tuple[float, float]:
        """The rise for each metre north and east, over a few paces. Level where unknown."""
        up, across, up_per_m, across_per_m = self._on_lattice(lat_deg, lon_deg)
        north, east = PACES_M * up_per_m, PACES_M * across_per_m
        grids = self.heights_m, self.rows, self.columns
        rises_m = (
            _height(*grids, up + north, across) - _height(*grids, up - north, across),
            _height(*grids, up, across + east) - _height(*grids, up, across - east),
        )
        if math.isnan(sum(rises_m)):
            return 0.0, 0.0
        return rises_m[0] / (2 * PACES_M), rises_m[1] / (2 * PACES_M)

    def ranges_m(
        self, lat_deg: float, lon_deg: float, alt_msl_m: float, rays_ned: Floats, limit_m: float
    ) -> Floats:
        """How far each unit ray goes before it first meets the ground; NaN if it never does."""
        start = np.array((*self._on_lattice(lat_deg, lon_deg), alt_msl_m))
        return _march(
            self.heights_m, self.rows, self.columns, start, rays_ned, self.cell_m / 2, limit_m
        )

    def _on_lattice(self, lat_deg: float, lon_deg: float) -> tuple[float, float, float, float]:
        """The place in knots north and east, and the knots in a metre each way."""
        per_lat, per_lon = metres_per_degree(lat_deg, 0)
        up = (self.rows.shape[0] - 1) / self.lat_span_deg
        across = (self.rows.shape[1] - 1) / self.lon_span_deg
        half_deg = self.lon_span_deg / 2
        east_deg = wrap_180(lon_deg - self.west_deg - half_deg) + half_deg
        return (lat_deg - self.south_deg) * up, east_deg * across, up / per_lat, across / per_lon


@njit(cache=True, nogil=True, inline="always")
def _bilinear(grid: NDArray, row: float, column: float) -> float:
    i = min(max(int(row), 0), grid.shape[0] - 2)
    j = min(max(int(column), 0), grid.shape[1] - 2)
    down, right = row - i, column - j
    upper = grid[i, j] * (1 - right) + grid[i, j + 1] * right
    lower = grid[i + 1, j] * (1 - right) + grid[i + 1, j + 1] * right
    return upper * (1 - down) + lower * down


@njit(cache=True, nogil=True)
def _height(heights: Heights, rows: Floats, columns: Floats, up: float, across: float) -> float:
    if not (-1 < up < rows.shape[0] and -1 < across < rows.shape[1]):
        return math.nan
    row, column = _bilinear(rows, up, across), _bilinear(columns, up, across)
    if -0.5 <= row <= heights.shape[0] - 0.5 and -0.5 <= column <= heights.shape[1] - 0.5:
        return _bilinear(heights, row, column)
    return math.nan


@njit(cache=True, nogil=True, error_model="numpy")
def _march(
    heights: Heights,
    rows: Floats,
    columns: Floats,
    start: Floats,
    rays: Floats,
    stride_m: float,
    limit_m: float,
) -> Floats:
    """A ray may cross unknown cells, as from a camera beside the map, but not land on them."""
    ranges = np.empty(len(rays))
    for i in range(len(rays)):
        north, east, down = rays[i, 0], rays[i, 1], rays[i, 2]
        closing = abs(down) + STEEPEST_SLOPE * math.sqrt(north * north + east * east)
        above, below, at = math.nan, math.nan, 0.0  # The ground lies between `above` and `below`.
        while at <= limit_m and not below - above < 1e-3:
            up, across = start[0] + at * north * start[2], start[1] + at * east * start[3]
            clear = start[4] - at * down - _height(heights, rows, columns, up, across)
            if clear <= 0:
                below = at
            elif clear > 0 or not math.isnan(below):
                above = at
            else:
                above, clear = math.nan, 0.0
            if math.isnan(below):
                at += max(clear / closing, min(stride_m, 2.0), 0.1)
            elif math.isnan(above):
                break
            else:
                at = (above + below) / 2
        ranges[i] = (above + below) / 2
    return ranges
