"""Empties a log's socket as fast as it fills, since a reader that falls two rotations behind loses lines."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable

from jobs.backends.base import Silent

MOST_BYTES = 2**24  # beyond this, the socket is left to fill
FLOOD_LINES, PAUSE_FOR_LINE_SECONDS, LONGEST_PAUSE_SECONDS = 50, 0.001, 0.1
QUIET_SECONDS = 0.01  # a flood that brings nothing for this long is over


async def pieces(read: Callable[[], Awaitable[bytes]], read_seconds: float | None) -> AsyncGenerator[bytes, None]:
    """Each is all that `read` gave since the last was taken, so a slow caller gets larger ones."""
    buffer, has_changed, has_room = bytearray(), asyncio.Event(), asyncio.Event()

    async def fill() -> None:
        try:
            while data := await read():
                buffer.extend(data)
                has_changed.set()
                if len(buffer) >= MOST_BYTES:
                    has_room.clear()
                    await has_room.wait()
        finally:
            has_changed.set()

    def take() -> bytes:
        data = bytes(buffer)
        buffer.clear()
        has_room.set()
        return data

    filling, lines = asyncio.create_task(fill()), 0
    try:
        while buffer or not filling.done():
            if buffer:
                if lines > FLOOD_LINES:  # a small batch costs nearly as much as a large one
                    await _while_growing(buffer, min(lines * PAUSE_FOR_LINE_SECONDS, LONGEST_PAUSE_SECONDS))
                lines = buffer.count(b"\n")
                yield take()
            else:
                has_changed.clear()
                async with asyncio.timeout(read_seconds):
                    await has_changed.wait()
        filling.result()
    except TimeoutError:
        raise Silent("The API server did not answer in time.") from None
    finally:
        filling.cancel()  # this also keeps asyncio from logging an error that came too late to matter


async def _while_growing(buffer: bytearray, seconds: float) -> None:
    deadline, size = time.monotonic() + seconds, 0
    while len(buffer) > size and time.monotonic() < deadline:
        size = len(buffer)
        await asyncio.sleep(QUIET_SECONDS)
