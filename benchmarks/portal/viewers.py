"""Viewers of one log, whose lines are the times at which they were printed. Each does what an open job page does."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from threading import Event

import httpcore
import uvloop
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

SECONDS = 15  # the portal closes a socket that leaves a ping unanswered for 20


class _Recorder(asyncio.Protocol):
    """It only notes what comes when. Real viewers parse it on their own machines, and not on the portal's cores."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._pieces = socket, list[tuple[float, bytes]]()
        socket.transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._pieces.append((time.time(), data))

    def lines(self) -> Iterator[tuple[int, float, float]]:
        """Each with its number, and when it was printed and when it came."""
        self._socket.transport.set_protocol(self._socket)
        for at, data in self._pieces:
            self._socket.protocol.receive_data(data)
            for frame in self._socket.protocol.events_received():
                if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                    lines = json.loads(bytes(frame.data))["lines"]
                    yield from ((line["number"], float(line["text"]), at) for line in lines)


@dataclass
class Crowd:
    """It sets `ready` for as long as it is to be measured beside."""

    url: str
    sockets_url: str
    job_id: str
    secrets: list[str]
    cookie: str

    def delays(self, ready: Event | None = None) -> list[float]:
        """Of each line at each viewer, in milliseconds, once all are connected."""
        return uvloop.run(self._delays(ready))

    def seconds_to_show_the_end(self, ready: Event) -> float:
        """From the first page that shows the job as cancelled to the last."""
        return uvloop.run(self._seconds_to_show_the_end(ready))

    async def _delays(self, ready: Event | None) -> list[float]:
        async with self._connected(ready) as logs:
            recorders, began, delays = [_Recorder(each) for each in logs], time.time(), []
            await asyncio.sleep(SECONDS)
            if ready:
                ready.clear()
            for recorder in recorders:
                lines = [each for each in recorder.lines() if each[1] > began]
                numbers = [number for number, _, _ in lines]
                assert numbers == list(range(numbers[0], numbers[-1] + 1)) and lines[-1][1] > began + SECONDS - 2
                delays += [1000 * (came - printed) for _, printed, came in lines]
            return delays

    async def _seconds_to_show_the_end(self, ready: Event) -> float:
        async with self._connected(ready):
            while len(self._ended_at) < len(self.secrets):
                await asyncio.sleep(0.1)
            ready.clear()
            return max(self._ended_at.values()) - min(self._ended_at.values())

    @contextlib.asynccontextmanager
    async def _connected(self, ready: Event | None) -> AsyncIterator[list[ClientConnection]]:
        self._ended_at: dict[str, float] = {}
        turns, sockets = asyncio.Semaphore(20), list[ClientConnection]()

        async def open_page(secret: str) -> ClientConnection:
            async with turns:
                paths = (f"jobs/{self.job_id}/log/?tail=300", f"jobs/{self.job_id}/", "notices/")
                log, page, notices = [await self._open_socket(path, secret) for path in paths]
                await page.recv()  # opening the page is not measured
            sockets.extend([log, page, notices])
            tasks.create_task(self._fetch_when_told(page, secret))
            return log

        async with asyncio.TaskGroup() as tasks:
            logs = await asyncio.gather(*map(open_page, self.secrets))
            await asyncio.sleep(3)
            if ready:
                ready.set()
            yield logs
            for socket in sockets:
                socket.transport.abort()

    async def _open_socket(self, path: str, secret: str) -> ClientConnection:
        url, headers = f"{self.sockets_url}/ws/{path}", {"Authorization": f"Bearer {secret}"}
        return await connect(
            url, additional_headers=headers, proxy=None, ping_interval=None, max_queue=None, open_timeout=60
        )

    async def _fetch_when_told(self, page: ClientConnection, secret: str) -> None:
        """As static/js/live.js does: the messages that come during a fetch share the next one."""
        is_wanted, headers = asyncio.Event(), [("Cookie", self.cookie), ("Jobdeck-Live", "1")]

        async def fetch() -> None:
            while await is_wanted.wait():
                is_wanted.clear()
                async with httpcore.AsyncHTTPConnection(httpcore.URL(self.url).origin) as browser:
                    response = await browser.request("GET", f"{self.url}/jobs/{self.job_id}/", headers=headers)
                assert response.status == 200, response.status
                if b"Cancelled by" in response.content:
                    self._ended_at.setdefault(secret, time.time())

        async with asyncio.TaskGroup() as tasks:
            fetching = tasks.create_task(fetch())
            with contextlib.suppress(ConnectionClosed):
                async for message in page:
                    if message != "null":
                        is_wanted.set()
            fetching.cancel()
