"""A department's page. It is here because it names jobs, of which `quotas` knows nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from jobs.models import Job
from portal.core.access import signed_in
from portal.core.display import path_as
from quotas import ledger, store
from quotas.access import Powers
from quotas.billing import budgets, reading
from quotas.engine.tree import Tree
from quotas.models import Claim, Tenant
from quotas.outline.departments import Role
from quotas.panels import base, past, present
from quotas.panels.base import Cell, Link, Panel
from quotas.templatetags.amounts import size
from quotas.views.lens import Lens

MOST_PLACES = 50
MOST_PLACES_IN_CSV = 10_000


@dataclass(frozen=True)
class Place:
    position: int
    claim: Claim
    name: Link | str
    reason: str


def department(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    tenant = get_object_or_404(Tenant.objects.visible_to(user), name=name)
    lens, jobs = Lens(request, tenant), Job.objects.visible_to(user)
    if request.GET.get("csv") == "line":
        return base.download([_line_table(_line(tenant, MOST_PLACES_IN_CSV))], "line")

    def name_jobs(ids: Collection[str]) -> dict[str, Link]:
        return {
            key: Link(title, path_as(key, "job")) for key, title in jobs.filter(pk__in=ids).values_list("pk", "name")
        }

    history, outline = lens.history([tenant]), store.load()
    panels = [
        past.usage_over_time(history),
        present.quota_bars(lens.usages, lens.resource),
        present.shares(lens.overview, lens.overview.tree[name], lens.visible, outline),
        past.waits(history),
        past.evictions(history, {each.pk: each.name for each in lens.visible.values()}),
        past.top_users(history),
        past.top_jobs(history, name_jobs),
    ]
    if "csv" in request.GET:
        return base.download(panels, request.GET["csv"])
    line, powers, is_live = _line(tenant, MOST_PLACES), Powers(user, outline), name in outline
    path = Tree(outline.values()).path(name) if is_live else ()
    context = {
        "tenant": tenant,
        "ancestors": [node.name for node in path[:0:-1] if node.name in lens.visible],
        "is_divided": len(lens.usages) > 1 or tenant.gives_personal_queues or tenant.parent_id is None,
        "people": {
            role: sorted({member for node in path for member, given in node.members.items() if given == role})
            for role in reversed(Role)
        },
        "panels": panels,
        "month": (month := reading.current_month()),
        "spent": budgets.spending(month)[tenant.pk],
        "line": line,
        "more_waiting": max(0, lens.usages[0].waiting_jobs - len(line)),
        "may_edit": is_live and powers.allow(name, "members"),
        "may_pause": is_live
        and powers.allow(name, "is_paused")
        and (name not in lens.overview.adopted or not tenant.parent_id),
    }
    return render(request, "quotas/department.html", lens.context() | context)


def _line(tenant: Tenant, most: int) -> list[Place]:
    """The heads of all its queues, then the second of each, and so on."""
    waiting = Claim.objects.filter(state=Claim.State.WAITING)
    queues = list(tenant.subtree.filter(pk__in=waiting.values("tenant")).order_by("name")[:most])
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
        places.append(Place(position, claim, name, job.reason if job else "Waiting in Kueue."))
    return places


def _head(queue: Tenant, count: int) -> QuerySet[Claim]:
    shown = ("tenant", "subject", "priority", "resources", "queued_at", "user__username")
    return ledger.line_of(queue).select_related("user").only(*shown)[:count]


def _line_table(places: list[Place]) -> Panel:
    rows: list[list[Cell]] = [
        [
            each.position,
            claim.tenant.name,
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
    return Panel("line", "Waiting", {}, columns, rows)
