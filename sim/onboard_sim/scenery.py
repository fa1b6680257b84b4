"""Trees and buildings: where they stand, the cards that draw them, and their shadows."""

from dataclasses import dataclass
from math import atan2, cos, pi, radians, sin
from typing import Any, NamedTuple

import numpy as np

from onboard.geometry.frames import Floats, Vec3, vec3
from onboard_sim import textures
from onboard_sim.ground import TrueGround
from onboard_sim.render import cards
from onboard_sim.render.meshes import shadow_of
from onboard_sim.routes import Route, beside
from onboard_sim.scenario import Scenario

PLOT_M = 100.0  # Scenery is scattered a hectare at a time.
VERGE_M = 1.5  # Between a way and the nearest leaf.
WAYSIDE_M = 60.0  # The trees of a strip this wide are added along the subject's way.
COVER_RADIUS_M, COVER_HEIGHT_M = 2.6, 4.4
SWAY_M = 0.05
LEAVES_BGR = np.array([(0.36, 0.66, 0.46), (0.3, 0.56, 0.35), (0.34, 0.7, 0.6), (0.36, 0.52, 0.3)])
WALLS_BGR = np.array([(0.9, 0.96, 1.0), (0.66, 0.85, 0.97), (0.5, 0.58, 0.8), (0.85, 0.85, 0.85)])
ROOFS_BGR = np.array([(0.33, 0.45, 0.8), (0.48, 0.45, 0.44), (0.33, 0.41, 0.58)])


class Way(NamedTuple):
    """Kept clear of scenery, and paved if it has a width."""

    line: Floats  # North, east and heading, every metre.
    width_m: float


@dataclass(frozen=True, eq=False)
class Scenery:
    sun: Vec3  # A unit vector towards it.
    ways: list[Way]
    cards: Floats
    leaf_shadows: Floats  # North, east and the radius of the foliage that casts each.
    house_shadows: Floats  # (houses, points, 2); each shadow is the hull of its points.


def plant(
    scenario: Scenario, route: Route, ways: list[Way], ground: TrueGround, rng: np.random.Generator
) -> Scenery:
    from scipy.spatial import KDTree

    azimuth_rad, up_rad = rng.uniform(-pi, pi), radians(rng.uniform(40, 60))
    sun = vec3(cos(azimuth_rad) * cos(up_rad), sin(azimuth_rad) * cos(up_rad), -sin(up_rad))
    steps = np.arange(-4, 5)
    around = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    visited = np.unique(np.round(route.places_m / PLOT_M), axis=0)
    plots_m = PLOT_M * np.unique((visited[:, None] + around).reshape(-1, 2), axis=0)
    edges_m = [beside(way.line, side * way.width_m / 2) for way in ways for side in (-1, 1)]
    # The operator starts with a clear view of the subject.
    clear = KDTree(np.vstack([*edges_m, np.linspace((0, 0), route.places_m[0], 30)]))

    def with_room(places_m: Floats, room_m: float) -> Floats:
        return places_m[clear.query(places_m, distance_upper_bound=room_m)[0] >= room_m]

    def scatter(per_plot: float, room_m: float, group: int = 1) -> Floats:
        count = round(per_plot * len(plots_m) / group)
        places_m = rng.choice(plots_m, count) + rng.uniform(-0.5, 0.5, (count, 2)) * PLOT_M
        places_m = np.repeat(places_m, group, axis=0) + rng.normal(0, 7, (count * group, 2))
        return with_room(places_m, room_m)

    def on_ground(places_m: Floats) -> Floats:
        return np.column_stack([places_m, ground.downs_m(*places_m.T)])

    sites_m = scatter(scenario.buildings_per_hectare, 11)
    sites_m = np.delete(sites_m, KDTree(sites_m).query_pairs(19, output_type="ndarray")[:, 1], 0)
    houses = [_house(site, sun, rng) for site in on_ground(sites_m)]
    density = scenario.trees_per_hectare
    trunks_m = np.vstack([scatter(density / 2, 4 + VERGE_M, group) for group in (1, 5)])
    # More stand beside the subject's way, and their shadows fall across it.
    line = ways[0].line[rng.uniform(size=len(ways[0].line)) < density * WAYSIDE_M / PLOT_M**2]
    aside_m = rng.choice((-1, 1), len(line)) * (
        ways[0].width_m / 2 + rng.uniform(5.5, 22, len(line))
    )
    trunks_m = np.vstack([trunks_m, with_room(beside(line, aside_m), 4 + VERGE_M)])
    trunks_m = trunks_m[KDTree(sites_m).query(trunks_m)[0] > 12]
    bushes_m = scatter(density, 1 + VERGE_M)
    bushes_m = bushes_m[KDTree(sites_m).query(bushes_m)[0] > 10]
    radii_m = rng.uniform(2, 4, len(trunks_m))
    heights_m = radii_m * rng.uniform(1.15, 1.9, len(radii_m))
    if scenario.hidden_at_s is not None:
        cover_m = _cover(scenario, scenario.hidden_at_s, route)
        trunks_m = np.vstack([trunks_m, cover_m])
        radii_m = np.append(radii_m, [COVER_RADIUS_M] * len(cover_m))
        heights_m = np.append(heights_m, [COVER_HEIGHT_M] * len(cover_m))
    sizes_m = rng.uniform(0.5, 1.2, len(bushes_m))
    leaves = np.vstack(
        [
            _crowns(on_ground(trunks_m), heights_m, radii_m, 7, sun, rng),
            _crowns(on_ground(bushes_m), sizes_m / 2, sizes_m, 1, sun, rng),
        ]
    )

    outlines = np.reshape([outline for _, outline in houses], (-1, 3))
    return Scenery(
        sun,
        ways,
        np.vstack([leaves, _trunks(on_ground(trunks_m), heights_m), *(h[0] for h in houses)]),
        np.column_stack(
            [shadow_of(leaves[:, :3].copy(), sun, ground.planes)[:, :2], leaves[:, cards.RADIUS]]
        ),
        shadow_of(outlines, sun, ground.planes)[:, :2].reshape(-1, 10, 2),
    )


