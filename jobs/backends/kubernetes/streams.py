"""`pods/exec` and `pods/portforward` over WebSockets, with no thread for each.

A server that has closed its end answers a ping with a reset, which drops all that a slow reader has yet to take. So
pings go only to a quiet connection. The API server pings the node regardless, so a command that has printed much does
not end until its output has come this far.
"""

import asyncio
import contextlib
import json
import re
import secrets
from collections import deque

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from jobs.backends.base import BackendError, Refused, Unreachable
from jobs.backends.kubernetes.api import EXEC_PROTOCOLS, READ_SECONDS, Api
from jobs.backends.streams import CLOSE_STDIN, INTERRUPT, STATUS, STDERR, STDIN, STDOUT, Status
from portal.text.terminal import clean_message

QUIET_SECONDS, LINGER_SECONDS = 20, 2
MOST_TRAILING_BYTES = 2**23  # of standard output, that can be behind the last of standard error
_LOST = "The connection to the pod was lost."
_CANNOT_CLOSE = b"This cluster cannot tell a command that its input has ended. That needs Kubernetes 1.30.\n"
# Each prints its process id first, since Kubernetes leaves a command running when its connection ends.
_ON_TERMINAL = 'echo $$; exec "$@"'
_ON_PIPES = """trap : INT
echo $$
"$@"
status=$?
written=999999
{ while read -r key count; do [ $key = wchar: ] && written=$count; done </proc/$$/io; } 2>/dev/null
[ $written -lt 65536 ] && exit $status
trap 'kill $!; exit $status' HUP INT TERM USR1
sleep 3600 <&- >&- 2>&- &
printf '\\000%s' MARK >&2
wait $!
exit $status
"""
_HANG_UP, _INTERRUPT = (f'kill -{name} "-$1" || kill -{name} "$1"' for name in ("HUP", "INT"))
_RELEASE = 'kill -USR1 "$1"'
_PORT_DATA, _PORT_ERROR = 0, 1


async def _next_message(socket: ClientConnection) -> bytes:
    while True:
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                return await socket.recv(decode=False)
        except TimeoutError:
            await socket.pong()  # it asks for no answer, and keeps proxies from closing the connection


class ExecStream:
    def __init__(self, api: Api, pod_path: str, container: str) -> None:
        self._api, self._path, self._container = api, f"{pod_path}/exec", container
        self._pid = ""  # while the command runs
        self._unread = deque[tuple[int, bytes]]()
        self._mark = b"\0" + secrets.token_hex().encode()  # on standard error: the command waits to be released
        self._start_of_mark = b""  # the end of standard error so far, if it could be that
        self._has_had_input = False

    async def start(self, command: list[str], *, tty: bool) -> None:
        script = _ON_TERMINAL if tty else _ON_PIPES.replace("MARK", self._mark[1:].decode())
        self._socket = await self._open(script, command, "stdin", "stdout", "tty" if tty else "stderr")
        try:
            async with asyncio.timeout(READ_SECONDS):
                await self._read_pid()
        except BaseException as error:
            self._socket.transport.abort()
            if isinstance(error, TimeoutError):
                raise Unreachable("The pod's node did not start the command in time.") from None
            raise

    async def _read_pid(self) -> None:
        line = b""
        while b"\n" not in line:
            channel, data = await self._receive()
            if channel == STATUS:
                why = Status.read(data).error or _LOST
                raise Refused("The image has no /bin/sh." if "/bin/sh" in why else why)
            if len(line) > 100 or len(self._unread) > 100:
                raise Refused("The image's /bin/sh does not behave as a shell.")
            if channel == STDOUT:
                line += data
            else:
                self._unread.append((channel, data))
        pid, _, rest = line.partition(b"\n")
        self._pid = pid.strip().decode() if pid.strip().isdigit() else ""
        self._unread += [(STDOUT, rest)] if rest else []

    async def _open(self, script: str, arguments: list[str], *streams: str) -> ClientConnection:
        query = [("container", self._container), *((each, "true") for each in streams)]
        query += [("command", word) for word in ["/bin/sh", "-c", script, "sh", *arguments]]
        return await self._api.open_stream(self._path, query, EXEC_PROTOCOLS)

    async def send(self, channel: int, data: bytes = b"") -> None:
        if channel == INTERRUPT:
            await self._signal(_INTERRUPT)
            return
        self._has_had_input |= channel == STDIN
        if channel == CLOSE_STDIN:
            if self._socket.subprotocol != EXEC_PROTOCOLS[0]:
                self._unread += [(STDERR, _CANNOT_CLOSE)] * self._has_had_input
                return
            data = bytes([STDIN])
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(bytes([channel]) + data)

    async def receive(self) -> tuple[int, bytes]:
        while True:
            channel, data = self._unread.popleft() if self._unread else await self._receive()
            if channel == STATUS and self._start_of_mark:
                self._unread.appendleft((channel, data))
                data, self._start_of_mark = self._start_of_mark, b""
                return STDERR, data
            if channel != STDERR or (data := await self._without_mark(data)):
                return channel, data

    async def _without_mark(self, data: bytes) -> bytes:
        data, mark, after = (self._start_of_mark + data).partition(self._mark)
        if mark:
            await self._release()
        data += after
        start = data.rfind(b"\0", -len(self._mark))
        self._start_of_mark = data[start:] if start >= 0 and self._mark.startswith(data[start:]) else b""
        return data.removesuffix(self._start_of_mark)

    async def _release(self) -> None:
        """Take the rest at once, however slow the reader is."""
        await self._signal(_RELEASE)
        size = 0
        while size < MOST_TRAILING_BYTES and not (self._unread and self._unread[-1][0] == STATUS):
            self._unread.append(await self._receive())
            size += len(self._unread[-1][1])

    async def _receive(self) -> tuple[int, bytes]:
        try:
            while len(message := await _next_message(self._socket)) < 2:  # a channel is opened by an empty one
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
        with contextlib.suppress(BackendError):
            await self._signal(_HANG_UP)
        self._pid = ""

    async def _signal(self, script: str) -> None:
        if not self._pid:
            return
        async with await self._open(script, [self._pid], "stderr") as socket:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(socket.wait_closed(), READ_SECONDS)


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
                message = await _next_message(self._socket)
            except ConnectionClosed as closed:
                return Status(error="" if closed.rcvd or self._closer else _LOST).message()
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
