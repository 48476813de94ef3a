from typing import Any

from django.db.models import Model

from portal.core.models import AuditEntry, User


def record(actor: User | None, action: str, target: Model, **details: Any) -> None:
    """Call this inside the transaction that makes the change. No actor means Jobdeck itself."""
    AuditEntry.objects.create(
        actor=actor,
        actor_name=actor.username if actor else "",
        action=action,
        target_type=target._meta.label_lower,
        target_id=str(target.pk),
        target_name=str(target),
        details=details,
    )
