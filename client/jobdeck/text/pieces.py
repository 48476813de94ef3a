"""Bytes that arrive in pieces of any size."""

from collections.abc import Iterable, Iterator

_MOST_AT_ONCE = 2**20


class Reader:
    """Pieces as a file that can look ahead, and cannot go back. What asks for an exact amount may raise EOFError."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._held, self._position = iter(pieces), bytearray(), 0

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and self._hold_more():
            pass
        return bytes(self._held[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._held[:size]
        self._position += len(data)
        return data

    def take(self, size: int) -> Iterator[bytes]:
        """Exactly so many bytes, without holding them all."""
        while size:
            if not (piece := self.read(min(size, _MOST_AT_ONCE))):
                raise EOFError
            size -= len(piece)
            yield piece

    def until(self, end: bytes, limit: int) -> bytes:
        """What comes before `end`, which is passed over."""
        searched = 0
        while (at := self._held.find(end, searched)) < 0:
            searched = max(0, len(self._held) - len(end))
            if len(self._held) > limit or not self._hold_more():
                raise EOFError
        return self.read(at + len(end))[:at]

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("It cannot go back.")
        for _ in self.take(position - self._position):
            pass

    def _hold_more(self) -> bool:
        piece = next(self._pieces, None)
        self._held += piece or b""
        return piece is not None
