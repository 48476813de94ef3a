"""The pages of clusters, for operators and for those who watch everything."""

from collections import Counter, defaultdict

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from jobs.clusters import failing_nodes, namespaces
from jobs.clusters.kueue_queues import NO_JOBSET
from jobs.clusters.sampling import IDLE_AFTER
from jobs.kinds.base import ENDED, keyed_groups
from jobs.models import Attempt, Pod
from jobs.spec.manifests.supported import JOBSET
from jobs.views.consumption import idle_allocations
from portal.core.auth.permissions import signed_in
from quotas.accounting import ledger
from quotas.charts import base
from quotas.charts.base import Link
from quotas.charts.cluster import Occupant, by_job
from quotas.departments.permissions import require_watcher
from quotas.departments.usage import Overview
from quotas.engine import resources
from quotas.engine.borrowing import ResourceStatus
from quotas.models import Claim, Cluster, Inventory, KueueSetup


def cluster_list(request: HttpRequest) -> HttpResponse:
    require_watcher(signed_in(request))
    rows = [(cluster, _statuses(cluster)) for cluster in Cluster.objects.registered()]
    return render(request, "quotas/clusters.html", {"rows": rows})


def cluster_page(request: HttpRequest, name: str) -> HttpResponse:
    require_watcher(signed_in(request))
    cluster = get_object_or_404(Cluster.objects.registered(), name=name)
    overview, occupants = Overview(cluster), _occupants(cluster)
    caps = overview.usage(overview.tree.root.name, [resources.PODS, resources.CPU]).statuses
    charts = [by_job(occupants, cap.resource, cap.maximum) for cap in caps]
    if "csv" in request.GET:
        return base.download(charts, request.GET["csv"])
    kueue = KueueSetup.objects.filter(cluster=cluster).first()
    context = {
        "cluster": cluster,
        "statuses": _statuses(cluster),
        "charts": charts,
        "kinds": cluster.served_kinds,
        "kueue": kueue,
        "idle": idle_allocations(cluster),
        "failing_nodes": [] if cluster.is_local else failing_nodes.worth_showing(cluster),
        "node_names": failing_nodes.node_names(cluster),
        "idle_after": IDLE_AFTER.total_seconds(),
        "overdue": ledger.overdue().filter(cluster=cluster).select_related("department", "cluster"),
        "warnings": (_kueue_warnings(kueue, cluster) if kueue else []) + _permission_warnings(cluster),
    }
    return render(request, "quotas/cluster.html", context)


def _kueue_warnings(kueue: KueueSetup, cluster: Cluster) -> list[str]:
    stale = [f"Kueue's latest objects could not be adopted. {kueue.problem}"] if kueue.problem else []
    return stale + ([] if JOBSET in cluster.serves else [NO_JOBSET])


def _permission_warnings(cluster: Cluster) -> list[str]:
    lacking = ", ".join(namespaces.lacking(cluster))
    advice = "Jobs still run, but may need a second attempt or be counted too low. The connection test lists them all."
    return [f"In its jobs' namespaces the portal lacks permissions: {lacking}. {advice}"] if lacking else []


def _statuses(cluster: Cluster) -> list[ResourceStatus]:
    claims = Claim.objects.filter(cluster=cluster, state__in=Claim.COUNTED)
    used = resources.total(claims.values_list("resources", flat=True))
    sizes = cluster.capacity
    return [ResourceStatus(name, used.get(name, 0), maximum=sizes.get(name)) for name in resources.names_in(sizes)]


def _occupants(cluster: Cluster) -> list[Occupant]:
    attempts = Attempt.objects.on_cluster(cluster)
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for attempt_id, group in (
        Pod.objects.filter(attempt__in=attempts).exclude(phase__in=ENDED).values_list("attempt", "group")
    ):
        counts[attempt_id][group] += 1
    found = []
    for attempt in attempts.select_related("job__queue").only(
        "admission", "job__name", "job__spec", "job__queue__name"
    ):
        if attempt.pk in counts:
            job, groups = attempt.job, keyed_groups(attempt.spec)
            demand = resources.total(
                resources.times(groups[key].pod_demand, count)
                for key, count in counts[attempt.pk].items()
                if key in groups
            )
            found.append(Occupant(Link(job.name, job.get_absolute_url()), job.queue.name, demand))
    outsiders = Inventory.objects.filter(cluster=cluster).values_list("outsiders", flat=True).first() or []
    return found + [Occupant(each["owner"], each["namespace"], each["resources"]) for each in outsiders]
