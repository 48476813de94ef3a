"""Commands and ports of a local pod."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from jobs.backends.streams import CLOSE_STDIN, INTERRUPT, PIECE_BYTES, RESIZE, STDERR, STDIN, STDOUT, Status

EXIT_POLL_SECONDS = 0.25
# Under nohup the portal ignores signals, which a command would inherit. Ctrl-C needs a controlling terminal too.
_START = """import fcntl, os, signal, sys, termios
for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


class ProcessStream:
    def __init__(self, command: list[str], folder: Path | str, env: Mapping[str, str], *, tty: bool) -> None:
        command = [sys.executable, "-ISc", _START, *command]
        if tty:
            ours, theirs = os.openpty()
            self._stdin, self._outputs, ends = os.dup(ours), {ours: STDOUT}, [theirs] * 3
        else:
            (stdin, self._stdin), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
            self._outputs, ends = {output: STDOUT, errors: STDERR}, [stdin, stdout, stderr]
        self._tty, self._open = tty, {self._stdin, *self._outputs}
        for descriptor in self._open:
            os.set_blocking(descriptor, False)
        try:
            self._process = subprocess.Popen(
                command, stdin=ends[0], stdout=ends[1], stderr=ends[2], cwd=folder, env=env, start_new_session=True
            )
        except (OSError, ValueError):
            self._close(*self._open)
            raise
        finally:
            for descriptor in set(ends):
                os.close(descriptor)

    async def send(self, channel: int, data: bytes = b"") -> None:
        if channel == INTERRUPT:
            self._signal(signal.SIGINT)
        if self._stdin not in self._open:
            return
        if channel == CLOSE_STDIN and not self._tty:
            self._close(self._stdin)
        elif channel == RESIZE and self._tty:
            import termios  # not on Windows

            size = json.loads(data)
            termios.tcsetwinsize(self._stdin, (size["Height"], size["Width"]))
        loop = asyncio.get_running_loop()
        while channel == STDIN and data:
            try:
                data = data[os.write(self._stdin, data) :]
            except BlockingIOError:
                await _ready([self._stdin], loop.add_writer, loop.remove_writer, None)
            except OSError:
                return

    async def receive(self) -> tuple[int, bytes]:
        loop = asyncio.get_running_loop()
        while True:
            exit_code = self._process.poll()
            await asyncio.sleep(0)  # a command that always has output must not keep the loop to itself
            for descriptor, channel in list(self._outputs.items()):
                try:
                    if data := os.read(descriptor, PIECE_BYTES):
                        self._outputs[descriptor] = self._outputs.pop(descriptor)  # the other one is next
                        return channel, data
                except BlockingIOError:
                    continue
                except OSError:  # how a terminal ends
                    pass
                del self._outputs[descriptor]
            if exit_code is not None:  # what it left in the background may hold its output open
                return Status(exit_code if exit_code >= 0 else 128 - exit_code).message()
            seconds = EXIT_POLL_SECONDS if self._outputs else 0.01
            await _ready(list(self._outputs), loop.add_reader, loop.remove_reader, seconds)

    async def aclose(self) -> None:
        self._signal(signal.SIGHUP)
        self._close(*self._open)

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, number)

    def _close(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._open.remove(descriptor)
            os.close(descriptor)


async def _ready(
    descriptors: Collection[int], add: Callable[..., Any], remove: Callable[[int], Any], seconds: float | None
) -> None:
    is_ready = asyncio.Event()
    for descriptor in descriptors:
        add(descriptor, is_ready.set)
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await is_ready.wait()
    finally:
        for descriptor in descriptors:
            remove(descriptor)


class TcpStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, channel: int, data: bytes = b"") -> None:
        with contextlib.suppress(OSError, RuntimeError):  # it is closed
            if channel == CLOSE_STDIN:
                self._writer.write_eof()
            elif channel == STDIN:
                self._writer.write(data)
                await self._writer.drain()

    async def receive(self) -> tuple[int, bytes]:
        try:
            data = await self._reader.read(PIECE_BYTES)
        except OSError as error:
            return Status(error=f"{error.strerror}.").message()
        return (STDOUT, data) if data else Status().message()

    async def aclose(self) -> None:
        self._writer.close()
