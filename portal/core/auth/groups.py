"""What operators do to groups. A department can give a role to a whole group."""

import re
from collections.abc import Collection

from django.contrib.auth.models import Group
from django.db import transaction

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.core.signals import group_changed


def is_group_name(text: str) -> bool:
    return bool(re.fullmatch(r"\S(.{0,148}\S)?", text)) and text.isprintable()


@transaction.atomic
def set_group(name: str, usernames: Collection[str], *, actor: User) -> Group:
    """Creates it if need be."""
    require_operator(actor)
    if not is_group_name(name):
        raise InputError("A group's name is one line of up to 150 characters.", "name")
    users = list(User.objects.filter(username__in=usernames))
    if unknown := sorted(set(usernames) - {user.username for user in users}):
        raise InputError(f"There is no user {', '.join(unknown)}.", "members")
    group, _ = Group.objects.get_or_create(name=name)
    before = sorted(group.user_set.values_list("username", flat=True))
    group.user_set.set(users)
    audit.record(actor, "group.set", group, before=before, after=sorted(usernames))
    group_changed.send(Group)
    return group


@transaction.atomic
def delete_group(group: Group, *, actor: User) -> None:
    """Its roles go with it."""
    require_operator(actor)
    audit.record(actor, "group.delete", group)
    group.delete()
