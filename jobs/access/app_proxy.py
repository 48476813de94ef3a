"""Serves the hosts of apps. Their requests never reach Django's routes, so nothing of the portal is on those hosts."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NoReturn
from urllib.parse import urlencode

import httpcore
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import OperationalError
from django.http import Http404, QueryDict, parse_cookie
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from jobdeck.errors import InputError
from jobs.access import activity, app_headers, app_sessions, apps, entering, pod_http
from jobs.access.entering import EnteredPod
from jobs.backends.base import BackendError, Refused
from jobs.backends.streams import first_of
from jobs.models import Job
from portal.core.models import User
from portal.core.sockets.consumers import counted, in_checking_thread
from portal.core.sockets.rechecks import keep_checking
from portal.core.web.request_size import Receive, Send

RETRY_SECONDS = 3
_SENDABLE_CLOSE_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


class AppHosts:
    """Around the portal's own application."""

    def __init__(self, portal: Callable[..., Awaitable[None]]) -> None:
        self._portal = portal

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        host = dict(scope.get("headers", ())).get(b"host", b"").decode("latin-1")
        if named := apps.parse_host(host):
            with contextlib.suppress(OSError):  # the browser left
                await _AppRequest(scope, receive, send, *named).serve()
        else:
            await self._portal(scope, receive, send)


