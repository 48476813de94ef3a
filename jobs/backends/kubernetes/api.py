"""Calls through the official client, as plain JSON: its model objects are twenty times slower to build."""

import contextlib
import json
import queue
import re
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import urllib3
from kubernetes import client, config
from kubernetes.stream import ws_client
from websocket import WebSocketException

from jobs.backends.base import BackendError, Denied, Refused, Silent, Unavailable, Unreachable
from jobs.backends.kubernetes import credentials
from jobs.kinds.base import Identity
from portal.text.terminal import clean_message

CONNECT_SECONDS = 5
READ_SECONDS = 20
_REFUSALS = (400, 404, 409, 410, 413, 422)  # not 401 or 403: credentials and permissions get mended
_BUFFERED_PIECES = 100_000
_STDIN_BYTES = 2**16
_TICK_SECONDS, _SLOWEST_TICK_SECONDS = 0.5, 3.0  # a thousand quiet streams must not keep the process awake
_FLOOD_LINES, _PAUSE_FOR_LINE_SECONDS, _LONGEST_PAUSE_SECONDS = 50, 0.001, 0.25

_Pieces = queue.SimpleQueue[bytes | BackendError | None]


class Rejection(Refused):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def is_for_lack_of(self, namespace: str) -> bool:
        return self.status == 404 and str(self) == f'namespaces "{namespace}" not found'


class Forbidden(Denied):
    pass


_connected: dict[credentials.Source, "Api"] = {}


def connected(source: credentials.Source) -> "Api":
    api = _connected.get(source)
    if api is None or api.is_outdated:
        api = _connected[source] = Api(source)
    return api


class Api:
    def __init__(self, source: credentials.Source) -> None:
        self._files = credentials.files_of(source)
        self._versions = credentials.versions(self._files)
        settings = credentials.load(source)
        settings.retries = False
        settings.connection_pool_maxsize = 2000  # each log that is followed holds one
        self._client = client.ApiClient(settings)
        self._is_turned_away = False

    @property
    def is_outdated(self) -> bool:
        """After a 401 an exec plugin may have a new token, though no file of ours has changed."""
        return self._is_turned_away or credentials.versions(self._files) != self._versions

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        read_seconds: float = READ_SECONDS,
        acts_as: Identity | None = None,
    ) -> Any:
        with _translated_errors():
            return json.loads(self._open(method, path, query, body, headers, read_seconds, acts_as).data)

    def stream(self, path: str, query: Mapping[str, Any], read_seconds: float) -> Generator[bytes, None, None]:
        """All that arrived since the last piece was taken, so a slow caller gets larger ones; empty while quiet."""
        with _translated_errors():
            response = self._open("GET", path, query, None, None, read_seconds)
        pieces = _Pieces()
        abandoned, tick = threading.Event(), _TICK_SECONDS
        threading.Thread(target=_drain, args=(response, pieces, abandoned), daemon=True).start()
        try:
            while True:
                try:
                    *arrived, last = [pieces.get(timeout=tick) for _ in range(max(1, pieces.qsize()))]
                except queue.Empty:
                    tick = min(1.5 * tick, _SLOWEST_TICK_SECONDS)
                    yield b""
                    continue
                tick = _TICK_SECONDS
                if data := b"".join(piece for piece in [*arrived, last] if isinstance(piece, bytes)):
                    yield data
                if last is None:
                    return
                if isinstance(last, BackendError):
                    raise last
                if (lines := data.count(b"\n")) > _FLOOD_LINES:  # a small batch costs nearly as much as a large one
                    time.sleep(min(lines * _PAUSE_FOR_LINE_SECONDS, _LONGEST_PAUSE_SECONDS))
        finally:
            abandoned.set()
            with contextlib.suppress(ValueError, RuntimeError, OSError):  # it has already ended
                response.shutdown()

    def execute(self, path: str, container: str, command: list[str], stdin: Iterable[bytes]) -> None:
        """Run a command in a container, feed it, and wait for its end."""
        query = [
            ("container", container),
            ("stdin", "true"),
            ("stderr", "true"),
            *(("command", word) for word in command),
        ]
        _, url, headers, *_ = self._client.param_serialize(
            "GET", path, query_params=query, auth_settings=["BearerToken"]
        )
        headers = {name.lower(): value for name, value in headers.items()}
        try:
            session = ws_client.WSClient(self._client.configuration, ws_client.get_websocket_url(url), headers, True)
            with contextlib.closing(session):
                session.sock.settimeout(READ_SECONDS)
                for data in stdin:
                    for start in range(0, len(data), _STDIN_BYTES):
                        session.write_stdin(data[start : start + _STDIN_BYTES])
                session.run_forever(timeout=READ_SECONDS)
        except (WebSocketException, OSError) as error:
            body = getattr(error, "resp_body", None)
            raise error_for(503, body or str(error).encode()) from None

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None,
        body: Any,
        headers: Mapping[str, str] | None,
        read_seconds: float,
        acts_as: Identity | None = None,
    ) -> Any:
        parameters = [(name, value) for name, value in (query or {}).items() if value is not None]
        _, url, sent, *rest = self._client.param_serialize(
            method,
            path,
            query_params=parameters,
            header_params={"Content-Type": "application/json", **(headers or {})},
            body=body,
            auth_settings=["BearerToken"],
        )
        if acts_as:
            sent = urllib3.HTTPHeaderDict(sent)  # it can repeat a header
            for name, value in [("User", acts_as.user), *(("Group", group) for group in acts_as.groups)]:
                sent.add(f"Impersonate-{name}", value.encode().decode("latin-1"))
        timeouts = (CONNECT_SECONDS, read_seconds)
        response = self._client.call_api(method, url, sent, *rest, _request_timeout=timeouts).response
        self._is_turned_away |= response.status == 401
        if response.status >= 300:
            raise error_for(response.status, response.data)
        return response


def error_for(status: int, body: bytes) -> BackendError:
    message = body.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        message = json.loads(message)["message"]
    message = clean_message(message) or f"HTTP {status}"
    if status in (401, 403):
        return Forbidden(message) if status == 403 else Denied("It does not accept the portal's credentials (401).")
    return Rejection(status, message) if status in _REFUSALS else Unavailable(message)


def _drain(response: Any, pieces: _Pieces, abandoned: threading.Event) -> None:
    """Empty the socket as fast as it fills: a log reader that falls two rotations behind loses lines."""
    try:
        with _translated_errors():
            for piece in response.stream(2**16):
                while pieces.qsize() >= _BUFFERED_PIECES and not abandoned.is_set():
                    abandoned.wait(_LONGEST_PAUSE_SECONDS)
                if abandoned.is_set():
                    response.close()
                    return
                pieces.put(piece)
        pieces.put(None)
    except BackendError as error:
        pieces.put(error)
    finally:
        response.release_conn()


@contextlib.contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.ReadTimeoutError:
        raise Silent("The API server did not answer in time.") from None
    except (urllib3.exceptions.HTTPError, client.ApiException, config.ConfigException, OSError, ValueError) as error:
        cause = next((each for each in [error.__cause__, *error.args] if isinstance(each, OSError)), error)
        words = re.sub(r"^\[Errno -?\d+\] |\.$", "", clean_message(str(cause)))
        failure = Unreachable(f"The API server cannot be reached: {words}.")
        failure.had_no_effect = isinstance(error, urllib3.exceptions.ConnectTimeoutError)  # a refused one too
        raise failure from None
