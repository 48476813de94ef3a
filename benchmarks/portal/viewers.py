"""Viewers of one log, whose lines are the times at which they were printed."""

import asyncio
import json
import time

import httpx
from websockets.asyncio.client import ClientConnection, connect

TICKS = 300


def view(url: str, job_id: str, secrets: list[str], cookies: dict[str, str]) -> list[float]:
    """The delay of each line at each viewer, once all are connected. Each does what an open job page does."""
    delays: list[float] = []
    connected_at: list[float] = []

    async def open_socket(path: str, secret: str) -> ClientConnection:
        headers = {"Authorization": f"Bearer {secret}"}
        return await connect(f"ws{url.removeprefix('http')}/ws/{path}", additional_headers=headers, proxy=None)

    async def read_lines(log: ClientConnection) -> None:
        numbers: list[int] = []
        while len(numbers) < TICKS:
            for line in json.loads(await log.recv())["lines"]:
                if len(connected_at) == len(secrets) and float(line["text"]) > connected_at[-1] + 1:
                    delays.append(1000 * (time.time() - float(line["text"])))
                    numbers.append(line["number"])
        assert numbers == list(range(numbers[0], numbers[-1] + 1))

    async def fetch_when_told(page: ClientConnection, browser: httpx.AsyncClient) -> None:
        await page.recv()  # opening the page is not measured
        async for message in page:
            if message != "null":
                (await browser.get(f"/jobs/{job_id}/")).raise_for_status()

    async def drain(socket: ClientConnection) -> None:
        async for _ in socket:
            pass

    async def one(secret: str, turns: asyncio.Semaphore, browser: httpx.AsyncClient) -> None:
        async with turns:
            paths = (f"jobs/{job_id}/log/?tail=300", f"jobs/{job_id}/", "notices/")
            log, page, notices = [await open_socket(path, secret) for path in paths]
        connected_at.append(time.time())
        async with asyncio.TaskGroup() as others, log, page, notices:
            others.create_task(fetch_when_told(page, browser))
            others.create_task(drain(notices))
            await read_lines(log)

    async def everyone() -> None:
        turns = asyncio.Semaphore(20)
        async with httpx.AsyncClient(base_url=url, cookies=cookies, timeout=60, trust_env=False) as browser:
            await asyncio.gather(*(one(secret, turns, browser) for secret in secrets))

    asyncio.run(everyone())
    return delays
