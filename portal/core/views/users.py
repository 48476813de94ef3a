"""The operators' page of accounts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from portal.core.auth import accounts
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.models import User
from portal.core.web.forms import refusal_as_message, refusal_in
from portal.core.web.paging import page_of


class UserForm(forms.Form):
    username = forms.CharField(max_length=150, validators=[UnicodeUsernameValidator()])
    is_operator = forms.BooleanField(
        label="Operator", required=False, help_text="Operators see every job and set quotas, members and pod profiles."
    )


@never_cache
def user_list(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    form = UserForm(request.POST or None)
    if form.is_valid():
        with refusal_in(form):
            user, password = accounts.create_user(**form.cleaned_data, actor=signed_in(request))
            return _page(request, UserForm(), password_of=user, password=password)
    return _page(request, form)


@never_cache
def user_change(request: HttpRequest, user_id: int) -> HttpResponse:
    """Its page has the user's tokens."""
    actor = signed_in(request)
    require_operator(actor)
    user = get_object_or_404(User, is_service=False, pk=user_id)
    if request.method != "POST":
        return render(request, "core/user.html", {"account": user, "tokens": user.tokens.order_by("-created_at")})
    change = request.POST.get("change", "")
    with refusal_as_message(request):
        if change == "reset-password":
            password = accounts.reset_password(user, actor=actor)
            return _page(request, UserForm(), password_of=user, password=password, is_reset=True)
        messages.success(request, _change(user, change, actor))
    return redirect("user-list")


def _change(user: User, change: str, actor: User) -> str:
    """What was done, in words."""
    match change:
        case "promote" | "demote":
            accounts.set_operator(user, change == "promote", actor=actor)
            return f"{user} is {'now' if change == 'promote' else 'no longer'} an operator."
        case "enable":
            accounts.enable(user, actor=actor)
            return f"{user} can sign in again. Their old sessions and tokens stay ended."
        case "disable":
            revoked, cancelled = accounts.disable(user, actor=actor)
            ended = f"revoked {say_count(revoked, 'token')} and cancelled {say_count(cancelled, 'job')}"
            return f"{user} is disabled and signed out everywhere. That {ended}."
    raise InputError("Choose what to change.")


def _page(request: HttpRequest, form: UserForm, **extra: Any) -> HttpResponse:
    search = request.GET.get("search", "").replace("\0", "")
    users = User.objects.filter(is_service=False, username__icontains=search).order_by("username")
    page = page_of(users.prefetch_related("memberships__department"), request)
    return render(request, "core/users.html", {"form": form, "page": page, "search": search, **extra})
