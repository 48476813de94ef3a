"""How `jobdeck login` gets a token. A signed-in user types its code, and the terminal then shows the code's secret.

An approval is a Django session that names no user. It is good once, and ends with the browser's own session.
"""

from datetime import timedelta
from typing import NamedTuple

from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from jobdeck import login_codes
from portal.core.auth import tokens
from portal.core.auth.sessions import session_user
from portal.core.models import ApiToken

APPROVAL_LENGTH = timedelta(minutes=2)  # the terminal asks every second


class GrantedToken(NamedTuple):
    secret: str
    token: ApiToken


def approve(code: str, browser_session_key: str, days: int) -> None:
    data = SessionStore().encode({"portal_session": browser_session_key, "days": days})
    approval = {"session_data": data, "expire_date": timezone.now() + APPROVAL_LENGTH}
    Session.objects.update_or_create(pk=_key(code), defaults=approval)


def collect(secret: str, name: str) -> GrantedToken | None:
    key = _key(login_codes.code_for(secret))
    approval = dict(SessionStore(key).items())
    user = session_user(approval["portal_session"]) if approval else None
    if user is None:
        return None
    with transaction.atomic():
        if not Session.objects.filter(pk=key).delete()[0]:
            return None
        token_secret = tokens.create_token(actor=user, name=name, lifetime=timedelta(days=approval["days"]))
        return GrantedToken(token_secret, tokens.find(token_secret).get())


def _key(code: str) -> str:
    """Not the code itself, which would then work as a cookie."""
    return salted_hmac(__name__, code, algorithm="sha256").hexdigest()[:40]
