"""Handing jobs to a cluster's Kueue, which then decides when they start."""

from collections.abc import Mapping

from jobs import send_task
from jobs.clusters.kueue_queues import destination, say_no_local_queue, setup_of
from jobs.clusters.prices import Pricer
from jobs.diagnosis import queueing
from jobs.lifecycle import transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt
from quotas.engine.admission import MOST_STARTS
from quotas.engine_input.snapshots import ClusterGroup
from quotas.models import Claim, Cluster, Department


def hand_over_waiting(group: ClusterGroup, clusters: Mapping[str, Cluster], pricer: Pricer) -> set[int]:
    """The end of the admission pass, for the jobs that could not start earlier in their route.

    Returns the claims whose wait it has explained.
    """
    theirs = (each for each in clusters.values() if each.pk in group.clusters and each.uses_kueue and each.takes_jobs)
    setups = {each.name: setup_of(each) for each in theirs}
    waiting = Attempt.objects.filter(claim__state=Claim.State.WAITING, claim__cluster=None, cluster=None)
    waiting = waiting.filter(claim__department__in=group.queues)
    is_paused, handed_over, explained = bool(setups) and Department.root().is_paused, 0, set()
    for attempt_id, options in (
        waiting.order_by("claim__waiting_since").values_list("pk", "claim__options") if setups else ()
    ):
        name = next((each.cluster for each in options if each.cluster in setups), None)
        if name is None:
            continue
        with isolated(), transitions.locked(pk=attempt_id) as attempt:
            job, cluster = attempt.job, clusters[name]
            place = destination(setups[name], job.queue, job.owner.username, job.priority, job.spec.namespace)
            if spent := job.queue.lineage.filter(pk__in=Department.objects.out_of_budget()).first():
                finding = queueing.budget_spent(f"This month's budget of {spent} is spent.")
                transitions.explain_wait(job, finding.message, finding)
                explained.add(attempt.claim_id)
            elif place and not is_paused:
                transitions.hand_over(attempt, cluster, place.namespace, place.labels, pricer)
                handed_over += 1
            else:
                reason = (
                    "The organisation is paused."
                    if place
                    else say_no_local_queue(job.queue, cluster, job.spec.namespace)
                )
                finding = queueing.paused(reason) if place else queueing.quota_wait(reason, can_never_run=False)
                transitions.explain_wait(job, reason, finding)
                explained.add(attempt.claim_id)
        if handed_over == MOST_STARTS:
            send_task.admission()
            break
    return explained
