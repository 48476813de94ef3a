"""What operators do to accounts."""

import secrets

from axes.utils import reset as unlock
from django.contrib.auth.hashers import make_password
from django.db import transaction

from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem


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
            raise InputError(Problem(f"There already is a user named {username}.", "username"))
        user = User.objects.create(username=username, password=hashed, is_operator=is_operator)
        audit.record(actor, "user.create", user, is_operator=is_operator)
    return user, password


def reset_password(user: User, *, actor: User) -> str:
    _require_other_operator(user, actor)
    if user.oidc_subject:
        raise InputError(Problem(f"{user} signs in through the provider, and has no password here."))
    password = new_password()
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        unlock(username=user.username)
        audit.record(actor, "user.reset-password", user)
    return password


@transaction.atomic
def set_standing(user: User, *, is_operator: bool, is_active: bool, actor: User) -> None:
    _require_other_operator(user, actor)
    User.objects.filter(pk=user.pk).update(is_operator=is_operator, is_active=is_active)
    audit.record(actor, "user.change", user, is_operator=is_operator, is_active=is_active)


def _require_other_operator(user: User, actor: User) -> None:
    require_operator(actor)
    if user.pk == actor.pk:  # so that the last operator cannot lock everyone out
        raise InputError(Problem("Another operator has to make this change to your account."))
