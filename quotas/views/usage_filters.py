"""What a usage page looks at: its departments, and the cluster, resource and span of time that the address names."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone

from portal.core.auth.permissions import signed_in
from portal.core.models import Installation
from quotas.accounting import ledger
from quotas.accounting.history import History
from quotas.billing import budgets
from quotas.departments.usage import Overview
from quotas.engine import resources
from quotas.models import Cluster, Department

MOST_ROWS = 60


class UsageFilters:
    spans = {
        "15m": timedelta(minutes=15),
        "1h": timedelta(hours=1),
        "6h": timedelta(hours=6),
        "24h": timedelta(days=1),
        "7d": timedelta(days=7),
        "30d": timedelta(days=30),
        "1y": timedelta(days=365),
    }

    def __init__(self, request: HttpRequest, within: Department | None = None) -> None:
        asked = request.GET
        self.clusters = list(Cluster.objects.open_first())
        name = asked.get("cluster", "").replace("\0", "")
        if name and name not in map(str, self.clusters):  # a removed one has no tab, but its past can be asked for
            self.clusters += Cluster.objects.filter(name=name)
        named = [cluster for cluster in self.clusters if cluster.name == name]
        self.cluster = next(iter([*named, *self.clusters]), None)
        self.overview = Overview(self.cluster)
        tree = self.overview.tree
        self.visible = {
            department.name: department
            for department in Department.objects.visible_to(signed_in(request)).defer("pod_profile")
        }
        names = [
            each.name
            for each in tree
            if each.name in self.visible
            and (self.visible[each.name].archived_at is None or self.visible[each.name] == within)
            and (within is None or tree.is_within(each.name, within.name))
        ]
        self.resources = {name: resources.label(name) for name in self.overview.resources_shown(names)}
        self.resource = asked["resource"] if asked.get("resource") in self.resources else resources.CPU
        self.span = asked["span"] if asked.get("span") in self.spans else "1h"
        self.installed_at = Installation.current().created_at
        self.is_cut_short = timezone.now() - self.spans[str(self.span)] < self.installed_at
        self.usages = [self.overview.usage(name, list(self.resources)) for name in names]

    def history(self, departments: list[Department]) -> History:
        now = timezone.now()
        # A new portal has no past, and its first minutes should fill the chart.
        start = max(now - self.spans[str(self.span)], self.installed_at - timedelta(seconds=20))
        return History(departments, self.cluster, str(self.resource), start, now)

    def context(self) -> dict[str, Any]:
        """Of a large tree the table has the upper levels, and on the last of them the busy departments first."""
        tree, names = self.overview.tree, {each.name for each in self.usages}
        depths = {
            each.name: sum(department.name in names for department in tree.path(each.name)[1:]) for each in self.usages
        }
        kept = set(sorted(depths, key=lambda name: (depths[name], not self.overview.is_busy(name)))[:MOST_ROWS])
        overdue = (
            ledger.overdue()
            .filter(department__in=[self.visible[name] for name in names])
            .select_related("department", "cluster")
        )
        return {
            "filters": self,
            "rows": [(each, range(depths[each.name])) for each in self.usages if each.name in kept],
            "hidden": len(depths) - len(kept),
            "overdue": overdue,
            "alarms": budgets.alarms([self.visible[name] for name in names]),
            "shows_free": tree.root.name not in names,  # what is free cannot be read off the rows above
        }
