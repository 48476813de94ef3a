"""A user's own tokens and password."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.views import PasswordChangeView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core import audit, tokens
from portal.core.access import signed_in


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"placeholder": "laptop"}))
    days = forms.TypedChoiceField(
        label="Expires after",
        coerce=int,
        initial=90,
        choices=[(1, "1 day"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
    )


@never_cache
def token_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    form = TokenForm(request.POST or None)
    secret = None
    if form.is_valid():
        lifetime = timedelta(days=form.cleaned_data["days"])
        secret = tokens.create_token(actor=user, name=form.cleaned_data["name"], lifetime=lifetime)
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": user.tokens.order_by("-created_at")}
    return render(request, "core/tokens.html", context)


@require_POST
def token_revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    user = signed_in(request)
    token = get_object_or_404(user.tokens, pk=token_id)
    tokens.revoke_token(token, actor=user)
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("token-list")


class ChangePassword(PasswordChangeView):
    template_name = "core/password.html"
    success_url = reverse_lazy("password")

    @transaction.atomic
    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.user, "user.change-password", form.user)
        messages.success(self.request, "Your password was changed.")
        return super().form_valid(form)
