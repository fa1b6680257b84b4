"""Tables for the benchmark page."""

from collections.abc import Iterable
from typing import Any


def table(heads: str, rows: Iterable[Iterable[Any]]) -> str:
    """`heads` has a bar between the columns' names."""
    names = heads.split("|")
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
