"""What operators do to accounts."""

import secrets
from typing import cast

from axes.utils import reset as unlock
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import F

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth import tokens
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.core.signals import user_disabled


def new_password() -> str:
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5)) for _ in range(4))


def create_user(username: str, *, is_operator: bool, password: str = "", actor: User | None) -> tuple[User, str]:
    """The new user and their password. There is no actor only for the very first account."""
    if actor:
        require_operator(actor)
    password = password or new_password()
    hashed = make_password(password)  # slow, so not under the database's write lock
    with transaction.atomic():
        if User.objects.filter(username__iexact=username).exists():
            raise InputError(f"There already is a user named {username}.", "username")
        user = User.objects.create(username=username, password=hashed, is_operator=is_operator)
        audit.record(actor, "user.create", user, is_operator=is_operator)
    return user, password


def reset_password(user: User, *, actor: User) -> str:
    """Whoever had the old one may have made tokens, so those go too. Django ends the sessions."""
    _require_other_operator(user, actor)
    if user.oidc_subject:
        raise InputError(f"{user} signs in through the provider, and has no password here.")
    password = new_password()
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        unlock(username=user.username)
        audit.record(actor, "user.reset-password", user, tokens_revoked=tokens.revoke_all(user))
    return password


@transaction.atomic
def set_operator(user: User, is_operator: bool, *, actor: User) -> None:
    _require_other_operator(user, actor)
    if user.oidc_subject and settings.OIDC_OPERATOR_GROUPS:
        raise InputError(f"The provider's groups decide whether {user} is an operator. Change them there.")
    if User.objects.filter(pk=user.pk, is_operator=not is_operator).update(is_operator=is_operator):
        audit.record(actor, "user.promote" if is_operator else "user.demote", user)


@transaction.atomic
def disable(user: User, *, actor: User) -> tuple[int, int]:
    """How many tokens it revoked, and how many jobs it cancelled."""
    _require_other_operator(user, actor)
    if not User.objects.filter(pk=user.pk, is_active=True).update(is_active=False):
        raise InputError(f"{user} is disabled already.")
    revoked = _end_sessions_and_tokens(user)
    cancelled = sum(cast(int, count) for _, count in user_disabled.send(User, user=user, actor=actor))
    audit.record(actor, "user.disable", user, tokens_revoked=revoked, jobs_cancelled=cancelled)
    return revoked, cancelled


@transaction.atomic
def enable(user: User, *, actor: User) -> None:
    _require_other_operator(user, actor)
    if User.objects.filter(pk=user.pk, is_active=False).update(is_active=True):
        _end_sessions_and_tokens(user)  # any that were made just as it was disabled
        audit.record(actor, "user.enable", user)


def _end_sessions_and_tokens(user: User) -> int:
    User.objects.filter(pk=user.pk).update(session_generation=F("session_generation") + 1)
    return tokens.revoke_all(user)


def _require_other_operator(user: User, actor: User) -> None:
    require_operator(actor)
    if user.pk == actor.pk:  # so that the last operator cannot lock everyone out
        raise InputError("Another operator has to make this change to your account.")
