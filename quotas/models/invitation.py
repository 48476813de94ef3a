from django.db import models
from django.utils import timezone

from portal.core.models import User, random_id
from quotas.models.department import Department


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def pending(self) -> "InvitationQuerySet":
        return self.filter(accepted_at=None, revoked_at=None, expires_at__gt=timezone.now())

    def visible_to(self, user: User) -> "InvitationQuerySet":
        return self.filter(department__in=Department.objects.owned_by(user))

    def revoke_groundless(self) -> None:
        """For good, so that a link does not work again when its department or its inviter comes back."""
        pending = self.pending().select_related("department", "invited_by")
        for each in {(each.department, each.invited_by): each for each in pending}.values():
            if not each.is_backed:
                pending.filter(department=each.department, invited_by=each.invited_by).update(revoked_at=timezone.now())


class Invitation(models.Model):
    """A link that gives one person a role in one department. Only a digest of its secret is stored."""

    class State(models.TextChoices):
        PENDING = "pending"
        ACCEPTED = "accepted"
        EXPIRED = "expired"
        REVOKED = "revoked"

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    digest = models.CharField(max_length=64, unique=True)
    department = models.ForeignKey(Department, models.CASCADE, related_name="+")
    role = models.CharField(max_length=12)
    invitee = models.CharField(max_length=254)  # a name or an address, as the inviter typed it
    invited_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    accepted_at = models.DateTimeField(null=True)
    accepted_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    objects = InvitationQuerySet.as_manager()

    def __str__(self) -> str:
        return self.invitee

    @property
    def is_backed(self) -> bool:
        """Whether its inviter could still make it."""
        inviter = self.invited_by
        return inviter.is_active and not inviter.has_lapsed and self.department.lets_invite(inviter)

    @property
    def state(self) -> "Invitation.State":
        if self.accepted_at:
            return self.State.ACCEPTED
        if self.revoked_at:
            return self.State.REVOKED
        if self.expires_at <= timezone.now():
            return self.State.EXPIRED
        return self.State.PENDING if self.is_backed else self.State.REVOKED
