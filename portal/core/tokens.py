"""Personal API tokens. Only a digest is stored, so the secret can be shown just once."""

import hashlib
import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from portal.core import audit
from portal.core.models import ApiToken, User

LAST_USED_PRECISION = timedelta(minutes=1)  # spares a write on every request


def _digest(secret: str) -> str:
    # The secret is random and long, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def create_token(*, actor: User, name: str, lifetime: timedelta | None, holder: User | None = None) -> str:
    secret = f"jd_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + lifetime if lifetime else None
    token = (holder or actor).tokens.create(name=name, digest=_digest(secret), hint=secret[:8], expires_at=expires_at)
    audit.record(actor, "token.create", token)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken, *, actor: User) -> None:
    if token.user_id != actor.pk:
        raise PermissionDenied("This token is someone else's.")
    if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(actor, "token.revoke", token)


def user_for_token(secret: str) -> User | None:
    valid = ApiToken.objects.filter(digest=_digest(secret), revoked_at=None, user__is_active=True)
    token = valid.select_related("user").first()
    if token is None or token.has_expired:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_PRECISION:
        valid.update(last_used_at=now)
    return token.user


def bearer_secret(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
