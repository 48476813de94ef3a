"""Signing in, with a password or through the OpenID Connect provider."""

import logging
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import urljoin

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth import oidc
from portal.core.broadcasts import access_topic, broadcast
from portal.core.models import User

logger = logging.getLogger(__name__)

# Groups are read only at sign-in, so this is how long a browser can keep a role that the provider has taken away.
SESSION_LENGTH = timedelta(hours=12)


class SignIn(LoginView):
    template_name = "core/sign_in.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, has_provider=bool(settings.OIDC_ISSUER))

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # Only for real names and until they are locked, or anyone could fill the audit.
        user = User.objects.filter(username=form.cleaned_data.get("username", "")).first()
        if user and form.cleaned_data.get("password") and not getattr(self.request, "axes_locked_out", False):
            audit.record(None, "user.sign-in-failed", user)
        return super().form_invalid(form)


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    return render(request, "core/locked_out.html", {"wait": settings.AXES_COOLOFF_TIME.total_seconds()}, status=429)


@login_not_required
def to_provider(request: HttpRequest) -> HttpResponse:
    wanted, back = request.GET.get("next", ""), reverse("oidc-return")
    request.session["after_sign_in"] = wanted if url_has_allowed_host_and_scheme(wanted, None) else "/"
    address = settings.PUBLIC_URL + back if settings.PUBLIC_URL else request.build_absolute_uri(back)
    try:
        response: HttpResponse = _provider().authorize_redirect(request, address)
        return response
    except (OSError, ValueError) as error:
        return _refuse(request, "The sign-in provider does not answer.", error)


@login_not_required
def from_provider(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    try:
        token = provider.authorize_access_token(request)
        claims = token["userinfo"]  # from the verified ID token
        if settings.OIDC_GROUPS_CLAIM not in claims and "userinfo_endpoint" in provider.server_metadata:
            more = provider.userinfo(token=token)
            claims = {**more, **claims} if more["sub"] == claims["sub"] else claims
    except Exception as error:  # whatever went wrong with the provider's answer, nobody is signed in
        return _refuse(request, "The sign-in did not succeed. Try again.", error)
    if oidc.has_too_many_groups(claims):
        claims = {**claims, **_groups_from_graph(provider, token)}
    try:
        user = oidc.user_for(claims)
    except InputError as error:
        return _refuse(request, str(error), error)
    after = request.session.pop("after_sign_in", "/")
    login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(SESSION_LENGTH)
    return redirect(after if after.startswith("/") else "/")


def _groups_from_graph(provider: Any, token: Any) -> dict[str, list[str]]:
    """Microsoft Graph serves Entra ID's userinfo too, in every cloud. So the token goes to no new host."""
    try:
        address = urljoin(provider.server_metadata["userinfo_endpoint"], "/v1.0/me/getMemberObjects")
        response = provider.post(address, token=token, json={"securityEnabledOnly": True})
        response.raise_for_status()
        return {settings.OIDC_GROUPS_CLAIM: list(response.json()["value"])}
    except (OSError, ValueError, LookupError, TypeError) as error:
        logger.warning("Microsoft Graph did not list a user's groups: %r", error)
        return {}


def _refuse(request: HttpRequest, message: str, error: Exception) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", error)
    messages.error(request, message)
    return redirect("sign-in")


@cache
def _provider() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404
    from authlib.integrations.django_client import OAuth  # slow to import

    return OAuth().register(
        "provider",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": settings.OIDC_SCOPES, "code_challenge_method": "S256", "default_timeout": 10},
    )


class SignOut(LogoutView):
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        user_id, response = request.user.pk, super().post(request, *args, **kwargs)
        broadcast(access_topic(user_id or 0))  # once the session is gone
        return response
