"""Personal API tokens. Only a digest is stored, so the secret can be shown just once."""

import contextlib
import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count
from portal.core import audit
from portal.core.models import ApiToken, User

LAST_USED_PRECISION = timedelta(minutes=1)  # spares a write on every request


def digest_of(secret: str) -> str:
    # The secret is random and long, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def find(secret: str) -> QuerySet[ApiToken]:
    """At most one, which may no longer work."""
    return ApiToken.objects.filter(digest=digest_of(secret))


@transaction.atomic
def create_token(*, actor: User, name: str, lifetime: timedelta | None, holder: User | None = None) -> str:
    secret = f"jd_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + lifetime if lifetime else None
    token = (holder or actor).tokens.create(name=name, digest=digest_of(secret), hint=secret[:8], expires_at=expires_at)
    audit.record(actor, "token.create", token, user=token.user.username)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken, *, actor: User) -> None:
    if token.user_id != actor.pk and not actor.is_operator:
        raise PermissionDenied("This token is someone else's.")
    if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(actor, "token.revoke", token, user=token.user.username)


def unexpired(user: User) -> QuerySet[ApiToken]:
    return user.tokens.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())


def revoke_all(user: User) -> int:
    """How many. The caller audits its reason."""
    return unexpired(user).update(revoked_at=timezone.now())


def user_for_token(secret: str) -> User | None:
    valid = find(secret).filter(revoked_at=None, user__is_active=True)
    token = valid.select_related("user").first()
    if token is None or token.has_expired or token.user.has_lapsed:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_PRECISION:
        with contextlib.suppress(OperationalError):  # reading goes on while the disk is full
            valid.update(last_used_at=now)
    return token.user


def why_refused(secret: str) -> str:
    token = find(secret).filter(revoked_at=None, user__is_active=True).first()
    if token and not token.has_expired and token.user.has_lapsed:
        days = say_count(settings.OIDC_LAPSE_DAYS, "day")
        return f"The token is paused, since you have not signed in for {days}. Sign in to the portal to resume it."
    return "The token is unknown, expired or revoked."


def bearer_secret(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
