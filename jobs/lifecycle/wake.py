"""Asking the workers to look again, after the current transaction. The poll makes up for a lost message."""

from collections.abc import Sequence

from celery import signature
from django.db import transaction

LAUNCHES_AT_ONCE = 25


def admission() -> None:
    _send("jobs.tasks.admit")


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


def notices() -> None:
    _send("jobs.tasks.notify")


def replay(replay_id: str) -> None:
    _send("jobs.tasks.replay", replay_id)


def _send(task: str, *arguments: int | str) -> None:
    # By name, because the tasks import the code that calls this.
    transaction.on_commit(lambda: signature(task, arguments).delay(), robust=True)
