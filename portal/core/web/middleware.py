import logging
import re
import zoneinfo
from collections.abc import Callable
from functools import cache

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import resolve
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from portal.core import log_context
from portal.core.files.storages import StoreError
from portal.core.models import random_id
from portal.core.web import rate_limit

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]

_known_zones = cache(zoneinfo.available_timezones)

PROBES = ("/healthz", "/readyz", "/metrics")
# Plotly styles its charts inline. No script may be inline, or come from elsewhere.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; object-src 'none'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)


def request_ids(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        given = request.headers.get("X-Request-Id", "")
        ids = {"request": given if re.fullmatch(r"[-\w]{8,64}", given, re.ASCII) else random_id()}
        ids |= {"job": match[1]} if (match := re.search(r"/jobs/([0-9a-z]{12})/", request.path)) else {}
        request.log_ids = ids  # type: ignore[attr-defined]
        with log_context.about(**ids):
            response = get_response(request)
            if request.method not in ("GET", "HEAD"):
                logger.info("%s %r: %s", request.method, request.path, response.status_code)
        response["X-Request-Id"] = ids["request"]
        return response

    return middleware


def probes(get_response: View) -> View:
    """The kubelet and Prometheus call a pod by its address and without TLS, which the other middleware would refuse."""

    def middleware(request: HttpRequest) -> HttpResponse:
        view: View = resolve(request.path_info).func if request.path_info in PROBES else get_response
        return view(request)

    return middleware


def request_limit(get_response: View) -> View:
    """For pages. REST learns who is asking only later, and has `rate_limit.Throttle`."""

    def middleware(request: HttpRequest) -> HttpResponse:
        is_counted = not request.path.startswith("/api/") and request.user.is_authenticated
        if is_counted and (wait_s := rate_limit.seconds_to_wait(request.user.pk)):
            return HttpResponse(f"{rate_limit.refusal(wait_s)}\n", "text/plain", 429, headers={"Retry-After": wait_s})
        return get_response(request)

    return middleware


def content_security_policy(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        # After the sign-in form, a browser may be on its way to an app.
        apps = f" *.{settings.APPS_DOMAIN}:*" if settings.APPS_DOMAIN else ""
        response.setdefault("Content-Security-Policy", POLICY + apps)
        return response

    return middleware


class FileStoreErrors(MiddlewareMixin):
    """For pages. REST has `api.handle_exception`."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, StoreError):
            return None
        logger.error("%s", error)
        return HttpResponse(render_to_string("503.html", {"explanation": str(error)}), status=503)


def viewer_time_zone(get_response: View) -> View:
    """Show times in the zone that static/js/page.js leaves in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("jobdeck_zone")
        with timezone.override(zone if zone and zone in _known_zones() else None):
            return get_response(request)

    return middleware
