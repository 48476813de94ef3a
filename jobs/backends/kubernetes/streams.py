"""`pods/exec` and `pods/portforward` over WebSockets, with no thread for each."""

import asyncio
import contextlib
import json
import re

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from jobs.backends.base import BackendError, Refused, Unreachable
from jobs.backends.kubernetes.api import EXEC_PROTOCOLS, READ_SECONDS, Api
from jobs.backends.streams import CLOSE_STDIN, STATUS, STDERR, STDIN, STDOUT, Status
from portal.text.terminal import clean_message

LINGER_SECONDS = 2
_LOST = "The connection to the pod was lost."
_CANNOT_CLOSE = b"This cluster cannot tell a command that its input has ended. That needs Kubernetes 1.30.\n"
# Kubernetes leaves a command running when its connection ends. Its process id lets us hang it up.
_WITH_PID = ["/bin/sh", "-c", 'echo $$; exec "$@"', "sh"]
_HANG_UP = ["/bin/sh", "-c", 'kill -HUP "-$1" || kill -HUP "$1"', "sh"]
_PORT_DATA, _PORT_ERROR = 0, 1


class ExecStream:
    def __init__(self, api: Api, pod_path: str, container: str) -> None:
        self._api, self._path, self._container = api, f"{pod_path}/exec", container
        self._pid = ""  # while the command runs
        self._unread: list[tuple[int, bytes]] = []
        self._has_had_input = False

    async def start(self, command: list[str], *, tty: bool) -> None:
        self._socket = await self._open([*_WITH_PID, *command], "stdin", "stdout", "tty" if tty else "stderr")
        try:
            async with asyncio.timeout(READ_SECONDS):
                await self._read_pid()
        except BaseException as error:
            await self._socket.close()
            if isinstance(error, TimeoutError):
                raise Unreachable("The pod's node did not start the command in time.") from None
            raise

    async def _read_pid(self) -> None:
        line = b""
        while b"\n" not in line:
            channel, data = await self._receive()
            if channel == STATUS:
                why = Status.read(data).error or clean_message(line.decode(errors="replace"))
                raise Refused("The image has no /bin/sh." if "/bin/sh" in why else why)
            if channel == STDOUT:
                line += data[:1000] if line else data
            else:
                self._unread.append((channel, data))
        pid, _, rest = line.partition(b"\n")
        self._pid = str(int(pid)) if pid.strip().isdigit() else ""
        self._unread += [(STDOUT, rest)] if rest else []

    async def _open(self, command: list[str], *streams: str) -> ClientConnection:
        query = [("container", self._container), *((each, "true") for each in streams)]
        return await self._api.open_stream(self._path, query + [("command", word) for word in command], EXEC_PROTOCOLS)

    async def send(self, channel: int, data: bytes = b"") -> None:
        self._has_had_input |= channel == STDIN
        if channel == CLOSE_STDIN:
            if self._socket.subprotocol != EXEC_PROTOCOLS[0]:
                self._unread += [(STDERR, _CANNOT_CLOSE)] * self._has_had_input
                return
            data = bytes([STDIN])
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(bytes([channel]) + data)

    async def receive(self) -> tuple[int, bytes]:
        return self._unread.pop(0) if self._unread else await self._receive()

    async def _receive(self) -> tuple[int, bytes]:
        try:
            while len(message := await self._socket.recv(decode=False)) < 2:  # a channel is opened by an empty one
                pass
        except ConnectionClosed:
            return Status(error=_LOST).message()
        if message[0] != STATUS:
            return message[0], message[1:]
        status = _status(json.loads(message[1:]))
        self._pid = "" if status.exit_code is not None else self._pid
        return status.message()

    async def aclose(self) -> None:
        self._socket.transport.abort()  # a closing handshake would wait behind output that nobody reads
        if pid := self._pid:
            self._pid = ""
            with contextlib.suppress(BackendError, TimeoutError):
                async with asyncio.timeout(READ_SECONDS), await self._open([*_HANG_UP, pid], "stderr") as socket:
                    await socket.wait_closed()


def _status(status: dict[str, object]) -> Status:
    if status.get("status") == "Success":
        return Status(0)
    details = status.get("details")
    causes = details.get("causes", []) if isinstance(details, dict) else []
    codes = [int(each["message"]) for each in causes if each.get("reason") == "ExitCode"]
    return Status(codes[0]) if codes else Status(error=clean_message(str(status.get("message", _LOST))))


class PortStream:
    """One TCP connection, to the pod's own loopback."""

    def __init__(self, socket: ClientConnection, port: int) -> None:
        self._socket, self._port = socket, port
        self._opened: set[int] = set()
        self._closer: asyncio.TimerHandle | None = None

    async def send(self, channel: int, data: bytes = b"") -> None:
        if channel == CLOSE_STDIN:
            self._close_when_quiet()
        elif channel == STDIN:
            with contextlib.suppress(ConnectionClosed):
                await self._socket.send(bytes([_PORT_DATA]) + data)

    def _close_when_quiet(self) -> None:
        """The protocol cannot close one direction alone, and an answer may still be on its way."""
        if self._closer:
            self._closer.cancel()
        self._closer = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._socket.transport.close)

    async def receive(self) -> tuple[int, bytes]:
        while True:
            if self._closer:
                self._close_when_quiet()
            try:
                message = await self._socket.recv(decode=False)
            except ConnectionClosed:
                return Status().message()
            if self._closer:
                self._closer.cancel()  # a slow reader is not a quiet pod
            if message[0] not in self._opened:  # each channel first sends the port's number
                self._opened.add(message[0])
            elif message[0] == _PORT_ERROR:
                said = clean_message(message[1:].decode(errors="replace"))
                is_closed = re.search("connection (was )?refused", said, re.IGNORECASE)
                return Status(error=f"Nothing listens on port {self._port}." if is_closed else said).message()
            elif message[1:]:
                return STDOUT, message[1:]

    async def aclose(self) -> None:
        self._socket.transport.abort()
