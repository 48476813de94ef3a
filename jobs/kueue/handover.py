"""Handing jobs to a cluster's Kueue, which then decides when they start."""

from collections.abc import Mapping
from dataclasses import dataclass

from jobs.clusters import shape_on
from jobs.diagnosis import queueing
from jobs.kinds.base import Shape
from jobs.lifecycle import transitions, wake
from jobs.models import Attempt
from jobs.prices import Pricer
from jobs.spec.model import JobSpec
from jobs.spec.native.kinds import JOBSET, NATIVE_KINDS
from jobs.spec.notes import Notes
from quotas import ledger, snapshots
from quotas.engine.admission import MOST_STARTS
from quotas.engine.explain import explain
from quotas.engine.snapshot import Option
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


def destination(
    setup: KueueSetup, queue: Tenant, username: str, priority: float, namespace: str = ""
) -> Destination | None:
    """None while the queue has no LocalQueue. Of several, the one in the pod profile's namespace is preferred."""
    local_queues = [each for each in setup.local_queues if each["department"] == queue.shared.name]
    local_queues = [each for each in local_queues if namespace in ("", each["namespace"])]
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


def check(spec: JobSpec, cluster: Cluster, notes: Notes) -> None:
    """What Kueue cannot do for this job."""
    groups, because = len(spec.smallest.groups), f"Kueue admits the jobs of cluster {cluster}"
    if spec.native and not NATIVE_KINDS[spec.native.type].suspend:
        notes.errors.append((("kind",), f"{because}, and Jobdeck cannot hand it a {spec.kind}."))
    if shape_on(cluster, spec) == Shape.JOBSET and JOBSET not in cluster.serves:
        notes.errors.append((("compute_config",), f"{because}. {NO_JOBSET}"))
    if groups > MOST_POD_SETS:
        notes.errors.append((("compute_config",), f"Kueue takes a job of at most {MOST_POD_SETS} groups."))
    if not spec.may_borrow:
        notes.errors.append((("borrow",), f"{because}, and cannot promise this."))
    if spec.gang:
        notes.errors.append((("spec",), f"{because}, and cannot admit several jobs together."))
    if spec.is_elastic:
        notes.warnings.append((("compute_config",), "Kueue needs a fixed size, so each group gets its smallest."))


def check_queue(spec: JobSpec, queue: Tenant, cluster: Cluster, username: str, notes: Notes) -> None:
    """What its queue there is like. Whether the quota suffices is left to Kueue."""
    setup = setup_of(cluster)
    place = destination(setup, queue, username, spec.priority, spec.namespace)
    if place is None:
        notes.errors.append((("queue",), _no_local_queue(queue, cluster, spec.namespace)))
        return
    alone = snapshots.Vacancy().decide(queue, [Option(cluster.name, spec.smallest.demand)])
    if alone.can_never_run:
        notes.warnings.append(((), f"{explain(alone)} It will wait until Kueue's quotas are raised."))
    name = place.labels.get(PRIORITY_LABEL)
    if (value := setup.priority_classes.get(name, 0)) != spec.priority:
        given = f"class {name} ({value})" if name else "no class, and so 0"
        notes.warnings.append((("priority",), f"Kueue has no priority class of this value. The job gets {given}."))


def hand_over_waiting(clusters: Mapping[str, Cluster], pricer: Pricer) -> set[int]:
    """The end of the admission pass, for the jobs that could not start earlier in their route.

    Returns the claims whose wait it has explained.
    """
    setups = {name: setup_of(each) for name, each in clusters.items() if each.uses_kueue and each.takes_jobs}
    waiting = Attempt.objects.filter(claim__state=Claim.State.WAITING, claim__cluster=None, cluster=None)
    is_paused, handed_over, explained = bool(setups) and Tenant.root().is_paused, 0, set()
    for attempt_id, options in (
        waiting.order_by("claim__waiting_since").values_list("pk", "claim__options") if setups else ()
    ):
        name = next((each.cluster for each in ledger.OPTIONS.validate_python(options) if each.cluster in setups), None)
        if name is None:
            continue
        with transitions.locked(pk=attempt_id) as attempt:
            job, cluster = attempt.job, clusters[name]
            place = destination(setups[name], job.queue, job.owner.username, job.priority, job.spec.namespace)
            if spent := job.queue.lineage.filter(pk__in=Tenant.objects.out_of_budget()).first():
                finding = queueing.budget_spent(f"This month's budget of {spent} is spent.")
                transitions.explain_wait(job, finding.message, finding)
                explained.add(attempt.claim_id)
            elif place and not is_paused:
                transitions.hand_over(attempt, cluster, place.namespace, place.labels, pricer)
                handed_over += 1
            else:
                reason = (
                    "The organisation is paused." if place else _no_local_queue(job.queue, cluster, job.spec.namespace)
                )
                transitions.explain_wait(job, reason, queueing.quota_wait(reason, can_never_run=False))
                explained.add(attempt.claim_id)
        if handed_over == MOST_STARTS:
            wake.admission()
            break
    return explained


def _no_local_queue(queue: Tenant, cluster: Cluster, namespace: str) -> str:
    where = f" in namespace {namespace}" if namespace else ""
    return f"Kueue admits the jobs of cluster {cluster}, and has no LocalQueue{where} that leads to {queue}."
