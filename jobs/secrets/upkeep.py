"""Moving stored values to a new key, and erasing those that nothing needs any more."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count
from jobs.models import AttemptSecrets, EnvFile, Job, PodLog, Secret
from jobs.secrets import encryption

ENV_FILE_LIFETIME = timedelta(days=30)  # after the last of its jobs has ended
ARCHIVED_LIFETIME = timedelta(days=30)  # of a team's secrets, after its department was archived

KeyState = Literal["current", "old", "lost"]


def count_by_key() -> Counter[KeyState]:
    return Counter(_state_of(ciphertext) for _, ciphertext in _every_value())


def say_lost(count: int) -> str:
    return f"{say_count(count, 'stored value')} cannot be read with the portal's keys."


def rotate() -> Counter[KeyState]:
    """Encrypt with the current key what an old one has. Returns the counts from before. It can be repeated."""
    counts = Counter[KeyState]()
    for row, ciphertext in _every_value():
        counts[state := _state_of(ciphertext)] += 1
        if state == "old":  # and only if nobody has stored a new value meanwhile
            row.filter(ciphertext=ciphertext).update(ciphertext=encryption.encrypt(encryption.decrypt(ciphertext)))
    return counts


def unneeded() -> Iterator[QuerySet[Any]]:
    now = timezone.now()
    unread = PodLog.objects.filter(is_complete=False).values("log")
    yield AttemptSecrets.objects.filter(attempt__cleared_at__isnull=False).exclude(attempt__in=unread)
    yield Secret.objects.filter(department__archived_at__lt=now - ARCHIVED_LIFETIME)
    old = EnvFile.objects.filter(created_at__lt=now - ENV_FILE_LIFETIME)
    if old.exists():
        recent = Job.objects.filter(Q(ended_at=None) | Q(ended_at__gte=now - ENV_FILE_LIFETIME))
        yield old.exclude(source__in=recent.values("source"))


def _every_value() -> Iterator[tuple[QuerySet[Any], str]]:
    """Each with a query for its row."""
    for model in (Secret, EnvFile, AttemptSecrets):
        keys = list(model._default_manager.values_list("pk", flat=True))
        for start in range(0, len(keys), 100):
            rows = model._default_manager.filter(pk__in=keys[start : start + 100])
            yield from ((rows.filter(pk=key), text) for key, text in rows.values_list("pk", "ciphertext"))


def _state_of(ciphertext: str) -> KeyState:
    if encryption.has_current_key(ciphertext):
        return "current"
    return "old" if encryption.is_readable(ciphertext) else "lost"
