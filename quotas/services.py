"""Service tokens. Each is an account of its own, with one role in one department and no way to sign in."""

from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet

from portal.core import audit, tokens
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas.models import Service, Tenant
from quotas.outline.departments import Role

PREFIX = "service-"


def managed_by(user: User) -> QuerySet[Service]:
    return Service.objects.filter(tenant__in=Tenant.objects.owned_by(user), user__is_active=True)


@transaction.atomic
def create(name: str, tenant: Tenant, role: Role, lifetime: timedelta | None, *, actor: User) -> str:
    """Returns the secret. A revoked name can be given a new one."""
    _require_owner(tenant, actor)
    if role is Role.OWNER or (role is Role.MEMBER and not Tenant.objects.queues().filter(pk=tenant.pk, person=None)):
        raise InputError(Problem("Only a queue takes jobs. Choose one, or let the token only watch.", "tenant"))
    revoked = Service.objects.filter(tenant=tenant, user__is_active=False).values("user")
    if User.objects.filter(username__iexact=PREFIX + name).exclude(username=PREFIX + name, pk__in=revoked).exists():
        raise InputError(Problem(f"The name {PREFIX}{name} is in use, or has been another department's.", "name"))
    account = {"password": make_password(None), "is_service": True, "is_active": True}
    user, _ = User.objects.update_or_create(username=PREFIX + name, defaults=account)
    user.tokens.all().delete()
    Service.objects.update_or_create(user=user, defaults={"tenant": tenant, "role": role})
    audit.record(actor, "service.create", user, department=tenant.name, role=role)
    return tokens.create_token(actor=actor, holder=user, name=name, lifetime=lifetime)


@transaction.atomic
def revoke(service: Service, *, actor: User) -> None:
    """Its account stays, for the jobs that it submitted."""
    _require_owner(service.tenant, actor)
    User.objects.filter(pk=service.pk).update(is_active=False)
    audit.record(actor, "service.revoke", service.user)


def _require_owner(tenant: Tenant, actor: User) -> None:
    if not Tenant.objects.owned_by(actor).filter(pk=tenant.pk).exists():
        raise PermissionDenied("Only operators and a department's owners manage its service tokens.")
