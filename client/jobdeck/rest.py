"""Requests to the portal's REST API, its refusals as exceptions, and trying again."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from http.client import HTTPException
from typing import IO, Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from jobdeck.errors import AccessDenied, InputError, JobdeckError, NotFound, PortalUnreachable, Problem, TokenRefused

logger = logging.getLogger(__name__)

TIMEOUT_S, UPLOAD_TIMEOUT_S = 120, 600  # of silence. The portal answers an upload once it has stored it.
RETRY_S, FIRST_RETRY_S = 300, 1  # for a portal that restarts, and for one that has never answered
_REFUSALS = {401: TokenRefused, 403: AccessDenied, 404: NotFound}

Result = TypeVar("Result")

LAST_TRY_S = 2  # for a request at the end of the caller's time
_deadline = ContextVar("deadline", default=float("inf"))


@contextmanager
def giving_up_at(deadline: float) -> Iterator[None]:
    """Past this `time.monotonic()`, nothing inside is tried again or waited for."""
    before = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(before)


class RestApi:
    """Paths begin after /api/v1/. Only `retrying` repeats anything."""

    def __init__(self, url: str, token: str = "", retry_s: float | None = None) -> None:
        self.url, self.token = url, token
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._retry_s, self._has_answered = retry_s, False

    @property
    def retry_s(self) -> float:
        """Unless the caller has chosen, a wrong address is told at once."""
        return self._retry_s if self._retry_s is not None else RETRY_S if self._has_answered else FIRST_RETRY_S

    def get(self, path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.call("GET", f"{path}{'&' if '?' in path else '?'}{urlencode(given)}" if given else path)

    def post(self, path: str, body: Any = None) -> Any:
        return self.call("POST", path, body)

    def upload(self, archive: IO[bytes], name: str, packed_for: str) -> Any:
        """The same files again give the same upload, so this can be repeated."""
        query = urlencode({"name": name[-200:], "packed_for": packed_for})
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(archive.seek(0, os.SEEK_END))}

        def send() -> Any:
            archive.seek(0)
            return self.call("POST", f"uploads/?{query}", archive, headers, UPLOAD_TIMEOUT_S)

        return self.retrying(send)

    def retrying(self, request: Callable[..., Result], /, *arguments: Any, **options: Any) -> Result:
        """Make the call until the portal answers, for up to `retry_s`. It must do no harm when it arrives twice."""
        pause_s, deadline = 0.25, None
        while True:
            try:
                return request(*arguments, **options)
            except PortalUnreachable as error:
                if deadline is None:
                    deadline = min(time.monotonic() + self.retry_s, _deadline.get())
                    if (retry_s := deadline - time.monotonic()) > FIRST_RETRY_S:
                        logger.warning("%s Trying again for %.0f seconds.", error, retry_s)
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise
            time.sleep(min(pause_s, left_s))
            pause_s = min(2 * pause_s, 5)

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: int = TIMEOUT_S,
    ) -> Any:
        """The answer's JSON, or None if it has no body."""
        # Without its last slash a route redirects, which loses the token.
        route, mark, query = path.partition("?")
        route = f"{route.strip('/')}/".removeprefix("api/v1/")
        with self.open(method, f"{route}{mark}{query}", body, headers, timeout_s) as response:
            is_empty = response.status == 204 or (response.status > 200 and not response.headers["Content-Type"])
            return None if is_empty else self._json_of(response)

    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: int = TIMEOUT_S,
    ) -> Any:
        """The answer, still to be read. A refusal is raised."""
        # urllib, because importing an HTTP library would double the time that a command takes.
        content = body if body is None or hasattr(body, "read") else to_json(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = Request(f"{self.url}/api/v1/{path}", content, dict(headers), method=method)
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)
        with self.reaching():
            try:
                response = urlopen(request, timeout=min(timeout_s, max(_deadline.get() - time.monotonic(), LAST_TRY_S)))
            except HTTPError as refusal:  # it is also a response
                with refusal:
                    raise _error_for(refusal.code, self._json_of(refusal)) from None
        self._has_answered = True
        return response

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Around whatever uses the network."""
        try:
            yield
        except (OSError, HTTPException, ValueError) as error:
            why = str(getattr(error, "reason", error)).rstrip(".")
            raise PortalUnreachable(f"Cannot reach Jobdeck at {self.url}: {why}.") from None

    def _json_of(self, response: Any) -> Any:
        if response.headers["Content-Type"] != "application/json":
            answered = f"{self.url} answered with status {response.status}"
            if _may_pass(response.status):  # as a load balancer does while the portal restarts
                raise PortalUnreachable(f"{answered}.")
            raise JobdeckError(f"{answered}, and not as Jobdeck does. Check the address.")
        with self.reaching():
            return json.loads(response.read())


def to_json(data: Any, **options: Any) -> str:
    return json.dumps(data, default=_plain, **options)


def _plain(value: Any) -> Any:
    """Paths, dates, ranges, sets and arrays are as natural in a job as text and lists."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, Set):  # in one order, so that the same submit is the same request
        return sorted(value, key=lambda each: (0, each) if isinstance(each, int | float) else (1, str(each)))
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise InputError(f"A {type(value).__name__} cannot be sent to the portal. Give text, a number or a list.")


def _may_pass(status: int) -> bool:
    return status >= 500 or status == 429


def _error_for(status: int, said: Any) -> JobdeckError:
    said = said if isinstance(said, dict) else {}
    message = str(said.get("detail") or f"The portal answered with status {status}.")
    if status in (400, 409, 413):
        problems = [Problem(each["message"], each["field"], each["line"]) for each in said.get("errors", [])]
        return InputError.of(*problems or [Problem(message)])
    if _may_pass(status) and not said.get("is_damaged"):
        return PortalUnreachable(message)
    if status == 405:
        message += " The portal may be older than this jobdeck."
    return _REFUSALS.get(status, JobdeckError)(message)
