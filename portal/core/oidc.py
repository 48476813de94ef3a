"""Single sign-on. The provider's groups become the user's groups here at every sign-in."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from portal.core import audit
from portal.core.groups import is_group_name
from portal.core.models import User
from portal.core.signals import group_changed
from portal.text.problems import InputError, Problem


@transaction.atomic
def user_for(claims: Mapping[str, Any]) -> User:
    """An account is known by its issuer and subject alone: a name or an address can pass to someone else."""
    subject = f"{claims['iss']} {claims['sub']}"
    user = User.objects.filter(oidc_subject=subject).first() or _new_user(subject, claims)
    if not user.is_active:
        raise InputError(Problem("Your account here is disabled. Ask an operator."))
    given = claims.get(settings.OIDC_GROUPS_CLAIM) or []
    names = set(filter(is_group_name, map(str, given if isinstance(given, list) else [given])))
    is_operator = (
        bool(names & set(settings.OIDC_OPERATOR_GROUPS)) if settings.OIDC_OPERATOR_GROUPS else user.is_operator
    )
    if (names, is_operator) != (set(user.groups.values_list("name", flat=True)), user.is_operator):
        user.groups.set(Group.objects.get_or_create(name=name)[0] for name in sorted(names))
        user.is_operator = is_operator
        user.save(update_fields=["is_operator"])
        audit.record(None, "user.change", user, groups=sorted(names), is_operator=is_operator)
        group_changed.send(Group)
    return user


def _new_user(subject: str, claims: Mapping[str, Any]) -> User:
    username = str(claims.get(settings.OIDC_USERNAME_CLAIM) or claims.get("email") or "")
    user = User(username=username, email=claims.get("email") or "", oidc_subject=subject, password=make_password(None))
    try:
        user.clean_fields(exclude=["email"])
    except ValidationError:
        message = f"The provider gave no usable name in its claim {settings.OIDC_USERNAME_CLAIM}. Ask an operator."
        raise InputError(Problem(message)) from None
    if User.objects.filter(username__iexact=username).exists():
        raise InputError(Problem(f"Another account here is named {username}. Ask an operator."))
    user.save()
    audit.record(None, "user.create", user, by="single sign-on")
    return user
