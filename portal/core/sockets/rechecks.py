"""Ending a long connection once its user may no longer have it."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NoReturn

from django.db import OperationalError

from portal.core.broadcasts import ACCESS, access_topic
from portal.core.sockets.consumers import in_checking_thread
from portal.core.sockets.fanout import Fanout

EVERY_SECONDS = 20
UNCHECKED_SECONDS = 35  # a database that is away for a moment closes no terminal


async def keep_checking(user_id: int, check: Callable[[], object]) -> NoReturn:
    """It ends with what `check` raises. A change of access is heard at once; the clock catches what expires."""
    await asyncio.sleep(1)  # most requests to an app are over by then
    has_changed, passed_at = asyncio.Event(), time.monotonic()
    async with Fanout.current().listening([ACCESS, access_topic(user_id)], lambda _: has_changed.set()):
        while True:
            has_changed.clear()
            try:
                await in_checking_thread(check)
                passed_at = time.monotonic()
            except OperationalError:
                if time.monotonic() - passed_at > UNCHECKED_SECONDS:
                    raise
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(EVERY_SECONDS):
                    await has_changed.wait()