def _cover(scenario: Scenario, hidden_at_s: float, route: Route) -> Floats:
    """Trees on the left of the route, whose crowns hide the subject from a trailing aircraft."""
    first, last = route.at(hidden_at_s), route.at(hidden_at_s + scenario.hidden_for_s)
    dip_rad = atan2(scenario.height_m, scenario.standoff_m)
    hides_m = 0.68 * COVER_RADIUS_M / sin(dip_rad)  # Either way from the line through its middle.
    spare_m = max((last.travelled_m - first.travelled_m) / 2 - hides_m, 0)
    middle_m = (first.travelled_m + last.travelled_m) / 2 - (COVER_HEIGHT_M - 1) / np.tan(dip_rad)
    along_m = middle_m + np.linspace(-spare_m, spare_m, 2 + int(spare_m / 1.5))
    line = np.column_stack([np.interp(along_m, route.steps[:, 4], c) for c in route.steps.T[:3]])
    return beside(line, -0.6)


def _crowns(
    feet_ned_m: Floats,
    heights_m: Floats,
    radii_m: Floats,
    clumps: int,
    sun: Vec3,
    rng: np.random.Generator,
) -> Floats:
    """Each is a clump of leaves in a spiral of smaller ones, lighter on the sun's side."""
    count, order = len(feet_ned_m), np.arange(clumps)
    angles_rad = 2.4 * order + rng.uniform(0, 2 * pi, (count, 1))
    ups = np.broadcast_to(1.1 - 1.45 * order / clumps, angles_rad.shape)
    level = np.sqrt(np.maximum(1 - ups**2, 0))
    out = np.stack([level * np.cos(angles_rad), level * np.sin(angles_rad), -ups], axis=-1)
    out[:, 0] = 0
    sizes = rng.uniform(0.48, 0.64, (count, clumps))
    sizes[:, 0] = 0.85
    crowns = np.zeros((count, clumps, cards.COLUMNS))
    crowns[..., :3] = feet_ned_m[:, None] + (1.08 - sizes[..., None]) * out * radii_m[:, None, None]
    crowns[..., 2] -= heights_m[:, None]
    tints = rng.choice(LEAVES_BGR, count) * rng.uniform(0.85, 1.1, (count, 3)) ** 0.6
    crowns[..., cards.TINT : cards.TINT + 3] = tints[:, None] * (0.85 + 0.3 * out @ sun)[..., None]
    crowns[..., cards.TEXTURE] = rng.choice(textures.FOLIAGE, (count, clumps))
    crowns[..., cards.RADIUS] = sizes * radii_m[:, None]
    crowns[..., cards.SWAY] = SWAY_M * heights_m[:, None] / 6
    return crowns.reshape(-1, cards.COLUMNS)


