"""The tree at a glance. Everyone sees the parts that they have a role in."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from portal.core.auth.permissions import signed_in
from quotas.charts import base, past, present
from quotas.spec import rules
from quotas.views.usage_filters import UsageFilters

MOST_WARNINGS = 3


def overview(request: HttpRequest) -> HttpResponse:
    filters, user = UsageFilters(request), signed_in(request)
    tree, names = filters.overview.tree, {each.name for each in filters.usages}
    below_root = [each for each in filters.usages if each.department.parent]
    tops = [filters.visible[each.name] for each in below_root if each.department.parent not in names - {tree.root.name}]
    charts = [
        *([present.tree_map(filters.usages, filters.resource)] if len(filters.usages) > 1 else []),
        present.quota_bars(filters.usages, filters.resource),
        past.usage_over_time(filters.history(tops)),
    ]
    if "csv" in request.GET:
        return base.download(charts, request.GET["csv"])
    capacities = {filters.cluster.name: filters.cluster.ceiling} if filters.cluster else {}
    context = {
        "charts": charts,
        "warnings": rules.warnings(tree, capacities)[:MOST_WARNINGS] if user.is_operator else [],
    }
    return render(request, "quotas/overview.html", filters.context() | context)
