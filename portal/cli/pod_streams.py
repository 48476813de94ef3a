"""A command or a port of a job, through the portal's socket for it. Only the commands that need it import this."""

import asyncio
import concurrent.futures
import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import IO, Any, NoReturn, TypeVar

from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus, WebSocketException

from jobdeck.cli.common import INTERRUPTED, CommandError
from jobdeck.client import Client
from jobdeck.errors import JobdeckError
from jobs.access.flow_control import Windowed
from jobs.backends import streams
from jobs.backends.streams import (
    CLOSE_STDIN,
    INTERRUPT,
    PIECE_BYTES,
    RESIZE,
    STATUS,
    STDIN,
    STDOUT,
    CommandResult,
    Status,
    first_of,
)

NOT_RUN = 255  # as for ssh, so that a script can tell the portal's failure from most commands'
BROKEN_PIPE = 141

Result = TypeVar("Result")


async def using(
    client: Client, path: str, request: dict[str, Any], work: Callable[[Windowed], Coroutine[Any, Any, Result]]
) -> Result:
    url = f"ws{client.url.removeprefix('http')}/ws/{path}"
    try:
        async with connect(
            url, additional_headers=client.headers, compression=None, max_size=None, close_timeout=1
        ) as socket:
            await socket.send(json.dumps(request))
            connection = Windowed(_ignoring_closure(socket.send), lambda: socket.recv(decode=False))
            return await first_of(work(connection), _read_to_the_end(connection))
    except InvalidStatus as error:
        kind, name, _ = path.split("/", 2)
        try:  # a refused socket gives no reason, but REST does
            await asyncio.to_thread(client.get, f"jobs/{name}/ports/" if kind == "jobs" else f"{kind}/{name}/")
        except JobdeckError as refusal:
            raise CommandError(str(refusal), NOT_RUN) from None
        raise CommandError(f"{url} was refused with status {error.response.status_code}.", NOT_RUN) from None
    except (WebSocketException, OSError) as error:
        raise CommandError(f"Cannot reach Jobdeck at {client.url}: {error}", NOT_RUN) from None


def _ignoring_closure(
    send: Callable[[bytes], Coroutine[Any, Any, None]],
) -> Callable[[bytes], Coroutine[Any, Any, None]]:
    """The portal closes once it has sent all, and that must still be read."""

    async def send_if_open(message: bytes) -> None:
        with contextlib.suppress(WebSocketException):
            await send(message)

    return send_if_open


async def _read_to_the_end(connection: Windowed) -> Any:
    with contextlib.suppress(WebSocketException):
        await connection.keep_reading()
    connection.end_with(*Status(error="The connection to the portal was lost.").message())
    return await asyncio.Future()


def _checked(status: Status) -> int:
    if status.error:
        raise CommandError(status.error, NOT_RUN)
    return status.exit_code or 0


async def run_script(
    client: Client, job_id: str, script: str, *arguments: str, stdin: bytes | IO[bytes] = b""
) -> CommandResult:
    """In the job's first pod."""
    request = {"command": ["/bin/sh", "-c", script, "sh", *arguments]}
    output = await using(client, f"jobs/{job_id}/exec/", request, lambda each: streams.communicate(each, stdin, 2**28))
    _checked(output.status)
    return output


def attach(client: Client, path: str, request: dict[str, Any]) -> int:
    """Join this process's input and output to a command's, and return its exit code."""
    tty = bool(request.get("tty"))

    async def work(connection: Windowed) -> int:
        with _raw_terminal() if tty else contextlib.nullcontext():
            passing = [_pass_interrupt(connection)] if "command" in request else []
            return await first_of(_print_output(connection), _send_input(connection, tty), *passing)

    try:
        return asyncio.run(using(client, path, request, work))
    except KeyboardInterrupt:
        return INTERRUPTED


async def _pass_interrupt(connection: Windowed) -> int:
    """The first Ctrl-C is for the command, which may save its work. The second gives up on it."""
    pressed = asyncio.Semaphore(0)
    with contextlib.suppress(NotImplementedError):  # on Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, pressed.release)

    async def interrupt() -> int:
        await connection.send(INTERRUPT)
        return await asyncio.Future[int]()

    await pressed.acquire()
    await first_of(interrupt(), pressed.acquire())
    return INTERRUPTED


async def _print_output(connection: Windowed) -> int:
    while (message := await connection.receive())[0] != STATUS:
        try:  # on a thread, so that a reader who stalls does not keep pings from being answered
            await asyncio.to_thread(_write, 1 if message[0] == STDOUT else 2, message[1])
        except BrokenPipeError:
            return BROKEN_PIPE
    return _checked(Status.read(message[1]))


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


async def _send_input(connection: Windowed, tty: bool) -> NoReturn:
    loop, resized = asyncio.get_running_loop(), asyncio.Event()
    if tty and hasattr(signal, "SIGWINCH"):
        loop.add_signal_handler(signal.SIGWINCH, resized.set)

    async def send_size() -> None:
        # Not by way of COLUMNS and LINES, which keep their values when the window changes.
        columns, lines = os.get_terminal_size(1) if os.isatty(1) else (80, 24)
        await connection.send(RESIZE, json.dumps({"Width": columns, "Height": lines}).encode())

    def read() -> None:
        """A thread, since not every kind of input can be waited for in a loop."""
        with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):  # the command has ended
            with contextlib.suppress(OSError):
                while data := os.read(0, PIECE_BYTES):
                    asyncio.run_coroutine_threadsafe(connection.send(STDIN, data), loop).result()
            asyncio.run_coroutine_threadsafe(connection.send(CLOSE_STDIN), loop).result()

    if tty:
        await send_size()
    threading.Thread(target=read, daemon=True).start()
    while True:
        await resized.wait()
        resized.clear()
        await send_size()


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    """Every key goes to the pod, Ctrl-C too."""
    if sys.platform == "win32" or not os.isatty(0):
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


async def forward(
    client: Client, job_id: str, request: dict[str, Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """One TCP connection."""

    async def to_pod(connection: Windowed) -> int:
        with contextlib.suppress(OSError):
            while data := await reader.read(PIECE_BYTES):
                await connection.send(STDIN, data)
            await connection.send(CLOSE_STDIN)
            await asyncio.Future()
        return 0

    async def from_pod(connection: Windowed) -> int:
        with contextlib.suppress(OSError):
            while (message := await connection.receive())[0] != STATUS:
                writer.write(message[1])
                await writer.drain()
            return _checked(Status.read(message[1]))
        return 0

    with contextlib.closing(writer):
        await using(client, f"jobs/{job_id}/port/", request, lambda each: first_of(from_pod(each), to_pod(each)))
