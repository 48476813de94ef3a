"""What may pass between a browser and an app, which is a program of the job's author."""

import re
from collections.abc import Iterator, Mapping

from jobs.access.pod_http import Headers

OUR_COOKIES = re.compile(rb"\s*(__Host-)?jobdeck_")
_OF_ONE_HOP = re.compile(
    rb"connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|proxy-.*|sec-websocket-.*"
)
# What a proxy in front of the portal adds may name the user, or hold their tokens.
_OF_THE_PORTAL = re.compile(rb"forwarded|x-(forwarded|auth-request|amzn-oidc|goog-iap|ms-token)-.*|cf-access-.*")
# An app must not open itself to other hosts, or act on the domain that it shares with them.
_NOT_FOR_AN_APP = re.compile(
    rb"access-control-.*|cross-origin-resource-policy|origin-agent-cluster|clear-site-data|strict-transport-security"
    rb"|date|server"  # uvicorn adds its own
)
ISOLATION = [
    (b"content-security-policy", b"frame-ancestors 'self'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"origin-agent-cluster", b"?1"),  # turns off document.domain
]


def is_from_another_page(headers: Mapping[bytes, bytes], method: str) -> bool:
    """All apps are one site to a browser, which therefore sends an app's cookie with the requests of any other."""
    origin = headers.get(b"origin")
    if origin and origin.partition(b"://")[2] != headers.get(b"host"):
        return True
    return headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin") and not is_visit(headers, method)


def is_visit(headers: Mapping[bytes, bytes], method: str) -> bool:
    """It loads a whole tab. Over plain HTTP, browsers say so only by what they accept."""
    is_page = b"text/html" in headers.get(b"accept", b"")
    is_navigation = method == "GET" and headers.get(b"sec-fetch-mode", b"navigate") == b"navigate"
    return is_navigation and is_page and headers.get(b"sec-fetch-dest", b"document") in (b"document", b"empty")


def for_app(headers: Headers, scheme: str, authorization: str) -> Iterator[tuple[bytes, bytes]]:
    for name, value in headers:
        if name == b"cookie":
            if kept := b";".join(each for each in value.split(b";") if not OUR_COOKIES.match(each)).strip():
                yield name, kept
        elif name == b"authorization":
            if not (authorization or b" jd_" in value):
                yield name, value
        elif not (_OF_ONE_HOP.fullmatch(name) or _OF_THE_PORTAL.fullmatch(name)):
            yield name, value
    yield b"x-forwarded-proto", scheme.encode()
    if authorization:
        yield b"authorization", authorization.encode()


def for_browser(headers: Headers) -> Iterator[tuple[bytes, bytes]]:
    for name, value in ((name.lower(), value) for name, value in headers):
        if name == b"set-cookie":
            if not OUR_COOKIES.match(value.lstrip(b"= ")):
                yield name, re.sub(rb"(?i);\s*domain\s*=[^;]*", b"", value)
        elif name == b"cache-control":  # a cache in front of the portal would give it to anyone
            yield name, re.sub(rb"(?i)\bpublic\b|\bs-maxage=\d+", b"private", value)
        elif not (_OF_ONE_HOP.fullmatch(name) or _NOT_FOR_AN_APP.fullmatch(name)):
            yield name, value
    yield b"cache-control", b"private"
    yield from ISOLATION
