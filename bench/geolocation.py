"""Geolocation on real photos, the lens from a real checkerboard, and self-calibration in flight."""

import csv
import json
from math import hypot, inf
from pathlib import Path

import numpy as np

from onboard.files.terrain import load_terrain
from onboard.geometry.frames import Floats
from onboard.geometry.geodesy import Origin
from onboard.geometry.lens import Lens
from onboard.geometry.photo import Photo, locate
from onboard.geometry.sight import Refusal

ANGLES = ("yaw_deg", "pitch_deg", "roll_deg")


def photo_errors(data: Path, name: str, *, terrain: bool = False) -> tuple[Floats, Floats]:
    """Each marked point's horizontal error and its radius. A refusal is an infinite error."""
    folder, camera = data / "files/geolocation" / name, _facts(data, name)["camera"]
    *pinhole, distortion = camera.values()
    lens = Lens(*pinhole, tuple(distortion))
    surface = load_terrain(folder / "dsm.tif") if terrain else None
    results = []
    for mark in _marks(folder):
        position = Origin(mark["cam_lat"], mark["cam_lon"], mark["cam_alt_m"])
        photo = Photo(lens, position, tuple(mark[key] for key in ANGLES))
        place = locate(photo, (mark["u"], mark["v"], 0, 0), surface or mark["height_m"])
        if isinstance(place, Refusal):
            results.append((inf, 0.0))
        else:
            miss_m = Origin(mark["lat"], mark["lon"], 0).ned(place.lat, place.lon, 0)
            results.append((hypot(*miss_m), place.error_m))
    errors_m, radii_m = np.array(results).T
    return errors_m, radii_m


def _facts(data: Path, name: str) -> dict:
    return json.loads((data / "files/expected.json").read_text())["files"][f"geolocation/{name}/"]


def _marks(folder: Path) -> list[dict[str, float]]:
    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    if (folder / "matched.csv").exists():
        marks = [
            row
            | {"cam_alt_m": row["cam_height_ellipsoid_m"], "height_m": row["height_ellipsoid_m"]}
            for row in rows("matched.csv")
        ]
    else:
        poses = {
            row["image"]: row
            | {"cam_lat": row["lat"], "cam_lon": row["lon"], "cam_alt_m": row["abs_alt_m"]}
            for row in rows("poses.csv")
        }
        marks = [poses[row["image"]] | row for row in rows("points.csv")]
    keys = ("cam_lat", "cam_lon", "cam_alt_m", *ANGLES, "u", "v", "lat", "lon", "height_m")
    return [{key: float(mark[key]) for key in keys} for mark in marks]
