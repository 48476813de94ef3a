"""The portal's REST API, as the commands use it."""

import json
import os
import secrets
import string
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from portal.text.problems import Problem

DEFAULT_URL = "http://127.0.0.1:8000"
FAILED, REFUSED = 1, 2  # exit statuses
SUBMIT_TRIES = 3
TIMEOUT_S, UPLOAD_TIMEOUT_S = 120, 600  # of silence. The portal answers an upload once it has stored it.


class CommandError(Exception):
    def __init__(self, message: str, exit_status: int = FAILED) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class NotFound(CommandError):
    pass


class PortalUnreachable(CommandError):
    pass


class Client:
    def __init__(self, url: str = "", token: str = "") -> None:
        self.url = (url or os.environ.get("JOBDECK_URL") or DEFAULT_URL).strip().rstrip("/")
        self.token = token = token or os.environ.get("JOBDECK_TOKEN", "").strip()
        if not self.url.startswith(("http://", "https://")):
            raise CommandError(f"JOBDECK_URL must start with http:// or https://, as in {DEFAULT_URL}.", REFUSED)
        if not (token and token.isascii() and token.isprintable()):
            raise CommandError(f"Set JOBDECK_TOKEN to a token. Make one at {self.url}/settings/tokens/", REFUSED)
        self.headers = {"Authorization": f"Bearer {token}"}

    def open(self, path: str, headers: Mapping[str, str]) -> Any:
        """An answer that is too large to read at once."""
        request = Request(f"{self.url}/api/v1/{path}", headers=dict(headers))
        request.add_unredirected_header("Authorization", self.headers["Authorization"])
        try:
            response = _open(request, TIMEOUT_S)
        except (OSError, HTTPException) as error:
            raise PortalUnreachable(f"Cannot reach Jobdeck at {self.url}: {getattr(error, 'reason', error)}.") from None
        if response.status < 300:
            return response
        with response:
            is_ours = response.headers["Content-Type"] == "application/json"
            said = json.load(response) if is_ours else {"detail": f"{self.url} answered {response.status}."}
        may_pass = (response.status >= 500 or response.status == 429) and not said.get("is_damaged")
        raise (PortalUnreachable if may_pass else CommandError)(str(said.get("detail")))

    def get(self, path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.call("GET", f"{path}?{urlencode(given)}")

    def post(self, path: str, body: Any = None) -> Any:
        return self.call("POST", path, body)

    def upload(self, archive: IO[bytes], name: str, packed_for: str) -> Any:
        query = urlencode({"name": name[-200:], "packed_for": packed_for})
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(archive.seek(0, os.SEEK_END))}
        archive.seek(0)
        return self.call("POST", f"uploads/?{query}", archive, headers, UPLOAD_TIMEOUT_S)

    def submit(self, body: Mapping[str, Any], key: str | None) -> Any:
        """Tries again when the answer is lost; the key keeps that from making a second job."""
        headers = {"Idempotency-Key": quote(key or secrets.token_hex(), safe=string.punctuation + " ")}
        for _ in range(SUBMIT_TRIES - 1):
            try:
                return self.call("POST", "jobs/", body, headers)
            except PortalUnreachable:
                time.sleep(0.5)
        return self.call("POST", "jobs/", body, headers)

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: int = TIMEOUT_S,
    ) -> Any:
        # urllib, because importing an HTTP library would double the time that a command takes.
        url = f"{self.url}/api/v1/{path}"
        content = body if body is None or hasattr(body, "read") else json.dumps(body).encode()
        request = Request(url, content, {"Content-Type": "application/json", **(headers or {})}, method=method)
        request.add_unredirected_header("Authorization", self.headers["Authorization"])
        try:
            with _open(request, timeout_s) as response:
                status, content_type, answer = response.status, response.headers["Content-Type"], response.read()
        except (OSError, HTTPException, ValueError) as error:
            raise PortalUnreachable(f"Cannot reach Jobdeck at {self.url}: {getattr(error, 'reason', error)}") from None
        if status == 204:
            return None
        if content_type != "application/json":
            kind = PortalUnreachable if status >= 500 else CommandError
            raise kind(f"{url} answered with status {status}, and not as Jobdeck does. Check JOBDECK_URL.")
        data = json.loads(answer)
        if status < 300:
            return data
        message = "\n".join(str(Problem(**problem)) for problem in data.get("errors", [])) or data.get("detail")
        kind = NotFound if status == 404 else CommandError
        raise kind(message or f"{url} answered {status}.", REFUSED if status in (400, 409, 413) else FAILED)


def _open(request: Request, timeout_s: int) -> Any:
    try:
        return urlopen(request, timeout=timeout_s)
    except HTTPError as refusal:  # it is also a response
        return refusal
