"""Keeping waiting claims' options in step with the clusters and the pod profiles. It is part of the admission pass."""

from collections.abc import Collection
from functools import partial
from itertools import takewhile

from django.db.models import QuerySet

from jobs.diagnosis import queueing, startup
from jobs.lifecycle import transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt, Job
from jobs.spec.model import JobSpec
from jobs.spec.profile_limits import CLUSTERS_VOLUME
from jobs.submit import checkpoints
from jobs.submit.routing import Router
from quotas.accounting import ledger
from quotas.engine.snapshot import Option
from quotas.models import Claim, Cluster, Department, Inventory

MOST_RENEWED = 500  # in one pass
_WITHOUT_OPTIONS = (Claim.AWAITS_IMAGE, Claim.AWAITS_RESOURCE_QUOTA)


def update_options(queue_ids: Collection[int], router: Router) -> bool:
    """Whether some are left for the next pass."""
    left = MOST_RENEWED
    waiting = Claim.objects.filter(state=Claim.State.WAITING).exclude(signature__in=_WITHOUT_OPTIONS)
    in_use = list(waiting.filter(department__in=queue_ids).values_list("department", "signature").distinct())
    queues = Department.objects.select_related("parent").in_bulk({queue_id for queue_id, _ in in_use})
    for queue, signature in ((queues[queue_id], signature) for queue_id, signature in in_use):
        if signature != router.signature(queue):
            stale = (
                _waiting().filter(claim__department=queue, claim__signature=signature).order_by("claim__waiting_since")
            )
            for attempt_id, job_id in stale.values_list("pk", "job")[:left]:
                otherwise = partial(transitions.fail_unreadable, attempt_id)
                with isolated(job_id, otherwise), transitions.locked(pk=attempt_id) as attempt:
                    _update(attempt, queue, router)
                left -= 1
    return not left


def _waiting() -> QuerySet[Attempt]:
    waiting = Attempt.objects.filter(claim__state=Claim.State.WAITING, cluster=None)
    return waiting.exclude(claim__signature__in=_WITHOUT_OPTIONS)


def _update(attempt: Attempt, queue: Department, router: Router) -> None:
    job = attempt.job

    def spec_on(cluster: str) -> JobSpec | None:
        return None if job.is_sized_by_cluster and cluster not in job.sizings else job.spec_on(cluster)

    route = router.route(spec_on, queue, job.owner.username, is_new=False)
    options = route.options
    if attempt.number > 1:
        options = [_off_faulty_nodes(each, job, queue, router) for each in _untried(options, job)]
        options = _with_its_checkpoint(options, job)
    demand = job.spec.sized(route.sizing).smallest.demand
    if not ledger.set_options(attempt.claim, options, router.signature(queue), demand):
        return
    Job.objects.filter(pk=job.pk).update(sizings=job.sizings_to_store(job.sizings | route.sizings))
    if not options:
        why = " ".join(message for _, message in route.notes.errors or route.notes.blockers)
        has_clusters = router.clusters_of(queue)
        finding = queueing.nowhere(why) if has_clusters else queueing.no_clusters(router.profile(queue).clusters)
        transitions.explain_wait(job, finding.message, finding)


def other_clusters(attempt: Attempt) -> set[str]:
    """Where it could go, if not to the one that it was admitted to."""
    offered = {each.cluster for each in attempt.claim.options}
    return offered - {str(attempt.cluster), *_without_its_namespace(attempt.job)}


def _without_its_namespace(job: Job) -> set[str]:
    return set(job.attempts.filter(cause__code=startup.NO_NAMESPACE).values_list("cluster__name", flat=True))


def _off_faulty_nodes(option: Option, job: Job, queue: Department, router: Router) -> Option:
    """Those that its earlier attempts failed for, unless it could then not run at all."""
    earlier = job.attempts.filter(cluster__name=option.cluster).exclude(cause=None).only("job", "cause")
    if not (nodes := tuple(sorted({each.cause.node for each in earlier if each.cause and each.cause.node}))):
        return option
    pods = [each._replace(needs=each.needs._replace(avoids=nodes)) for each in option.pods]
    fixed = Inventory.objects.filter(cluster__name=option.cluster, cluster__autoscales=False).first()
    machines = [each for each in fixed.machines if each.is_open] if fixed else []
    has_others = not fixed or all(any(machine.admits(each.needs) for machine in machines) for each in pods if each.size)
    elsewhere = option._replace(pods=pods)
    return elsewhere if has_others and not router.why_never(queue, [elsewhere], job.spec.may_borrow) else option


def _with_its_checkpoint(options: list[Option], job: Job) -> list[Option]:
    """Each cluster has its own checkpoint volume, so on another one it would start over."""
    if not job.spec.uses_checkpoints or not (left := checkpoints.left_by(job)) or left.volume != CLUSTERS_VOLUME:
        return options
    is_open = Cluster.objects.open().filter(name=left.cluster).exists()
    return [each for each in options if each.cluster == left.cluster and is_open] or options


def _untried(options: list[Option], job: Job) -> list[Option]:
    """Without the clusters that lack its namespace, and the pools where it has just waited in vain."""
    lacking = _without_its_namespace(job)
    options = [each for each in options if each.cluster not in lacking] or options
    earlier = (
        job.attempts.exclude(outcome="").order_by("-number").only("job", "outcome", "cluster", "admission", "cause")
    )
    moved = takewhile(lambda each: each.outcome == Attempt.Outcome.MOVED, earlier)
    # One that its namespace refused has the API server's words, and did not wait for a node.
    waited = (each for each in moved if each.admission.pool and not (each.cause and each.cause.evidence))
    tried = {(str(each.cluster), each.admission.pool) for each in waited}
    return [each for each in options if (each.cluster, each.pool) not in tried] or options
