"""A local pod's output folder. It stays on the disk until its attempt is removed, even if the portal stops."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from jobs.backends.outputs import MOST_ENTRIES, Entry

_PIECE_BYTES = 2**20


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def has_any(self) -> bool:
        try:
            return os.path.lexists(self._path) and any(self._walk(self._path))
        except OSError:
            return True  # collecting them will say what is wrong

    def entries(self) -> list[Entry]:
        return list(islice(self._walk(self._path), MOST_ENTRIES + 1)) if os.path.lexists(self._path) else []

    def _walk(self, path: Path) -> Iterator[Entry]:
        name = os.fsencode(path.name if path == self._path else path.relative_to(self._path))
        if path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
            for child in sorted(path.iterdir(), key=lambda each: (each.is_dir(), each.name)):
                yield from self._walk(child)
        elif path.is_file() and self._path.parent.resolve() / self._path.name in path.resolve().parents:
            yield Entry(name, path.stat().st_size, bool(path.stat().st_mode & 0o100), os.access(path, os.R_OK))
        else:
            yield Entry(name, is_file=False)

    def read(self, files: Sequence[Entry]) -> Iterator[bytes]:
        for each in files:
            yield from self.read_range(each, 0, each.size)

    def read_range(self, file: Entry, start: int, end: int) -> Iterator[bytes]:
        with (self._path / os.fsdecode(file.name)).open("rb") as source:
            source.seek(start)
            while piece := source.read(min(_PIECE_BYTES, end - source.tell())):
                yield piece

    def checksums(self, files: Sequence[Entry]) -> list[str]:
        return [self._checksum(each) for each in files]

    def _checksum(self, file: Entry) -> str:
        with (self._path / os.fsdecode(file.name)).open("rb") as source:
            return hashlib.file_digest(source, "sha256").hexdigest()

    def release(self) -> None:
        """No process waits."""
