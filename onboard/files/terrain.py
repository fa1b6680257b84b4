"""Terrain files: GeoTIFF in any projection, and SRTM .hgt tiles."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from onboard.errors import InputError
from onboard.geometry.geodesy import Origin
from onboard.geometry.terrain import Heights, Terrain

MAX_CELLS = 36_000_000  # 144 MB in memory. A one-degree tile at 30 m has 13 million.
LOWEST_M, HIGHEST_M = -450.0, 9000.0  # Beyond all land: such a value marks a void.
KNOT_SPACING_DEG = 0.005  # Between knots this close, a projection is straight to a centimetre.
METRES_PER_UNIT = {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937}


def load_terrain(path: Path | str) -> Terrain:
    """Heights are above sea level, as the autopilot's are: one that says otherwise is refused."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the terrain's path.")
    try:
        terrain = _read_hgt(path) if path.suffix.lower() == ".hgt" else _read_tiff(path)
        if np.isnan(terrain.heights_m).all():
            raise InputError("it holds no heights. Use a tile that covers land.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return terrain


def _read_hgt(path: Path) -> Terrain:
    corner = re.search(r"([NS])(\d\d)([EW])(\d{3})", path.name.upper())
    if corner is None:
        raise InputError("only its name places an SRTM tile. Restore it, as in N47E008.hgt.")
    side = math.isqrt(path.stat().st_size // 2)
    if side not in (1201, 3601) or path.stat().st_size != 2 * side * side:
        raise InputError("it is not a whole SRTM tile of 1201 or 3601 rows. Download it again.")
    south_deg = int(corner[2]) * (1 if corner[1] == "N" else -1)
    west_deg = int(corner[4]) * (1 if corner[3] == "E" else -1)
    heights_m = np.fromfile(path, ">i2").reshape(side, side).astype(np.float32)
    return Terrain.from_grid(_without_voids(heights_m), south_deg, west_deg, 1 / (side - 1))


def _read_tiff(path: Path) -> Terrain:
    try:
        import rasterio
    except ImportError:
        raise InputError("GeoTIFF needs rasterio: pip install 'onboard-follow[terrain]'.") from None
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=16):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            # Other drivers would follow links in the file to other files and to the network.
            with rasterio.open(path.resolve(), driver="GTiff") as tiff:
                _check(tiff)
                return _placed(tiff, _heights_m(tiff))
    except (RasterioError, CRSError, CPLE_BaseError, UnicodeDecodeError):
        raise InputError(
            "it is damaged, or is not terrain. Use a GeoTIFF of heights, or an unzipped SRTM .hgt."
        ) from None


def _check(tiff: Any) -> None:
    if not tiff.crs or tiff.transform.is_identity or tiff.transform.is_degenerate:
        raise InputError("it does not say where it lies. Export it as a GeoTIFF with a projection.")
    if tiff.count > 2 or min(tiff.shape) < 2:
        raise InputError("it is a picture, not a grid of heights. Use the elevation model instead.")
    if tiff.width * tiff.height > MAX_CELLS:
        raise InputError(
            f"it has {tiff.width}x{tiff.height} cells, over the limit of {MAX_CELLS // 10**6} "
            "million. Crop it to where you fly, or coarsen it, with gdalwarp."
        )
    if "ellipsoidal height" in tiff.crs.to_wkt(version="WKT2_2019").lower():
        raise InputError(
            "its heights are above the ellipsoid, and the autopilot's are above sea level. "
            "Convert it: gdalwarp -t_srs EPSG:4326+5773 IN OUT."
        )


def _heights_m(tiff: Any) -> Heights:
    heights_m = tiff.read(1, out_dtype="float32")
    heights_m[tiff.read_masks(1) == 0] = np.nan
    unit = METRES_PER_UNIT.get((tiff.units[0] or "").lower(), 1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        heights_m *= tiff.scales[0] * unit
        heights_m += tiff.offsets[0] * unit
    return _without_voids(heights_m)


def _without_voids(heights_m: Heights) -> Heights:
    heights_m[(heights_m < LOWEST_M) | (heights_m > HIGHEST_M)] = np.nan
    return heights_m


def _placed(tiff: Any, heights_m: Heights) -> Terrain:
    from rasterio.warp import transform, transform_bounds

    def placed(columns: Any, rows: Any) -> tuple[Any, Any]:
        a, b, c, d, e, f = tiff.transform[:6]
        return a * columns + b * rows + c, d * columns + e * rows + f

    xs, ys = placed(np.array([0, 1, 0, 1]) * tiff.width, np.array([0, 0, 1, 1]) * tiff.height)
    bounds = xs.min(), ys.min(), xs.max(), ys.max()
    west, south, east, north = transform_bounds(tiff.crs, "EPSG:4326", *bounds)
    if not (-90.1 < south < north < 90.1 and math.isfinite(west + east)):
        raise InputError("its projection does not place it on the Earth. Export it again.")
    east += 360 if east <= west else 0  # Across the date line.
    knots = int(np.clip(max(north - south, east - west) / KNOT_SPACING_DEG, 8, 256))
    lons, lats = np.meshgrid(np.linspace(west, east, knots), np.linspace(south, north, knots))
    xs, ys = map(np.array, transform("EPSG:4326", tiff.crs, lons.ravel(), lats.ravel()))
    a, b, c, d, e, f = (~tiff.transform)[:6]
    # GDAL counts from a cell's corner, and has already shifted a pixel-is-point file to match.
    columns, rows = a * xs + b * ys + c - 0.5, d * xs + e * ys + f - 0.5
    across_m = np.linalg.norm(Origin(south, west, 0).ned(north, min(east, west + 179), 0))
    return Terrain(
        heights_m,
        rows.reshape(knots, knots),
        columns.reshape(knots, knots),
        south,
        west,
        north - south,
        east - west,
        float(across_m) / math.hypot(*tiff.shape),
    )
