"""The pages of usage against quota. Operators see every department, developers their own."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from portal.core.access import signed_in
from portal.core.models import Installation
from quotas import charts, usage
from quotas.engine import resources
from quotas.models import Tenant

SPANS = {
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "6h": timedelta(hours=6),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}


def overview(request: HttpRequest) -> HttpResponse:
    tenants = list(Tenant.objects.visible_to(signed_in(request)).order_by("name"))
    return render(request, "quotas/overview.html", _usage_context(request, tenants))


def department(request: HttpRequest, name: str) -> HttpResponse:
    tenant = get_object_or_404(Tenant.objects.visible_to(signed_in(request)), name=name)
    members = tenant.memberships.order_by("user__username").values_list("user__username", flat=True)
    context = {"tenant": tenant, "members": members, **_usage_context(request, [tenant])}
    return render(request, "quotas/department.html", context)


def _usage_context(request: HttpRequest, tenants: list[Tenant]) -> dict[str, Any]:
    resource, span = request.GET.get("resource", ""), request.GET.get("span", "")
    usages = usage.current(tenants)
    names = resources.names_in(*(amounts for each in usages for amounts in (each.maximum, each.used, each.waiting)))
    resource = resource if resource in names else resources.CPU
    span = span if span in SPANS else "15m"
    now = timezone.now()
    # A new portal has no past, and its first minutes should fill the chart.
    start = max(now - SPANS[span], Installation.current().created_at - timedelta(seconds=20))
    return {
        "usages": usages,
        "resources": {name: resources.label(name) for name in names},
        "rows": [(each, [each.gauge(name) for name in names]) for each in usages],
        "resource": resource,
        "spans": SPANS,
        "span": span,
        "now_chart": charts.now_chart(usages, resource),
        "history_chart": charts.history_chart(usage.history(tenants, resource, start, now), resource),
    }
