"""How a browser that is signed in to the portal gets a cookie for one app.

The portal redirects it with a code, which is good once and for a minute. The app's host changes that for a cookie.
Both are keys of Django sessions that name no user. They open nothing but this app, and end with the portal's session.
"""

from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import Http404

from portal.core.auth.sessions import session_user
from portal.core.models import User

SIGN_IN_PATH = "/.jobdeck/sign-in"  # on the app's host
CODE_SECONDS, COOKIE_SECONDS = 60, 24 * 3600


def new_code(portal_session_key: str, job_id: str, name: str) -> str:
    return _store({"code_for": [job_id, name], "portal_session": portal_session_key}, CODE_SECONDS)


def cookie_for(code: str, job_id: str, name: str) -> str | None:
    found = dict(SessionStore(code).items())
    if found.get("code_for") != [job_id, name] or not Session.objects.filter(pk=code).delete()[0]:
        return None
    return _store({"cookie_for": [job_id, name], "portal_session": found["portal_session"]}, COOKIE_SECONDS)


def user_of(cookie: str | None, job_id: str, name: str) -> User:
    found = SessionStore(cookie)
    if found.get("cookie_for") == [job_id, name] and (user := session_user(found["portal_session"])):
        return user
    raise NotSignedIn


class NotSignedIn(Http404):
    pass


def _store(content: dict[str, object], seconds: int) -> str:
    session = SessionStore()
    session.update(content)
    session.set_expiry(seconds)
    session.create()
    return str(session.session_key)
