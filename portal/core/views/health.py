from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from redis import Redis, RedisError

from portal.core.models import Installation


def alive(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


def ready(request: HttpRequest) -> HttpResponse:
    try:
        Installation.objects.exists()
        if settings.REDIS_URL and request.GET.get("only") != "database":
            with Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2) as redis:
                redis.ping()
    except (DatabaseError, RedisError) as error:
        service = "Redis" if isinstance(error, RedisError) else "The database"
        return HttpResponse(f"{service} does not answer\n", content_type="text/plain", status=503)
    return alive(request)
