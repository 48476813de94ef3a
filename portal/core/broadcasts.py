"""Broadcasts: a message on a topic says only "look again". Losing one delays a page and loses nothing."""

import asyncio
import functools
import logging
import os
import threading
from typing import Any

from channels.layers import InMemoryChannelLayer, get_channel_layer
from django.db import transaction

logger = logging.getLogger(__name__)


ACCESS = "access"  # everyone's may have changed

_unsent: dict[str, None] = {}  # in order, and each once
_unsent_lock = threading.Lock()


def access_topic(user_id: int) -> str:
    return f"{ACCESS}.{user_id}"


def broadcast(*topics: str) -> None:
    """Tell the topics' sockets to look again once the current transaction has committed. Never blocks."""
    transaction.on_commit(lambda: _enqueue(topics))


def _enqueue(topics: tuple[str, ...]) -> None:
    with _unsent_lock:
        is_first = not _unsent
        _unsent.update(dict.fromkeys(topics))
    if is_first:
        asyncio.run_coroutine_threadsafe(_send(), _sender_loop(os.getpid()))


async def _send() -> None:
    with _unsent_lock:
        topics = list(_unsent)
        _unsent.clear()
    layer = get_channel_layer()
    assert layer is not None
    try:
        for topic in topics:
            await layer.group_send(topic, {"type": "broadcast", "topic": topic})
    except Exception as error:
        logger.warning("Could not broadcast to open pages: %s", error)


@functools.cache
def _sender_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One long-lived loop keeps its Redis connection. It is per process id, since a fork loses the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"broadcasts-{pid}", daemon=True).start()
    return loop


class OneProcessLayer(InMemoryChannelLayer):
    """The stock layer is not thread-safe, so this one hands each send to the loop that the sockets run on."""

    _sockets_loop: asyncio.AbstractEventLoop | None = None

    async def group_add(self, group: str, channel: str) -> None:
        self._sockets_loop = asyncio.get_running_loop()
        await super().group_add(group, channel)

    async def group_send(self, group: str, message: dict[str, Any]) -> None:
        if group in self.groups and self._sockets_loop and not self._sockets_loop.is_closed():
            asyncio.run_coroutine_threadsafe(super().group_send(group, message), self._sockets_loop)
