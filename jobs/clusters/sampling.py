"""Measuring what running pods use. The figures decide no cost, and no state but that a job has stalled."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.backends import prometheus
from jobs.backends.base import BackendError, Readings
from jobs.clusters import use_spans
from jobs.clusters.connections import backend_for
from jobs.diagnosis import consumption, stalls
from jobs.kinds.base import Phase, keyed_groups
from jobs.models import Attempt, Consumption, Pod, PodLog
from jobs.models.consumption import STALE_AFTER
from quotas.models import Cluster

EVERY = timedelta(seconds=15)  # as often as metrics-server has news
IDLE_AFTER = timedelta(minutes=10)
_OF_CLAIM = ("claim__purpose", "claim__pods")


def take_due() -> list[int]:
    """The clusters to sample now. Each goes to one caller."""
    now, busy = timezone.now(), Attempt.objects.filter(cleared_at=None, state__in=Attempt.ACTIVE).values("cluster")
    due = Cluster.objects.filter(Q(sampled_at=None) | Q(sampled_at__lte=now - EVERY), pk__in=busy, trouble="")
    return [key for key in due.values_list("pk", flat=True) if due.filter(pk=key).update(sampled_at=now)]


def sample(cluster: Cluster) -> None:
    attempts = Attempt.objects.on_cluster(cluster).filter(state__in=Attempt.ACTIVE)
    running = Pod.objects.filter(attempt__in=attempts, phase=Phase.RUNNING)
    pods = list(running.values_list("attempt", "group", "attempt__namespace", "name", "node", "index"))
    if not pods:
        return
    readings = _measure(cluster, {each[2] for each in pods}, {each[4] for each in pods})
    found: defaultdict[int, dict[str, list[consumption.Reading]]] = defaultdict(dict)
    by_pod = defaultdict[int, list[use_spans.PodReading]](list)
    for attempt_id, group, namespace, name, _, index in pods:
        if reading := readings.get((namespace, name)):
            by_pod[attempt_id].append(use_spans.PodReading(group, index, reading))
            found[attempt_id].setdefault(group, []).append(reading)
    now, earlier = timezone.now(), Consumption.objects.in_bulk(found)
    printed = _last_output(attempts)
    unmeasured = {attempt_id for attempt_id, _, namespace, name, *_ in pods if (namespace, name) not in readings}
    chosen = attempts.select_related("job", "claim").only("admission", "stall", "job__spec", *_OF_CLAIM)
    measured = [each for each in chosen if each.pk in found]
    before = {key: each.sampled_at for key, each in earlier.items() if not each.is_stale and each.sampled_at < now}
    samples = [
        use_spans.Sampled(each, before[each.pk], by_pod[each.pk], _is_resting(each, found[each.pk]))
        for each in measured
        if each.pk in before
    ]
    records = [
        _with_readings(
            earlier.get(each.pk) or Consumption(attempt=each),
            each,
            found[each.pk],
            now,
            printed.get(each.pk),
            is_whole=each.pk not in unmeasured,
        )
        for each in measured
    ]
    fields = ["uses", "sampled_at", "idle_resource", "idle_since", "pace", "measured_s"]
    Consumption.objects.bulk_create(
        records, 500, update_conflicts=True, update_fields=fields, unique_fields=["attempt"]
    )
    use_spans.record(cluster, samples, now)


def _is_resting(attempt: Attempt, readings: dict[str, list[consumption.Reading]]) -> bool:
    spec = attempt.spec
    known = {key: readings[key] for key in keyed_groups(spec) if key in readings}
    return spec.home is not None and not stalls.is_working(spec, known)


def _last_output(attempts: QuerySet[Attempt]) -> dict[int, datetime]:
    logs = PodLog.objects.filter(log__in=attempts.values("pk")).values_list("log", "cursor")
    return dict(sorted((key, datetime.fromisoformat(cursor.latest)) for key, cursor in logs if cursor.latest))


def _measure(cluster: Cluster, namespaces: set[str], nodes: set[str]) -> Readings:
    sources: list[Callable[[], Readings]] = [lambda: backend_for(cluster).measure_pods(namespaces, nodes)]
    sources += [lambda: prometheus.measure_gpus(cluster.prometheus_url)] if cluster.prometheus_url else []
    readings: Readings = defaultdict(dict)
    errors = []
    for source in sources:
        try:
            for pod, amounts in source().items():
                readings[pod].update(amounts)
        except BackendError as error:
            errors.append(str(error))
    Cluster.objects.filter(pk=cluster.pk).update(sampling_error=" ".join(errors))
    return readings


def _with_readings(
    record: Consumption,
    attempt: Attempt,
    readings: dict[str, list[consumption.Reading]],
    now: datetime,
    printed_at: datetime | None,
    *,
    is_whole: bool,
) -> Consumption:
    readings = {key: readings[key] for key in keyed_groups(attempt.spec) if key in readings}
    is_working = not is_whole or stalls.is_working(attempt.spec, readings)
    # Nothing is known of a time without samples. But a job that hung before it, and still does, has not recovered.
    if record.sampled_at and record.is_stale and not attempt.stall:
        record.pace, record.idle_resource = record.pace._replace(resting_since=None), ""
    if is_whole and record.sampled_at and not record.is_stale:
        record.measured_s += max(0, (now - record.sampled_at).total_seconds())
    record.pace = record.pace.with_sample(printed_at, is_working, now)
    idle = consumption.idle_resource(attempt.spec, readings)
    record.idle_since = (record.idle_since if idle == record.idle_resource else now) if idle else None
    record.uses, record.sampled_at, record.idle_resource = consumption.with_readings(record.uses, readings), now, idle
    return record


def idle_on(cluster: Cluster) -> QuerySet[Consumption]:
    now, attempts = timezone.now(), Attempt.objects.on_cluster(cluster).filter(state__in=Attempt.ACTIVE)
    lasting = {"idle_since__lte": now - IDLE_AFTER, "sampled_at__gte": now - STALE_AFTER}
    return Consumption.objects.filter(attempt__in=attempts, **lasting)
