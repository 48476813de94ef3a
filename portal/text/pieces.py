"""Bytes that arrive in pieces of any size."""

from collections.abc import Iterable, Iterator


class Pieces:
    def __init__(self, source: Iterable[bytes]) -> None:
        self._source, self._left = iter(source), memoryview(b"")

    def take(self, size: int) -> Iterator[bytes]:
        """The next so many bytes, without holding them all."""
        while size:
            if not self._left:
                self._left = memoryview(self._next())
            piece, self._left = self._left[:size], self._left[size:]
            size -= len(piece)
            yield bytes(piece)

    def skip(self, size: int) -> None:
        for _ in self.take(size):
            pass

    def until(self, end: bytes, limit: int) -> bytes:
        """What comes before `end`, which is passed over."""
        held, searched = bytearray(self._left), 0
        while (at := held.find(end, searched)) < 0:
            if len(held) > limit:
                raise EOFError
            searched = max(0, len(held) - len(end))
            held += self._next()
        self._left = memoryview(bytes(held[at + len(end) :]))
        return bytes(held[:at])

    def _next(self) -> bytes:
        if (piece := next(self._source, None)) is None:
            raise EOFError
        return piece
