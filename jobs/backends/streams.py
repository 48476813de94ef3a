"""A connection to a command or a port in a pod. Its channels are those of Kubernetes' exec protocol."""

import asyncio
import io
import json
from collections.abc import Coroutine
from typing import IO, Any, NamedTuple, Protocol, Self, TypeVar

STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE_STDIN = 0, 1, 2, 3, 4, 255
INTERRUPT = 6  # our own: SIGINT, for a command that has no terminal to press Ctrl-C in
PIECE_BYTES = 2**16
_MOST_ERROR_BYTES = 2**23  # where the limit is one for a file, and not for memory

Result = TypeVar("Result")


class Status(NamedTuple):
    """How a stream ended. A command that ran to its end has an exit code."""

    exit_code: int | None = None
    error: str = ""

    def message(self) -> tuple[int, bytes]:
        return STATUS, json.dumps(self._asdict()).encode()

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls(**json.loads(data))


class Duplex(Protocol):
    """Each direction waits for a slow reader, so nothing piles up."""

    async def send(self, channel: int, data: bytes = b"") -> None:
        """What comes too late for the other end is dropped."""

    async def receive(self) -> tuple[int, bytes]:
        """The last message is a `Status`."""


class Stream(Duplex, Protocol):
    async def aclose(self) -> None:
        """A command that still runs gets SIGHUP, as when a terminal is closed."""


class CommandResult(NamedTuple):
    stdout: bytes
    stderr: bytes
    status: Status


class TooMuchOutput(Exception):
    pass


async def communicate(
    stream: Duplex, stdin: bytes | IO[bytes], limit: int, into: IO[bytes] | None = None
) -> CommandResult:
    """Feed a command, and collect up to `limit` bytes of what it prints. Its input is left open.

    Standard output that is too large to hold goes `into` a file.
    """

    async def feed() -> CommandResult:
        source = io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin
        while piece := source.read(PIECE_BYTES):
            await stream.send(STDIN, piece)
        return await asyncio.Future()

    async def collect() -> CommandResult:
        stdout, stderr, size = io.BytesIO(), io.BytesIO(), 0
        while (message := await stream.receive())[0] != STATUS:
            size += {STDOUT: into or stdout, STDERR: stderr}[message[0]].write(message[1])
            if size > limit or (into and stderr.tell() > _MOST_ERROR_BYTES):
                raise TooMuchOutput
        return CommandResult(stdout.getvalue(), stderr.getvalue(), Status.read(message[1]))

    return await first_of(feed(), collect())


async def first_of(*coroutines: Coroutine[Any, Any, Result]) -> Result:
    """Run them together until one returns or raises. The others are cancelled."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
