"""Writing results without losing what was there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onboard.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
        yield path
        return
    target = path.resolve()
    partial = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def require_distinct(*paths: Path | None) -> None:
    """Refuse a command whose inputs and outputs name one file twice."""
    given = [path for path in paths if path is not None]
    for index, path in enumerate(given):
        for other in given[:index]:
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise InputError(f"{path} would overwrite {other}. Give each file its own name.")
