import zoneinfo
from collections.abc import Callable
from functools import cache

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

View = Callable[[HttpRequest], HttpResponse]

_known_zones = cache(zoneinfo.available_timezones)


def viewer_time_zone(get_response: View) -> View:
    """Show times in the zone that static/js/page.js leaves in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("jobdeck_zone")
        with timezone.override(zone if zone and zone in _known_zones() else None):
            return get_response(request)

    return middleware
