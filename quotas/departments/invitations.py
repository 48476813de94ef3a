"""Invitations: making, revoking and accepting the link that gives someone a role."""

import logging
import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.mail import EmailMessage
from django.core.validators import validate_email
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth.tokens import digest_of
from portal.core.models import User
from quotas.accounting import ledger
from quotas.departments import actions, usernames
from quotas.models import Department, Invitation
from quotas.spec.departments import Role

logger = logging.getLogger(__name__)

DEFAULT_DAYS, MOST_DAYS = 7, 30
MOST_A_DAY = 100  # of one inviter, since each can send a mail
MOST_LISTED = 200
UNKNOWN = "This is not the link of an invitation. Check that you have all of it."
_WHY_NOT = {
    Invitation.State.ACCEPTED: "This invitation has been used. If that was you, sign in.",
    Invitation.State.EXPIRED: "This invitation has expired. Ask for a new one.",
    Invitation.State.REVOKED: "This invitation has been withdrawn. Ask for a new one.",
}


@dataclass(frozen=True)
class SentInvitation:
    invitation: Invitation
    link: str  # it is known only this once
    is_mailed: bool = False
    mail_error: str = ""


def invite(
    invitee: str, department: Department, role: Role, *, days: int = DEFAULT_DAYS, portal_url: str, actor: User
) -> SentInvitation:
    """Not in a transaction, since it sends a mail. `portal_url` counts where the portal has no public address."""
    secret = secrets.token_urlsafe(32)
    with transaction.atomic():
        ledger.lock()
        if not department.lets_invite(actor):
            raise PermissionDenied(f"Only operators may invite people to {department}.")
        recent = Invitation.objects.filter(invited_by=actor, created_at__gt=timezone.now() - timedelta(days=1))
        if recent.count() >= MOST_A_DAY:
            raise InputError(f"One person makes at most {MOST_A_DAY} invitations in a day. For more, use a group.")
        invitation = Invitation.objects.create(
            digest=digest_of(secret),
            department=department,
            role=role,
            invitee=invitee,
            invited_by=actor,
            expires_at=timezone.now() + timedelta(days=days),
        )
        audit.record(actor, "invitation.create", invitation, department=department.name, role=role)
    # A browser sends no server what follows the #, so the secret is in no access log and no Referer.
    link = f"{settings.PUBLIC_URL or portal_url.rstrip('/')}{reverse('join')}#{secret}"
    if not (settings.SENDS_EMAIL and is_address(invitee)):
        return SentInvitation(invitation, link)
    try:
        _mail(invitation, link)
    except (OSError, ValueError) as error:
        logger.warning("Invitation %s was not mailed: %s", invitation.pk, type(error).__name__)
        return SentInvitation(invitation, link, mail_error="The mail server did not take the message.")
    return SentInvitation(invitation, link, is_mailed=True)


def is_address(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return True


def _mail(invitation: Invitation, link: str) -> None:
    subject = f"{invitation.invited_by} invites you to {invitation.department}"
    body = (
        f"{subject} on Jobdeck, with the role {invitation.role}. To join, open this link:\n\n{link}\n\n"
        f"It works once, until {invitation.expires_at:%d %B %Y, %H:%M} UTC. If you did not expect it, ignore it.\n"
    )
    headers = {"Auto-Submitted": "auto-generated"}
    EmailMessage(f"[Jobdeck] {subject}", body, to=[invitation.invitee], headers=headers).send()


def listed_for(user: User) -> list[Invitation]:
    """Those that can still be used, and then the latest others."""
    visible = Invitation.objects.visible_to(user).select_related("department", "invited_by", "accepted_by")
    pending = list(visible.pending().order_by("-created_at"))
    others = visible.exclude(pk__in=visible.pending()).order_by("-created_at")
    return [*pending, *others[: max(0, MOST_LISTED - len(pending))]]


@transaction.atomic
def revoke(invitation: Invitation, *, actor: User) -> None:
    own = Invitation.objects.visible_to(actor).filter(pk=invitation.pk)
    if not own.exists():
        raise PermissionDenied("Only operators and a department's owners revoke its invitations.")
    ledger.lock()  # as accepting does
    if own.pending().update(revoked_at=timezone.now()):
        audit.record(actor, "invitation.revoke", invitation, department=invitation.department.name)
    elif own.exclude(accepted_at=None).exists():
        raise InputError(f"That invitation has been accepted. Remove the person from {invitation.department} instead.")


def revoke_those_of(user: User, **_: object) -> int:
    """Hears `user_disabled`, whose answer is how many jobs it has cancelled."""
    Invitation.objects.pending().filter(invited_by=user).update(revoked_at=timezone.now())
    return 0


def find(digest: str) -> Invitation:
    """One that can be accepted. Looking uses nothing up."""
    invitation = Invitation.objects.select_related("department", "invited_by").filter(digest=digest).first()
    if invitation is None:
        raise InputError(UNKNOWN)
    if (state := invitation.state) != Invitation.State.PENDING:
        raise InputError(_WHY_NOT[state])
    return invitation


def is_needless_for(invitation: Invitation, user: User) -> bool:
    return Department.objects.with_role(user, Role(invitation.role)).filter(pk=invitation.department_id).exists()


@transaction.atomic
def accept(invitation: Invitation, *, actor: User) -> None:
    """It never lowers a role, and an inviter who tries their own link does not use it up."""
    ledger.lock()  # of two who accept at once, the second then finds it used
    current = find(invitation.digest)
    if is_needless_for(current, actor):
        raise InputError(f"You have that role in {current.department} already, so the link stays unused.")
    Invitation.objects.filter(pk=current.pk).update(accepted_at=timezone.now(), accepted_by=actor)
    actions.give_role(current.department, actor.username, Role(current.role), actor=current.invited_by)
    audit.record(actor, "invitation.accept", current, department=current.department.name, role=current.role)


def makes_accounts() -> bool:
    """A password would get around the provider's rules, and its name could be that of someone who has yet to come."""
    return not settings.OIDC_ISSUER


def accept_as_new_user(invitation: Invitation, username: str, password: str) -> User:
    if not makes_accounts():
        raise PermissionDenied("New people join this portal by single sign-on.")
    hashed = make_password(password)  # slow, so not under the lock
    with transaction.atomic():
        ledger.lock()
        find(invitation.digest)
        usernames.require_free(username)
        email = invitation.invitee if is_address(invitation.invitee) else ""
        user = User.objects.create(username=username, password=hashed, email=email, chose_own_name=True)
        audit.record(invitation.invited_by, "user.create", user, by="invitation")
        accept(invitation, actor=user)
    return user