class _AppRequest:
    def __init__(self, scope: Any, receive: Receive, send: Send, job_id: str, name: str) -> None:
        self._scope, self._receive, self._send, self._job_id, self._name = scope, receive, send, job_id, name
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._method = scope.get("method", "")  # a WebSocket has none
        self._target: bytes = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        self._is_secure = settings.PUBLIC_URL.startswith("https:")
        self._cookie_name = "__Host-jobdeck_app" if self._is_secure else "jobdeck_app"
        self._has_answered = False

    async def serve(self) -> None:
        try:
            if app_headers.is_from_another_page(self._headers, self._method):
                raise PermissionDenied("Only the app's own pages can use it.")
            if self._method and self._scope["path"] == app_sessions.SIGN_IN_PATH:
                await self._sign_in()
                return
            user, app, pod = await in_checking_thread(self._enter)
            token = f"{app.token_scheme} {pod.launch.token}" if app.token_scheme else ""
            headers = list(app_headers.for_app(self._scope["headers"], "https" if self._is_secure else "http", token))
            forward = self._forward_request if self._method else self._forward_socket
            with counted(user.pk):
                await first_of(forward(pod, app.port, headers), keep_checking(user.pk, self._check))
        except app_sessions.NotSignedIn:
            await self._send_to_portal()
        except (PermissionDenied, Http404) as error:
            await self._refuse(403 if isinstance(error, PermissionDenied) else 404, entering.in_words(error))
        except Refused as error:
            await self._refuse(502, f"{error} It may still be starting.", tries_again=True)
        except (BackendError, InputError) as error:
            await self._refuse(503, entering.in_words(error), tries_again=True)
        except (httpcore.ProtocolError, WebSocketException, TimeoutError, EOFError):
            await self._refuse(502, "The program on this port does not answer as a web server.", tries_again=True)
        except OperationalError:
            await self._refuse(503, "The portal's database does not answer.", tries_again=True)

    def _check(self) -> tuple[User, Job]:
        cookie = parse_cookie(self._headers.get(b"cookie", b"").decode("latin-1")).get(self._cookie_name)
        user = app_sessions.user_of(cookie, self._job_id, self._name)
        return user, entering.find_job(self._job_id, user)

    def _enter(self) -> tuple[User, apps.App, EnteredPod]:
        user, job = self._check()
        app = apps.apps_of(job.spec)[self._name]  # its code was made for one that the job has
        return user, app, entering.enter(job, user, f"opened {app.title}")

    async def _sign_in(self) -> None:
        query = QueryDict(self._scope["query_string"])
        cookie = await in_checking_thread(
            lambda: app_sessions.cookie_for(query.get("code", ""), self._job_id, self._name)
        )
        if cookie is None:
            raise PermissionDenied("This link has been used, or has expired. Open the app from its job's page.")
        path = "/" + iri_to_uri(query.get("next", "")).replace("\\", "%5C").lstrip("/")
        setting = f"{self._cookie_name}={cookie}; Path=/; HttpOnly; SameSite=Lax{'; Secure' * self._is_secure}"
        await self._answer(303, [(b"location", path.encode()), (b"set-cookie", setting.encode())])

    async def _send_to_portal(self) -> None:
        if settings.PUBLIC_URL and app_headers.is_visit(self._headers, self._method) and not self._has_answered:
            path = reverse("job-app", args=[self._job_id, self._name])
            address = f"{settings.PUBLIC_URL}{path}?{urlencode({'next': self._target})}"
            await self._answer(302, [(b"location", address.encode())])
        else:
            await self._refuse(401, "Open the app from its job's page, which signs you in.")

    async def _refuse(self, status: int, message: str, *, tries_again: bool = False) -> None:
        if not self._method:
            with contextlib.suppress(RuntimeError):  # it is closed already
                await self._send({"type": "websocket.close", "code": 1011})
        elif not self._has_answered:  # otherwise the server cuts the response off, as it should
            job_page = settings.PUBLIC_URL and settings.PUBLIC_URL + reverse("job", args=[self._job_id])
            context = {"message": message, "job_page": job_page, "retry_s": RETRY_SECONDS * tries_again}
            page = render_to_string("jobs/app_refusal.html", context).encode()
            await self._answer(status, [(b"content-type", b"text/html; charset=utf-8")], page)

    async def _answer(self, status: int, headers: pod_http.Headers, body: bytes = b"") -> None:
        headers = [*headers, (b"cache-control", b"no-store"), *app_headers.ISOLATION]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def _forward_request(self, pod: EnteredPod, port: int, headers: pod_http.Headers) -> None:
        is_read = asyncio.Event()

        async def body() -> AsyncIterator[bytes]:
            while not is_read.is_set():
                message = await self._receive()
                if message["type"] == "http.disconnect":
                    raise ConnectionResetError
                yield message.get("body", b"")
                if not message.get("more_body"):
                    is_read.set()

        async def wait_for_disconnect() -> None:
            await is_read.wait()
            while (await self._receive())["type"] != "http.disconnect":
                pass

        is_chunked = b"transfer-encoding" in self._headers
        if not (has_body := is_chunked or int(self._headers.get(b"content-length", 0)) > 0):
            is_read.set()
        if activity.is_jupyter_change(self._method, self._scope["path"]):
            activity.note_input(pod.launch)
        headers = headers + [(b"transfer-encoding", b"chunked")] * is_chunked
        await first_of(self._pass_response(pod, port, headers, body() if has_body else None), wait_for_disconnect())

    async def _pass_response(
        self, pod: EnteredPod, port: int, headers: pod_http.Headers, body: AsyncIterator[bytes] | None
    ) -> None:
        response = await pod_http.request(pod, port, self._method, self._target, headers, body)
        async with contextlib.aclosing(response):
            self._has_answered = True
            shown = list(app_headers.for_browser(response.headers))
            await self._send({"type": "http.response.start", "status": response.status, "headers": shown})
            async for piece in response.aiter_stream():
                await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        await self._send({"type": "http.response.body"})

    async def _forward_socket(self, pod: EnteredPod, port: int, headers: pod_http.Headers) -> None:
        await self._receive()
        url = f"ws://{self._headers[b'host'].decode()}{self._target.decode('latin-1')}"
        headers = [(name, value) for name, value in headers if name != b"host"]
        async with pod_http.websocket(pod, port, url, headers, self._scope["subprotocols"]) as app:
            await self._send({"type": "websocket.accept", "subprotocol": app.subprotocol})
            with contextlib.suppress(WebSocketException, RuntimeError):
                await first_of(self._pass_to_browser(app), self._pass_to_app(app, pod))
            code = app.close_code if app.close_code in _SENDABLE_CLOSE_CODES else 1011
            with contextlib.suppress(RuntimeError):
                await self._send({"type": "websocket.close", "code": code, "reason": app.close_reason})

    async def _pass_to_browser(self, app: ClientConnection) -> NoReturn:
        while True:
            data = await app.recv()
            await self._send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})

    async def _pass_to_app(self, app: ClientConnection, pod: EnteredPod) -> None:
        while (message := await self._receive())["type"] == "websocket.receive":
            await app.send(data := message["text"] if message.get("text") is not None else message["bytes"])
            if activity.is_jupyter_input(data):
                activity.note_input(pod.launch)
        raise ConnectionResetError
