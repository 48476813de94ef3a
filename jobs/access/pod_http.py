"""HTTP and WebSockets to a port of a pod, over a backend's stream."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import httpcore
from websockets.asyncio.client import ClientConnection, connect
from websockets.typing import Subprotocol

from jobs.access.entering import EnteredPod
from jobs.backends.base import Refused
from jobs.backends.streams import PIECE_BYTES, STATUS, STDIN, Status, Stream, first_of

Headers = list[tuple[bytes, bytes]]

KEEP_ALIVE_SECONDS = 4  # most servers keep an idle connection for five
MAX_MESSAGE_BYTES = 2**25

_pod = ContextVar[EnteredPod]("pod")  # the one that a new connection leads to
_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, httpcore.AsyncConnectionPool] = WeakKeyDictionary()


class _Connection(httpcore.AsyncNetworkStream):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._next = asyncio.create_task(stream.receive())  # ahead of time, to notice that an idle one has ended

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        channel, data = await self._next
        if channel != STATUS:
            self._next = asyncio.create_task(self._stream.receive())
            return data
        if error := Status.read(data).error:
            raise Refused(error)
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), PIECE_BYTES):
            await self._stream.send(STDIN, buffer[start : start + PIECE_BYTES])

    async def aclose(self) -> None:
        self._next.cancel()
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._next.done() if info == "is_readable" else None


class _Network(httpcore.AsyncNetworkBackend):
    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        return _Connection(await _pod.get().open_port(port))


def _new_pool(idle_connections: int) -> httpcore.AsyncConnectionPool:
    return httpcore.AsyncConnectionPool(
        max_connections=None,
        max_keepalive_connections=idle_connections,
        keepalive_expiry=KEEP_ALIVE_SECONDS,
        network_backend=_Network(),
    )


async def request(
    pod: EnteredPod, port: int, method: str, target: bytes, headers: Headers, body: AsyncIterable[bytes] | None
) -> httpcore.Response:
    """The caller closes the response. Only what can be repeated is sent on a connection that may have just ended."""
    _pod.set(pod)
    url = httpcore.URL(scheme=b"http", host=pod.name.encode(), port=port, target=target)
    asked = httpcore.Request(method, url, headers=headers, content=body)
    if body is None and method in ("GET", "HEAD"):
        loop = asyncio.get_running_loop()
        _pools[loop] = _pools.get(loop) or _new_pool(100)
        with contextlib.suppress(httpcore.RemoteProtocolError, Refused):
            return await _pools[loop].handle_async_request(asked)
    return await _new_pool(0).handle_async_request(asked)


@contextlib.asynccontextmanager
async def websocket(
    pod: EnteredPod, port: int, url: str, headers: Headers, protocols: Sequence[str]
) -> AsyncIterator[ClientConnection]:
    """The library wants a real socket, so it gets one end of a pair."""
    async with contextlib.aclosing(await pod.open_port(port)) as stream:
        theirs, ours = socket.socketpair()
        copying = asyncio.create_task(_copy(stream, *await asyncio.open_connection(sock=ours)))
        try:
            async with connect(
                url,
                sock=theirs,
                proxy=None,
                additional_headers=[(name.decode(), value.decode("latin-1")) for name, value in headers],
                user_agent_header=None,
                subprotocols=list(map(Subprotocol, protocols)) or None,
                compression=None,
                ping_interval=None,
                open_timeout=90,  # Jupyter answers once a kernel has started
                close_timeout=1,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=1,
            ) as connection:
                yield connection
        finally:
            copying.cancel()


async def _copy(stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def to_pod() -> None:
        while data := await reader.read(PIECE_BYTES):
            await stream.send(STDIN, data)

    async def from_pod() -> None:
        while (message := await stream.receive())[0] != STATUS:
            writer.write(message[1])
            await writer.drain()

    with contextlib.closing(writer), contextlib.suppress(OSError, RuntimeError):
        await first_of(to_pod(), from_pod())
