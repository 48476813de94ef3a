"""Every change of an extra worker's state, which is that of its claim. Callers hold the job's lock."""

from collections.abc import Sequence

from django.db.models import Max
from django.utils import timezone

from jobs import send_task
from jobs.clusters.prices import Pricer
from jobs.kinds.base import PodStatus, keyed_groups
from jobs.lifecycle import timestamps
from jobs.models import Attempt, ExtraWorker, Job
from jobs.sizing.pod_sets import option, pod_set, with_extra_workers
from jobs.submit.new_attempts import waiting_claim
from portal.core.models import random_id
from quotas.accounting import ledger
from quotas.broadcast_topics import broadcast_to_queue
from quotas.engine.resources import total
from quotas.engine_input.snapshots import EmptySnapshot
from quotas.models import Claim

State = Claim.State


def request(attempt: Attempt, group_keys: Sequence[str], *, is_first: bool = False) -> list[ExtraWorker]:
    """Several are admitted together, or not at all."""
    groups, gang, workers = keyed_groups(attempt.spec), random_id() if group_keys[1:] else "", []
    for key in group_keys:
        pods = pod_set(groups[key], attempt.admission.profile, 1)
        claim = waiting_claim(attempt.job, [option(str(attempt.cluster), [pods], attempt.admission.pool)], "")
        claim.purpose = Claim.Purpose.FIRST_WORKER if is_first else Claim.Purpose.WORKER
        claim.resources, claim.gang = pods.resources, gang
        claim.save()
        workers.append(ExtraWorker(attempt=attempt, claim=claim, group=key))
    broadcast_to_queue(attempt.job.queue_id)
    return ExtraWorker.objects.bulk_create(workers)


def why_never(attempt: Attempt, group_keys: Sequence[str], empty: EmptySnapshot) -> str:
    """Why these workers could not join the job's minimum even if nothing else ran. Blank if they could."""
    groups, terms = keyed_groups(attempt.spec), attempt.admission
    pods = with_extra_workers(attempt.spec, terms.profile, [groups[key] for key in group_keys])
    grown = option(str(attempt.cluster), pods, terms.pool)
    return empty.why_never(attempt.job.queue, [grown], attempt.spec.may_borrow)


def discard(workers: Sequence[ExtraWorker]) -> None:
    ledger.discard(Claim.objects.filter(pk__in=[each.claim_id for each in workers]))


def admit(attempt: Attempt, worker: ExtraWorker, avoided_nodes: Sequence[str], pricer: Pricer) -> None:
    """Its room is kept from now on. It gets a pod only by `launch_soon`."""
    assert attempt.cluster
    [asked] = worker.claim.options
    pods = [each._replace(needs=each.needs._replace(avoids=tuple(avoided_nodes))) for each in asked.pods]
    price = pricer.machine_price(worker.spec_of(attempt), attempt.cluster)
    ledger.reserve_each([ledger.Reservation(worker.claim, attempt.cluster, asked.demand, pods, price)], timezone.now())


def launch_soon(attempt: Attempt, worker: ExtraWorker) -> None:
    """Its number is on record before its Job exists, so that a repeated launch finds that Job again."""
    last = attempt.extra_workers.filter(group=worker.group).aggregate(last=Max("index"))["last"]
    worker.index = keyed_groups(attempt.spec)[worker.group].count if last is None else last + 1
    worker.reason, worker.needed_at = "", timezone.now()
    worker.save(update_fields=["index", "reason", "needed_at"])
    ledger.set_idle(worker.claim, is_idle=False)
    held = Claim.objects.filter(subject=attempt.job_id, state__in=Claim.COUNTED).values_list("resources", flat=True)
    most = {name: max(amount, attempt.job.demand.get(name, 0)) for name, amount in total(held).items()}
    attempt.job.demand = most
    Job.objects.filter(pk=attempt.job_id).update(demand=most)
    send_task.step(attempt.pk)


def stop(attempt: Attempt, worker: ExtraWorker) -> None:
    if worker.claim.state == State.WAITING:
        discard([worker])
    elif worker.index is None:
        clear(worker)
    elif ledger.begin_release(worker.claim, attempt.job.spec.grace_period_s):
        worker.stopping_at = timezone.now()
        worker.save(update_fields=["stopping_at"])
        send_task.step(attempt.pk)


def follow_pods(attempt: Attempt, workers: Sequence[ExtraWorker], pods: Sequence[PodStatus]) -> None:
    """Each is charged from its pod's placement to its pod's end."""
    by_label = {pod.label: pod for pod in pods}
    for worker in workers:
        if pod := by_label.get(worker.label):
            if placed_at := pod.placed_at or pod.started_at:
                ledger.begin_use(worker.claim, placed_at)
            if pod.has_ended and ledger.release(worker.claim, pod.finished_at):
                send_task.admission()
                send_task.step(attempt.pk)


def clear(worker: ExtraWorker) -> None:
    if ledger.release(worker.claim):
        send_task.admission()
    ExtraWorker.objects.filter(pk=worker.pk).update(cleared_at=timezone.now())


def stop_all(attempt: Attempt, *, was_away: bool) -> None:
    """With their attempt, which stops all its pods."""
    for worker in attempt.extra_workers.open() if attempt.autoscales else ():
        stop(attempt, worker)
        if was_away and worker.index is not None:
            ledger.end_charge(worker.claim, timestamps.end_of(attempt))


def release_all(attempt: Attempt) -> None:
    for worker in attempt.extra_workers.open() if attempt.autoscales else ():
        ledger.release(worker.claim, attempt.ended_at)
