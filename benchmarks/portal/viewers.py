"""Viewers of one log, whose lines are the times at which they were printed."""

import asyncio
import json
import time

from websockets.asyncio.client import connect

TICKS = 300


def view(url: str, secrets: list[str]) -> list[float]:
    """The delay of each line at each viewer, once all are connected."""
    delays: list[float] = []
    connected_at: list[float] = []

    async def one(secret: str, turns: asyncio.Semaphore) -> None:
        async with turns:
            socket = await connect(url, additional_headers={"Authorization": f"Bearer {secret}"}, proxy=None)
        connected_at.append(time.time())
        numbers: list[int] = []
        async with socket:
            while len(numbers) < TICKS:
                for line in json.loads(await socket.recv())["lines"]:
                    if len(connected_at) == len(secrets) and float(line["text"]) > connected_at[-1] + 1:
                        delays.append(1000 * (time.time() - float(line["text"])))
                        numbers.append(line["number"])
        assert numbers == list(range(numbers[0], numbers[-1] + 1))

    async def everyone() -> None:
        turns = asyncio.Semaphore(20)
        await asyncio.gather(*(one(secret, turns) for secret in secrets))

    asyncio.run(everyone())
    return delays
