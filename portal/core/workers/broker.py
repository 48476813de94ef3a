"""Celery's broker for the one-process portal. The stock in-memory one is polled, so it is either slow or busy."""

import threading
from typing import Any

from kombu.transport import memory

_sent = threading.Event()


class BlockingChannel(memory.Channel):
    def _put(self, *message: Any, **options: Any) -> None:
        super()._put(*message, **options)
        _sent.set()


class Transport(memory.Transport):
    Channel = BlockingChannel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        _sent.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            if not _sent.wait(timeout):
                raise
