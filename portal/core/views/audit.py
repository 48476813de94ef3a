"""The operators' page of who changed what."""

import json
from typing import Any

import django_filters
from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from portal.core.audit_words import actions_like, say_action
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.models import AuditEntry
from portal.core.web.paging import page_of
from portal.text.spreadsheets import write_csv

MOST_EXPORTED = 200_000


def _day(lookup: str, label: str) -> Any:
    return django_filters.DateFilter("at", f"date__{lookup}", label=label, widget=forms.DateInput({"type": "date"}))


class AuditFilter(django_filters.FilterSet):  # type: ignore[misc]
    actor = django_filters.CharFilter("actor_name", "iexact", label="Who")
    action = django_filters.CharFilter(method="by_action", label="Action")
    target = django_filters.CharFilter(method="by_target", label="Name or id")
    since, until = _day("gte", "From"), _day("lte", "To")

    def by_action(self, entries: Any, _: str, text: str) -> Any:
        return entries.filter(Q(action__istartswith=text) | Q(action__in=actions_like(text)))

    def by_target(self, entries: Any, _: str, text: str) -> Any:
        return entries.filter(target_name__icontains=text) | entries.filter(target_id=text)


def audit_page(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    found = AuditFilter(request.GET, AuditEntry.objects.order_by("-at", "-pk"))
    entries = found.qs if found.is_valid() else found.queryset.none()
    if "csv" in request.GET and found.is_valid():
        if entries.count() <= MOST_EXPORTED:
            return _export(entries)
        found.form.add_error(None, f"An export has at most {MOST_EXPORTED:,} entries. Choose fewer days.")
    page = page_of(entries, request)
    return render(request, "core/audit.html", {"form": found.form, "page": page})


def _export(entries: Any) -> HttpResponse:
    columns = ("at", "actor_name", "action", "target_type", "target_id", "target_name", "details")
    rows = (
        [timezone.localtime(at).isoformat(), *names, json.dumps(details, ensure_ascii=False), say_action(names[1])]
        for at, *names, details in entries.values_list(*columns).iterator()
    )
    text = write_csv([["Time", "Who", "Action", "Kind", "Id", "Name", "Details", "In words"], *rows])
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return HttpResponse(text.encode("utf-8-sig"), content_type="text/csv; charset=utf-8", headers=headers)
