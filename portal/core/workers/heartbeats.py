"""When each background activity last ran, for `/metrics` and `jobdeck doctor`."""

import time
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from portal.core.models import Heartbeat

POLL, ADMISSION = "poll", "admission"
EVERY_S = 5  # at most, so that a busy activity does not write at every turn
SILENT_AFTER = timedelta(seconds=30)

_written_at: dict[str, float] = {}


def watcher_of(cluster_name: str) -> str:
    return f"watcher {cluster_name}"


def beat(name: str, took_s: float = 0) -> None:
    if time.monotonic() - _written_at.get(name, -EVERY_S) >= EVERY_S:
        _written_at[name] = time.monotonic()
        heartbeat = Heartbeat(name, timezone.now(), took_s)
        Heartbeat.objects.bulk_create(
            [heartbeat], update_conflicts=True, update_fields=["at", "took_s"], unique_fields=["name"]
        )


def workers_silent_since() -> datetime | None:
    """The time of their last poll, if the next is overdue."""
    overdue = timezone.now() - SILENT_AFTER - timedelta(seconds=settings.POLL_SECONDS)
    return Heartbeat.objects.filter(name=POLL, at__lt=overdue).values_list("at", flat=True).first()


def is_alive(name: str) -> bool:
    return Heartbeat.objects.filter(name=name, at__gt=timezone.now() - SILENT_AFTER).exists()
