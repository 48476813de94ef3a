"""A disk that is full. `jobdeck up` uses this before Django is loaded."""

import shutil
from pathlib import Path

LEAST_FREE_BYTES = 2**20


def is_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < LEAST_FREE_BYTES
