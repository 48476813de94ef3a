"""The tree at a glance. Everyone sees the parts that they have a role in."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from portal.core.access import signed_in
from quotas.outline import rules
from quotas.panels import base, past, present
from quotas.views.lens import Lens

MOST_WARNINGS = 3


def overview(request: HttpRequest) -> HttpResponse:
    lens, user = Lens(request), signed_in(request)
    tree, names = lens.overview.tree, {each.name for each in lens.usages}
    below_root = [each for each in lens.usages if each.department.parent]
    tops = [lens.visible[each.name] for each in below_root if each.department.parent not in names - {tree.root.name}]
    panels = [
        *([present.tree_map(lens.usages, lens.resource)] if len(lens.usages) > 1 else []),
        present.quota_bars(lens.usages, lens.resource),
        past.usage_over_time(lens.history(tops)),
    ]
    if "csv" in request.GET:
        return base.download(panels, request.GET["csv"])
    capacities = {lens.cluster.name: lens.cluster.ceiling} if lens.cluster else {}
    context = {
        "panels": panels,
        "warnings": rules.warnings(tree, capacities)[:MOST_WARNINGS] if user.is_operator else [],
    }
    return render(request, "quotas/overview.html", lens.context() | context)
