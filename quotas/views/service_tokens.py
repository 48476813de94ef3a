"""The page of service tokens, for operators and owners."""

from datetime import timedelta

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core.auth.permissions import signed_in
from portal.core.models import random_id
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from quotas.departments import service_tokens
from quotas.departments.permissions import require_owner
from quotas.models import Department
from quotas.spec.departments import Role


class ServiceForm(forms.Form):
    name = forms.SlugField(max_length=100, widget=forms.TextInput({"placeholder": "nightly-ci"}))
    department = forms.ModelChoiceField(
        Department.objects.none(), to_field_name="name", label="Department", empty_label=None
    )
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
    user = signed_in(request)
    require_owner(user)
    form = ServiceForm(request.POST or None)
    form.fields["department"].queryset = Department.objects.owned_by(user).filter(person=None).order_by("name")  # type: ignore[attr-defined]

    def save() -> str:
        return service_tokens.create(**form.cleaned_data, actor=user)

    secret = save_or_show_errors(form, save, rehearsal(save), {"name": random_id()})
    found = service_tokens.managed_by(user).select_related("department", "user").prefetch_related("user__tokens")
    context = {"form": form, "secret": secret, "services": found.order_by("department__name", "user__username")}
    return render(request, "quotas/services.html", context)


@require_POST
def service_revoke(request: HttpRequest, service_id: int) -> HttpResponse:
    user = signed_in(request)
    require_owner(user)
    service = get_object_or_404(service_tokens.managed_by(user), pk=service_id)
    service_tokens.revoke(service, actor=user)
    messages.success(request, f"The token of {service.user} no longer works. The jobs that it submitted go on.")
    return redirect("service-list")
