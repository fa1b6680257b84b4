"""The site file: a zip of plain NumPy arrays, with a versioned JSON header."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from onboard.errors import InputError
from onboard.files.arrays import read_arrays
from onboard.files.output import replacing
from onboard.site.codebook import Codebook
from onboard.site.layout import Layout
from onboard.site.model import Ledger, Norms, Site, Source, Units
from onboard.site.states import LOOK, Scale
from onboard.site.tracks import SILHOUETTE_COLUMNS, Runs

FORMAT, VERSION = "onboard site", 1
WHAT = "a site file from `onboard site learn`"


def save_site(site: Site, path: Path) -> None:
    norms = site.norms
    header = {
        "format": FORMAT,
        "version": VERSION,
        "units": asdict(norms.units),
        "scale": asdict(norms.scale),
        "typical": norms.typical,
        "tree": site.classes.tree,
        "sources": [asdict(source) for source in site.sources],
    }
    arrays: dict[str, Any] = {"lengths": norms.lengths, "sampled": site.sampled}
    for part in (norms.book, site.classes, site.layout, site.ledger, site.sample):
        arrays |= {f.name: getattr(part, f.name) for f in fields(part) if f.name != "tree"}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), "u1"), **arrays)


def load_norms(path: Path) -> Norms:
    """The part that the service needs."""
    with _opened(path) as (header, arrays):
        return _norms(header, arrays)


def load_site(path: Path) -> Site:
    from onboard.site.classes import TRAITS, Classes

    with _opened(path) as (header, arrays):
        norms = _norms(header, arrays)
        classes = _part(Classes, arrays | {"tree": header["tree"]})
        layout, ledger, sample = (_part(kind, arrays) for kind in (Layout, Ledger, Runs))
        sources = [Source(**source) for source in header["sources"]]
        _require(
            classes.profiles.shape == (len(classes.priors), len(norms.book.counts)),
            classes.bounds.shape == (len(classes.routes), len(TRAITS), 2),
            layout.tallies.shape == (len(layout.cells), 4),
            sample.rows.shape == (sample.starts[-1], norms.book.means.shape[1]),
            sample.starts[0] == 0 and sample.lengths.min() > 0,
            len(ledger.classes[arrays["sampled"]]) == len(sample),
        )
        return Site(norms, classes, layout, sources, ledger, sample, arrays["sampled"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    arrays = read_arrays(path, WHAT)
    try:
        header = json.loads(arrays["header"].tobytes())
        _require(header["format"] == FORMAT)
        if header["version"] != VERSION:
            raise InputError(
                f"{path} is a version {header['version']} site, and this release reads version "
                f"{VERSION}. Upgrade onboard, or learn the site again."
            )
        yield header, arrays
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is damaged, or is not {WHAT}. Check the file.") from None


def _norms(header: Any, arrays: dict[str, Any]) -> Norms:
    book, scale = _part(Codebook, arrays), Scale(**header["scale"])
    count, columns = book.means.shape
    _require(  # The kernels check no bounds.
        columns in (LOOK, LOOK + SILHOUETTE_COLUMNS),
        book.counts.shape == (count,) and book.scatter.shape == (count, columns),
        book.together.shape == (count, count),
        min(scale.step, scale.interval, header["typical"], book.counts.min()) > 0,
    )
    origin_deg, fps = header["units"]["origin_deg"], header["units"]["fps"]
    units = Units(origin_deg and (origin_deg[0], origin_deg[1]), fps)
    return Norms(units, scale, book, arrays["lengths"], header["typical"])


def _part(kind: Any, arrays: dict[str, Any]) -> Any:
    return kind(*(arrays[field.name] for field in fields(kind)))


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError
