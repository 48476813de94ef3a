from collections.abc import Iterable
from typing import Any

from django.db.models import Model

from portal.core.models import AuditEntry, User


def record(actor: User | None, action: str, target: Model, **details: Any) -> None:
    """Call this inside the transaction that makes the change. No actor means Jobdeck itself."""
    _entry(actor, action, target, details).save()


def record_each(actor: User | None, action: str, targets: Iterable[tuple[Model, dict[str, Any]]]) -> None:
    AuditEntry.objects.bulk_create((_entry(actor, action, *each) for each in targets), batch_size=500)


def _entry(actor: User | None, action: str, target: Model, details: dict[str, Any]) -> AuditEntry:
    return AuditEntry(
        actor=actor,
        actor_name=actor.username if actor else "",
        action=action,
        target_type=target._meta.label_lower,
        target_id=str(target.pk),
        target_name=str(target),
        details=details,
    )
