"""The page of service tokens, for operators and owners."""

from datetime import timedelta

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core.access import signed_in
from portal.core.forms import show_problems
from portal.text.problems import InputError
from quotas import services
from quotas.access import require_owner
from quotas.models import Tenant
from quotas.outline.departments import Role


class ServiceForm(forms.Form):
    name = forms.SlugField(max_length=100, widget=forms.TextInput({"placeholder": "nightly-ci"}))
    tenant = forms.ModelChoiceField(Tenant.objects.none(), to_field_name="name", label="Department", empty_label=None)
    role = forms.TypedChoiceField(
        label="It may", coerce=Role, choices=[(Role.MEMBER, "Submit and cancel"), (Role.VIEWER, "Only watch")]
    )
    lifetime = forms.TypedChoiceField(
        label="Expires",
        coerce=lambda days: timedelta(days=int(days)) or None,
        initial=365,
        choices=[(30, "In 30 days"), (90, "In 90 days"), (365, "In 1 year"), (0, "Never")],
    )


@never_cache
def service_list(request: HttpRequest) -> HttpResponse:
    user, secret = signed_in(request), ""
    require_owner(user)
    form = ServiceForm(request.POST or None)
    form.fields["tenant"].queryset = Tenant.objects.owned_by(user).filter(person=None).order_by("name")  # type: ignore[attr-defined]
    if form.is_valid():
        try:
            secret = services.create(**form.cleaned_data, actor=user)
        except InputError as error:
            show_problems(form, error)
    found = services.managed_by(user).select_related("tenant", "user").prefetch_related("user__tokens")
    context = {"form": form, "secret": secret, "services": found.order_by("tenant__name", "user__username")}
    return render(request, "quotas/services.html", context)


@require_POST
def service_revoke(request: HttpRequest, service_id: int) -> HttpResponse:
    user = signed_in(request)
    require_owner(user)
    services.revoke(get_object_or_404(services.managed_by(user), pk=service_id), actor=user)
    return redirect("service-list")
