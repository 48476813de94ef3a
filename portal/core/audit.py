from collections.abc import Sequence
from typing import Any

from django.db.models import Model

from portal.core.broadcasts import ACCESS, access_topic, broadcast
from portal.core.db import bulk
from portal.core.models import ApiToken, AuditEntry, User

_NO_BEARING_ON_ACCESS = ("job", "upload", "library", "budget", "workspace", "schedule", "secret")


def record(actor: User | None, action: str, target: Model, **details: Any) -> None:
    """Call this inside the transaction that makes the change. No actor means Jobdeck itself."""
    record_each(actor, action, [(target, details)])


def record_each(actor: User | None, action: str, targets: Sequence[tuple[Model, dict[str, Any]]]) -> None:
    entries = [_entry(actor, action, *each) for each in targets]
    bulk.insert(entries)
    # Every change of access is audited, so this is where open sockets hear that they must check theirs.
    if not action.startswith(_NO_BEARING_ON_ACCESS):
        broadcast(*(_whose_access(target) for target, _ in targets))


def _whose_access(target: Model) -> str:
    if isinstance(target, ApiToken):
        return access_topic(target.user_id)
    return access_topic(target.pk) if isinstance(target, User) else ACCESS


def _entry(actor: User | None, action: str, target: Model, details: dict[str, Any]) -> AuditEntry:
    return AuditEntry(
        actor_id=actor.pk if actor else None,
        actor_name=actor.username if actor else "",
        action=action,
        target_type=target._meta.label_lower,
        target_id=str(target.pk),
        target_name=str(target),
        details=details,
    )
