"""The portal's sockets for commands and ports. The command line uses this too, and static/js/terminal.js does the same.

Each end says how much it has dealt with, and the other stays at most a window ahead of that. Both can therefore always
read their socket, so pings are answered however long a reader stalls, and memory stays bounded.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from jobs.backends.streams import PIECE_BYTES

ACKNOWLEDGE = 5  # the channel, beside those of `jobs.backends.streams`
WINDOW_BYTES = 2**20
LEAST_COST = 64  # of a message in that window, so that empty ones cannot pile up


class Windowed:
    def __init__(self, send: Callable[[bytes], Awaitable[None]], receive: Callable[[], Awaitable[bytes]]) -> None:
        self._send, self._receive = send, receive
        self._arrived = asyncio.Queue[bytes]()
        self._has_room = asyncio.Event()
        self._in_flight = self._held = self._dealt_with = 0

    async def keep_reading(self) -> NoReturn:
        """It must run beside the other calls, and ends with what the socket raises."""
        while True:
            message = await self._receive()
            if message[:1] == bytes([ACKNOWLEDGE]):
                self._in_flight = max(0, self._in_flight - int.from_bytes(message[1:5]))
                self._has_room.set()
                continue
            self._held += _cost(message)
            if not message or self._held > 4 * WINDOW_BYTES:
                raise ConnectionError("The other end does not keep to the protocol.")
            self._arrived.put_nowait(message)

    def end_with(self, channel: int, data: bytes) -> None:
        """A message to receive after all that has arrived."""
        self._arrived.put_nowait(bytes([channel]) + data)

    async def send(self, channel: int, data: bytes = b"") -> None:
        for start in range(0, len(data) or 1, PIECE_BYTES):
            while self._in_flight >= WINDOW_BYTES:
                self._has_room.clear()
                await self._has_room.wait()
            message = bytes([channel]) + data[start : start + PIECE_BYTES]
            self._in_flight += _cost(message)
            await self._send(message)

    async def receive(self) -> tuple[int, bytes]:
        """Asking for the next message says that the last one has been dealt with."""
        if self._dealt_with >= WINDOW_BYTES // 4:
            count, self._dealt_with = self._dealt_with, 0
            await self._send(bytes([ACKNOWLEDGE]) + count.to_bytes(4))
        message = await self._arrived.get()
        self._held -= _cost(message)
        self._dealt_with += _cost(message)
        return message[0], message[1:]


def _cost(message: bytes) -> int:
    return max(LEAST_COST, len(message))
