"""Handing jobs to a cluster's Kueue, which then decides when they start."""

from dataclasses import dataclass

from jobs import diagnosis
from jobs.lifecycle import transitions, wake
from jobs.models import Attempt
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes
from quotas import snapshots
from quotas.engine.admission import MOST_STARTS
from quotas.engine.explain import explain
from quotas.engine.snapshot import Site
from quotas.formats.kueue.objects import PRIORITY_LABEL, QUEUE_LABEL
from quotas.models import Claim, Cluster, KueueSetup, Tenant

MOST_POD_SETS = 18  # of one Workload
NO_JOBSET = "JobSet is not installed, so jobs with several groups, such as Ray with workers, are refused."


@dataclass(frozen=True)
class Destination:
    namespace: str
    labels: dict[str, str]


def setup_of(cluster: Cluster) -> KueueSetup:
    return KueueSetup.objects.filter(cluster=cluster).select_related("cluster").first() or KueueSetup(cluster=cluster)


def destination(setup: KueueSetup, queue: Tenant, username: str, priority: int) -> Destination | None:
    """None while the queue has no LocalQueue. Of several, the one in the pod profile's namespace is preferred."""
    local_queues = [each for each in setup.local_queues if each["department"] == queue.shared.name]
    if not local_queues:
        return None
    profile = queue.profile
    owned_by_others = set(profile.member_namespaces.values())
    wanted = profile.namespace_of(username) or setup.cluster.default_namespace
    chosen = min(local_queues, key=lambda each: (each["namespace"] != wanted, each["namespace"] in owned_by_others))
    cap = queue.priority_cap
    priority = priority if cap is None else min(priority, cap)
    # The highest class that is not above what was asked for. A job with no class has priority 0.
    classes = [(value, name) for name, value in setup.priority_classes.items() if value <= priority]
    _, priority_class = max([*classes, *([(0, "")] if priority >= 0 or not classes else [])])
    labels = {QUEUE_LABEL: chosen["name"], PRIORITY_LABEL: priority_class}
    return Destination(chosen["namespace"], {key: value for key, value in labels.items() if value})


def check(spec: JobSpec, queue: Tenant, cluster: Cluster, username: str, notes: Notes) -> None:
    """What Kueue cannot do for this job. Whether its quota suffices is left to Kueue."""
    setup = setup_of(cluster)
    place = destination(setup, queue, username, spec.priority)
    if place is None:
        notes.errors.append((("queue",), _no_local_queue(queue, cluster)))
        return
    groups = len(spec.smallest.groups)
    if groups > 1 and not setup.has_jobset:
        notes.errors.append((("compute_config",), f"Kueue admits the jobs of cluster {cluster}. {NO_JOBSET}"))
    if groups > MOST_POD_SETS:
        notes.errors.append((("compute_config",), f"Kueue takes a job of at most {MOST_POD_SETS} groups."))
    if not spec.may_borrow:
        notes.errors.append((("borrow",), f"Kueue admits the jobs of cluster {cluster}, and cannot promise this."))
    if spec.is_elastic:
        notes.warnings.append((("compute_config",), "Kueue needs a fixed size, so each group gets its smallest."))
    alone = snapshots.decide_alone(queue, spec.smallest.demand, on=Site(cluster.name))
    if alone.can_never_run:
        notes.warnings.append(((), f"{explain(alone)} It will wait until Kueue's quotas are raised."))
    name = place.labels.get(PRIORITY_LABEL)
    if (value := setup.priority_classes.get(name, 0)) != spec.priority:
        given = f"class {name} ({value})" if name else "no class, and so 0"
        notes.warnings.append((("priority",), f"Kueue has no priority class of this value. The job gets {given}."))


def hand_over_waiting(cluster: Cluster) -> None:
    """Part of the admission pass."""
    waiting = Attempt.objects.filter(claim__state=Claim.State.WAITING, cluster=None)
    setup, is_paused, handed_over = setup_of(cluster), Tenant.root().is_paused, 0
    for attempt_id in waiting.order_by("claim__waiting_since").values_list("pk", flat=True):
        with transitions.locked(pk=attempt_id) as attempt:
            job = attempt.job
            place = destination(setup, job.queue, job.owner.username, job.priority)
            if place and not is_paused:
                transitions.hand_over(attempt, cluster, place.namespace, place.labels)
                handed_over += 1
            else:
                reason = "The organisation is paused." if place else _no_local_queue(job.queue, cluster)
                transitions.explain_wait(job, reason, diagnosis.quota_wait(reason, can_never_run=False))
        if handed_over == MOST_STARTS:
            wake.admission()
            return


def _no_local_queue(queue: Tenant, cluster: Cluster) -> str:
    return f"Kueue admits the jobs of cluster {cluster}, and has no LocalQueue that leads to {queue}."
