"""Learns a site from recordings, or extends one with more."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onboard.errors import InputError
from onboard.site.classes import grow_classes
from onboard.site.codebook import Codebook
from onboard.site.company import find_company
from onboard.site.layout import Layout
from onboard.site.model import Ledger, Norms, Site, Source, Units, judge
from onboard.site.rarity import SURE_STATES, UNUSUAL, measure_rarity
from onboard.site.states import LOOK, cut_states, measure_scale
from onboard.site.stitch import stitch
from onboard.site.tracks import SILHOUETTE, TIME, Ints, Recording, Runs

SAMPLED_TRACKS = 4000
KEPT_ODDITIES = 30
MAX_LENGTH = 200
NO_MOTION = "No track moves far enough to learn from. Give tracks of several frames, with ids."


def learn(recordings: Sequence[Recording], units: Units, old: Site | None = None) -> Site:
    sources = _sources(recordings, old.sources if old else [])
    everything = Runs.joined([recording.tracks for recording in recordings])
    scale = old.norms.scale if old else measure_scale(everything, units.origin_deg is not None)
    if scale is None:
        raise InputError(NO_MOTION)

    if old and old.sample.rows.shape[1] - LOOK != everything.rows.shape[1] - SILHOUETTE:
        raise InputError("Give --masks with all of a site's tracks, or with none.")

    layout = old.layout if old else Layout.empty()
    parts, lines = [], []
    for number, recording in enumerate(recordings, len(sources) - len(recordings)):
        tracks, whole = stitch(recording.tracks, scale)
        cut = cut_states(tracks, scale)
        moving = np.flatnonzero(cut.lengths)
        layout = layout.adding(tracks.take(moving), scale)
        parts.append(cut.take(moving))
        ids = recording.ids[np.unique(whole, return_index=True)[1]][moving]
        lines.append((np.full(len(ids), number), ids, tracks.rows[tracks.starts[moving], TIME]))
    states = Runs.joined(parts)
    if not len(states):
        raise InputError(NO_MOTION)
    book = (old.norms.book if old else Codebook.empty(states.rows.shape[1])).learning(states)
    lengths = np.bincount(np.minimum(states.lengths, MAX_LENGTH), minlength=MAX_LENGTH + 1)
    norms = Norms(units, scale, book, lengths + (old.norms.lengths if old else 0.0), 1.0)

    # The tracks at hand are the new ones and the old sample. Their numbers are ledger lines.
    numbers = np.arange(len(states))
    if old:
        states = Runs.joined([old.sample, states])
        numbers = np.concatenate([old.sampled, numbers + len(old.ledger.ids)])
        lines.insert(0, (old.ledger.sources, old.ledger.ids, old.ledger.times))
    chosen = np.sort(np.argsort(_lottery(numbers))[:SAMPLED_TRACKS])
    sample = states.take(chosen)
    company = find_company(book, sample, with_passes=True)
    rarity = measure_rarity(sample, company, norms.lengths)
    sure = sample.lengths >= min(SURE_STATES, np.median(sample.lengths))
    norms = replace(norms, typical=float(np.median(rarity.company[sure])))
    usual = sure & (rarity.score(rarity.company, norms.typical) < UNUSUAL)
    classes = grow_classes(sample, company, np.flatnonzero(usual))

    verdicts = judge(norms, classes, states)
    in_source, ids, times = map(np.concatenate, zip(*lines, strict=True))
    ledger = Ledger(in_source, ids, times, np.zeros(len(ids), np.int64), np.zeros(len(ids)))
    if old:
        _carry_over(old, verdicts.classes[: len(old.sample)], ledger)
    ledger.classes[numbers], ledger.unusual[numbers] = verdicts.classes, verdicts.unusual
    kept = np.union1d(chosen, np.argsort(-verdicts.unusual)[:KEPT_ODDITIES])
    return Site(norms, classes, layout, sources, ledger, states.take(kept), numbers[kept])


def _sources(recordings: Sequence[Recording], known: list[Source]) -> list[Source]:
    sources = list(known)
    for recording in recordings:
        rows = recording.tracks.rows
        digest = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        twin = next((source for source in sources if source.digest == digest), None)
        if twin and len(rows):
            raise InputError(
                f"{recording.name} has the same tracks as {twin.name}, which would count twice. "
                "Leave it out."
            )
        sources.append(Source(recording.name, recording.began_unix_s, digest))
    return sources


def _lottery(numbers: Ints) -> Ints:
    """A fixed ticket for each ledger line, so that old and new tracks are sampled evenly."""
    return numbers * 2654435761 % 2**32


def _carry_over(old: Site, sample_classes: Ints, ledger: Ledger) -> None:
    """Old tracks outside the sample go to the class that most of their sampled classmates did."""
    votes = np.zeros((len(old.classes.routes) + 1, sample_classes.max() + 1))
    np.add.at(votes, (old.ledger.classes[old.sampled], sample_classes), 1)
    count = len(old.ledger.ids)
    ledger.classes[:count] = votes.argmax(axis=1)[old.ledger.classes]
    ledger.unusual[:count] = old.ledger.unusual
