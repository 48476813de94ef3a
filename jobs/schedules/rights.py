"""Who may do what to a schedule, and whether its owner may still run it."""

from django.conf import settings
from django.core.exceptions import PermissionDenied

from jobdeck.text.amounts import say_count
from jobs.models import Schedule
from portal.core.auth import tokens
from portal.core.models import User
from quotas.models import Department
from quotas.spec.departments import Role


def require_owner(schedule: Schedule, actor: User) -> None:
    """Not even an operator starts or changes what runs in someone else's name."""
    if schedule.owner_id != actor.pk:
        raise PermissionDenied(f"It runs in the name of {schedule.owner}, so nobody else may change, resume or run it.")


def may_pause(schedule: Schedule, user: User) -> bool:
    """Whoever may cancel its jobs."""
    return _is_owner_or(Role.MEMBER, schedule, user)


def may_delete(schedule: Schedule, user: User) -> bool:
    return _is_owner_or(Role.OWNER, schedule, user)


def _is_owner_or(role: Role, schedule: Schedule, user: User) -> bool:
    return (
        schedule.owner_id == user.pk or Department.objects.with_role(user, role).filter(pk=schedule.queue_id).exists()
    )


def why_lost(schedule: Schedule) -> str:
    """Why its owner could not submit to its queue by hand now. Blank if they could."""
    owner, queue = schedule.owner, schedule.queue
    if owner.is_service and not (owner.is_active and tokens.unexpired(owner).exists()):
        return f"The token of {owner} has been revoked, or has expired."
    if not owner.is_active:
        return f"The account of {owner} is disabled."
    if owner.has_lapsed:
        return f"Its owner {owner} has not signed in for {say_count(settings.OIDC_LAPSE_DAYS, 'day')}."
    if queue.archived_at:
        return f"Queue {queue} is archived."
    if not Department.objects.open_to(owner).filter(pk=queue.pk).exists():
        return f"Its owner {owner} may no longer submit to queue {queue}."
    return ""
