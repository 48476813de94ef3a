"""The page of secrets."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from jobs.forms.secret import SecretForm
from jobs.secrets import actions, listing
from portal.core.auth.permissions import signed_in
from portal.core.web.forms import refusal_as_message, refusal_in


@never_cache
@sensitive_post_parameters("value")
def secret_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    teams = list(actions.teams_of(user))
    form = SecretForm(request.POST or None, initial=request.GET.dict(), teams=teams)
    if form.is_valid():
        with refusal_in(form):
            stored, is_new = actions.store(**form.cleaned_data, actor=user)
            whose = f"team {stored.department}" if stored.department else "you"
            messages.success(request, f"{'Stored' if is_new else 'Replaced'} {stored.name} for {whose}.")
            for warning in actions.warnings_about(stored, form.cleaned_data["value"]):
                messages.warning(request, warning)
            return redirect("secret-list")
    if "name" in form.initial:
        form.fields["value"].widget.attrs["autofocus"] = True
    rows = [(each, each.secret and each.department in (None, *teams)) for each in listing.secrets_of(user)]
    return render(request, "jobs/secrets.html", {"form": form, "rows": rows}, status=400 if form.is_bound else 200)


@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    with refusal_as_message(request):
        actions.delete(name, request.POST.get("team", "").replace("\0", ""), actor=signed_in(request))
        messages.success(request, f"Deleted {name}.")
    return redirect("secret-list")
