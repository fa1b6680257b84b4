"""A site: what has been learnt from its tracks, and what it says of new ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onboard.site.codebook import Codebook
from onboard.site.company import Company, find_company
from onboard.site.layout import Layout
from onboard.site.rarity import UNUSUAL, measure_rarity
from onboard.site.states import Scale, cut_states
from onboard.site.stitch import stitch
from onboard.site.tracks import Floats, Ints, Recording, Runs

if TYPE_CHECKING:
    from onboard.site.classes import Classes

SCORED_AT_ONCE = 5000


@dataclass(frozen=True, slots=True)
class Units:
    """What the tracks' numbers mean."""

    origin_deg: tuple[float, float] | None  # Metres from this latitude and longitude, or pixels.
    fps: float | None  # Without it, the time of tracks in pixels is counted in frames.


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    began_unix_s: float | None
    digest: str  # Tells a file that has been learnt already.


@dataclass(frozen=True, slots=True)
class Ledger:
    """A line for every track ever learnt."""

    sources: Ints
    ids: Ints
    times: Floats
    classes: Ints
    unusual: Floats


@dataclass(frozen=True, slots=True)
class Norms:
    """All that it takes to say how unusual a track is."""

    units: Units
    scale: Scale
    book: Codebook
    lengths: Floats  # How many tracks had each number of states.
    typical: float  # How many tracks are like the median one.

    def judge(self, states: Runs, company: Company) -> tuple[Floats, list[str]]:
        """Scores from 0 to 1, and the reason for each that is unusual."""
        rarity = measure_rarity(states, company, self.lengths)
        scores = rarity.score(rarity.company, self.typical)
        reasons = [""] * len(states)
        for track in np.flatnonzero(scores >= UNUSUAL).tolist():
            tallies = company.states[states.starts[track] : states.starts[track + 1]]
            reasons[track] = rarity.reason(track, tallies, self.typical)
        return scores, reasons


@dataclass(frozen=True, slots=True)
class Verdicts:
    classes: Ints  # 0 for a track that fits none.
    unusual: Floats
    reasons: list[str]


@dataclass(frozen=True, slots=True)
class Site:
    norms: Norms
    classes: "Classes"
    layout: Layout
    sources: list[Source]
    ledger: Ledger
    sample: Runs  # The states of a bounded number of tracks, from which classes are grown,
    sampled: Ints  # and their lines in the ledger.

    def score(self, recording: Recording) -> Verdicts:
        """A verdict for each id. The pieces of a broken track share the verdict on the whole."""
        tracks, whole = stitch(recording.tracks, self.norms.scale)
        found = judge(self.norms, self.classes, cut_states(tracks, self.norms.scale))
        return Verdicts(
            found.classes[whole], found.unusual[whole], [found.reasons[n] for n in whole]
        )


def judge(norms: Norms, classes: "Classes", states: Runs) -> Verdicts:
    labels: list[Ints] = [np.zeros(0, np.int64)]
    scores: list[Floats] = [np.zeros(0)]
    reasons: list[str] = []
    for first in range(0, len(states), SCORED_AT_ONCE):
        batch = states.take(np.arange(first, min(first + SCORED_AT_ONCE, len(states))))
        company = find_company(norms.book, batch)
        unusual, why = norms.judge(batch, company)
        likeliest, on_route = classes.assign(batch, company)
        labels.append(np.where((unusual >= UNUSUAL) & (on_route < 0.75), 0, likeliest))
        scores.append(unusual)
        reasons += why
    return Verdicts(np.concatenate(labels), np.concatenate(scores), reasons)
