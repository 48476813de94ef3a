"""The WebSockets that carry a command or a port. docs/reference/api.md describes their messages.

They are plain ASGI applications: a Channels consumer would hand each keystroke to a thread and back.
"""

import asyncio
import contextlib
import shlex
from typing import Annotated, Any, NoReturn

from django.core.exceptions import PermissionDenied
from django.db import OperationalError
from django.http import Http404
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jobdeck.errors import InputError
from jobs.access import activity, entering
from jobs.access.entering import EnteredPod
from jobs.access.flow_control import Windowed
from jobs.backends.base import BackendError
from jobs.backends.streams import CLOSE_STDIN, INTERRUPT, RESIZE, STATUS, STDIN, Status, Stream, first_of
from jobs.models import Job
from portal.core.models import User
from portal.core.sockets.consumers import counted, in_checking_thread, socket_user
from portal.core.sockets.rechecks import keep_checking
from portal.core.web.request_size import Receive, Send
from portal.text.validation import findings

REQUEST_SECONDS = 30
Word = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=100_000)]


class PodRequest(BaseModel):
    """A client's first message."""

    model_config = ConfigDict(extra="forbid")
    pod: Annotated[str, Field(max_length=400)] = ""


class ExecRequest(PodRequest):
    command: list[Word] = []  # none: a shell
    tty: bool = False


class PortRequest(PodRequest):
    port: Annotated[int, Field(ge=1, le=65535)]


class TerminalSize(BaseModel):
    Width: Annotated[int, Field(ge=0, le=65535)]
    Height: Annotated[int, Field(ge=0, le=65535)]


class StreamSocket:
    is_input = True  # what the client sends shows that someone is at work

    def __init__(self, scope: Any, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send

    @classmethod
    def as_asgi(cls) -> Any:
        return lambda scope, receive, send: cls(scope, receive, send).serve()

    def find_job(self, user: User) -> Job:
        return entering.find_job(self.scope["url_route"]["kwargs"]["job_id"], user)

    async def open(self, request: bytes) -> tuple[EnteredPod, Stream]:
        raise NotImplementedError

    async def enter(self, doing: str, pod: str, command: str = "") -> EnteredPod:
        return await in_checking_thread(lambda: entering.enter(self._job, self._user, doing, pod=pod, command=command))

    def _check(self) -> None:
        self._user = socket_user(self.scope)
        self._job = self.find_job(self._user)

    async def serve(self) -> None:
        await self._receive()
        try:
            await in_checking_thread(self._check)
        except (Http404, PermissionDenied):
            await self._send({"type": "websocket.close"})
            return
        with contextlib.suppress(OSError):  # the client left, or says nothing
            await self._send({"type": "websocket.accept"})
            status = await self._run()
            async with asyncio.timeout(REQUEST_SECONDS):
                await self._send_bytes(bytes([STATUS]) + status.message()[1])
                await self._send({"type": "websocket.close"})

    async def _run(self) -> Status:
        try:
            with counted(self._user.pk):
                return await self._relay()
        except ValidationError as error:
            return Status(error=" ".join(f"{'.'.join(map(str, path))}: {words}" for path, words in findings(error)))
        except OperationalError:
            return Status(error="The portal's database does not answer.")
        except (BackendError, InputError, PermissionDenied, Http404) as error:
            return Status(error=entering.in_words(error))

    async def _relay(self) -> Status:
        async with asyncio.timeout(REQUEST_SECONDS):
            request = await self._receive_bytes()
        pod, stream = await self.open(request)
        client = Windowed(self._send_bytes, self._receive_bytes)
        async with contextlib.aclosing(stream):
            return await first_of(
                _pass_output(stream, client),
                self._pass_input(client, stream, pod),
                client.keep_reading(),
                keep_checking(self._user.pk, self._check),
            )

    async def _pass_input(self, client: Windowed, stream: Stream, pod: EnteredPod) -> NoReturn:
        while True:
            channel, data = await client.receive()
            if channel == RESIZE:
                data = TerminalSize.model_validate_json(data).model_dump_json().encode()
            elif channel not in (STDIN, CLOSE_STDIN, INTERRUPT):
                raise InputError(f"There is no channel {channel}.")
            await stream.send(channel, data)
            if self.is_input and channel == STDIN:
                activity.note_input(pod.launch)

    async def _send_bytes(self, message: bytes) -> None:
        try:
            await self._send({"type": "websocket.send", "bytes": message})
        except RuntimeError:  # uvicorn has closed it, since the client was silent
            raise ConnectionResetError from None

    async def _receive_bytes(self) -> bytes:
        message = await self._receive()
        if message["type"] == "websocket.disconnect":
            raise ConnectionResetError
        return bytes(message.get("bytes") or (message.get("text") or "").encode())


async def _pass_output(stream: Stream, client: Windowed) -> Status:
    while (message := await stream.receive())[0] != STATUS:
        await client.send(*message)
    return Status.read(message[1])


class ExecSocket(StreamSocket):
    async def open(self, request: bytes) -> tuple[EnteredPod, Stream]:
        asked = ExecRequest.model_validate_json(request)
        doing = "ran a command" if asked.command else "opened a terminal"
        pod = await self.enter(doing, asked.pod, shlex.join(asked.command) or "a shell")
        if asked.command:  # a workspace's page opens a terminal by itself
            activity.note_input(pod.launch)
        return pod, await pod.open_exec(asked.command or entering.SHELL, tty=asked.tty)


class PortSocket(StreamSocket):
    is_input = False  # an open page asks by itself

    async def open(self, request: bytes) -> tuple[EnteredPod, Stream]:
        asked = PortRequest.model_validate_json(request)
        pod = await self.enter(f"connected to port {asked.port}", asked.pod)
        return pod, await pod.open_port(asked.port)