def _trunks(feet_ned_m: Floats, heights_m: Floats) -> Floats:
    trunks = np.zeros((len(feet_ned_m), 3, cards.COLUMNS))
    for side in range(3):
        c, s = cos(2 * pi * side / 3), sin(2 * pi * side / 3)
        trunks[:, side, :3] = feet_ned_m + vec3(0.12 * c, 0.12 * s, 0)
        trunks[:, side, cards.RIGHT : cards.RIGHT + 2] = 0.21 * s, -0.21 * c
        trunks[:, side, cards.TINT : cards.TINT + 3] = vec3(0.24, 0.3, 0.37) * (1 - side / 6)
    trunks[..., 2] -= 0.4 * heights_m[:, None]
    trunks[..., cards.DOWN + 2] = 0.4 * heights_m[:, None]
    trunks[..., cards.TEXTURE] = textures.PLAIN
    return trunks.reshape(-1, cards.COLUMNS)


def _house(site_ned_m: Vec3, sun: Vec3, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Its cards, and the corners of its walls and ridge."""
    bay_m, up = 3.0, vec3(0, 0, -1)
    long, wide, storeys = rng.integers(3, 6), rng.integers(2, 4), rng.integers(1, 4)
    turn_rad, wall, roof = rng.uniform(-pi, pi), rng.choice(WALLS_BGR), rng.choice(ROOFS_BGR)
    along, across = vec3(cos(turn_rad), sin(turn_rad), 0), vec3(-sin(turn_rad), cos(turn_rad), 0)
    half_long, half_wide = along * long * bay_m / 2, across * wide * bay_m / 2
    eaves, rise = site_ned_m + up * storeys * bay_m, up * wide * bay_m * 0.32
    sheets: list[Floats] = []

    def sheet(
        middle: Vec3, right: Vec3, down: Vec3, out: Vec3, pieces: tuple[Any, Any], texture: int
    ) -> None:
        colour = roof if texture == textures.ROOF else wall
        tint = colour * (0.6 + 0.4 * max(float(out @ sun / np.sqrt(out @ out)), 0))
        card = np.concatenate([middle, right / pieces[0], down / pieces[1], tint, (texture, 0, 0)])
        s, t = (2 * np.indices(pieces).reshape(2, -1, 1) + 1) - np.reshape(pieces, (2, 1, 1))
        sheets.append(np.tile(card, (len(s), 1)))
        sheets[-1][:, :3] += s * card[3:6] + t * card[6:9]

    middle, down = (site_ned_m + eaves) / 2, (site_ned_m - eaves) / 2
    for side in (-1, 1):
        end, flank = side * half_long, side * half_wide
        sheet(middle + flank, end, down, flank, (long, storeys), textures.WALL)
        sheet(middle + end, -flank, down, end, (wide, storeys), textures.WALL)
        sheet(eaves + end + rise / 2, -flank, -rise / 2, end, (1, 1), textures.GABLE)
        fall, out = 0.55 * (flank - rise), 0.64 * flank + up * wide * bay_m / 2
        sheet(eaves + rise + fall, 1.06 * end, fall, out, (long, 2), textures.ROOF)
    corners = [a * half_long + b * half_wide for a in (-1, 1) for b in (-1, 1)]
    outline = [level + corner for level in (site_ned_m, eaves) for corner in corners]
    return np.vstack(sheets), np.array(
        [*outline, eaves + rise + half_long, eaves + rise - half_long]
    )
