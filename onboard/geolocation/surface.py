"""The surface that rays are cast to, where that is not the terrain file as it stands.

Water is level, whatever a file says of it. And a coarse file errs by metres from cell to cell,
which on gentle land is more than the land's own bumps, and more than a plane can correct. So its
bumps are kept only as far as they exceed its noise (Lee, Digital image enhancement and noise
filtering by use of local statistics, IEEE Transactions on Pattern Analysis 2(2), 1980).
"""

from dataclasses import dataclass, replace
from math import dist, inf

import cv2
import numpy as np

from onboard.geometry.frames import Vec3
from onboard.geometry.ground import MAX_RANGE_M, Ground, Terrain


@dataclass(frozen=True, slots=True)
class SurfaceSettings:
    """Chosen by hand, for files from satellites."""

    coarse_cell_m: float = 15.0  # Finer files are surveyed from the air, and are believed.
    noise_m: float = 2.5  # Bumps of this deviation may be nothing but a coarse file's error.
    bump_cells: float = 1.5  # The deviation of the blur that bumps are measured from.
    margin_m: float = 1000.0  # Only the part within sight is smoothed, and this much more.


class Surface:
    """Call `update` with each frame's ground."""

    def __init__(self, settings: SurfaceSettings = SurfaceSettings()) -> None:
        self._settings = settings
        self._given = self._land = Ground()
        self._water: Ground | None = None
        self._smoothed: Terrain | None = None
        self._middle_m = [inf, inf]  # Of the part that is smoothed.
        self._home_bump_m = 0.0

    @property
    def is_water(self) -> bool:
        return self._water is not None

    def update(self, ground: Ground, aircraft_ned_m: Vec3, *, over_water: bool) -> None:
        terrain, origin, settings = ground.terrain, ground.origin, self._settings
        place_m = aircraft_ned_m[:2].tolist()
        if terrain is None or origin is None or terrain.cell_m < settings.coarse_cell_m:
            self._smoothed = None
        elif (
            self._smoothed is None
            or terrain is not self._given.terrain
            or dist(place_m, self._middle_m) > settings.margin_m / 2
        ):
            lat_deg, lon_deg, _ = origin.geodetic(aircraft_ned_m)
            part = terrain.around(lat_deg, lon_deg, MAX_RANGE_M + settings.margin_m)
            smoothed = _smoothed(part, settings)
            if terrain is not self._given.terrain:
                self._home_bump_m = _home_bump_m(ground, smoothed)
            self._smoothed = replace(smoothed, heights_m=smoothed.heights_m + self._home_bump_m)
            self._middle_m = place_m
        self._given = ground
        self._land = replace(ground, terrain=self._smoothed) if self._smoothed else ground
        if terrain is None or not over_water:
            self._water = None
        elif self._water is None and (below_m := ground.down_m(*place_m)) is not None:
            self._water = Ground(origin, below_m)

    def of(self, ground: Ground) -> Ground:
        """What stands in for this ground. One that `update` has not seen stands for itself."""
        if ground.terrain is None or ground.terrain is not self._given.terrain:
            return ground
        return self._water or self._land

    def lower_m(self, place_ned_m: Vec3) -> float:
        """How far the surface lies below the given ground here."""
        if (surface := self._water or self._land) is self._given:
            return 0.0
        place_m = place_ned_m[:2].tolist()
        down_m, filed_m = surface.down_m(*place_m), self._given.down_m(*place_m)
        return 0.0 if down_m is None or filed_m is None else down_m - filed_m


def _home_bump_m(ground: Ground, smoothed: Terrain) -> float:
    """A file that was shifted to pass through home, at the local frame's zero, must still do so."""
    filed_m, smooth_m = ground.down_m(0, 0), replace(ground, terrain=smoothed).down_m(0, 0)
    if ground.datum_msl_m is None or filed_m is None or smooth_m is None:
        return 0.0
    return smooth_m - filed_m


def _smoothed(terrain: Terrain, settings: SurfaceSettings) -> Terrain:
    """Cells near a void stay as they are."""
    margin, sigma = round(4 * settings.bump_cells), settings.bump_cells
    # Mirrored through its edge, a slope stays a slope.
    padded_m = np.pad(terrain.heights_m, margin, "reflect", reflect_type="odd")
    bumps_m = (padded_m - cv2.GaussianBlur(padded_m, (0, 0), sigma))[margin:-margin, margin:-margin]
    noise_m2 = settings.noise_m**2
    noise_share = noise_m2 / np.maximum(cv2.GaussianBlur(bumps_m**2, (0, 0), sigma), noise_m2)
    return replace(terrain, heights_m=terrain.heights_m - np.nan_to_num(noise_share * bumps_m))
