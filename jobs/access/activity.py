"""Noting that someone is at work in a workspace, so that it is not stopped as idle."""

import asyncio
import contextlib
import re
import time

from channels.db import database_sync_to_async
from django.db import OperationalError
from django.utils import timezone

from jobs.kinds.base import LaunchSpec
from jobs.models import Workspace

EVERY_SECONDS = 2
_noted_at: dict[str, float] = {}  # by job
_running = set[asyncio.Task[None]]()
# An open tab talks by itself: JupyterLab saves its layout every ten seconds. These are what only a person causes there.
_JUPYTER_CHANGE = re.compile(r"/api/(contents|sessions|terminals)\b")
_JUPYTER_MESSAGE = re.compile(rb'^\["stdin"|"msg_type": ?"(execute_request|input_reply|complete_request)"')


def is_jupyter_change(method: str, path: str) -> bool:
    return method not in ("GET", "HEAD") and bool(_JUPYTER_CHANGE.match(path))


def is_jupyter_input(message: str | bytes) -> bool:
    return bool(_JUPYTER_MESSAGE.search(message.encode() if isinstance(message, str) else message))


def note_input(launch: LaunchSpec) -> None:
    """In the background, so that no keystroke waits for the database."""
    now = time.monotonic()
    if launch.spec.home and now - _noted_at.get(launch.job_id, 0) > EVERY_SECONDS:
        for job_id in [job_id for job_id, at in _noted_at.items() if now - at > EVERY_SECONDS]:
            del _noted_at[job_id]
        _noted_at[launch.job_id] = now
        _running.add(task := asyncio.create_task(database_sync_to_async(_store)(launch.job_id)))
        task.add_done_callback(_running.discard)


def _store(job_id: str) -> None:
    with contextlib.suppress(OperationalError):
        Workspace.objects.filter(job=job_id).mark_active(timezone.now())
