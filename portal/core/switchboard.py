"""What the sockets of one process share, so that 500 viewers of a job cost the database as much as one."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from channels.db import database_sync_to_async
from channels.layers import get_channel_layer

Question = tuple[Any, ...]  # a function that returns a message, and its arguments
Listener = Callable[[str], None]


class Answer(NamedTuple):
    message: dict[str, Any]
    text: str
    asked_at: float


class Switchboard:
    _of_loops: WeakKeyDictionary[asyncio.AbstractEventLoop, "Switchboard"] = WeakKeyDictionary()

    @classmethod
    def current(cls) -> "Switchboard":
        return cls._of_loops.setdefault(asyncio.get_running_loop(), cls())

    def __init__(self) -> None:
        self._layer: Any = get_channel_layer()
        self._channel = ""
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._subscribing = asyncio.Lock()
        self._pending: dict[Question, asyncio.Task[Answer]] = {}

    @contextlib.asynccontextmanager
    async def listening(self, topics: Sequence[str], listener: Listener) -> AsyncIterator[None]:
        """The process hears each nudge once, and calls the listeners of its topic."""
        try:
            async with self._subscribing:
                if not self._channel:
                    self._channel = await self._layer.new_channel()
                    self._relay = asyncio.create_task(self._keep_relaying())
                for topic in topics:
                    self._listeners[topic].add(listener)
                    await self._layer.group_add(topic, self._channel)
            yield
        finally:
            for topic in topics:
                self._listeners[topic].discard(listener)
            async with self._subscribing:
                for topic in topics:
                    if not self._listeners[topic]:
                        del self._listeners[topic]
                        await self._layer.group_discard(topic, self._channel)

    def audience(self, topic: str) -> int:
        return len(self._listeners.get(topic, ()))

    async def ask(self, question: Question) -> Answer:
        """Those who ask the same while it is being answered get that answer."""
        if question not in self._pending:
            self._pending[question] = asyncio.create_task(self._answer(question, time.monotonic()))
        return await asyncio.shield(self._pending[question])

    async def _answer(self, question: Question, asked_at: float) -> Answer:
        try:
            message = await database_sync_to_async(question[0])(*question[1:])
            return Answer(message, json.dumps(message), asked_at)
        finally:
            del self._pending[question]

    async def _keep_relaying(self) -> None:
        while True:
            topic = (await self._layer.receive(self._channel))["topic"]
            for listener in self._listeners.get(topic, ()):
                listener(topic)
