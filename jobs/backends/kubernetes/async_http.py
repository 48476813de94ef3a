"""A GET whose answer may go on for days, at the cost of no thread and little memory.

asyncio's own TLS takes 256 KiB for each connection, so this uses AnyIO's.
"""

import asyncio
import contextlib
import functools
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import SplitResult

import anyio
import httptools
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

LONGEST_HEAD = 2**17

_proxy_tls = functools.cache(ssl.create_default_context)


class HttpGet(NamedTuple):
    url: SplitResult
    headers: Mapping[str, str]
    tls: ssl.SSLContext
    server_name: str | None  # in the server's certificate, if that is not the URL's host
    proxy: SplitResult | None


class _Parsed:
    """What the parser has found. Were it the `Response`, that cycle would keep closed connections in memory."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self.body: list[bytes] = []
        self.has_head = self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").title()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self.has_head = True

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        self.is_complete = True


class Response:
    def __init__(self, connection: ByteStream) -> None:
        self._connection, self._parsed = connection, _Parsed()
        self._parser = httptools.HttpResponseParser(self._parsed)
        self.status, self.headers = 0, self._parsed.headers

    async def read_head(self) -> None:
        size = 0
        while not self._parsed.has_head:
            if size > LONGEST_HEAD:
                raise OSError("Its answer's headers are too long")
            size += await self._receive()
        self.status = self._parser.get_status_code()

    async def read(self) -> bytes:
        """The next part of the body, which is empty at its end."""
        while not (self._parsed.body or self._parsed.is_complete):
            await self._receive()
        data = b"".join(self._parsed.body)
        self._parsed.body.clear()
        return data

    async def _receive(self) -> int:
        try:
            data = await self._connection.receive()
            self._parser.feed_data(data)
        except anyio.EndOfStream:
            if not self._parsed.has_head or self.headers.keys() & {"Content-Length", "Transfer-Encoding"}:
                raise OSError("It closed the connection before the end of its answer") from None
            self._parsed.is_complete = True
            return 0
        except anyio.BrokenResourceError as error:
            raise OSError("The connection broke") from error.__cause__
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise OSError("Its answer is not HTTP") from None
        return len(data)


@contextlib.asynccontextmanager
async def get(request: HttpGet, connect_seconds: float, head_seconds: float) -> AsyncIterator[Response]:
    """On a connection of its own. Every failure is an `OSError`."""
    url, first = request.url, request.proxy or request.url
    if first.scheme not in ("http", "https"):
        raise OSError(f"Logs cannot be read over {first.scheme}")
    async with await _connect(first, connect_seconds) as tcp:
        target = f"{url.path}?{url.query}"
        if request.proxy and url.scheme == "http":
            target = url.geturl()
        try:
            async with asyncio.timeout(head_seconds):
                connection = await _to_server(tcp, request)
                response = await _ask(connection, f"GET {target}", {"Host": url.netloc, **request.headers})
                if url.scheme == "https":
                    await connection.send(b"")  # it sends nothing, but OpenSSL then frees a write buffer of 16 KiB
        except (anyio.EndOfStream, anyio.BrokenResourceError) as error:
            raise OSError("The connection broke") from error.__cause__
        yield response


async def _connect(url: SplitResult, seconds: float) -> ByteStream:
    try:
        async with asyncio.timeout(seconds):
            return await anyio.connect_tcp(url.hostname or "", _port(url))
    except OSError as error:
        if isinstance(cause := error.__cause__, OSError) and cause.errno:  # AnyIO's own words do not say why
            raise OSError(os.strerror(cause.errno)) from None
        raise


async def _to_server(connection: ByteStream, request: HttpGet) -> ByteStream:
    url, proxy = request.url, request.proxy
    if proxy and proxy.scheme == "https":
        connection = await _with_tls(connection, _proxy_tls(), proxy.hostname)
    if url.scheme == "http":
        return connection
    if proxy:
        address = url.netloc if url.port else f"{url.netloc}:{_port(url)}"
        if (status := (await _ask(connection, f"CONNECT {address}", {"Host": address})).status) != 200:
            raise OSError(f"The proxy answered with status {status}")
    return await _with_tls(connection, request.tls, request.server_name or url.hostname)


async def _with_tls(connection: ByteStream, tls: ssl.SSLContext, name: str | None) -> ByteStream:
    # Many servers close without a word of TLS. HTTP itself tells whether an answer is whole.
    return await TLSStream.wrap(connection, hostname=name, ssl_context=tls, standard_compatible=False)


async def _ask(connection: ByteStream, method_and_target: str, headers: Mapping[str, str]) -> Response:
    lines = [f"{method_and_target} HTTP/1.1", *(f"{name}: {value.strip()}" for name, value in headers.items())]
    if not all(line.isprintable() for line in lines):
        raise OSError("The address or the token has a control character")
    await connection.send("\r\n".join([*lines, "", ""]).encode())
    response = Response(connection)
    await response.read_head()
    return response


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)
