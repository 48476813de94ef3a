"""Django spools a whole request to disk before it knows who sent it, so its size is checked in front of Django."""

import json
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.http import parse_cookie

from jobdeck.text.amounts import say_memory
from portal.core.auth import tokens
from portal.core.auth.sessions import session_user

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]


class SizeLimit:
    def __init__(self, application: Callable[..., Awaitable[None]], larger: Mapping[str, int]) -> None:
        """`larger` has the limits of the paths that take more from a user. A `*` in one stands for any text."""
        self._application, self._larger = application, larger

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        larger = (limit for pattern, limit in self._larger.items() if fnmatchcase(scope["path"], pattern))
        limit, received, is_user = next(larger, settings.MAX_REQUEST_BYTES), 0, False

        async def refuses(size: int) -> bool:
            nonlocal is_user
            if size > limit:
                await _refuse(send, 413, f"The request is larger than the limit of {say_memory(limit)}.")
                return True
            if size > settings.MAX_REQUEST_BYTES and not (is_user := is_user or await _is_signed_in(scope)):
                await _refuse(send, 401, "Sign in, or send a valid token, before a request of this size.")
                return True
            return False

        async def receive_within_limit() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            # It may come in chunks, without saying its length.
            return {"type": "http.disconnect"} if await refuses(received) else message

        if not await refuses(int(dict(scope["headers"]).get(b"content-length", 0))):
            await self._application(scope, receive_within_limit, send)


@database_sync_to_async
def _is_signed_in(scope: Any) -> bool:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    if secret := tokens.bearer_secret(headers.get("authorization", "")):
        return bool(tokens.user_for_token(secret))
    return bool(session_user(parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)))


async def _refuse(send: Send, status: int, why: str) -> None:
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps({"detail": why}).encode()})
