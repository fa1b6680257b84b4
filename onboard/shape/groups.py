"""Grows samples of four tracks into groups that move as one body."""

from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from onboard.shape.score import outline
from onboard.shape.types import Flags, Floats, Ints

MIN_TRACKS = 8
NEIGHBOURS = 9
LEAST_NOISE_PX = 0.1
GATES = (
    1.6,
    3.0,
)  # Times a group's median residual: where all its tracks are as good, and where not.
REACH = 4.5  # Deviations of the group's own spread: a body has no gap as wide as this.
LEAST_STRAIN, MAX_STRAIN = 0.001, 0.03  # What perspective adds, as a share of a group's radius.
MAX_NOISE = 0.005  # Of the whole scene's radius.
STRAGGLER_REACH = 6.0
GAP = 1.3  # Likewise in deviations, between two bodies that happen to share a flat.
GAP_SPACINGS = 4.5  # Sparse tracks leave wider gaps by chance.
MAX_GROWN = 60


@dataclass(frozen=True, slots=True)
class Body:
    """The tracks of a rigid body under an affine camera fill a three-dimensional flat."""

    members: Ints
    mean: Floats
    basis: Floats  # [3, coordinate]
    spreads: Floats  # Along the basis, heedless of a few strays.
    noise_px: float
    gate: float

    @staticmethod
    def through(tracks: Floats, members: Ints, least_noise_px: float) -> "Body":
        count, size = len(members), tracks.shape[1]
        mean = tracks[members].mean(axis=0)
        centred = tracks[members] - mean
        basis = np.linalg.eigh(centred.T @ centred)[1][:, :-4:-1].T
        along = centred @ basis.T
        spreads = np.minimum(along.std(axis=0), np.ptp(np.percentile(along, [12, 88], 0), 0) / 2)
        residuals = np.linalg.norm(centred - along @ basis, axis=1) + 1e-9
        low, median = np.percentile(residuals, [15, 50])
        noise_px = float(median / np.sqrt((size - 3) * max(count - 4, 1) / count))
        gate = float(np.clip((median / low) ** 3, *GATES))
        body = Body(members, mean, basis, spreads, noise_px, gate)
        return replace(body, noise_px=max(noise_px, least_noise_px, LEAST_STRAIN * body.radius_px))

    @property
    def radius_px(self) -> float:
        return float(np.linalg.norm(self.spreads) / np.sqrt(len(self.mean) / 2))

    def places(self, tracks: Floats) -> Floats:
        """Within the flat, in deviations."""
        floor = self.noise_px * np.sqrt(len(self.mean))
        return (tracks - self.mean) @ self.basis.T / np.hypot(self.spreads, floor)

    def pieces(self, tracks: Floats) -> list[Ints]:
        """Its members, parted at every gap, the largest part first."""
        links = linkage(self.places(tracks[self.members]))
        labels = fcluster(links, max(GAP, GAP_SPACINGS * np.median(links[:, 2])), "distance")
        return sorted((self.members[labels == k] for k in np.unique(labels)), key=len)[::-1]

    def misfit(self, tracks: Floats) -> tuple[Floats, Floats]:
        """Each track's distance from the flat in noises, and along it in spreads."""
        centred = tracks - self.mean
        along = centred @ self.basis.T
        off = np.sqrt(
            np.abs((centred**2).sum(axis=1) - (along**2).sum(axis=1)) / (len(self.mean) - 3)
        )
        reach = np.linalg.norm(self.places(tracks), axis=1)
        return off / self.noise_px / np.sqrt(1 + reach**2 / len(self.members)), reach


def neighbourly_samples(tracks: Floats, rng: np.random.Generator) -> Ints:
    """Each track with three of those that move most like it, twice over."""
    xy = tracks.reshape(len(tracks), -1, 2)
    features = (xy - 0.85 * xy.mean(axis=1, keepdims=True)).reshape(len(tracks), -1)
    distances = (features**2).sum(axis=1) - 2 * features @ features.T
    np.fill_diagonal(distances, np.inf)
    near = np.tile(np.argsort(distances, axis=1)[:, : min(NEIGHBOURS, len(tracks) - 1)], (2, 1))
    return np.column_stack([np.arange(len(near)) % len(tracks), rng.permuted(near, axis=1)[:, :3]])


