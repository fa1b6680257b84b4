"""The binary hierarchy of classes: routes by co-occurrence, then lanes, speeds and sizes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from onboard.site.company import ASIDE, Company
from onboard.site.states import LOG_SIZE, LOG_SPEED
from onboard.site.tracks import Flags, Floats, Ints, Runs

TRAITS = ("lane", "speed", "size")
STRAY_SHARE = 0.08  # A track with more of its states than this off a route is not on it.
MIN_TRACKS = 3
MIN_SHARE = 0.002
CLEAR_GAP = 6.0  # Deviations between two groups. Halving one even spread gives 3.5.
MIN_GROUP = 8
EVIDENCE_STATES = 12  # Neighbouring states are not independent, so a track counts as this many.

Tree = int | list["Tree"]  # A leaf's number, or two branches.


@dataclass(frozen=True, slots=True)
class Classes:
    """Classes are numbered from 1, the busiest first."""

    tree: Tree
    profiles: Floats  # [route, prototype]: the share of the route's tracks that pass it.
    priors: Floats
    routes: Ints  # Each class's route,
    bounds: (
        Floats  # and [class, trait, low or high], the part of that route's tracks that it takes.
    )

    def assign(self, states: Runs, company: Company) -> tuple[Ints, Floats]:
        """Each track's likeliest class, and the share of the track that lies on its route."""
        visits = _visits(states, company, self.profiles.shape[1])
        routes = _likeliest(visits, states.lengths, self.profiles, self.priors)
        traits = _traits(states, company)
        labels = np.zeros(len(states), np.int64)
        for index, (route, bounds) in enumerate(zip(self.routes, self.bounds, strict=True)):
            inside = ((traits > bounds[:, 0]) & (traits <= bounds[:, 1])).all(axis=1)
            labels[(routes == route) & inside] = index + 1
        on_route = (visits @ (self.profiles > 0.1).T)[np.arange(len(states)), routes]
        return labels * (states.lengths > 0), on_route


def grow_classes(states: Runs, company: Company, usual: Ints) -> Classes:
    """Learn from the tracks numbered in `usual`."""
    visits = _visits(states, company, company.passes.shape[1])[usual]
    passes, lengths = company.passes[usual], states.lengths[usual]
    least = max(MIN_TRACKS, round(MIN_SHARE * len(usual))) if len(usual) > 40 else 1
    leaves: list[Ints] = []
    tree = _divide(np.arange(len(usual)), visits, passes, least, leaves)
    groups = _merge_same_routes(leaves, visits, passes, least)
    # Longer tracks say more about where a route runs than its fragments do.
    profiles = np.array([np.average(passes[g], 0, lengths[g] ** 2) for g in groups.values()])
    priors = np.array([len(group) for group in groups.values()]) / len(usual)
    routes = _likeliest(visits, lengths, profiles, priors)
    traits = _traits(states, company)[usual]
    parts: list[tuple[int, Floats, int]] = []
    everything = np.tile([-np.inf, np.inf], (len(TRAITS), 1))
    subtrees = {
        leaf: _divide_by_traits(traits[routes == route], route, everything, parts)
        for route, leaf in enumerate(groups)
    }
    order = sorted(range(len(parts)), key=lambda part: -parts[part][2])
    numbers: dict[int, Tree] = {part: rank + 1 for rank, part in enumerate(order)}
    numbered = _grafted(_grafted(tree, subtrees), numbers)
    assert numbered is not None
    return Classes(
        numbered,
        profiles.astype(np.float32),
        priors,
        np.array([parts[part][0] for part in order]),
        np.array([parts[part][1] for part in order]),
    )


def _visits(states: Runs, company: Company, prototypes: int) -> sparse.csr_array:
    """[track, prototype]: the share of the track's states."""
    known = company.nearest >= 0
    owners = states.owners[known]
    where = (owners, company.nearest[known])
    return sparse.csr_array((1 / states.lengths[owners], where), shape=(len(states), prototypes))


def _traits(states: Runs, company: Company) -> Floats:
    columns = company.states[:, ASIDE], states.rows[:, LOG_SPEED], states.rows[:, LOG_SIZE]
    return np.column_stack([states.means(column) for column in columns])


def _likeliest(visits: sparse.csr_array, lengths: Ints, profiles: Floats, priors: Floats) -> Ints:
    # Between a route and a longer one that contains it, the shorter explains its own tracks best.
    logs = np.log(profiles + 0.01) - 0.3 * np.log(profiles.sum(axis=1, keepdims=True) + 1)
    evidence = np.minimum(lengths, EVIDENCE_STATES)[:, None] * (visits @ logs.T)
    return np.argmax(evidence + 0.5 * np.log(priors), axis=1)


