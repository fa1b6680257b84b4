"""How unusual a track is, in its states and in their combination, and why."""

from dataclasses import dataclass

import numpy as np

from onboard.site.company import FASTER, HERE, LARGER, SAME_LOOK, SAME_SPEED, SAME_WAY, Company
from onboard.site.states import DURATION
from onboard.site.tracks import Floats, Ints, Runs

UNUSUAL = 0.5  # The score at which a track is flagged.
RARE_SHARE = 0.1  # Of the company that the site's median track has: this much scores UNUSUAL.
LASTING_SHARE = 0.15  # An oddity counts if it lasts this much of a track, or LASTING_STATES.
LASTING_STATES = 5
SURE_STATES = 4  # A shorter track is mostly noise.
MINORITY_POWER = 0.25  # Doing what few do is odder where many pass.
LEAST_COMPANY = 0.05


@dataclass(frozen=True, slots=True)
class Rarity:
    """Numbers of learnt tracks like each track."""

    by_states: Floats
    by_pairs: Floats
    sureness: Floats

    @property
    def company(self) -> Floats:
        return np.minimum(self.by_states, self.by_pairs)

    def score(self, company: Floats, typical: float) -> Floats:
        """From 0 to 1."""
        return self.sureness / (1 + company / (RARE_SHARE * typical))

    def reason(self, track: int, tallies: Floats, typical: float) -> str:
        """The first respect in which the track lacks company. `tallies` are those of its states."""
        if self.by_states[track] > max(RARE_SHARE * typical, 2 * self.by_pairs[track]):
            return "usual stretches in an unusual combination"
        lasting = min(
            len(tallies) - 1, int(np.clip(LASTING_SHARE * len(tallies), 1, LASTING_STATES))
        )
        lows = np.sort(tallies[:, : SAME_LOOK + 1], axis=0)[lasting] + LEAST_COMPANY
        respect = np.argmax(lows < max(RARE_SHARE * typical, 2 * lows[SAME_LOOK]))
        telling = tallies[tallies[:, respect] <= lows[respect]]
        if respect == HERE:
            return "off the paths"
        if respect == SAME_WAY:
            return "wrong way"
        if respect == SAME_LOOK:
            return "unusual silhouette"
        if respect == SAME_SPEED:
            ratio = np.exp(np.median(telling[:, FASTER]))
            return f"too {'fast' if ratio > 1 else 'slow'}: {ratio:.1f} times the usual speed there"
        return (
            f"unusually {'large' if np.median(telling[:, LARGER]) > 0 else 'small'} for that path"
        )


def measure_rarity(states: Runs, company: Company, lengths_learnt: Floats) -> Rarity:
    """`lengths_learnt[n]` is the number of learnt tracks with n states."""
    alike, passing = company.states[:, SAME_LOOK], company.states[:, HERE]
    alike = alike * ((alike + 1) / (passing + 1)) ** MINORITY_POWER + LEAST_COMPANY
    moving = np.flatnonzero(states.lengths)
    by_states = np.full(len(states), np.inf)
    by_states[moving] = alike[_lasting_low(alike, states)[moving]]
    sureness = np.minimum(1, (states.lengths / SURE_STATES) ** 0.7)
    return Rarity(by_states, _by_pairs(company, lengths_learnt), sureness)


def _lasting_low(values: Floats, states: Runs) -> Ints:
    """The row of each track's low quantile, with distance and time counting alike."""
    owners, lengths = states.owners, np.maximum(states.lengths, 1)
    durations = states.rows[:, DURATION].astype(float)
    weights = (1 + durations / states.means(durations)[owners]) / 2
    order = np.lexsort((values, owners))
    reached = np.concatenate([[0], np.cumsum(weights[order])])
    wanted = reached[states.starts[:-1]] + np.clip(LASTING_SHARE * lengths, 1.5, LASTING_STATES)
    rank = np.minimum(np.searchsorted(reached, wanted) - 1, states.starts[1:] - 1)
    return np.append(order, 0)[rank]


def _by_pairs(company: Company, lengths_learnt: Floats) -> Floats:
    # Where tracks are short or broken, few of them span two distant states, however usual.
    at_least = np.cumsum(lengths_learnt[::-1])[::-1]
    spanning = np.append(np.cumsum(at_least[::-1])[::-1][1:], 0)
    survival = np.maximum(spanning / spanning[0], 1e-3)
    first, second = np.triu_indices(company.pairs.shape[1], 1)
    apart = np.clip(company.anchors[:, second] - company.anchors[:, first], 0, len(survival) - 1)
    counts = np.sort((company.pairs[:, first, second] + LEAST_COMPANY) / survival[apart], axis=1)
    rank = (LASTING_SHARE * np.isfinite(counts).sum(axis=1)).astype(int)
    return np.nan_to_num(counts[np.arange(len(counts)), rank], nan=np.inf)
