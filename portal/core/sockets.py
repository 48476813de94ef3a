"""What all WebSockets share: who is connected, and a loop that wakes on a nudge."""

import asyncio
import contextlib
import logging
from collections import Counter
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.http import Http404, HttpRequest

from portal.core import tokens
from portal.core.models import User

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5  # also how long a lost nudge can delay a page
CLOSE_NOT_FOUND, CLOSE_TOO_MANY = 4404, 4429

_open_sockets = Counter[int]()  # of this process, by user


def socket_user(scope: Any) -> User:
    """The user behind a bearer token or a same-origin session, read afresh so that revoking takes effect."""
    headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
    user: object = None
    if secret := tokens.bearer_secret(headers.get("authorization", "")):
        user = tokens.user_for_token(secret)
    elif _is_own_origin(headers.get("origin", ""), headers.get("host")):
        request = HttpRequest()
        session_key = scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
        user = get_user(request)
    if not isinstance(user, User):
        raise Http404
    return user


def _is_own_origin(origin: str, host: str | None) -> bool:
    # Browsers send cookies with any site's WebSocket, so the page's origin has to be ours.
    return urlsplit(origin).netloc == host or origin in settings.CSRF_TRUSTED_ORIGINS


class NudgedConsumer(AsyncJsonWebsocketConsumer):
    """Sends `next_message` on connecting, after each nudge and at each heartbeat. Nudges that pile up count as one."""

    pause_seconds = 0.0  # between messages
    _sender: asyncio.Task[None] | None = None
    _counted_for: int | None = None

    def topics(self, user: User) -> list[str]:
        """What to listen to. Raises Http404 when the user may not."""
        raise NotImplementedError

    def next_message(self, user: User) -> dict[str, Any]:
        """Raises Http404 when the user has lost access. A message with `more` is followed by the next at once."""
        raise NotImplementedError

    async def __call__(self, *arguments: Any, **options: Any) -> None:
        try:
            await super().__call__(*arguments, **options)
        finally:  # `disconnect` is not called when the channel layer fails
            if self._counted_for:
                _open_sockets[self._counted_for] -= 1
            if self._sender:
                self._sender.cancel()

    async def connect(self) -> None:
        self._wake = asyncio.Event()
        try:
            user = await database_sync_to_async(socket_user)(self.scope)
            topics = await database_sync_to_async(self.topics)(user)
        except Http404:
            await self.close()
            return
        if _open_sockets[user.pk] >= settings.MAX_SOCKETS:
            await self.accept()  # only an open socket can be told why it is closed
            await self.close(CLOSE_TOO_MANY, f"You have {settings.MAX_SOCKETS:,} sockets open, which is the limit.")
            return
        self.groups, self._counted_for = topics, user.pk
        _open_sockets[user.pk] += 1
        for topic in self.groups:
            await self.channel_layer.group_add(topic, self.channel_name)
        await self.accept()
        self._sender = asyncio.create_task(self._keep_sending())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **kwargs: Any) -> None:
        """Clients have nothing to say."""

    async def nudge(self, event: dict[str, Any]) -> None:
        self._wake.set()

    async def _keep_sending(self) -> None:
        read = database_sync_to_async(lambda: self.next_message(socket_user(self.scope)))
        try:
            while True:
                self._wake.clear()
                message = await read()
                await self.send_json(message)
                if not message.get("more"):
                    await asyncio.sleep(self.pause_seconds)
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), HEARTBEAT_SECONDS)
        except Http404:
            await self.close(CLOSE_NOT_FOUND)
        except OSError:
            pass  # the client left in mid-send
        except Exception:
            logger.exception("A socket failed; its client will reconnect")
            await self.close()
