"""Each area's part of the manual, which stands between markers that bear its name."""

import re
from itertools import groupby
from pathlib import Path

from bench.saved import ROOT


def _part(area: str) -> tuple[Path, re.Match[str]]:
    pattern = re.compile(f"<!-- {area} -->\n(.*?)\n<!-- /{area} -->", re.DOTALL)
    pages = ROOT / "README.md", *(ROOT / "docs").glob("*.md")
    return next((page, part) for page in pages if (part := pattern.search(page.read_text())))


def publish(area: str, text: str) -> None:
    page, part = _part(area)
    page.write_text(part.string[: part.start(1)] + text.strip() + part.string[part.end(1) :])


def published(area: str) -> str:
    return _part(area)[1][1]


def rows(area: str) -> list[list[str]]:
    """The cells of each line, without emphasis. A line that is not of a table has none."""
    lines = published(area).replace("**", "").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def cell(area: str, row: str, column: str) -> str:
    """From the first table that has this row, and a column whose name begins so."""
    for _, (heads, *body) in groupby(rows(area), key=bool):
        for cells in (cells for cells in body if cells[:1] == [row]):
            for head, value in zip(heads, cells, strict=True):
                if head.startswith(column):
                    return value
    raise LookupError(f"The tables of {area} have no {column!r} of {row!r}")
