"""Finds a known shape among cluttered point tracks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from onboard.errors import InputError
from onboard.shape.groups import MIN_TRACKS, Body, find_bodies, neighbourly_samples, spread_px2
from onboard.shape.placement import Placement, place
from onboard.shape.score import fit_motion, hull_score, outline, project
from onboard.shape.support import Supports, find_supports, guided_samples
from onboard.shape.surface import Surface
from onboard.shape.types import Flags, Floats, Ints

MIN_FRAMES = 4
SEARCHED_TRACKS = 900  # More are assigned once the body is found.
SUPPORT_FRAMES, GROUPING_FRAMES = 8, 20
SUPPORT_SHARE = 0.15
SAMPLES = 600
MAX_BODIES = 6
MIN_RELIEF = 0.002
CLEAR_RELIEF = 0.008
CORE_REACH = 4.2
MIN_SCORE = 0.2
MIN_DENSE_SCORE = 0.55  # Dense corners reach a body's outline; a file's tracks may not.
NEAR_SURFACE = 0.08  # Of the model's diagonal.

Sampler = Callable[[Supports, int, np.random.Generator], Ints]


@dataclass(frozen=True, slots=True)
class Found:
    tracks: Ints
    score: float  # The hull score, averaged over the frames.
    motions: Floats  # [frame, 2, 4]: pixels from the mesh's own coordinates; NaN where unknown.


def find_shape(
    xy: Floats,
    surface: Surface,
    picture_px: tuple[int, int] | None = None,
    sampler: Sampler = guided_samples,
) -> Found:
    """`picture_px` is for a video's own dense corners. A body must then be wholly in view."""
    rng = np.random.default_rng(0)
    frames, whole = _window(np.isfinite(xy.sum(axis=2)))
    whole = np.sort(rng.permutation(whole)[:SEARCHED_TRACKS])
    complete = thinned(xy[frames][:, whole], GROUPING_FRAMES)
    if not np.ptp(complete, axis=0).any():
        raise InputError("The tracks do not move. Give frames in which the object moves and turns.")
    tracks = as_rows(complete)
    supports = find_supports(
        as_rows(thinned(complete, SUPPORT_FRAMES)), max(4, round(SUPPORT_SHARE * len(whole)))
    )
    samples = sampler(supports, SAMPLES, rng)
    bodies = find_bodies(tracks, np.vstack([samples, neighbourly_samples(tracks, rng)]))
    if picture_px is not None:
        bodies = [body for body in bodies if _within(complete[:, body.members], picture_px)]
    if not bodies:
        raise InputError(
            f"No {MIN_TRACKS} tracks move as one rigid body in full view. Give more tracks on the "
            "object; in a video, choose it with --start and --box."
        )

    def placed(members: Ints) -> tuple[Ints, Placement]:
        own = np.searchsorted(members, samples[np.isin(samples, members).all(axis=1)])
        return members, place(complete[:, members], own, surface, rng)

    solid = [body for body in bodies if _is_solid(body, tracks)][:MAX_BODIES]
    if not solid:
        raise InputError(
            "The motion shows no depth: nothing turns, so no pose can be told. "
            "Give frames in which the object turns or the camera moves round it."
        )
    body, (core, placement) = max(
        ((body, placed(_core(body, tracks))) for body in solid),
        key=lambda tried: tried[1][1].quality * _plausibility(tried[0], bodies, complete),
    )
    if len(core) < len(body.members):  # What looked like strays may be all that shows the depth.
        core, placement = max((core, placement), placed(body.members), key=lambda p: p[1].quality)
    points = np.full((xy.shape[1], 3), np.nan)
    points[whole[core]] = placement.points
    rough = whole[np.setdiff1d(body.members, core)]
    places, _ = _triangulate(xy[:, rough], _motions(xy, points))
    near = _distances(places, surface) < 2 * NEAR_SURFACE
    points[rough[near]] = places[near]
    _extend(xy, points, np.setdiff1d(np.arange(len(points)), whole), surface, body.noise_px)
    return _finish(xy, points, surface, MIN_SCORE if picture_px is None else MIN_DENSE_SCORE)


def thinned(xy: Floats, frames: int) -> Floats:
    return xy[np.linspace(0, len(xy) - 1, min(frames, len(xy))).round().astype(int)]


def as_rows(xy: Floats) -> Floats:
    return xy.transpose(1, 0, 2).reshape(xy.shape[1], -1)


def _window(seen: Flags) -> tuple[slice, Ints]:
    """The stretch of frames with the most evidence in whole tracks, and those tracks."""
    frames = len(seen)
    misses = np.vstack([np.zeros(seen.shape[1], int), np.cumsum(~seen, axis=0)])
    marks = np.unique(np.linspace(0, frames, 25).astype(int))
    best, most = (slice(0), np.zeros(0, int)), 0.0
    for start in marks:
        for end in marks[marks >= start + MIN_FRAMES]:
            whole = np.flatnonzero(misses[end] == misses[start])
            # Tracks on the object end as it turns, and those of the clutter may not.
            worth = (end - start) ** 0.75 * len(whole) * (len(whole) >= MIN_TRACKS)
            if worth > most:
                best, most = (slice(start, end), whole), worth
    if not most:
        raise InputError(
            f"Too few tracks: at least {MIN_TRACKS} must last the same {MIN_FRAMES} frames. "
            "Give more, or longer ones."
        )
    return best


