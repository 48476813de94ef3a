"""The operators' page of accounts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core import accounts
from portal.core.access import require_operator, signed_in
from portal.core.forms import show_problems
from portal.core.models import User
from portal.core.paging import page_of
from portal.text.problems import InputError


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
        try:
            user, password = accounts.create_user(**form.cleaned_data, actor=signed_in(request))
            return _page(request, UserForm(), password_of=user, password=password)
        except InputError as error:
            show_problems(form, error)
    return _page(request, form)


@require_POST
@never_cache
def user_change(request: HttpRequest, user_id: int) -> HttpResponse:
    actor = signed_in(request)
    require_operator(actor)
    user = get_object_or_404(User, is_service=False, pk=user_id)
    change = request.POST.get("change", "")
    try:
        if change == "reset-password":
            return _page(request, UserForm(), password_of=user, password=accounts.reset_password(user, actor=actor))
        is_operator = {"promote": True, "demote": False}.get(change, user.is_operator)
        is_active = {"enable": True, "disable": False}.get(change, user.is_active)
        accounts.set_standing(user, is_operator=is_operator, is_active=is_active, actor=actor)
    except InputError as error:
        messages.error(request, str(error))
    return redirect("user-list")


def _page(request: HttpRequest, form: UserForm, **extra: Any) -> HttpResponse:
    search = request.GET.get("search", "").replace("\0", "")
    users = User.objects.filter(is_service=False, username__icontains=search).order_by("username")
    page = page_of(users.prefetch_related("memberships__tenant"), request)
    return render(request, "core/users.html", {"form": form, "page": page, "search": search, **extra})
