from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

from asgiref.sync import sync_to_async

Piece = TypeVar("Piece")


async def asynchronously(pieces: Iterator[Piece]) -> AsyncIterator[Piece]:
    """For a streamed response. Under ASGI, Django would first collect an ordinary iterator in memory."""
    while (piece := await sync_to_async(lambda: next(pieces, None))()) is not None:
        yield piece
