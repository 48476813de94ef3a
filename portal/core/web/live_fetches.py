"""When a job changes, all of its open pages fetch themselves at once. Those fetches must not hold up anyone's click."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

from django.db import connection
from django.http import HttpRequest, HttpResponse

from portal.core.web.middleware import View
from portal.core.web.request_size import Receive, Send

HEADER = "jobdeck-live"  # static/js/live.js sends it
LONGEST_WAIT_SECONDS = 0.1
MOST_WAITED = 3  # times as long as it runs, so that no stream of other requests starves a fetch


class OneAtATime:
    """For each address. It is in front of Django, where a fetch that waits has no thread and no database connection."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application, self._locks = application, WeakValueDictionary[object, asyncio.Lock]()

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if HEADER.encode() not in dict(scope["headers"]):
            return await self._application(scope, receive, send)
        async with self._locks.setdefault((scope["path"], scope["query_string"]), asyncio.Lock()):
            return await self._application(scope, receive, send)


class OthersFirst:
    """Python runs one thread at a time, so at each of its queries a fetch waits for the other requests to end."""

    others, _changed = 0, threading.Condition()  # of this process

    def __init__(self, get_response: View) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if HEADER in request.headers:
            return self._fetch(request)
        self._count(1)
        try:
            return self._get_response(request)
        finally:
            self._count(-1)

    @classmethod
    def _count(cls, change: int) -> None:
        with cls._changed:
            cls.others += change
            cls._changed.notify_all()

    def _fetch(self, request: HttpRequest) -> HttpResponse:
        runs_until = 0.0

        def after_the_others(execute: Callable[..., Any], *arguments: Any) -> Any:
            nonlocal runs_until
            if (began := time.monotonic()) > runs_until:
                with self._changed:
                    self._changed.wait_for(lambda: not self.others, LONGEST_WAIT_SECONDS)
                runs_until = time.monotonic() + (time.monotonic() - began) / MOST_WAITED
            return execute(*arguments)

        with connection.execute_wrapper(after_the_others):
            return self._get_response(request)
