"""A department's page. It is here because it names jobs, of which `quotas` knows nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from jobs import team_defaults
from jobs.models import Job
from jobs.models.removed_job import job_names
from portal.core.auth.permissions import signed_in
from portal.core.web.template_tags import path_as
from quotas.accounting import ledger
from quotas.billing import budgets, current_charges
from quotas.charts import base, past, present
from quotas.charts.base import Cell, Chart, Link
from quotas.departments import store
from quotas.departments.permissions import Permissions
from quotas.engine.tree import Tree
from quotas.models import Claim, Department
from quotas.spec.departments import Role
from quotas.templatetags.amounts import size
from quotas.views.usage_filters import UsageFilters

MOST_PLACES = 50
MOST_PLACES_IN_CSV = 10_000


@dataclass(frozen=True)
class QueuePosition:
    position: int
    claim: Claim
    name: Link | str
    reason: str


def department(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    department = get_object_or_404(Department.objects.visible_to(user), name=name)
    filters = UsageFilters(request, department)
    if request.GET.get("csv") == "line":
        return base.download([_line_table(_line(department, MOST_PLACES_IN_CSV))], "line")

    def name_jobs(ids: Collection[str]) -> dict[str, Link]:
        return {key: Link(title, path_as(key, "job")) for key, title in job_names(user, ids).items()}

    history, tree_spec = filters.history([department]), store.load()
    charts = [
        past.usage_over_time(history),
        present.quota_bars(filters.usages, filters.resource),
        present.shares(filters.overview, filters.overview.tree[name], filters.visible, tree_spec),
        past.waits(history),
        past.evictions(history, {each.pk: each.name for each in filters.visible.values()}),
        past.top_users(history),
        past.top_jobs(history, name_jobs),
    ]
    if "csv" in request.GET:
        return base.download(charts, request.GET["csv"])
    line, permissions, is_live = _line(department, MOST_PLACES), Permissions(user, tree_spec), name in tree_spec
    path = Tree(tree_spec.values()).path(name) if is_live else ()
    context = {
        "department": department,
        "ancestors": [each.name for each in path[:0:-1] if each.name in filters.visible],
        "is_divided": len(filters.usages) > 1 or department.gives_personal_queues or department.parent_id is None,
        "people": {
            role: sorted({member for each in path for member, given in each.members.items() if given == role})
            for role in reversed(Role)
        },
        "defaults": team_defaults.in_force(department),
        "charts": charts,
        "month": (month := current_charges.current_month()),
        "spent": budgets.spending(month)[department.pk],
        "line": line,
        "more_waiting": max(0, filters.usages[0].waiting_jobs - len(line)),
        "may_edit": is_live and permissions.allow(name, "members"),
        "may_pause": is_live
        and permissions.allow(name, "is_paused")
        and (name not in filters.overview.adopted or not department.parent_id),
    }
    return render(request, "quotas/department.html", filters.context() | context)


def _line(department: Department, most: int) -> list[QueuePosition]:
    """The heads of all its queues, then the second of each, and so on."""
    waiting = Claim.objects.of_jobs().filter(state=Claim.State.WAITING)
    queues = list(department.subtree.filter(pk__in=waiting.values("department")).order_by("name")[:most])
    claims = [
        (position, claim)
        for queue in queues
        for position, claim in enumerate(_head(queue, most // len(queues)), start=1)
    ]
    jobs = Job.objects.only("name", "reason").in_bulk([claim.subject for _, claim in claims if claim.user_id])
    places = []
    for position, claim in sorted(claims, key=lambda pair: pair[0]):
        job = jobs.get(claim.subject)
        name = Link(job.name, path_as(job.pk, "job")) if job else claim.subject
        places.append(QueuePosition(position, claim, name, job.reason if job else "Waiting in Kueue."))
    return places


def _head(queue: Department, count: int) -> QuerySet[Claim]:
    shown = ("department__name", "subject", "priority", "resources", "queued_at", "user__username")
    return ledger.waiting_claims(queue).select_related("department", "user").only(*shown)[:count]


def _line_table(places: list[QueuePosition]) -> Chart:
    rows: list[list[Cell]] = [
        [
            each.position,
            claim.department.name,
            each.name,
            claim.subject,
            str(claim.user or ""),
            claim.priority,
            size(claim.resources),
            claim.queued_at,
            each.reason,
        ]
        for each in places
        for claim in [each.claim]
    ]
    columns = ["Place", "Queue", "Job", "Id", "Owner", "Priority", "Needs", "Since", "Reason"]
    return Chart("line", "Waiting", {}, columns, rows)
