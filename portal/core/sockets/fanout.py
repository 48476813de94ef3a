"""What the sockets of one process share, so that 500 viewers of a job cost the database as much as one."""

import asyncio
import contextlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from redis import RedisError

logger = logging.getLogger(__name__)

SUBSCRIBE_SECONDS = 2

Question = tuple[Any, ...]  # a function that returns a message, and its arguments
Listener = Callable[[str], None]

_for_slow_questions = ThreadPoolExecutor(4, "slow-questions")


class Answer(NamedTuple):
    message: dict[str, Any]
    text: str
    asked_at: float


class Fanout:
    _of_loops: WeakKeyDictionary[asyncio.AbstractEventLoop, "Fanout"] = WeakKeyDictionary()

    @classmethod
    def current(cls) -> "Fanout":
        loop = asyncio.get_running_loop()
        return cls._of_loops.get(loop) or cls._of_loops.setdefault(loop, cls())

    def __init__(self) -> None:
        self._layer: Any = get_channel_layer()
        self._channel = ""
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._subscribed: set[str] = set()
        self._subscriber: asyncio.Task[None] | None = None
        self._askers: dict[Question, list[asyncio.Future[Answer]]] = {}
        self._answering: set[asyncio.Task[Answer]] = set()  # the loop keeps no task alive

    @contextlib.asynccontextmanager
    async def listening(self, topics: Sequence[str], listener: Listener) -> AsyncIterator[None]:
        """The process hears each broadcast once, and calls the listeners of its topic."""
        try:
            for topic in topics:
                self._listeners[topic].add(listener)
            await self._update_subscriptions()
            yield
        finally:
            for topic in topics:
                self._listeners[topic].discard(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]
            await self._update_subscriptions()

    async def _update_subscriptions(self) -> None:
        """While Redis does not answer, sockets go on without it, by their heartbeats."""
        if self._subscriber is None or self._subscriber.done():
            self._subscriber = asyncio.create_task(self._subscribe())
        await asyncio.wait([self._subscriber], timeout=SUBSCRIBE_SECONDS)

    async def _subscribe(self) -> None:
        while topics := self._listeners.keys() ^ self._subscribed:
            try:
                if not self._channel:
                    self._channel = await self._layer.new_channel()
                    self._relay = asyncio.create_task(self._keep_relaying())
                for topic in topics:
                    change = self._layer.group_discard if topic in self._subscribed else self._layer.group_add
                    await change(topic, self._channel)
                    self._subscribed ^= {topic}
            except (RedisError, OSError) as error:
                logger.warning("Could not listen for broadcasts: %s", error)
                await asyncio.sleep(SUBSCRIBE_SECONDS)

    def audience(self, topic: str) -> int:
        return len(self._listeners.get(topic, ()))

    def ask(self, question: Question, *, is_slow: bool = False) -> asyncio.Future[Answer]:
        """Those who ask the same while it is being answered get that answer.

        One thread answers all questions, except the slow ones, which may wait for the file store.
        """
        askers = self._askers.setdefault(question, [])
        if not askers:
            task = asyncio.create_task(_answer(question, time.monotonic(), is_slow))
            self._answering.add(task)
            task.add_done_callback(partial(self._hand_out, question))
        askers.append(asyncio.Future())  # much cheaper than `asyncio.shield`
        return askers[-1]

    def _hand_out(self, question: Question, task: asyncio.Task[Answer]) -> None:
        self._answering.remove(task)
        for asker in self._askers.pop(question):
            if asker.cancelled() or task.cancelled():
                asker.cancel()
            elif error := task.exception():
                asker.set_exception(error)
            else:
                asker.set_result(task.result())

    async def _keep_relaying(self) -> None:
        while True:
            topic = (await self._layer.receive(self._channel))["topic"]
            for listener in self._listeners.get(topic, ()):
                listener(topic)


async def _answer(question: Question, asked_at: float, is_slow: bool) -> Answer:
    executor = _for_slow_questions if is_slow else None
    answer = database_sync_to_async(question[0], thread_sensitive=not is_slow, executor=executor)
    message = await answer(*question[1:])
    return Answer(message, json.dumps(message), asked_at)
