"""Where results are kept, so that a run that was cut short resumes."""

import hashlib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def saved_folder() -> Path:
    """Named for the source, so that no result outlives the code that gave it."""
    digest = hashlib.sha256()
    for folder in ("onboard", "sim", "configs", "bench"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".py", ".yaml"):
                digest.update(path.read_bytes())
    return ROOT / "out" / "bench" / digest.hexdigest()[:12]