def _divide(
    members: Ints, visits: sparse.csr_array, passes: Floats, least: int, leaves: list[Ints]
) -> Tree:
    """Halve a group until all its tracks go the same way."""
    own = passes[members]
    shares = own.mean(axis=0)
    strays = np.count_nonzero(visits[members] @ (shares < 0.6) > STRAY_SHARE)
    if len(members) > least and strays >= min(least, 0.2 * len(members)):
        side = _two_classes(own[:, shares > 0])
        if side.any() and not side.all():
            return [_divide(members[half], visits, passes, least, leaves) for half in (side, ~side)]
    leaves.append(members)
    return len(leaves) - 1


def _two_classes(passes: Floats) -> Flags:
    """Fit the co-occurrences `passes.T @ passes` as the sum of two classes' outer products.

    Their leading eigenvector starts it. Whole tracks then take sides by likelihood, which keeps a
    route in one piece when it shares a stretch with each class.
    """
    shares = passes / np.maximum(passes.sum(axis=1, keepdims=True), 1)
    centred = np.sqrt(shares) - np.sqrt(shares).mean(axis=0)
    lean = centred @ centred[np.argmax(np.einsum("ij,ij->i", centred, centred))]
    for _ in range(8):
        lean = centred @ (centred.T @ lean)
        lean /= np.abs(lean).max() + 1e-20
    side = lean > 0
    for _ in range(8):
        if side.all() or not side.any():
            break
        first, second = (
            half @ shares / half.sum() + 0.01 / shares.shape[1] for half in (side, ~side)
        )
        side, before = shares @ np.log(first / second).astype(np.float32) > 0, side
        if np.array_equal(side, before):
            break
    return side


def _merge_same_routes(
    leaves: list[Ints], visits: sparse.csr_array, passes: Floats, least: int
) -> dict[int, Ints]:
    """Fold each leaf into one whose route contains it, and drop those left too small."""
    use = np.array([visits[leaf].sum(axis=0) for leaf in leaves])
    reach = np.array([passes[leaf].mean(axis=0) > 0.3 for leaf in leaves])
    sizes = np.array([len(leaf) for leaf in leaves], float)
    covered = use @ reach.T  # [a, b]: how much of a lies on b's route, in tracks.
    groups = dict(enumerate(leaves))
    while True:
        share = covered / np.maximum(sizes, 1)[:, None]
        np.fill_diagonal(share, 0)
        same = np.minimum(share, share.T) > 1 - STRAY_SHARE
        if not same.any():
            # A busy stretch is a route of its own, even if a few tracks run on beyond it.
            same = (share > 1 - STRAY_SHARE) & (2 * sizes > sizes[:, None])
            if not same.any():
                break
        gone, kept = divmod(int(np.argmax(same * (share + sizes / sizes.sum()))), len(same))
        if share[kept, gone] > 1 - STRAY_SHARE:
            use[kept] += use[gone]
            sizes[kept] += sizes[gone]
            reach[kept] |= reach[gone] & (passes[groups[kept]].mean(axis=0) > 0.02)
            covered[kept], covered[:, kept] = reach @ use[kept], use @ reach[kept]
        groups[kept] = np.concatenate([groups[kept], groups.pop(gone)])
        covered[gone] = covered[:, gone] = use[gone] = reach[gone] = sizes[gone] = 0
    least = min(least, max(map(len, groups.values())))
    return {leaf: group for leaf, group in groups.items() if len(group) >= least}


def _divide_by_traits(
    traits: Floats, route: int, bounds: Floats, parts: list[tuple[int, Floats, int]]
) -> Tree:
    """Split one route wherever its tracks fall into two clear groups."""
    gaps = [_widest_gap(values) for values in traits.T]
    trait = int(np.argmax([gap for gap, _ in gaps]))
    gap, threshold = gaps[trait]
    if gap < CLEAR_GAP:
        parts.append((route, bounds, len(traits)))
        return len(parts) - 1
    low, high = bounds.copy(), bounds.copy()
    low[trait, 1] = high[trait, 0] = threshold
    below = traits[:, trait] <= threshold
    return [
        _divide_by_traits(traits[below], route, low, parts),
        _divide_by_traits(traits[~below], route, high, parts),
    ]


def _widest_gap(values: Floats) -> tuple[float, float]:
    """How many deviations lie between the two groups that differ most, and the value between."""
    count = len(values)
    least = max(MIN_GROUP, count // 20)
    if count < 2 * least:
        return 0.0, 0.0
    values = np.sort(values)
    below = np.arange(least, count - least + 1)
    sums = np.cumsum(values)[below - 1]
    low, high = sums / below, (values.sum() - sums) / (count - below)
    within = (values @ values - below * low**2 - (count - below) * high**2) / count
    best = np.argmin(within)
    gap = (high[best] - low[best]) / np.sqrt(max(within[best], 0) + 0.03**2)
    return float(gap), float(values[below[best] - 1 : below[best] + 1].mean())


def _grafted(tree: Tree | None, grafts: dict[int, Tree]) -> Tree | None:
    """The tree with each leaf replaced by its graft, or pruned if it has none."""
    if not isinstance(tree, list):
        return None if tree is None else grafts.get(tree)
    branches = [branch for part in tree if (branch := _grafted(part, grafts)) is not None]
    return branches if len(branches) == 2 else next(iter(branches), None)
