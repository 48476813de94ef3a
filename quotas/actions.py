"""What operators do to departments and clusters. Forms and REST both come through here."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem
from portal.text.validation import validated
from quotas import ledger
from quotas.engine.resources import Resources
from quotas.models import Cluster, Membership, Tenant
from quotas.profile import PodProfile
from quotas.signals import room_changed
from quotas.topics import nudge_queue


def check_new_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][-\w]{0,62}", name, re.ASCII):
        raise InputError(Problem("Use up to 63 letters, digits, hyphens and underscores.", "name"))
    if Tenant.objects.filter(name__iexact=name).exists():
        raise InputError(Problem(f"There already is a department named {name}.", "name"))


def read_profile(settings: Mapping[str, Any]) -> dict[str, Any]:
    return validated(PodProfile, settings).model_dump(exclude_defaults=True)


@transaction.atomic
def create_department(name: str, *, description: str = "", actor: User) -> Tenant:
    require_operator(actor)
    ledger.lock()
    check_new_name(name)
    tenant = Tenant.objects.create(name=name, description=description)
    audit.record(actor, "department.create", tenant)
    nudge_queue(tenant.pk)
    return tenant


@transaction.atomic
def set_description(tenant: Tenant, description: str, *, actor: User) -> None:
    require_operator(actor)
    if description != tenant.description:
        audit.record(actor, "department.describe", tenant, before=tenant.description, after=description)
        tenant.description = description
        tenant.save(update_fields=["description"])


@transaction.atomic
def set_maximum(tenant: Tenant, maximum: Resources, *, actor: User) -> None:
    """Lowering a maximum stops nothing that already runs."""
    require_operator(actor)
    ledger.lock()
    current = tenant.limits.filter(until=None)
    before = current.values_list("maximum", flat=True).first() or {}
    if before == maximum:
        return
    now = timezone.now()
    current.update(until=now)
    tenant.limits.create(maximum=maximum, since=now)
    audit.record(actor, "department.set-maximum", tenant, before=before, after=maximum)
    room_changed.send(Tenant)
    nudge_queue(tenant.pk)


@transaction.atomic
def set_members(tenant: Tenant, users: Iterable[User], owners: Iterable[User] = (), *, actor: User) -> None:
    """Owners are members, whether or not they are among `users`."""
    require_operator(actor)
    ledger.lock()
    before = dict(tenant.memberships.values_list("user__username", "role"))
    roles = dict.fromkeys(users, Membership.Role.MEMBER) | dict.fromkeys(owners, Membership.Role.OWNER)
    after = {user.username: role for user, role in roles.items()}
    if before != after:
        tenant.memberships.all().delete()
        Membership.objects.bulk_create(Membership(tenant=tenant, user=user, role=role) for user, role in roles.items())
        audit.record(actor, "department.set-members", tenant, before=before, after=after)


@transaction.atomic
def set_pod_profile(tenant: Tenant, settings: Mapping[str, Any], *, actor: User) -> None:
    """Attempts that were already admitted keep the profile they started with."""
    require_operator(actor)
    profile = read_profile(settings)
    changed = sorted(key for key in profile | tenant.pod_profile if profile.get(key) != tenant.pod_profile.get(key))
    if changed:
        tenant.pod_profile = profile
        tenant.save(update_fields=["pod_profile"])
        audit.record(actor, "department.set-pod-profile", tenant, changed=changed)  # values may be private


@transaction.atomic
def set_autoscaling(cluster: Cluster, autoscales: bool, *, actor: User) -> None:
    require_operator(actor)
    Cluster.objects.filter(pk=cluster.pk).update(autoscales=autoscales)
    audit.record(actor, "cluster.set-autoscaling", cluster, autoscales=autoscales)
    room_changed.send(Cluster)
