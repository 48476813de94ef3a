"""The pages of clusters, for operators and for those who watch everything."""

from collections import Counter, defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from jobs.kinds.base import ENDED, keyed_groups
from jobs.kueue.handover import NO_JOBSET
from jobs.models import Attempt, Pod
from jobs.sampling import IDLE_AFTER
from jobs.spec.native.kinds import JOBSET
from jobs.views.consumption import idle_allocations
from portal.core.access import signed_in
from quotas import ledger
from quotas.access import require_watcher
from quotas.engine import resources
from quotas.engine.standing import Standing
from quotas.models import Claim, Cluster, Inventory, KueueSetup
from quotas.panels import base
from quotas.panels.base import Link
from quotas.panels.cluster import Occupant, by_job
from quotas.usage import Overview


def cluster_list(request: HttpRequest) -> HttpResponse:
    require_watcher(signed_in(request))
    rows = [(cluster, _standings(cluster)) for cluster in Cluster.objects.registered()]
    return render(request, "quotas/clusters.html", {"rows": rows})


def cluster_page(request: HttpRequest, name: str) -> HttpResponse:
    require_watcher(signed_in(request))
    cluster = get_object_or_404(Cluster.objects.registered(), name=name)
    overview, occupants = Overview(cluster), _occupants(cluster)
    caps = overview.usage(overview.tree.root.name, [resources.PODS, resources.CPU]).standings
    panels = [by_job(occupants, cap.resource, cap.maximum) for cap in caps]
    if "csv" in request.GET:
        return base.download(panels, request.GET["csv"])
    kueue = KueueSetup.objects.filter(cluster=cluster).first()
    context = {
        "cluster": cluster,
        "standings": _standings(cluster),
        "panels": panels,
        "kinds": sorted({each.rpartition("/")[2] for each in cluster.serves}),
        "kueue": kueue,
        "idle": idle_allocations(cluster),
        "idle_after": IDLE_AFTER.total_seconds(),
        "overdue": ledger.overdue().filter(cluster=cluster).select_related("tenant", "cluster"),
        "warnings": _kueue_warnings(kueue, cluster) if kueue else [],
    }
    return render(request, "quotas/cluster.html", context)


def _kueue_warnings(kueue: KueueSetup, cluster: Cluster) -> list[str]:
    stale = [f"Kueue's latest objects could not be adopted. {kueue.problem}"] if kueue.problem else []
    return stale + ([] if JOBSET in cluster.serves else [NO_JOBSET])


def _standings(cluster: Cluster) -> list[Standing]:
    claims = Claim.objects.filter(cluster=cluster, state__in=Claim.COUNTED)
    used = resources.total(claims.values_list("resources", flat=True))
    sizes = cluster.capacity
    return [Standing(name, used.get(name, 0), maximum=sizes.get(name)) for name in resources.names_in(sizes)]


def _occupants(cluster: Cluster) -> list[Occupant]:
    attempts = Attempt.objects.on_cluster(cluster)
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for attempt_id, group in (
        Pod.objects.filter(attempt__in=attempts).exclude(phase__in=ENDED).values_list("attempt", "group")
    ):
        counts[attempt_id][group] += 1
    found = []
    for attempt in attempts.select_related("job__queue").only(
        "sizing", "job__name", "job__spec_data", "job__queue__name"
    ):
        if attempt.pk in counts:
            job, groups = attempt.job, keyed_groups(attempt.spec)
            demand = resources.total(
                resources.times(groups[key].pod_demand, count)
                for key, count in counts[attempt.pk].items()
                if key in groups
            )
            found.append(Occupant(Link(job.name, job.get_absolute_url()), job.queue.name, demand))
    outsiders: Any = Inventory.objects.filter(cluster=cluster).values_list("outsiders", flat=True).first() or []
    return found + [Occupant(each["owner"], each["namespace"], each["resources"]) for each in outsiders]
