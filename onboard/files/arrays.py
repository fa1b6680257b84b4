"""NumPy's .npz archives, read without running anything in them."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onboard.errors import InputError

MAX_BYTES = 1 << 30
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TokenError)


@contextmanager
def _archive(path: Path, what: str) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            yield zipfile.ZipFile(file)
        except InputError:
            raise
        except (*_DAMAGE, OSError, MemoryError, RuntimeError):
            raise InputError(f"{path} is damaged, or is not {what}. Check the file.") from None


def read_arrays(path: Path, what: str, only: str | None = None) -> dict[str, NDArray[Any]]:
    """Every array by name, or `only` one. `what` names the kind of file in messages."""
    with _archive(path, what) as archive:
        members = [archive.getinfo(f"{only}.npy")] if only else archive.infolist()
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GB. Give a smaller file.")
        return {
            member.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
            for member in members
        }


def read_masks(path: Path) -> Iterator[NDArray[np.uint8]]:
    """One frame at a time, since a long video's masks do not fit in memory."""
    with _archive(path, "a file of masks[frame,y,x] from `onboard detect --masks`") as archive:
        file = archive.open("masks.npy")
        np.lib.format.read_magic(file)
        (frames, height, width), by_column, kind = np.lib.format.read_array_header_1_0(file)
        if by_column or kind != np.uint8 or height * width > MAX_BYTES:
            raise ValueError
        for _ in range(frames):
            yield np.frombuffer(file.read(height * width), np.uint8).reshape(height, width)
