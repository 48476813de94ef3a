"""Sending a large file, in such a way that a browser or `curl -C -` can resume it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from rest_framework.request import Request
from rest_framework.views import APIView

from portal.core.web.streaming import asynchronously, begun

_PIECE_BYTES = 2**20


def download(
    request: HttpRequest, read: Callable[[int, int], Iterator[bytes]], size: int, *, name: str, version: str, kind: str
) -> HttpResponseBase:
    """`read` takes a start and an end. A browser never shows the answer as a page, whatever its `kind`."""
    etag = f'"{version}"'
    wanted = _wanted(request.headers.get("Range", ""), size) if request.headers.get("If-Range", etag) == etag else None
    start, end = wanted or (0, size)
    if wanted and start >= end:
        return HttpResponse(status=416, headers={"Content-Range": f"bytes */{size}"})
    headers = {
        "Accept-Ranges": "bytes",
        "ETag": etag,
        "Content-Length": str(end - start),
        "Content-Disposition": content_disposition_header(True, name) or "",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "private, no-cache",
        "X-Accel-Buffering": "no",  # or nginx would spool it to its own disk
    } | ({"Content-Range": f"bytes {start}-{end - 1}/{size}"} if wanted else {})
    pieces = begun(_joined(read(start, end)))
    return StreamingHttpResponse(asynchronously(pieces), kind, 206 if wanted else 200, headers=headers)


def _wanted(header: str, size: int) -> tuple[int, int] | None:
    """Any other form of range is answered with the whole file, as HTTP allows."""
    if found := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", header, re.ASCII):
        return int(found[1]), min(size, int(found[2]) + 1) if found[2] else size
    if found := re.fullmatch(r"bytes=-(\d{1,18})", header, re.ASCII):
        return max(0, size - int(found[1])), size
    return None


def _joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece costs a change of thread."""
    held = bytearray()
    for piece in pieces:
        held += piece
        if len(held) >= _PIECE_BYTES:
            if connection.vendor == "postgresql" and not connection.in_atomic_block:
                connection.close()  # or a few slow downloads would hold the whole pool
            yield bytes(held)
            held.clear()
    yield bytes(held)


class Downloading(APIView):
    """For a REST view with downloads. Their clients ask for bytes, text or CSV, and still get errors as JSON."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)
