"""A folder on the portal's own disk."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from portal.core.files.errors import Damaged, StoreError


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, data: bytes) -> None:
        """It outlasts a power cut before its row says that it is there."""
        path = self._root / key
        with _calling():
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            _sync(path)
            _sync(path.parent)

    def get(self, key: str) -> bytes:
        with _calling():
            return (self._root / key).read_bytes()

    def delete(self, key: str) -> None:
        with _calling():
            (self._root / key).unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Damaged("A part of the file is missing from the data folder.") from None
    except OSError as error:
        raise StoreError(f"The file store, which is the data folder, does not work: {error.strerror}.") from None
