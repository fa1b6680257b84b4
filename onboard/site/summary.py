"""A site in words and plain numbers, for the terminal, JSON and the report."""

from typing import Any

import numpy as np

from onboard.geometry.geodesy import Origin
from onboard.site.company import find_company
from onboard.site.layout import ENTERED, LEFT, Zone, fit_ground
from onboard.site.model import Site
from onboard.site.rarity import UNUSUAL
from onboard.site.states import LOG_SIZE, LOG_SPEED, PLACE_X, PLACE_Y
from onboard.site.tracks import Floats, Ints

LISTED_ODDITIES = 12
COMPASS = ("east", "south-east", "south", "south-west", "west", "north-west", "north", "north-east")
SIDES = ("right", "bottom right", "bottom", "bottom left", "left", "top left", "top", "top right")


def summarise(site: Site) -> dict[str, Any]:
    """Places are in the site's units: pixels, or metres east and south of its origin."""
    units, scale = site.norms.units, site.norms.scale
    ground = None if units.origin_deg else fit_ground(site.sample, scale)

    def zone(zone: Zone) -> dict[str, Any]:
        found = {"centre": _plain(zone.centre), "outline": _plain(zone.outline)}
        if units.origin_deg:
            east_m, south_m = zone.centre
            place = Origin(*units.origin_deg, 0.0).geodetic(np.array([-south_m, east_m, 0]))
            found |= {"lat": round(place[0], 7), "lon": round(place[1], 7)}
        if ground:
            found["least_distance"] = _plain(ground.distance(zone.outline).min())
        return found | {"tracks": zone.tracks}

    return {
        "tracks": len(site.ledger.ids),
        "flagged": int(np.count_nonzero(site.ledger.unusual >= UNUSUAL)),
        "length_unit": "m" if units.origin_deg else "px",
        "time_unit": "s" if units.origin_deg or units.fps else "frame",
        "origin": units.origin_deg,
        "classes": [_describe(site, number + 1) for number in range(len(site.classes.routes))],
        "tree": site.classes.tree,
        "horizon": ground and ground.horizon.tolist(),
        "entries": [zone(found) for found in site.layout.doorways(ENTERED, scale)],
        "exits": [zone(found) for found in site.layout.doorways(LEFT, scale)],
        "occluders": [zone(found) for found in site.layout.occluders(scale)],
        "most_unusual": _oddities(site),
    }


def path_of(site: Site, track: int) -> Floats:
    """Of a track in the sample."""
    return site.sample[track][:, PLACE_X : PLACE_Y + 1] * site.norms.scale.step


def members_of(site: Site, number: int) -> Ints:
    """The sample's tracks in a class."""
    return np.flatnonzero(site.ledger.classes[site.sampled] == number)


def _describe(site: Site, number: int) -> dict[str, Any]:
    count, members = np.count_nonzero(site.ledger.classes == number), members_of(site, number)
    if not len(members):
        return {"class": number, "tracks": 0, "route": "unused", "speed": 0, "size": 0, "path": []}
    states = site.sample.take(members)
    members = members[states.lengths >= 0.8 * np.percentile(states.lengths, 80, method="lower")]
    marks = np.array([site.sample[m][[0, len(site.sample[m]) // 2, -1]] for m in members[:200]])
    marks = marks[:, :, PLACE_X : PLACE_Y + 1]
    path = path_of(site, members[np.abs(marks - np.median(marks, axis=0)).sum((1, 2)).argmin()])
    speed, size = np.exp(np.median(states.rows[:, [LOG_SPEED, LOG_SIZE]], axis=0))
    return {
        "class": number,
        "tracks": int(count),
        "route": f"{_region(site, path[0])} to {_region(site, path[-1])}",
        "speed": _plain(speed),
        "size": _plain(size),
        "path": _plain(path),
    }


def _region(site: Site, point: Floats) -> str:
    places = site.norms.book.means[:, PLACE_X : PLACE_Y + 1] * site.norms.scale.step
    low, high = places.min(axis=0), places.max(axis=0)
    x, y = (2 * point - low - high) / np.maximum(high - low, 0.3 * (high - low).max() + 1e-9)
    if max(abs(x), abs(y)) < 0.4:
        return "middle"
    names = COMPASS if site.norms.units.origin_deg else SIDES
    return names[round(np.arctan2(y, x) / (np.pi / 4)) % 8]


def _oddities(site: Site) -> list[dict[str, Any]]:
    tracks = np.argsort(-site.ledger.unusual[site.sampled], kind="stable")[:LISTED_ODDITIES]
    states = site.sample.take(tracks)
    scores, reasons = site.norms.judge(states, find_company(site.norms.book, states))
    return [
        {
            "source": site.sources[site.ledger.sources[line]].name,
            "id": int(site.ledger.ids[line]),
            "time": _plain(site.ledger.times[line]),
            "unusual": _plain(score),
            "reason": reason,
            "path": _plain(path_of(site, track)),
        }
        for track, line, score, reason in zip(
            tracks, site.sampled[tracks], scores, reasons, strict=True
        )
    ]


def _plain(values: Any) -> Any:
    return np.round(np.asarray(values, float), 2).tolist()
