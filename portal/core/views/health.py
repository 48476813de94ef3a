from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from redis import Redis, RedisError

from portal.core.db import health
from portal.core.models import Installation


def alive(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


def ready(request: HttpRequest) -> HttpResponse:
    try:
        Installation.objects.exists()
        if settings.REDIS_URL and request.GET.get("only") != "database":
            with Redis.from_url(settings.REDIS_URL, **settings.REDIS_TIMEOUTS) as redis:
                redis.ping()
    except DatabaseError as error:
        return _unready(health.trouble(error))
    except RedisError:
        return _unready("Redis does not answer")
    return _unready(health.DISK_FULL) if health.has_full_disk() else alive(request)


def _unready(trouble: str) -> HttpResponse:
    return HttpResponse(f"{trouble}\n", content_type="text/plain", status=503)