def find_bodies(tracks: Floats, samples: Ints) -> list[Body]:
    """Groups with no track in common, the largest first. `tracks` has a row for each."""
    seeds, tightness = _seeds(tracks, samples)
    noise_px = max(LEAST_NOISE_PX, float(np.percentile(tightness, 3)))
    grown: list[Body] = []
    tried = np.zeros(len(tracks), int)
    for seed, tight in zip(seeds[np.argsort(tightness)], np.sort(tightness), strict=True):
        if len(grown) == MAX_GROWN or tight > 20 * noise_px:
            break
        if np.median(tried[seed]) < 2:
            body = _grow(tracks, seed, np.ones(len(tracks), bool), noise_px)
            tried[seed] += 1
            if body:
                tried[body.members] += 1
                grown.append(body)
    bodies: list[Body] = []
    free = np.ones(len(tracks), bool)
    for candidate in sorted(grown, key=lambda body: -len(body.members) / body.noise_px**1.5):
        own = candidate.members[free[candidate.members]]
        if len(own) >= MIN_TRACKS and (body := _grow(tracks, own, free, noise_px)):
            pieces = [piece for piece in body.pieces(tracks) if len(piece) >= MIN_TRACKS]
            bodies += [Body.through(tracks, piece, noise_px) for piece in pieces]
            free[body.members] = False
    return _with_stragglers(tracks, _reunited(tracks, bodies, noise_px), noise_px)


def _reunited(tracks: Floats, bodies: list[Body], noise_px: float) -> list[Body]:
    """Perspective bends a near body's flat, which then comes out in pieces."""
    for first, second in combinations(bodies, 2):
        both = Body.through(tracks, np.union1d(first.members, second.members), noise_px)
        allowed_px = max(part.noise_px * part.gate / 1.3 for part in (first, second))
        places = both.places(tracks[first.members]), both.places(tracks[second.members])
        if both.noise_px < allowed_px and cdist(*places).min() < 0.75 * GAP:
            rest = [body for body in bodies if body is not first and body is not second]
            return _reunited(tracks, [*rest, both], noise_px)
    return bodies


def _with_stragglers(tracks: Floats, bodies: list[Body], noise_px: float) -> list[Body]:
    """Trackers drift. Give each body the rougher tracks near it, and any small group of them."""
    bodies = sorted(bodies, key=lambda body: -len(body.members))
    owners, least = np.full(len(tracks), -1), np.full(len(tracks), np.inf)
    for number, body in enumerate(bodies):
        off, reach = body.misfit(tracks)
        costs = np.log((off + 1) * body.noise_px) + reach**2 / 20
        own = (off < 1.2 * body.gate**2) & (reach < STRAGGLER_REACH) & (costs < least)
        owners[own], least[own] = number, costs[own]
    groups = [np.flatnonzero(owners == number) for number in range(len(bodies))]
    return [Body.through(tracks, group, noise_px) for group in groups if len(group) >= MIN_TRACKS]


def _seeds(tracks: Floats, samples: Ints) -> tuple[Ints, Floats]:
    """Each sample with the tracks that fit it best, and the residual of the worst of those."""
    seeds, tightness = [], []
    tracks = tracks - tracks.mean(axis=0)
    for batch in np.array_split(samples, len(samples) // 200 + 1):
        mean = tracks[batch].mean(axis=1)
        _, spreads, basis = np.linalg.svd(tracks[batch] - mean[:, None], full_matrices=False)
        along = basis[:, :3] @ tracks.T - basis[:, :3] @ mean[:, :, None]
        away = (tracks**2).sum(axis=1) - 2 * mean @ tracks.T + (mean**2).sum(axis=1)[:, None]
        leverage = ((along / (spreads[:, :3, None] + 1e-6)) ** 2).sum(axis=1)
        off = np.sqrt(np.abs(away - (along**2).sum(axis=1)) / (tracks.shape[1] - 3))
        off *= 1 + leverage / 30
        best = np.argpartition(off, MIN_TRACKS - 1, axis=1)[:, :MIN_TRACKS]
        seeds.append(best)
        tightness.append(np.take_along_axis(off, best, axis=1).max(axis=1))
    return np.vstack(seeds), np.concatenate(tightness)


def _grow(tracks: Floats, members: Ints, free: Flags, noise_px: float) -> Body | None:
    most_px = MAX_NOISE * np.sqrt(2 * tracks.var(axis=0).mean())
    for _ in range(25):
        body = Body.through(tracks, members, noise_px)
        if body.noise_px > max(2 * noise_px, min(MAX_STRAIN * body.radius_px, most_px)):
            return None
        off, reach = body.misfit(tracks)
        members = np.flatnonzero(free & (off < body.gate) & (reach < REACH))
        if len(members) < MIN_TRACKS:
            return None
        if np.array_equal(members, body.members):
            break
    return body


def spread_px2(xy: Floats) -> float:
    """The area that some tracks cover in the middle frame."""
    return float(cv2.contourArea(outline(xy[len(xy) // 2])))
