"""What is known of the ground before any sensor has measured it: home, and a terrain file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import nan
from typing import NamedTuple

import numpy as np

from onboard.geolocation.kriging import Kriging, Prior, Soundings, Source
from onboard.geometry.frames import Vec3
from onboard.geometry.geodesy import Origin
from onboard.geometry.ground import Ground, Terrain


@dataclass(frozen=True, slots=True)
class GroundSettings:
    """Chosen from what land and sensors are known to do. Sigmas are standard deviations."""

    # Unmapped land, as sigma and length: hills, and knolls. Together they slope by 17%.
    hills_m: tuple[float, float] = 100.0, 1500.0
    knolls_m: tuple[float, float] = 3.5, 50.0
    # A terrain file's error: a datum and tilt, and the detail that its cells miss.
    terrain_datum_m: tuple[float, float] = 15.0, 10_000.0
    terrain_detail_length_m: float = 70.0
    terrain_detail_sigma_m: float = 1.0
    terrain_detail_per_cell: float = 0.08  # More, as a share of the cell's size.
    terrain_mismatch_m: float = 30.0  # At home. ArduPilot's TERRAIN_OFS_MAX.
    home_sigma_m: float = 0.5  # Of the ground round the take-off point.
    drift_lasts_s: float = 40.0  # A barometer's error.
    bias_lasts_s: float = 15.0
    range_window_s: float = 0.5  # Trees and roofs only shorten a range, so its longest is kept.
    range_sigma_m: float = 0.7  # Grass, and the beam's lean over a slope.
    range_bias_sigma_m: float = 0.4
    canopy_m: float = 8.0  # By which treetops may pass for the ground.
    step_travel_m: float = 3.0  # Within this of where it agreed, a sensor has met no cliff.
    steady_range_m: float = 0.3  # A range that holds so well,
    stuck_climb_m: float = 4.0  # through a climb of this, is stuck.
    agreement_m: float = 4.0  # A dropped sensor must come this near the estimate, however unsure.
    kept_batches: int = 10  # For each sensor.
    gate_sigmas: float = 3.5
    credible_sigmas: float = 2.0
    verdict_batches: int = 3  # In a row, to drop a source or to take it back.
    fresh_s: float = 6.0
    lone_share: float = 0.5  # Of a height that only one sensor vouches for, this much is believed.


class Account(NamedTuple):
    """The ground according to some of the sources: a surface, and the relief on top of it."""

    surface: Ground
    relief: Kriging

    def at(self, north_m: float, east_m: float, time_s: float) -> tuple[float, float, float] | None:
        """The ground's mean and standard deviation, and the surface. None off the terrain file."""
        if (surface_m := self.surface.down_m(north_m, east_m)) is None:
            return None
        offset_m, sigma_m = self.relief.at(north_m, east_m, time_s)
        return surface_m + offset_m, sigma_m, surface_m

    def miss_sigmas(self, batch: Soundings) -> float:
        """How far a batch lies from this account. One that is off the terrain file cannot miss."""
        relative = _relative(batch, self.surface)
        return 0.0 if relative is None else self.relief.miss_sigmas(relative)


class Reference:
    """Home, and the terrain file shifted to pass through it, unless there is a `problem`."""

    def __init__(
        self, home_ned_m: Vec3, origin: Origin, terrain: Terrain | None, settings: GroundSettings
    ) -> None:
        variance_m2 = np.array([[settings.home_sigma_m**2]])
        self.home = Soundings(Source.HOME, nan, home_ned_m[None], variance_m2)
        self.problem: str | None = None
        self.drift_sigma_m = 0.0  # Of the aircraft's altimeter.
        self._settings = settings
        self._level = self._mapped = Ground(origin, home_ned_m.item(2))
        if terrain is None:
            return
        lat_deg, lon_deg, home_msl_m = origin.geodetic(home_ned_m)
        filed_msl_m, most_m = terrain.alt_msl_m(lat_deg, lon_deg), settings.terrain_mismatch_m
        if filed_msl_m is None:
            self.problem = "it does not cover home. Use one that does"
        elif abs(filed_msl_m - home_msl_m) > most_m:
            self.problem = f"over {most_m:g} m off at home. It must give metres above sea level"
        else:
            datum_m = filed_msl_m + home_ned_m.item(2)
            self._mapped = replace(self._level, terrain=terrain, datum_msl_m=datum_m)

    @property
    def sources(self) -> list[Source]:
        """The better first."""
        return [Source.TERRAIN, Source.HOME] if self._mapped.terrain else [Source.HOME]

    def surface(self, sources: Iterable[Source]) -> Ground:
        """The terrain if it is among the sources, and else level with home."""
        return self._mapped if Source.TERRAIN in sources else self._level

    def move(self, origin: Origin, jump_ned_m: Vec3 | None = None) -> None:
        """Follow the local frame: its origin, and any jump of the aircraft's place in it."""
        down_m, datum_m = self._level.home_down_m, self._mapped.datum_msl_m
        if jump_ned_m is not None:
            self.home, down_m = self.home.shifted(jump_ned_m), down_m + jump_ned_m.item(2)
            datum_m = None if datum_m is None else datum_m + jump_ned_m.item(2)
        self._level = Ground(origin, down_m)
        self._mapped = Ground(origin, down_m, self._mapped.terrain, datum_m)

    def account(self, sources: list[Source], batches: Iterable[Soundings] = ()) -> Account:
        """The ground by these of its own sources, and by these soundings."""
        settings, surface = self._settings, self.surface(sources)
        relief = *settings.hills_m, *settings.knolls_m
        if surface.terrain is not None:
            detail_m = settings.terrain_detail_sigma_m
            detail_m += settings.terrain_detail_per_cell * surface.terrain.cell_m
            relief = *settings.terrain_datum_m, detail_m, settings.terrain_detail_length_m
        prior = Prior(*relief, self.drift_sigma_m, settings.drift_lasts_s, settings.bias_lasts_s)
        told = [self.home, *batches] if Source.HOME in sources else batches
        relative = [each for batch in told if (each := _relative(batch, surface))]
        return Account(surface, Kriging(relative, prior))


def warm_up() -> None:
    """Load or compile kriging's kernels."""
    reference = Reference(np.zeros(3), Origin(0, 0, 0), None, GroundSettings())
    reference.account([Source.HOME]).at(0.0, 0.0, 0.0)


def _relative(batch: Soundings, surface: Ground) -> Soundings | None:
    """With heights in metres down from the surface. None if a point is off the terrain file."""
    points_m = batch.points_ned_m.copy()
    for point_m in points_m:
        if (surface_m := surface.down_m(point_m[0], point_m[1])) is None:
            return None
        point_m[2] -= surface_m
    return replace(batch, points_ned_m=points_m)
