"""What all WebSockets share: who is connected, and a loop that wakes on a broadcast."""

import asyncio
import contextlib
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import Http404

from jobdeck.errors import InputError
from portal.core.auth import tokens
from portal.core.auth.sessions import session_user
from portal.core.broadcasts import ACCESS, access_topic
from portal.core.models import User
from portal.core.sockets.fanout import Answer, Fanout, Question
from portal.core.web.live_fetches import OthersFirst

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5  # also how long a lost broadcast can delay a page, outside a crowd
CROWD = 30  # sockets of one process; past that, only about so many are answered at a heartbeat
CHECK_SECONDS = 60  # how long access can outlast a token's expiry, or a lost broadcast
CHECKED_IN_THAT_TIME = 300  # sockets of one process; more take longer, or the checks would starve the pages
PAUSE_FOR_TEN_SECONDS = 0.0009  # a larger audience gets fewer and larger messages, which leaves time for pages
LONGER_BESIDE_REQUESTS = 6  # times that pause, while someone waits for this process to answer
CLOSE_NOT_FOUND, CLOSE_TOO_MANY = 4404, 4429

Result = TypeVar("Result")

_checker = ThreadPoolExecutor(1, "socket-checks")
_open_sockets = Counter[int]()  # of this process, by user


def socket_user(scope: Any) -> User:
    """The user behind a bearer token or a same-origin session, read afresh so that revoking takes effect."""
    headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
    user: object = None
    if secret := tokens.bearer_secret(headers.get("authorization", "")):
        user = tokens.user_for_token(secret)
    elif _is_own_origin(headers.get("origin", ""), headers.get("host")):
        user = session_user(scope["cookies"].get(settings.SESSION_COOKIE_NAME))
    if not isinstance(user, User):
        raise Http404
    return user


@contextlib.contextmanager
def counted(user_id: int) -> Iterator[None]:
    """For a connection to a pod, which counts as one of the user's sockets."""
    if _open_sockets[user_id] >= settings.MAX_SOCKETS:
        raise InputError(_say_too_many())
    _open_sockets[user_id] += 1
    try:
        yield
    finally:
        _open_sockets[user_id] -= 1


def _say_too_many() -> str:
    return f"You have {settings.MAX_SOCKETS:,} sockets open, which is the limit."


def _is_own_origin(origin: str, host: str | None) -> bool:
    # Browsers send cookies with any site's WebSocket, so the page's origin has to be ours.
    return urlsplit(origin).netloc == host or origin in settings.CSRF_TRUSTED_ORIGINS


class NothingMore(Exception):
    """A consumer has sent all that it ever will."""


