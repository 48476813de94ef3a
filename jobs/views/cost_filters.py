"""The range, the department and the person that the pages of costs and of waste are narrowed to."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobdeck.errors import InputError
from portal.core.auth.permissions import signed_in
from quotas.accounting import days
from quotas.billing.period import PRESETS, Period, SeveralCurrencies
from quotas.models import Department

_OF_RANGE, _OF_WHOM = ("month", "range", "from", "to"), ("department", "user")
MOST_LENGTH = 330


def asked_in(request: HttpRequest) -> dict[str, str]:
    return {key: value.replace("\0", "")[:MOST_LENGTH] for key, value in request.GET.dict().items()}


def context(request: HttpRequest, period: Period | None, people: Iterable[str] = ()) -> dict[str, Any]:
    asked, today = asked_in(request), days.today()
    department, person = (asked.get(key, "") for key in _OF_WHOM)
    visible = Department.objects.visible_to(signed_in(request)).live().filter(person=None).exclude(parent=None)
    return {
        "period": period,
        "department": department,
        "person": person,
        "first": period.first.isoformat() if period else asked.get("from", ""),
        "last": period.last.isoformat() if period else asked.get("to", ""),
        "presets": [(name, label, period == Period.preset(name, today)) for name, label in PRESETS.items()],
        "department_names": sorted({*visible.values_list("name", flat=True), department} - {""}),
        "people": sorted({*people, person} - {""}),
        "of_whom": urlencode({key: asked[key] for key in _OF_WHOM if asked.get(key)}),
        "same_view": urlencode({key: asked[key] for key in (*_OF_RANGE, *_OF_WHOM) if asked.get(key)}),
    }


def refusal(request: HttpRequest, error: InputError, title: str) -> HttpResponse:
    """With the form as it was filled in."""
    parts = error.parts if isinstance(error, SeveralCurrencies) else {}
    said = {"title": title, "problem": error.problems[0].message, "parts": parts}
    return render(request, "jobs/costs_refused.html", context(request, None) | said, status=400)
