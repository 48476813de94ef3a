"""Removing a cluster, and what becomes of the attempts that are still on it."""

from django.db import transaction

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobs.diagnosis import queueing
from jobs.kinds.base import ENDED, Phase
from jobs.lifecycle import transitions
from jobs.logs import collector
from jobs.models import Attempt, PodLog
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from quotas.accounting import kueue_claims, ledger
from quotas.models import Cluster
from quotas.signals import capacity_changed


@transaction.atomic
def remove(cluster: Cluster, *, force: bool = False, actor: User) -> None:
    """With `force`, for a cluster that will never answer again: its jobs queue again, and its objects are left."""
    require_operator(actor)
    ledger.lock()
    left = list(Attempt.objects.on_cluster(cluster).values_list("pk", flat=True))
    if left and not (force and cluster.trouble):
        trouble = (
            "It does not answer. Remove it by force, and they queue again." if cluster.trouble else "Drain it first."
        )
        raise InputError(f"It still has {say_count(len(left), 'job')}. {trouble}")
    for attempt_id in left:
        with transitions.locked(pk=attempt_id) as attempt:
            transitions.stop(attempt, Attempt.Outcome.MOVED, queueing.left_cluster(cluster.name, "was removed"))
            for pod_log in PodLog.objects.filter(log=attempt_id, is_complete=False):
                collector.abandon(pod_log)
            attempt.pods.exclude(phase__in=ENDED).update(phase=Phase.STOPPED, ready=False)
            transitions.give_up_on(attempt)
            transitions.clear(attempt)
    cluster.state = Cluster.State.REMOVED
    cluster.save(update_fields=["state"])
    kueue_claims.forget_outside(cluster)
    audit.record(actor, "cluster.remove", cluster, jobs=len(left))
    capacity_changed.send(Cluster)