class TopicConsumer(AsyncWebsocketConsumer):
    """Answers its `question` on connecting, after each broadcast and at each heartbeat. Those that pile up are one."""

    channel_layer_alias = ""  # none: the fanout listens for it
    pause_seconds = 0.01  # between messages
    takes_turns = False  # for answers that are dear: in a crowd, most heartbeats are a bare `null`
    is_slow = False  # its answers may come from the file store
    _sender: asyncio.Task[None] | None = None

    def check(self, user: User) -> None:
        """Raises Http404 when the user may not listen, or no longer."""

    def topics(self, user: User) -> list[str]:
        """What to listen to, the busiest first. It follows the first `check`."""
        raise NotImplementedError

    def question(self) -> Question:
        """A message with `more` is followed by the next at once."""
        return (dict,)

    async def send_answer(self, answer: Answer) -> None:
        await self.send(answer.text)

    def note_sent(self, message: dict[str, Any]) -> None:
        pass

    async def __call__(self, *arguments: Any, **options: Any) -> None:
        try:
            await super().__call__(*arguments, **options)
        finally:
            if self._sender:
                self._sender.cancel()

    async def connect(self) -> None:
        try:
            user, topics = await in_checking_thread(lambda: (user := self._checked_user(), self.topics(user)))
        except Http404:
            await self.close()
            return
        await self.accept()
        if _open_sockets[user.pk] >= settings.MAX_SOCKETS:  # only an open socket can be told why it is closed
            await self.close(CLOSE_TOO_MANY, _say_too_many())
            return
        _open_sockets[user.pk] += 1
        self._sender = asyncio.create_task(self._serve([*topics, ACCESS, access_topic(user.pk)]))
        self._sender.add_done_callback(lambda _: _open_sockets.subtract([user.pk]))

    def _checked_user(self) -> User:
        self._checked_at = time.monotonic()
        self.check(user := socket_user(self.scope))
        return user

    def _hear(self, topic: str) -> None:
        self._changed_at = time.monotonic()
        self._is_in_doubt |= topic.startswith(ACCESS)
        self._wake.set()

    async def _serve(self, topics: list[str]) -> None:
        self._wake, self._changed_at, self._is_in_doubt = asyncio.Event(), 0.0, False
        self._part_to_wait = random.random()  # so that those who were checked together are not due together
        fanout, self._asked_at = Fanout.current(), time.monotonic()
        self._beat()
        try:
            async with fanout.listening(topics, self._hear):
                self._changed_at = time.monotonic()  # an answer from before it listened may be stale
                while True:
                    if not await self._send_next(fanout):
                        await self._wait(fanout.audience(topics[0]))
                        while self._sits_out(fanout.audience(ACCESS)):
                            self._wake.clear()
                            await self._check_if_due(fanout)
                            await self.send("null")
                            await self._wait(fanout.audience(topics[0]))
        except NothingMore:
            await self.close()
        except Http404:
            await self.close(CLOSE_NOT_FOUND)
        except OSError:
            pass  # the client left in mid-send
        except Exception as error:
            if "after sending 'websocket.close'" not in str(error):  # uvicorn gave up on a client that was silent
                logger.exception("A socket failed; its client will reconnect")
                await self.close()
        finally:
            self._heartbeat.cancel()

    def _beat(self) -> None:
        """It looks when the socket last asked, since a new timer for each message would cost too much."""
        if (rest := self._asked_at + HEARTBEAT_SECONDS - time.monotonic()) <= 0:
            self._wake.set()
        self._heartbeat = asyncio.get_running_loop().call_later(rest if rest > 0 else HEARTBEAT_SECONDS, self._beat)

    async def _send_next(self, fanout: Fanout) -> bool:
        """Whether there may be more already."""
        self._wake.clear()
        changed_at = self._changed_at
        answer = await fanout.ask(self.question(), is_slow=self.is_slow)
        self._asked_at = answer.asked_at
        await self._check_if_due(fanout)
        await self.send_answer(answer)  # it waits for a slow client, so nothing piles up for one
        self.note_sent(answer.message)
        if answer.asked_at < changed_at:
            self._wake.set()
        return bool(answer.message.get("more"))

    async def _check_if_due(self, fanout: Fanout) -> None:
        interval = CHECK_SECONDS * max(1, fanout.audience(ACCESS) / CHECKED_IN_THAT_TIME)
        if self._is_in_doubt or time.monotonic() > self._checked_at + self._part_to_wait * interval:
            self._part_to_wait = random.random() if self._is_in_doubt else 1
            self._is_in_doubt = False
            await in_checking_thread(self._checked_user)

    def _sits_out(self, socket_count: int) -> bool:
        return self.takes_turns and self._changed_at <= self._asked_at and random.randrange(socket_count) >= CROWD

    async def _wait(self, audience: int) -> None:
        """At least to the clock's next tick after its last question, so that all who watch a thing ask together."""
        await self._wake.wait()
        for_ten = PAUSE_FOR_TEN_SECONDS * (LONGER_BESIDE_REQUESTS if OthersFirst.others else 1)
        pause = max(self.pause_seconds, audience // 10 * for_ten)
        if (rest := self._asked_at + pause - self._asked_at % pause - time.monotonic()) > 0:
            await asyncio.sleep(rest)


async def in_checking_thread(work: Callable[[], Result]) -> Result:
    """A crowd that connects, or is checked again, must not hold up the lines of those who are already there."""
    result: Result = await database_sync_to_async(work, thread_sensitive=False, executor=_checker)()
    return result
