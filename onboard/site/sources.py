"""Reads tracks from MOTChallenge files, in pixels, and from flights, in ground metres."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from onboard.errors import InputError
from onboard.files.arrays import read_masks
from onboard.files.mot import read_mot
from onboard.geometry.geodesy import metres_per_degree
from onboard.site.model import Units
from onboard.site.tracks import SILHOUETTE_COLUMNS, Floats, Recording

# Gives rows of id, time, latitude, longitude and size, and the Unix time of time 0.
FlightReader = Callable[[Path], tuple[Floats, float | None]]
MAX_AWAY_M = 20_000


def from_mot(name: str, rows: Floats, fps: float | None, masks: Path | None = None) -> Recording:
    """A thing's place is the middle of its box's bottom edge, where it meets the ground."""
    frames, ids, x, y, w, h = rows.T[:6]
    if len(rows) and (ids == -1).all():
        raise InputError(
            f"{name} has detections but no ids. Give tracks, as `onboard detect` makes."
        )
    columns = [(frames - 1) / (fps or 1), x + w / 2, y + h, np.sqrt(w * h)]
    if masks:
        columns += list(_silhouettes(masks, rows).T)
    known = ids != -1
    return Recording.of_rows(name, ids[known].astype(np.int64), np.column_stack(columns)[known])


def _silhouettes(path: Path, rows: Floats) -> Floats:
    """Elongation upright and aslant, by second moments, and how much of the box is filled."""
    looks = np.zeros((len(rows), SILHOUETTE_COLUMNS))
    order = np.argsort(rows[:, 0])
    frames, number = rows[order, 0], 0
    for number, mask in enumerate(read_masks(path), 1):
        for row in order[slice(*np.searchsorted(frames, [number, number + 1]))]:
            x, y, w, h = rows[row, 2:6]
            left, top, right, bottom = (max(0, round(edge)) for edge in (x, y, x + w, y + h))
            inside = (mask[top:bottom, left:right] == 255).astype(np.uint8)
            if inside.sum() > 2:
                m = cv2.moments(inside)
                spread = m["mu20"] + m["mu02"]
                looks[row] = (m["mu20"] - m["mu02"]) / spread, 2 * m["mu11"] / spread, inside.mean()
    if len(frames) and frames[-1] > number:
        raise InputError(
            f"{path} has {number} frames, but its tracks reach frame {frames[-1]:.0f}. "
            "Give the masks of the same video."
        )
    return looks


def ground_xy(origin_deg: tuple[float, float], lat_deg: Floats, lon_deg: Floats) -> Floats:
    """Metres east and south."""
    per_lat, per_lon = metres_per_degree(origin_deg[0], 0.0)
    east_deg = (lon_deg - origin_deg[1] + 180) % 360 - 180
    return np.column_stack([east_deg * per_lon, (origin_deg[0] - lat_deg) * per_lat])


def read_recordings(
    paths: Sequence[Path],
    masks: Sequence[Path],
    fps: float | None,
    known: Units | None,
    read_flight: FlightReader,
) -> tuple[list[Recording], Units]:
    """Files of one kind, in the units of the site that they are for if that is `known`."""
    flights = [_is_flight(path) for path in paths]
    in_metres = known.origin_deg is not None if known else flights[0]
    for path, is_flight in zip(paths, flights, strict=True):
        if is_flight != in_metres:
            kinds = ("pixels", "ground metres")
            raise InputError(
                f"{path} is in {kinds[is_flight]}, but the site is in {kinds[in_metres]}. "
                "A site takes flights or MOTChallenge files, not both."
            )
    if masks and (in_metres or len(masks) != len(paths)):
        raise InputError("Give --masks once for each MOTChallenge file, in the same order.")
    if in_metres:
        return _read_flights(paths, known, read_flight)
    if fps is not None and not 0.01 <= fps <= 10_000:
        raise InputError(f"--fps is {fps}. Give the video's frames a second, such as 25.")
    if known and fps and not known.fps:
        raise InputError("The site counts time in frames. Drop --fps, or learn it again with one.")
    units = known or Units(None, fps)
    return [
        from_mot(path.name, read_mot(path), fps or units.fps, masks[index] if masks else None)
        for index, path in enumerate(paths)
    ], units


def _read_flights(
    paths: Sequence[Path], known: Units | None, read_flight: FlightReader
) -> tuple[list[Recording], Units]:
    origin_deg, recordings = known.origin_deg if known else None, []
    for path in paths:
        rows, began_unix_s = read_flight(path)
        if len(rows):
            origin_deg = origin_deg or (float(rows[0, 2]), float(rows[0, 3]))
            rows[:, 2:4] = ground_xy(origin_deg, rows[:, 2], rows[:, 3])
            if (away_m := np.hypot(rows[:, 2], rows[:, 3]).min()) > MAX_AWAY_M:
                raise InputError(f"{path} is {away_m / 1000:.0f} km from the site. Leave it out.")
        ids = rows[:, 0].astype(np.int64)
        recordings.append(Recording.of_rows(path.name, ids, rows[:, 1:], began_unix_s))
    return recordings, Units(origin_deg, None)


def _is_flight(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"\x89MCAP"
