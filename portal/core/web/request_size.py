"""Django spools a whole request to disk before it knows who sent it, so its size is checked in front of Django."""

import json
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings

from portal.text.quantities import say_memory

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]


class SizeLimit:
    def __init__(self, application: Callable[..., Awaitable[None]], larger: Mapping[str, int]) -> None:
        """`larger` has the limits of the paths that take more than the usual. A `*` in one stands for any text."""
        self._application, self._larger = application, larger

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        larger = (limit for pattern, limit in self._larger.items() if fnmatchcase(scope["path"], pattern))
        limit, received = next(larger, settings.MAX_REQUEST_BYTES), 0

        async def receive_within_limit() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:  # it came in chunks, without saying its length
                await _refuse(send, limit)
                return {"type": "http.disconnect"}
            return message

        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            await _refuse(send, limit)
        else:
            await self._application(scope, receive_within_limit, send)


async def _refuse(send: Send, limit: int) -> None:
    body = json.dumps({"detail": f"The request is larger than the limit of {say_memory(limit)}."}).encode()
    await send({"type": "http.response.start", "status": 413, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": body})
