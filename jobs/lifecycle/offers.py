"""Keeping waiting claims' options in step with the clusters and the pod profiles. It is part of the admission pass."""

from itertools import takewhile

from django.db.models import QuerySet

from jobs.diagnosis import queueing, startup
from jobs.lifecycle import transitions
from jobs.models import Attempt, Job
from jobs.routing import Router
from jobs.spec.model import JobSpec
from quotas import ledger
from quotas.engine.snapshot import Option
from quotas.models import Claim, Tenant

MOST_RENEWED = 500  # in one pass
NOT_YET = "not yet"  # the route of a claim that waits for its image


def renew() -> bool:
    """Whether some are left for the next pass."""
    router, left = Router(), MOST_RENEWED
    routes = list(_waiting().values_list("claim__tenant", "claim__route").order_by().distinct())
    queues = Tenant.objects.select_related("parent").in_bulk({queue_id for queue_id, _ in routes})
    for queue, route in ((queues[queue_id], route) for queue_id, route in routes):
        if route != router.signature(queue):
            stale = _waiting().filter(claim__tenant=queue, claim__route=route).order_by("claim__waiting_since")
            for attempt_id in stale.values_list("pk", flat=True)[:left]:
                with transitions.locked(pk=attempt_id) as attempt:
                    _offer(attempt, queue, router)
                left -= 1
    return not left


def _waiting() -> QuerySet[Attempt]:
    return Attempt.objects.filter(claim__state=Claim.State.WAITING, cluster=None).exclude(claim__route=NOT_YET)


def _offer(attempt: Attempt, queue: Tenant, router: Router) -> None:
    job = attempt.job

    def spec_on(cluster: str) -> JobSpec | None:
        return None if job.is_sized_by_cluster and cluster not in job.sizings else job.spec_on(cluster)

    route = router.route(spec_on, queue, job.owner.username, is_new=False)
    options = _untried(route.options, job) if attempt.number > 1 else route.options
    demand = job.spec.but(**route.sized).smallest.demand
    if not ledger.offer(attempt.claim, options, router.signature(queue), demand):
        return
    Job.objects.filter(pk=job.pk).update(sizings=job.sizings | route.sizings)
    if not options:
        why = " ".join(message for _, message in route.notes.errors or route.notes.blockers)
        finding = queueing.nowhere(why)
        transitions.explain_wait(job, finding.message, finding)


def other_clusters(attempt: Attempt) -> set[str]:
    """Where it could go, if not to the one that it was admitted to."""
    offered = {each.cluster for each in ledger.OPTIONS.validate_python(attempt.claim.options)}
    return offered - {str(attempt.cluster), *_without_its_namespace(attempt.job)}


def _without_its_namespace(job: Job) -> set[str]:
    return set(job.attempts.filter(cause_data__code=startup.NO_NAMESPACE).values_list("cluster__name", flat=True))


def _untried(options: list[Option], job: Job) -> list[Option]:
    """Without the clusters that lack its namespace, and the pools where it has just waited in vain."""
    lacking = _without_its_namespace(job)
    options = [each for each in options if each.cluster not in lacking] or options
    earlier = job.attempts.exclude(outcome="").order_by("-number").values_list("outcome", "cluster__name", "pool")
    tried = {
        (cluster, pool) for _, cluster, pool in takewhile(lambda row: row[0] == Attempt.Outcome.MOVED, earlier) if pool
    }
    return [each for each in options if (each.cluster, each.pool) not in tried] or options
