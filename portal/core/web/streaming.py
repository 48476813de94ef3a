from collections.abc import AsyncIterator, Iterator
from itertools import chain, islice
from typing import TypeVar

from asgiref.sync import sync_to_async

Piece = TypeVar("Piece")


def begun(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """With its first piece made now, while an error can still become the response."""
    return chain(list(islice(pieces, 1)), pieces)


async def asynchronously(pieces: Iterator[Piece]) -> AsyncIterator[Piece]:
    """For a streamed response. Under ASGI, Django would first collect an ordinary iterator in memory."""
    while (piece := await sync_to_async(lambda: next(pieces, None))()) is not None:
        yield piece