def _within(xy: Floats, picture_px: tuple[int, int]) -> bool:
    margins = np.minimum(xy, np.array(picture_px) - xy).min(axis=(0, 2))
    return bool(np.count_nonzero(margins < 0.02 * max(picture_px)) < 3)


def _core(body: Body, tracks: Floats) -> Ints:
    """Without the strays, since one far out in depth would bend the whole structure."""
    for _ in range(2):
        members = body.pieces(tracks)[0]
        off, reach = body.misfit(tracks[members])
        members = members[(off < body.gate) & (reach < CORE_REACH)]
        if len(members) < MIN_TRACKS:
            break
        body = Body.through(tracks, members, 0.0)
    return body.members


def _relief(body: Body) -> float:
    """How much of its motion only depth explains, as a share of its radius."""
    return body.spreads[2] / np.sqrt(len(body.mean)) / body.radius_px


def _is_solid(body: Body, tracks: Floats) -> bool:
    """Whether the third dimension of its motion is depth, and neither noise nor trackers' drift."""
    count, size = len(body.members), len(body.mean)
    noise_px = 1.4 * body.noise_px * (1 + np.sqrt(size / count))
    if body.spreads[2] < noise_px or _relief(body) < MIN_RELIEF:
        return False
    core = tracks[_core(body, tracks)]
    # Drift fills a fourth dimension as much as the third, and differs between neighbours.
    along, sizes, _ = np.linalg.svd(core - core.mean(axis=0), full_matrices=False)
    places, depths = along[:, :2] * sizes[:2], along[:, 2]
    neighbours = KDTree(places).query(places, 4)[1][:, 1:]
    return bool(sizes[2] > 2 * sizes[3] or depths @ depths[neighbours].mean(axis=1) > 0.25)


def _plausibility(body: Body, bodies: list[Body], xy: Floats) -> float:
    """Few tracks fit any shape, and so does scenery: it is wide, and its depth barely shows."""
    count, area = len(body.members), spread_px2(xy[:, body.members])
    widest = max(spread_px2(xy[:, other.members]) for other in bodies)
    scenery = area == widest and area > 0.3 * spread_px2(xy)
    return count / (count + 16) * min(1, _relief(body) / CLEAR_RELIEF) * (0.6 if scenery else 1)


def _motions(xy: Floats, points: Floats) -> Floats:
    motions = np.full((len(xy), 2, 4), np.nan)
    for frame, usable in enumerate(np.isfinite(xy[..., 0] + xy[..., 1] + points[:, 0])):
        if usable.sum() >= MIN_TRACKS - 2:
            motions[frame] = fit_motion(points[usable], xy[None, frame, usable])[0]
    return motions


def _triangulate(xy: Floats, motions: Floats) -> tuple[Floats, Floats]:
    """Each track's place in the model, and its residual in pixels: infinite if it is too short."""
    seen = np.isfinite(xy).all(axis=2) & np.isfinite(motions[:, :1, 0])
    offsets = np.nan_to_num(xy - motions[:, None, :, 3]) * seen[..., None]
    turns = np.nan_to_num(motions[..., :3])
    normal = np.einsum("fp,fij->pij", seen, np.swapaxes(turns, 1, 2) @ turns)
    normal += 1e-9 * np.abs(turns).max() ** 2 * np.eye(3)
    places = np.linalg.solve(normal, np.einsum("fai,fpa->pi", turns, offsets)[..., None])[..., 0]
    misses = (places @ np.swapaxes(turns, 1, 2) - offsets) * seen[..., None]
    counts = seen.sum(axis=0)
    residuals = np.sqrt((misses**2).sum(axis=(0, 2)) / np.maximum(2 * counts - 3, 1))
    return places, np.where(counts >= MIN_FRAMES, residuals, np.inf)


def _distances(places: Floats, surface: Surface) -> Floats:
    return np.linalg.norm(places - surface.points[surface.nearest(places)], axis=1)


def _extend(xy: Floats, points: Floats, left: Ints, surface: Surface, noise_px: float) -> None:
    """Add those `left` that move with the model, near its surface. They carry it to more frames."""
    while len(left):
        motions = _motions(xy, points)
        places, residuals = _triangulate(xy[:, left], motions)
        usual_px = float(np.median(_triangulate(xy[:, np.isfinite(points[:, 0])], motions)[1]))
        fits = residuals < 2.5 * max(noise_px, usual_px)
        fits &= _distances(places, surface) < NEAR_SURFACE
        if not fits.any():
            return
        points[left[fits]], left = places[fits], left[~fits]


def _finish(xy: Floats, points: Floats, surface: Surface, least_score: float) -> Found:
    tracks = np.flatnonzero(np.isfinite(points[:, 0]))
    motions = _motions(xy, points)
    scores = [
        hull_score(project(motion, surface.corners), outline(seen[np.isfinite(seen).all(axis=1)]))
        for motion, seen in zip(motions, xy[:, tracks], strict=True)
        if np.isfinite(motion).all()
    ]
    if np.mean(scores) < least_score:
        raise InputError(
            "No moving body has the model's outline. Check the model; in a video, choose the "
            "object with --start and --box."
        )
    motions[..., :3] /= surface.diagonal
    motions[..., 3] -= motions[..., :3] @ surface.middle
    return Found(tracks, float(np.mean(scores)), motions)
