"""The data folder's files, and a disk that is full. `jobdeck up` uses this before Django is loaded."""

import os
import shutil
import tempfile
from pathlib import Path

LEAST_FREE_BYTES = 2**20


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, and for its owner's eyes only."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{text}\n")
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def is_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < LEAST_FREE_BYTES
