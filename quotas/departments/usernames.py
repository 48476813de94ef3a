"""Which names an invited person may choose. A name must bring no power with it."""

import re

from jobdeck.errors import InputError
from portal.core.models import User
from quotas.departments import service_tokens
from quotas.models import Department

# Without an @, so that nobody holds a colleague's address, and without letters that only look like others.
_PATTERN = r"[a-z0-9][-a-z0-9._]{1,39}"
_RESERVED = ("admin", "administrator", "root", "jobdeck")


def suggestion(invitee: str) -> str:
    return re.sub(r"[^-a-z0-9._]+", "-", invitee.partition("@")[0].lower()).strip("-._")[:40]


def require_free(name: str) -> None:
    if not re.fullmatch(_PATTERN, name):
        raise InputError("Use 2 to 40 lower-case letters, digits, dots, hyphens and underscores.", "username")
    if (
        name in _RESERVED
        or name.startswith(service_tokens.PREFIX)
        or User.objects.filter(username__iexact=name).exists()
        or name in _with_own_namespace()
    ):
        raise InputError(f"The name {name} is taken. Choose another.", "username")


def _with_own_namespace() -> set[str]:
    """An operator may name someone there before their account exists. An archived department can come back."""
    profiles = Department.objects.filter(pod_profile__has_key="member_namespaces").values_list("pod_profile", flat=True)
    return {name.lower() for profile in profiles for name in profile["member_namespaces"]}
