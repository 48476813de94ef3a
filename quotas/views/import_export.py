"""Importing a quota file, after a look at what it would change, and exporting one."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobdeck.text.files import MAX_QUOTA_BYTES
from portal.core.auth.permissions import signed_in
from portal.core.web.forms import code_area
from portal.text.quantities import MIB
from quotas.departments import actions
from quotas.departments.permissions import require_owner
from quotas.formats.files import WRITERS
from quotas.models import Cluster


class ImportForm(forms.Form):
    max_mib = MAX_QUOTA_BYTES // MIB

    text = forms.CharField(
        label="An ElasticQuotaTree, Kueue's objects or Armada's queues", widget=code_area(14), strip=False
    )
    fingerprint = forms.CharField(required=False)


def import_page(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    require_owner(user)
    form = ImportForm(request.POST or None)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        text, fingerprint = form.cleaned_data["text"], form.cleaned_data["fingerprint"]
        try:
            context["revision"] = actions.import_quotas(
                text, apply=bool(fingerprint), fingerprint=fingerprint, actor=user
            )
        except InputError as error:
            context["problems"] = error.problems
        except PermissionDenied as error:
            context["problems"] = [error]
        else:
            if fingerprint:
                messages.success(request, f"{say_count(len(context['revision'].changes), 'change')} applied.")
                return redirect("quotas")
    return render(request, "quotas/import.html", context)


def show_import(request: HttpRequest, text: str) -> HttpResponse:
    """With a draft in it."""
    return render(request, "quotas/import.html", {"form": ImportForm(initial={"text": text})})


def export(request: HttpRequest, format_name: str) -> HttpResponse:
    if format_name not in WRITERS:
        raise Http404
    cluster = Cluster.objects.filter(name=request.GET.get("cluster", "").replace("\0", "")).first()
    exported = actions.export_quotas(format_name, cluster, actor=signed_in(request))
    text = "".join(f"# {warning}\n" for warning in exported.warnings) + exported.text
    headers = {"Content-Disposition": f'attachment; filename="{format_name}.yaml"'}
    return HttpResponse(text, content_type="application/yaml", headers=headers)
