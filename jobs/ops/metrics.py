"""`/metrics`. It is all read from the database at each scrape, so every web process gives the same answer."""

import hmac
from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobs.kinds.base import ENDED
from jobs.logs import collector
from jobs.models import Notice, PodLog
from portal.core.auth import tokens
from portal.core.files import checkup
from portal.core.models import Heartbeat
from portal.core.workers import heartbeats
from quotas.accounting import ledger
from quotas.departments.permissions import watches_everything
from quotas.departments.usage import Overview
from quotas.engine import resources, series
from quotas.models import Claim, Cluster, Department

RECENT = timedelta(minutes=15)
_QUOTA_GAUGES = {
    "used": "Held by admitted jobs",
    "waiting": "Asked for by waiting jobs",
    "guaranteed": "The guarantee",
    "maximum": "The maximum, where there is one",
    "borrowed": "Used above the guarantee",
}


def metrics(request: HttpRequest) -> HttpResponse:
    secret = tokens.bearer_secret(request.headers.get("Authorization", "")) or ""
    if not (settings.METRICS_TOKEN and hmac.compare_digest(secret.encode(), settings.METRICS_TOKEN.encode())):
        user = tokens.user_for_token(secret)
        if user is None or not watches_everything(user):
            message = "Give JOBDECK_METRICS_TOKEN, or the token of someone who may watch the whole tree.\n"
            return HttpResponse(message, "text/plain", 403 if user else 401, headers={"WWW-Authenticate": "Bearer"})
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Portal())
    return HttpResponse(generate_latest(registry), CONTENT_TYPE_LATEST)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"jobdeck_{name}", meaning, labels=labels)


class _Portal(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        clusters = list(Cluster.objects.registered())
        yield from _quotas(clusters)
        yield from _queues()
        yield from _health(clusters)
        yield _file_store()


def _quotas(clusters: list[Cluster]) -> Iterator[GaugeMetricFamily]:
    labels = ("cluster", "department", "resource")
    names = list(Department.objects.live().values_list("name", flat=True))
    gauges = {
        part: _gauge(f"quota_{part}", f"{words}: cores, bytes or counts.", *labels)
        for part, words in _QUOTA_GAUGES.items()
    }
    for cluster in clusters:
        overview = Overview(cluster)
        kinds = overview.resources_of(names)
        statuses = [(name, each) for name in names for each in overview.usage(name, kinds).statuses]
        for name, status in statuses:
            for part, gauge in gauges.items():
                if (amount := getattr(status, part)) is not None:
                    [value] = resources.in_public_units({status.resource: amount}).values()
                    gauge.add_metric([cluster.name, name, status.resource], value)
    yield from gauges.values()


def _queues() -> Iterator[GaugeMetricFamily]:
    now, queues = timezone.now(), list(Department.objects.queues().values_list("name", flat=True))
    depth = _gauge("queue_jobs", "Jobs that wait, or hold resources.", "queue", "state")
    oldest = _gauge("queue_oldest_wait_seconds", "Of the job that has waited longest.", "queue")
    waits = _gauge("queue_recent_wait_seconds", "Of the jobs admitted in the last 15 minutes.", "queue", "percentile")
    waiting, admitted = (
        Claim.objects.of_jobs().filter(state__in=states) for states in ([Claim.State.WAITING], Claim.COUNTED)
    )
    for state, claims in (("waiting", waiting), ("admitted", admitted)):
        counts = dict(claims.values_list("department__name").annotate(Count("pk")))
        for name, count in (dict.fromkeys(queues, 0) | counts).items():
            depth.add_metric([name, state], count)
    for name, since in (
        dict.fromkeys(queues, now) | dict(waiting.values_list("department__name").annotate(Min("queued_at")))
    ).items():
        oldest.add_metric([name], (now - since).total_seconds())
    recent: dict[str, list[float]] = {}
    for claims in (admitted, Claim.objects.filter(released_at__gt=now - RECENT)):
        for name, since, until in claims.filter(admitted_at__gt=now - RECENT, purpose=Claim.Purpose.JOB).values_list(
            "department__name", "queued_at", "admitted_at"
        ):
            recent.setdefault(name, []).append(((until or since) - since).total_seconds())
    for name, seconds in recent.items():
        for percent in (50, 95):
            waits.add_metric([name, str(percent)], series.percentile(sorted(seconds), percent))
    yield from (depth, oldest, waits)


def _file_store() -> GaugeMetricFamily:
    gauge = _gauge("file_store_bytes", "Of the files that are kept.", "place")
    for place, size in checkup.sizes().items():
        gauge.add_metric([place.value], size)
    return gauge


def _health(clusters: list[Cluster]) -> Iterator[GaugeMetricFamily]:
    now, beats = timezone.now(), Heartbeat.objects.in_bulk()

    def age(name: str) -> float:
        return (now - beats[name].at).total_seconds() if name in beats else float("inf")

    up = _gauge("cluster_up", "1 while it answers and accepts the portal's credentials.", "cluster")
    lag = _gauge("watcher_lag_seconds", "Since a watcher last looked after the cluster.", "cluster")
    for cluster in clusters:
        up.add_metric([cluster.name], not cluster.trouble)
        lag.add_metric([cluster.name], age(heartbeats.watcher_of(cluster.name)))
    yield from (up, lag)
    last_pass, unfinished = beats.get(heartbeats.ADMISSION), PodLog.objects.filter(is_complete=False)
    backlog = (collector.unread() | unfinished.filter(pod__phase__in=ENDED)).count()
    for name, meaning, value in [
        ("poll_lag_seconds", "Since beat last had a worker poll.", age(heartbeats.POLL)),
        ("admission_pass_seconds", "Of a recent pass.", last_pass.took_s if last_pass else 0),
        ("log_backlog", "Containers with output to store, that have ended or that nobody reads.", backlog),
        ("overdue_claims", "Attempts whose pods should have stopped.", ledger.overdue().count()),
        (
            "failing_notices",
            "Those that wait for another try.",
            Notice.objects.exclude(due_at=None).exclude(error="").count(),
        ),
    ]:
        yield GaugeMetricFamily(f"jobdeck_{name}", meaning, value)
