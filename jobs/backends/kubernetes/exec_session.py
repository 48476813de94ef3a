"""A command in a pod that a worker feeds and reads in turns."""

import time
from collections.abc import Callable, Iterator

import websocket

from jobs.backends.base import Silent
from jobs.backends.streams import PIECE_BYTES, STDERR, STDIN, STDOUT
from portal.text.terminal import clean_message

PATIENCE_SECONDS = 60
_TICK_SECONDS = 5


def send_stdin(socket: websocket.WebSocket, data: bytes) -> None:
    for start in range(0, len(data), PIECE_BYTES):
        socket.send_binary(bytes([STDIN]) + data[start : start + PIECE_BYTES])


class ExecSession:
    def __init__(self, socket: websocket.WebSocket, keep_alive: Callable[[], object]) -> None:
        self._socket, self._keep_alive = socket, keep_alive
        self.extra_patience_s = 0.0  # for a command that works long before it prints
        self.complaint = ""  # the last that it wrote to standard error
        socket.settimeout(_TICK_SECONDS)

    def send(self, data: bytes) -> None:
        send_stdin(self._socket, data)

    def output(self) -> Iterator[bytes]:
        """Until the connection ends."""
        heard_at = time.monotonic()
        while True:
            self._keep_alive()
            try:
                kind, message = self._socket.recv_data(control_frame=True)  # or pings would keep it from returning
            except websocket.WebSocketConnectionClosedException:
                return
            except websocket.WebSocketTimeoutException:
                self._socket.pong()  # it keeps proxies from closing the connection
                kind, message = websocket.ABNF.OPCODE_PING, b""
            if kind == websocket.ABNF.OPCODE_CLOSE:
                return
            channel = message[0] if kind == websocket.ABNF.OPCODE_BINARY and message else None
            if channel == STDOUT:
                yield message[1:]
                heard_at = time.monotonic()
            elif channel == STDERR and message[1:].strip():
                self.complaint = clean_message(message[1:].decode(errors="replace"))
            if time.monotonic() - heard_at > PATIENCE_SECONDS + self.extra_patience_s:
                raise Silent("The pod stopped answering.")
