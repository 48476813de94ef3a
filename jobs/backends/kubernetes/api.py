"""Calls through the official client, as plain JSON: its model objects are twenty times slower to build."""

import asyncio
import contextlib
import functools
import json
import queue
import re
import ssl
import threading
import time
from collections.abc import AsyncIterator, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3
import websocket
from kubernetes import client, config
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.stream import ws_client
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from jobs.backends.base import BackendError, Denied, Refused, Silent, Throttled, Unavailable, Unreachable
from jobs.backends.kubernetes import async_http, credentials, log_buffer
from jobs.backends.kubernetes.credential_plugin import Credential
from jobs.backends.kubernetes.exec_session import send_stdin
from jobs.kinds.base import Identity
from portal.text.terminal import clean_message

CONNECT_SECONDS = 5
READ_SECONDS = 20
_REFUSALS = (400, 404, 409, 410, 413, 422)  # not 401 or 403: credentials and permissions get mended
# What it means when a CRD lacks a field that Jobdeck sets.
_TOO_OLD = {"spec.rayClusterSpec.authOptions": "The cluster's KubeRay, or its CRDs, must be upgraded to 1.6 or later"}
_RETRIES, _RETRY_SECONDS = 3, 5  # after a 429, and the waits together: callers hold leases
_BUFFERED_PIECES, _LONGEST_COMPLAINT = 100_000, 2**16
EXEC_PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"]  # only the first can close a command's input
_NO_PROXY = {"http_proxy_host": "unused", "http_no_proxy": ["*"]}  # without a host, websocket reads the environment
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


_connected: dict[credentials.CredentialSource, "Api"] = {}


def connected(source: credentials.CredentialSource) -> "Api":
    api = _connected.get(source)
    if api is None or api.is_outdated:
        api = _connected[source] = Api(source)
    return api


