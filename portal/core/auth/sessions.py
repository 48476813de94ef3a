"""Who is signed in to a browser's session, for code that has its key and no request."""

from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest

from portal.core.models import User


def session_user(session_key: str | None) -> User | None:
    request = HttpRequest()
    request.session = SessionStore(session_key)
    return user if isinstance(user := get_user(request), User) else None
