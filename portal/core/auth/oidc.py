"""Single sign-on. The provider's groups become the user's groups here at every sign-in."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth.groups import is_group_name
from portal.core.models import User
from portal.core.signals import group_changed

TOO_MANY_GROUPS = (
    "You are in more groups than the provider sends, and it did not list them when asked. Nothing here was changed. "
    "Ask an operator to have it send only the groups that are assigned to Jobdeck."
)


@transaction.atomic
def user_for(claims: Mapping[str, Any]) -> User:
    """An account is known by its issuer and subject alone: a name or an address can pass to someone else."""
    subject = f"{claims['iss']} {claims['sub']}"
    user = User.objects.filter(oidc_subject=subject).first() or _new_user(subject, claims)
    if not user.is_active:
        raise InputError("Your account here is disabled. Ask an operator.")
    if has_too_many_groups(claims):
        raise InputError(TOO_MANY_GROUPS)
    User.objects.filter(pk=user.pk).update(last_login=timezone.now())  # before its groups, or they might lapse at once
    given = claims.get(settings.OIDC_GROUPS_CLAIM) or []
    _set_groups(
        user, set(filter(is_group_name, map(str, given if isinstance(given, list) else [given]))), "user.groups"
    )
    return user


def has_too_many_groups(claims: Mapping[str, Any]) -> bool:
    """Past 200, Entra ID sends none, and only says that they are elsewhere."""
    claim = settings.OIDC_GROUPS_CLAIM
    is_elsewhere = claim in claims.get("_claim_names", ()) or (claim == "groups" and claims.get("hasgroups"))
    return claim not in claims and bool(is_elsewhere)


def drop_lapsed_groups() -> None:
    """Their tokens have stopped already. This also ends the notices that their groups' roles bring them."""
    before = timezone.now() - timedelta(settings.OIDC_LAPSE_DAYS)
    lapsed = User.objects.filter(last_login__lt=before).exclude(oidc_subject=None).exclude(groups=None)
    for user_id in lapsed.values_list("pk", flat=True):
        with transaction.atomic():
            if user := lapsed.select_for_update(no_key=True).filter(pk=user_id).first():
                _set_groups(user, set(), "user.lapse")


def _set_groups(user: User, names: set[str], action: str) -> None:
    operators, had = set(settings.OIDC_OPERATOR_GROUPS), set(user.groups.values_list("name", flat=True))
    is_operator = bool(names & operators) if operators else user.is_operator
    if (names, is_operator) != (had, user.is_operator):
        user.groups.set(Group.objects.get_or_create(name=name)[0] for name in sorted(names))
        user.is_operator = is_operator
        user.save(update_fields=["is_operator"])
        audit.record(None, action, user, joined=sorted(names - had), left=sorted(had - names), is_operator=is_operator)
        group_changed.send(Group)


def _new_user(subject: str, claims: Mapping[str, Any]) -> User:
    username = str(claims.get(settings.OIDC_USERNAME_CLAIM) or claims.get("email") or "")
    user = User(username=username, email=claims.get("email") or "", oidc_subject=subject, password=make_password(None))
    try:
        user.clean_fields(exclude=["email"])
    except ValidationError:
        message = f"The provider gave no usable name in its claim {settings.OIDC_USERNAME_CLAIM}. Ask an operator."
        raise InputError(message) from None
    if User.objects.filter(username__iexact=username).exists():
        raise InputError(f"Another account here is named {username}. Ask an operator.")
    user.save()
    audit.record(None, "user.create", user, by="single sign-on")
    return user
