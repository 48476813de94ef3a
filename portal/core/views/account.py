"""A user's own tokens and password."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.views import PasswordChangeView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core import audit
from portal.core.auth import tokens
from portal.core.auth.permissions import signed_in
from portal.core.models import ApiToken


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
    revocable = ApiToken.objects.filter(user__is_service=False) if user.is_operator else user.tokens.all()
    token = get_object_or_404(revocable, pk=token_id)
    tokens.revoke_token(token, actor=user)
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("token-list") if token.user_id == user.pk else redirect("user-change", token.user_id)


class OwnPasswordForm(PasswordChangeForm):
    def save(self, commit: bool = True) -> Any:
        """Django would save every field, and so undo what an operator did to the account meanwhile."""
        user = super().save(commit=False)
        user.save(update_fields=["password"])
        return user


class ChangePassword(PasswordChangeView):
    form_class = OwnPasswordForm
    template_name = "core/password.html"
    success_url = reverse_lazy("password")

    @transaction.atomic
    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.user, "user.change-password", form.user)
        still = " Your API tokens still work." * tokens.unexpired(form.user).exists()
        messages.success(self.request, f"Your password was changed, and your other sessions have ended.{still}")
        return super().form_valid(form)
