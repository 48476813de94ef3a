"""A stand-in for the logs of paper pods, over TLS. Every other connection is passed on to the real API server."""

import asyncio
import contextlib
import json
import math
import ssl
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import uvloop

from jobs.backends.kubernetes import credentials
from jobs.kinds import wrapper
from portal.text import yaml
from tests.services.servers import certificate

LINE_EVERY_S = 10


class LogServer:
    """Each pod prints a line every ten seconds, from the first time that it is asked until `ends_at`."""

    def __init__(self, real_kubeconfig: Path, folder: Path) -> None:
        self.began: dict[str, float] = {}
        self.streams: dict[object, str] = {}  # those that are open, with their paths
        self.ends_at, self.requests = math.inf, 0
        self.kubeconfig = folder / "kubeconfig"
        self._real_kubeconfig = real_kubeconfig
        settings, self._onward_tls = credentials.load(credentials.CredentialSource(str(real_kubeconfig)), None)
        self._onward = urlsplit(settings.host)

    def printed(self) -> int:
        return sum(math.ceil((self.ends_at - each) / LINE_EVERY_S) for each in self.began.values())

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        folder, tls, loop = self.kubeconfig.parent, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), uvloop.new_event_loop()
        ca = certificate(folder, "ca", is_ca=True)
        tls.load_cert_chain(*certificate(folder, "server", signer=ca, address="IP:127.0.0.1"))
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls, backlog=1024))
        config, address = yaml.load(self._real_kubeconfig.read_text()).data, server.sockets[0].getsockname()
        config["clusters"][0]["cluster"] = {
            "server": f"https://127.0.0.1:{address[1]}",
            "certificate-authority": str(ca[0]),
        }
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(server.close)
            loop.call_soon_threadsafe(loop.stop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            head = await reader.readuntil(b"\r\n\r\n")
            url = urlsplit(head.split()[1].decode())
            if url.path.endswith("/log"):
                self.streams[writer], self.requests = url.path, self.requests + 1
                try:
                    await self._print(url.path, parse_qs(url.query), reader, writer)
                finally:
                    del self.streams[writer]
            else:
                back, onward = await asyncio.open_connection(
                    self._onward.hostname, self._onward.port, ssl=self._onward_tls
                )
                onward.write(head)
                await asyncio.gather(_copy(reader, onward), _copy(back, writer))

    async def _print(
        self, path: str, query: dict[str, list[str]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        at, since = self.began.setdefault(path, time.time()), query.get("sinceTime", [""])[0]
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while at <= time.time() or (query["follow"] == ["true"] and await _stays_open(reader, at)):
            stamp = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z"
            if stamp >= since[:-1] and at < self.ends_at and not writer.is_closing():
                line = f"{stamp} {'x' * 99}\n".encode()
                if at == self.began[path]:  # or the portal would add a note that the log's start is missing
                    line = f"{stamp} {wrapper.START}\n".encode() + line
                writer.write(b"%x\r\n%s\r\n" % (len(line), line))
            at += LINE_EVERY_S
        if not writer.is_closing():
            writer.write(b"0\r\n\r\n")


async def _stays_open(reader: asyncio.StreamReader, until: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(until - time.time()):
            await reader.read()
        return False
    return True


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while (data := await reader.read(2**18)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
