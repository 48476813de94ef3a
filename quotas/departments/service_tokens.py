"""Service tokens. Each is an account of its own, with one role in one department and no way to sign in."""

from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet

from jobdeck.errors import InputError, Problem
from portal.core import audit
from portal.core.auth import tokens
from portal.core.models import User
from quotas.departments import revisions
from quotas.models import Department, Service
from quotas.spec.departments import Role

PREFIX = "service-"


def managed_by(user: User) -> QuerySet[Service]:
    return Service.objects.filter(department__in=Department.objects.owned_by(user), user__is_active=True)


@transaction.atomic
def create(name: str, department: Department, role: Role, lifetime: timedelta | None, *, actor: User) -> str:
    """Returns the secret. A revoked name can be given a new one."""
    _require_owner(department, actor)
    takes_jobs = (
        department.gives_personal_queues or Department.objects.queues().filter(pk=department.pk, person=None).exists()
    )
    problems = []
    if role is Role.OWNER or (role is Role.MEMBER and not takes_jobs):
        problems.append(Problem("Only a queue takes jobs. Choose one, or let the token only watch.", "department"))
    revoked = Service.objects.filter(department=department, user__is_active=False).values("user")
    if User.objects.filter(username__iexact=PREFIX + name).exclude(username=PREFIX + name, pk__in=revoked).exists():
        problems.append(Problem(f"The name {PREFIX}{name} is in use, or has been another department's.", "name"))
    if problems:
        raise InputError.of(*problems)
    account = {"password": make_password(None), "is_service": True, "is_active": True}
    user, _ = User.objects.update_or_create(username=PREFIX + name, defaults=account)
    user.tokens.all().delete()
    Service.objects.update_or_create(user=user, defaults={"department": department, "role": role})
    audit.record(actor, "service.create", user, department=department.name, role=role)
    if department.gives_personal_queues:
        revisions.add_missing_personal_queues()
    return tokens.create_token(actor=actor, holder=user, name=name, lifetime=lifetime)


@transaction.atomic
def revoke(service: Service, *, actor: User) -> None:
    """Its account stays, for the jobs that it submitted."""
    _require_owner(service.department, actor)
    User.objects.filter(pk=service.pk).update(is_active=False)
    audit.record(actor, "service.revoke", service.user, department=service.department.name)


def _require_owner(department: Department, actor: User) -> None:
    if not Department.objects.owned_by(actor).filter(pk=department.pk).exists():
        raise PermissionDenied("Only operators and a department's owners manage its service tokens.")
