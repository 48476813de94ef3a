"""What follows when a namespace turns an attempt away: it adapts, waits for room, goes elsewhere, or fails."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta
from itertools import takewhile

from django.db.models import F, QuerySet
from django.utils import timezone

from jobs import send_task
from jobs.clusters import namespaces
from jobs.clusters.connections import namespaces_of
from jobs.diagnosis import api_refusals, startup
from jobs.diagnosis.finding import Finding
from jobs.kinds import KINDS, build
from jobs.lifecycle import reroute, transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt
from jobs.models.job import WAITING_ITS_TURN
from jobs.sizing.namespace_policy import images_of
from jobs.spec.model import JobSpec
from quotas.accounting import ledger
from quotas.engine.resources import CPU, GPU, KUBERNETES_GPU, MEMORY, PODS, is_subtotal
from quotas.models import Claim, Cluster

FIRST_RETRY = timedelta(seconds=15)  # it doubles with each refusal in a row
LONGEST_RETRY, LONGEST_BLIND_RETRY = timedelta(minutes=1), timedelta(minutes=10)


def stop_for(attempt: Attempt, refusal: Finding) -> None:
    """The caller holds the job's lock."""
    assert attempt.cluster
    can_move = refusal.code == startup.NO_NAMESPACE and reroute.other_clusters(attempt)
    outcome = Attempt.Outcome.MOVED if can_move or refusal.code == startup.RESOURCE_QUOTA else Attempt.Outcome.FAILED
    implied = api_refusals.implied_policy(refusal.evidence, images_of(attempt.spec))
    if implied and attempt.job.kind != build.KIND:
        policy = namespaces.learn(attempt.cluster, attempt.namespace, implied)
        if namespaces.rules_for(policy, attempt.spec, attempt.admission.profile) != attempt.pod_rules:
            outcome, refusal = Attempt.Outcome.MOVED, api_refusals.adapted(refusal, implied)
    transitions.stop(attempt, outcome, refusal)


def needs_all_pods(spec: JobSpec) -> bool:
    """The others can make do with the pods that a ResourceQuota lets through, a few at a time."""
    return not spec.manifest and KINDS[spec.kind].needs_service


def release_those_with_room(cluster: Cluster) -> None:
    """Jobs that wait for a ResourceQuota join their queue's line again, oldest first."""
    by_namespace = defaultdict(list)
    for attempt in _refused().filter(cluster=cluster).select_related("job").order_by("job__created_at")[:500]:
        by_namespace[attempt.namespace].append(attempt)
    for namespace, refused in by_namespace.items():
        room = namespaces_of(cluster).read_unused_quota(namespace)
        for attempt in refused:
            with isolated(attempt.job_id):
                if _takes_room(attempt, room):
                    _release(attempt)


def release_stranded(queue_ids: Collection[int]) -> None:
    """Those whose cluster takes no jobs any more. It is part of the admission pass."""
    for attempt in _refused().filter(job__queue__in=queue_ids).exclude(cluster__state=Cluster.State.OPEN):
        _release(attempt)


def _refused() -> QuerySet[Attempt]:
    """The last attempts but one, of the jobs that wait."""
    waiting = Claim.objects.filter(state=Claim.State.WAITING, signature=Claim.AWAITS_RESOURCE_QUOTA)
    if not waiting.exists():  # as is usual, and the join would read every waiting job to find that out
        return Attempt.objects.none()
    return Attempt.objects.filter(job__in=waiting.values("subject"), number=F("job__attempt_count") - 1)


def _takes_room(refused: Attempt, room: dict[str, dict[str, float]] | None) -> bool:
    """Without the right to read the ResourceQuota, it simply tries again now and then."""
    assert refused.cause and refused.noticed_at
    name, needed = api_refusals.shortfall(refused.cause.evidence)
    if needs_all_pods(refused.spec):
        # Limits that the namespace gave are the same for every pod.
        needed |= {key: amount * refused.spec.pod_count for key, amount in needed.items() if key.startswith("limits.")}
        needed |= _whole_demand(refused)
    left = (room or {}).get(name, {})
    if refused.cleared_at is None or any(left[key] < needed[key] for key in needed.keys() & left.keys()):
        return False
    codes = refused.job.attempts.exclude(outcome="").order_by("-number").values_list("cause__code", flat=True)
    in_a_row = len(list(takewhile(lambda code: code == startup.RESOURCE_QUOTA, codes[:10])))
    pause = min(FIRST_RETRY * 2 ** (in_a_row - 1), LONGEST_BLIND_RETRY if room is None else LONGEST_RETRY)
    if (room is None or in_a_row > 1) and timezone.now() - refused.noticed_at < pause:
        return False
    for key in needed.keys() & left.keys():
        left[key] -= needed[key]
    return True


def _whole_demand(attempt: Attempt) -> dict[str, float]:
    """By the keys of a ResourceQuota."""
    spec, has_cpu_limit = attempt.spec, CPU in attempt.pod_rules.limited or attempt.admission.profile.limit_cpu
    demand = {name: float(amount) for name, amount in spec.demand.items() if not is_subtotal(name)}
    pods = demand.pop(PODS)
    demand[CPU], demand[KUBERNETES_GPU] = demand[CPU] / 1000, demand.pop(GPU, 0)
    counts = {"pods": pods, "count/pods": pods, "count/jobs.batch": len(spec.groups)}
    others = {CPU: demand[CPU], MEMORY: demand[MEMORY], "limits.memory": demand[MEMORY]}
    others |= {"limits.cpu": demand[CPU]} if has_cpu_limit else {}
    return {f"requests.{name}": amount for name, amount in demand.items()} | counts | others


def _release(refused: Attempt) -> None:
    with transitions.locked(job=refused.job_id, number=refused.number + 1) as attempt:
        if ledger.set_options(attempt.claim, [], "", attempt.claim.resources):
            transitions.explain_wait(attempt.job, WAITING_ITS_TURN, None)
            send_task.admission()