class Api:
    def __init__(self, source: credentials.CredentialSource) -> None:
        self._files = credentials.files_of(source)
        self._versions = credentials.versions(self._files)
        self._plugin = credentials.plugin_of(source)
        self._client_with = functools.lru_cache(maxsize=1)(functools.partial(_new_client, source))
        self._client_with(None)  # a kubeconfig that cannot be used is found out now
        self._is_turned_away = False
        # Of its own, so that a credential plugin that hangs holds up no other cluster's logs.
        self._credential_thread = ThreadPoolExecutor(1, "credentials")

    @property
    def is_outdated(self) -> bool:
        """After a 401 an exec plugin may have a new token, though no file of ours has changed."""
        return self._is_turned_away or credentials.versions(self._files) != self._versions

    def _client(self) -> tuple[Any, ssl.SSLContext]:
        """A new one for each credential, since a connection keeps the certificate that it began with."""
        return self._client_with(self._plugin.credential() if self._plugin else None)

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
        """All that arrived since the last piece was taken, so a slow caller gets larger ones."""
        with _translated_errors():
            response = self._open("GET", path, query, None, None, read_seconds)
        pieces = _Pieces()
        abandoned = threading.Event()
        threading.Thread(target=_drain, args=(response, pieces, abandoned), daemon=True).start()
        try:
            while True:
                *arrived, last = [pieces.get() for _ in range(max(1, pieces.qsize()))]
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

    @contextlib.asynccontextmanager
    async def open_log(
        self, path: str, query: Mapping[str, str | None], read_seconds: float | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """As `stream`, but at the cost of no thread."""
        waits: list[int] = []
        while True:
            async with contextlib.AsyncExitStack() as stack:
                with _translated_errors():
                    loop = asyncio.get_running_loop()
                    request = await loop.run_in_executor(self._credential_thread, self._log_request, path, query)
                    response = await stack.enter_async_context(async_http.get(request, CONNECT_SECONDS, READ_SECONDS))
                if response.status < 300:
                    pieces = log_buffer.pieces(functools.partial(_read, response), read_seconds)
                    async with contextlib.aclosing(pieces):
                        yield pieces
                    return
                self._is_turned_away |= response.status == 401
                if not _is_tried_again(response.status, response.headers, waits):
                    raise error_for(response.status, await _complaint(response))
            await asyncio.sleep(waits[-1])

    def _log_request(self, path: str, query: Mapping[str, str | None]) -> async_http.HttpGet:
        api_client, tls = self._client()
        settings, parameters = api_client.configuration, [each for each in query.items() if each[1] is not None]
        _, url, headers, *_ = api_client.param_serialize("GET", path, auth_settings=["BearerToken"])
        proxy = urlsplit(settings.proxy) if _proxy_of(settings) else None
        return async_http.HttpGet(
            urlsplit(f"{url}?{urlencode(parameters)}"), headers, tls, settings.tls_server_name, proxy
        )

    def execute(self, path: str, container: str, command: list[str], stdin: Iterable[bytes]) -> None:
        """Run a command in a container, feed it, and wait for its end."""
        with self.connect_to(path, container, command) as socket:
            for data in stdin:
                send_stdin(socket, data)
            deadline = time.monotonic() + READ_SECONDS
            with contextlib.suppress(websocket.WebSocketConnectionClosedException):
                while socket.recv() and time.monotonic() < deadline:
                    pass

    @contextlib.contextmanager
    def connect_to(self, path: str, container: str, command: list[str], *streams: str) -> Iterator[websocket.WebSocket]:
        """Start a command in a container, with its standard input and error and any other streams."""
        query = [("container", container), *((each, "true") for each in ("stdin", "stderr", *streams))]
        try:
            socket = self._open_socket(path, query + [("command", word) for word in command])
            try:
                yield socket
            finally:
                socket.shutdown()  # type: ignore[no-untyped-call]  # close() does nothing once the server has closed
        except (websocket.WebSocketException, OSError) as error:
            status, body = getattr(error, "status_code", None), getattr(error, "resp_body", None)
            self._is_turned_away |= status == 401
            raise error_for(429 if status == 429 else 503, body or str(error).encode()) from None

    def _open_socket(self, path: str, query: list[tuple[str, str]]) -> websocket.WebSocket:
        """The client's own class for this takes neither a TLS context nor a timeout."""
        url, headers, settings, tls = self._socket_request(path, query)
        proxy = ws_client.websocket_proxycare({}, settings, url, headers) if _proxy_of(settings) else _NO_PROXY
        return websocket.create_connection(
            url,
            READ_SECONDS,
            header=headers,
            subprotocols=EXEC_PROTOCOLS,
            sslopt={"context": tls, "server_hostname": settings.tls_server_name},
            **proxy,
        )

    async def open_stream(self, path: str, query: list[tuple[str, str]], protocols: Sequence[str]) -> ClientConnection:
        """For the web process, where a connection may stay open for days."""
        with _translated_errors():
            url, headers, settings, tls = await asyncio.to_thread(self._socket_request, path, query)
            secure: dict[str, Any] = {"ssl": tls, "server_hostname": settings.tls_server_name or urlsplit(url).hostname}
            try:
                socket = await connect(
                    url,
                    additional_headers=headers,
                    subprotocols=list(map(Subprotocol, protocols)),
                    proxy=_proxy_of(settings),
                    open_timeout=READ_SECONDS,
                    ping_interval=None,  # see `streams`
                    close_timeout=1,
                    compression=None,
                    max_queue=4,
                    **(secure if url.startswith("wss:") else {}),
                )
            except InvalidStatus as error:
                self._is_turned_away |= error.response.status_code == 401
                raise error_for(error.response.status_code, bytes(error.response.body)) from None
            except TimeoutError:
                raise Silent("The API server did not answer in time.") from None
            except WebSocketException as error:
                raise OSError(str(error)) from None
        # At the end of a connection, uvloop drops what it has yet to decrypt for a slow reader. So it may hold none.
        if limit := getattr(socket.transport, "set_read_buffer_limits", None):
            limit(high=1, low=0)
        return socket

    def _socket_request(
        self, path: str, query: list[tuple[str, str]]
    ) -> tuple[str, dict[str, str], Any, ssl.SSLContext]:
        api_client, tls = self._client()
        _, url, headers, *_ = api_client.param_serialize("GET", path, auth_settings=["BearerToken"])
        credentials = {name: value for name, value in headers.items() if name.lower() == "authorization"}
        return f"ws{url.removeprefix('http')}?{urlencode(query)}", credentials, api_client.configuration, tls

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
        api_client, _ = self._client()
        _, url, sent, *_ = api_client.param_serialize(
            method,
            path,
            query_params=parameters,
            header_params={"Content-Type": "application/json", **(headers or {})},
            auth_settings=["BearerToken"],
        )
        if acts_as:
            sent = urllib3.HTTPHeaderDict(sent)  # it can repeat a header
            for name, value in [("User", acts_as.user), *(("Group", group) for group in acts_as.groups)]:
                sent.add(f"Impersonate-{name}", value.encode().decode("latin-1"))
        timeouts = (CONNECT_SECONDS, read_seconds)
        waits: list[int] = []
        while True:
            response = api_client.call_api(method, url, sent, body, _request_timeout=timeouts).response
            if not _is_tried_again(response.status, response.headers, waits):
                break
            response.drain_conn()
            time.sleep(waits[-1])
        self._is_turned_away |= response.status == 401
        if response.status >= 300:
            raise error_for(response.status, response.data)
        return response


def _new_client(source: credentials.CredentialSource, credential: Credential | None) -> tuple[Any, ssl.SSLContext]:
    settings, tls = credentials.load(source, credential)
    settings.retries = False
    settings.connection_pool_maxsize = 200  # each watch holds one
    api_client = client.ApiClient(settings)
    # The client has no setting for a context. This one has read the files, which urllib3 would do at each connection.
    pool_options = api_client.rest_client.pool_manager.connection_pool_kw
    pool_options.update(ssl_context=tls, ca_certs=None, cert_file=None, key_file=None)
    return api_client, tls


def _proxy_of(settings: Any) -> str | None:
    is_used = settings.proxy and not should_bypass_proxies(settings.host, settings.no_proxy or "")
    return str(settings.proxy) if is_used else None


def _is_tried_again(status: int, headers: Mapping[str, str], waits: list[int]) -> bool:
    """It adds the next wait. The API server gives whole seconds. A proxy before it may give a date, or nothing."""
    seconds = headers.get("Retry-After", "")
    waits.append(int(seconds) if seconds.isdecimal() else 1)
    return status == 429 and len(waits) <= _RETRIES and sum(waits) <= _RETRY_SECONDS


def error_for(status: int, body: bytes) -> BackendError:
    message = body.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        message = json.loads(message)["message"]
    if message.lstrip().startswith("<"):
        message = f"A web page answered in place of Kubernetes, with status {status}. Check the address and any proxy."
    message = clean_message(message) or f"HTTP {status}"
    for field, cause in _TOO_OLD.items():
        if f'unknown field "{field}' in message:
            message = f"{cause}: {message}"
    if status == 429:
        return Throttled(message)
    if status in (401, 403):
        return Forbidden(message) if status == 403 else Denied("It does not accept the portal's credentials (401).")
    return Rejection(status, message) if status in _REFUSALS else Unavailable(message)


async def _read(response: async_http.Response) -> bytes:
    with _translated_errors():
        return await response.read()


async def _complaint(response: async_http.Response) -> bytes:
    body = b""
    with _translated_errors():
        async with asyncio.timeout(READ_SECONDS):
            while len(body) < _LONGEST_COMPLAINT and (data := await response.read()):
                body += data
    return body


def _drain(response: Any, pieces: _Pieces, abandoned: threading.Event) -> None:
    """Empty the socket as fast as it fills, since the API server ends a watch whose reader is slow."""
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
    except (urllib3.exceptions.ReadTimeoutError, TimeoutError):
        raise Silent("The API server did not answer in time.") from None
    except (urllib3.exceptions.HTTPError, client.ApiException, config.ConfigException, OSError, ValueError) as error:
        cause = next((each for each in [error.__cause__, *error.args] if isinstance(each, OSError)), error)
        words = re.sub(r"^\[Errno -?\d+\] |\.$", "", clean_message(str(cause)))
        failure = Unreachable(f"The API server cannot be reached: {words}.")
        failure.had_no_effect = isinstance(error, urllib3.exceptions.ConnectTimeoutError)  # a refused one too
        raise failure from None
