"""Adding a person to a department, whether they have an account or not. The form and REST both come through here."""

from dataclasses import dataclass

from django.core.exceptions import PermissionDenied

from jobdeck.errors import InputError
from portal.core.models import User
from quotas.departments import actions, invitations
from quotas.departments.invitations import SentInvitation
from quotas.models import Department, DepartmentQuerySet, Invitation
from quotas.spec.departments import GROUP_PREFIX, Role

LONGEST_NAME = 254  # that of an address


@dataclass(frozen=True)
class AddedPerson:
    """Either a user or a group that has its role now, or an invitation."""

    member: str = ""
    sent: SentInvitation | None = None


def managed_by(user: User) -> DepartmentQuerySet:
    """A personal queue has only its person."""
    return Department.objects.owned_by(user).filter(person=None).order_by("name")


def add(
    person: str,
    department: Department,
    role: Role,
    *,
    days: int = invitations.DEFAULT_DAYS,
    portal_url: str,
    actor: User,
) -> AddedPerson:
    """`person` is a username, `group:NAME`, or the name or address of someone who has no account yet."""
    if not managed_by(actor).filter(pk=department.pk).exists():
        raise PermissionDenied("Only operators and a department's owners add people to it.")
    if not person.isprintable():
        raise InputError("Give one name or address, on one line.", "person")
    if member := person if person.startswith(GROUP_PREFIX) else _username(person):
        actions.give_role(department, member, role, actor=actor)
        return AddedPerson(member)
    if "@" in person and not invitations.is_address(person):
        raise InputError(f"“{person}” is neither a user nor one email address.", "person")
    accepted = Invitation.objects.filter(department=department, invitee__iexact=person)
    if joined := department.memberships.filter(user__in=accepted.values("accepted_by")).first():
        raise InputError(f"{person} has joined {department} already, as {joined.user}.", "person")
    if not department.lets_invite(actor):
        raise InputError(f"There is no user {person}, and only operators may invite people to {department}.", "person")
    return AddedPerson(sent=invitations.invite(person, department, role, days=days, portal_url=portal_url, actor=actor))


def _username(person: str) -> str:
    """Never by the account's address, which anyone can set to someone else's."""
    user = User.objects.filter(username__iexact=person).first()
    if user and user.is_service:
        raise InputError(f"{user} is a service token, which keeps its one role.", "person")
    if user and not user.is_active:
        raise InputError(f"The account {user} is disabled. An operator can enable it.", "person")
    return user.username if user else ""
