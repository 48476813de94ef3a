"""Asking the workers to look again, after the current transaction. The poll makes up for a lost message."""

import contextlib
import functools
import logging
import os
import queue
import threading
from collections.abc import Sequence

from celery.canvas import Signature
from django.conf import settings
from django.db import transaction

from portal.celery import app

logger = logging.getLogger(__name__)

LAUNCHES_AT_ONCE = 25
MOST_UNSENT = 10_000


def admission() -> None:
    _send("jobs.tasks.admit")


def admission_on(cluster_id: int) -> None:
    _send("jobs.tasks.admit_on", cluster_id)


def step(attempt_id: int) -> None:
    _send("jobs.tasks.step", attempt_id)


def launch(attempt_ids: Sequence[int]) -> None:
    """They are all for one cluster."""
    for start in range(0, len(attempt_ids), LAUNCHES_AT_ONCE):
        _send("jobs.tasks.launch", *attempt_ids[start : start + LAUNCHES_AT_ONCE])


def ask_ray(attempt_id: int) -> None:
    _send("jobs.tasks.ask_ray", attempt_id)


def send_upload(pod_id: int) -> None:
    _send("jobs.tasks.send_upload", pod_id)


def collect_output(output_id: int) -> None:
    _send("jobs.tasks.collect_output", output_id)


def notices() -> None:
    _send("jobs.tasks.notify")


def workspaces() -> None:
    _send("jobs.tasks.workspaces")


def replay(replay_id: str) -> None:
    _send("jobs.tasks.replay", replay_id)


def _send(task: str, *arguments: int | str) -> None:
    # By name, because the tasks import the code that calls this.
    transaction.on_commit(lambda: _publish(app.signature(task, arguments)), robust=True)


def _publish(message: "Signature[None]") -> None:
    """A thread of its own talks to Redis, so that no request waits for that while it holds a database connection."""
    if not settings.REDIS_URL:
        message.delay()
        return
    with contextlib.suppress(queue.Full):
        _outbox(os.getpid()).put_nowait(message)


@functools.cache
def _outbox(pid: int) -> "queue.Queue[Signature[None]]":
    """It is per process id, since a fork loses the thread."""
    outbox: queue.Queue[Signature[None]] = queue.Queue(MOST_UNSENT)

    def keep_sending() -> None:
        while True:
            try:
                outbox.get().delay()
            except Exception as error:
                logger.warning("Could not wake the workers: %s", error)
                while not outbox.empty():  # each would take as long to fail
                    outbox.get()

    threading.Thread(target=keep_sending, name=f"wake-{pid}", daemon=True).start()
    return outbox
