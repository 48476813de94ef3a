"""One file's bytes, wherever they are. They move in pieces, and are compressed once however often they are copied."""

import gzip
import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from jobdeck.errors import InputError
from jobdeck.text.files import Readable
from jobdeck.text.pieces import Reader

PIECE_BYTES = 4 * 2**20  # which a digest depends on
_SAMPLE_BYTES = 2**15
_PROGRAM = (b"#!", b"\x7fELF")

Pieces = Callable[[], Iterator[bytes]]


@dataclass(frozen=True, slots=True)
class Content:
    size: int
    digest: str  # the SHA-256 of its pieces' SHA-256s, since a browser can hash only what it holds whole
    is_program: bool
    gzipped: Pieces = field(compare=False, repr=False)

    @classmethod
    def of_pieces(cls, pieces: Iterable[bytes], gzipped: Pieces) -> "Content":
        size, digest, is_program = 0, hashlib.sha256(), False
        for piece in pieces:
            is_program |= not size and piece.startswith(_PROGRAM)
            size += len(piece)
            digest.update(hashlib.sha256(piece).digest())
        return cls(size, digest.hexdigest(), is_program, gzipped)

    @classmethod
    def of_bytes(cls, data: bytes) -> "Content":
        def pieces() -> Iterator[bytes]:
            return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))

        return cls.of_pieces(pieces(), lambda: map(compress, pieces()))

    @classmethod
    def of_file(cls, path: Path) -> "Content":
        """As long as it is now, even if it grows."""
        size = path.stat().st_size

        def pieces() -> Iterator[bytes]:
            with path.open("rb") as file:
                try:
                    yield from pieces_of(file, size)
                except EOFError:
                    raise InputError(f"{path} changed while it was read. Try again.") from None

        return cls.of_pieces(pieces(), lambda: map(compress, pieces()))

    def pieces(self) -> Iterator[bytes]:
        with gzip.GzipFile(fileobj=Reader(self.gzipped()), mode="rb") as file:
            yield from pieces_of(file, self.size)

    def head(self) -> bytes:
        """Enough of it for any text that a person wrote."""
        return next(self.pieces(), b"")

    def whole(self) -> bytes:
        """For a caller that has checked its size."""
        return b"".join(self.pieces())


def compress(piece: bytes) -> bytes:
    """Such pieces in a row are one gzip stream. Weights and media do not shrink, and trying takes 30 s for each GiB."""
    is_dense = len(piece) > 4 * _SAMPLE_BYTES and len(gzip.compress(piece[-_SAMPLE_BYTES:], 1)) > 0.9 * _SAMPLE_BYTES
    return gzip.compress(piece, 0 if is_dense else 1, mtime=0)


def pieces_of(file: Readable, size: int) -> Iterator[bytes]:
    """Exactly its next `size` bytes."""
    for start in range(0, size, PIECE_BYTES):
        wanted = min(PIECE_BYTES, size - start)
        if len(piece := file.read(wanted)) < wanted:
            raise EOFError
        yield piece


def to_its_end(file: Readable) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


class Spool:
    """A temporary file for contents that arrive in a stream, and can be read only once from there."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as its contents are used
        self.close = weakref.finalize(self, self._file.close)

    def add(self, pieces: Iterable[bytes]) -> Content:
        start = end = self._file.seek(0, 2)

        def written() -> Iterator[bytes]:
            nonlocal end
            for piece in pieces:
                end += self._file.write(compress(piece))
                yield piece

        return Content.of_pieces(written(), lambda: self._read(start, end))

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, PIECE_BYTES):
            self._file.seek(offset)
            yield self._file.read(min(PIECE_BYTES, end - offset))


EMPTY = Content.of_bytes(b"")
