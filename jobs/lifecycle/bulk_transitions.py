"""Changes of state for thousands of jobs at once, none of which has anything on a cluster.

The caller holds the admission lock.
"""

from collections.abc import Iterator
from typing import Any

from django.db.models import OuterRef, Subquery, Sum
from django.utils import timezone

from jobs import send_task
from jobs.broadcast_topics import job_topic
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, Dependent, Job, JobQuerySet, Log, Prerequisite
from jobs.models.job import WAITING_ITS_TURN
from jobs.notices import outbox
from jobs.submit.new_attempts import WAITING_FOR_IMAGE, broadcast_to_queues, new_event
from portal.core.broadcasts import broadcast
from portal.core.db import bulk
from portal.core.models import User
from quotas.accounting import ledger
from quotas.models import Claim

BATCH = 500
MOST_BROADCAST = 20  # the pages of further jobs catch up with their next heartbeat


def unblock(jobs: JobQuerySet) -> None:
    """What they waited for has happened, so they join their queues."""
    now = timezone.now()
    inputs = Dependent.objects.filter(job=OuterRef("pk"), gives_inputs=True).values("job")
    input_size = Subquery(inputs.annotate(size=Sum("dependency__output_size")).values("size"))
    for batch in _locked_batches(jobs):
        ledger.unblock(Claim.objects.filter(pk__in=[each.claim_id for each in batch]), now)
        Attempt.objects.filter(pk__in=[each.pk for each in batch]).update(queued_at=now)
        own = Job.objects.filter(pk__in=[each.job_id for each in batch])
        own.update(reason=WAITING_ITS_TURN, input_size=input_size)
        if any(each.job.build_id for each in batch):
            own.exclude(build=None).update(reason=WAITING_FOR_IMAGE)
        bulk.insert(
            [new_event(each, "Ready", "What it waited for has happened, so it joined its queue.") for each in batch]
        )


def cancel_blocked(jobs: JobQuerySet, cause: Finding, counts_as: Job.Outcome) -> None:
    """What they wait for can no longer happen."""
    _cancel(jobs, cause, reason=cause.message, findings=[cause.public()], counts_as=counts_as)


def cancel_unplaced(jobs: JobQuerySet, user: User, cause: Finding | None = None) -> int:
    reason, findings = (cause.message, [cause.public()]) if cause else (f"Cancelled by {user}.", [])
    count = _cancel(jobs, cause, reason=reason, findings=findings, cancelled_by=user)
    send_task.admission()
    return count


def _cancel(jobs: JobQuerySet, cause: Finding | None, **ending: Any) -> int:
    now, count, told = timezone.now(), 0, {}
    times = dict.fromkeys(["stopping_at", "noticed_at", "ended_at", "cleared_at"], now)
    for batch in _locked_batches(jobs):
        ids = [each.job_id for each in batch]
        ledger.withdraw(Claim.objects.filter(pk__in=[each.claim_id for each in batch]))
        Log.objects.filter(attempt__in=batch).update(is_complete=True)
        Attempt.objects.filter(pk__in=[each.pk for each in batch]).update(
            state=Attempt.State.ENDED, outcome=Attempt.Outcome.CANCELLED, cause=cause, **times
        )
        Job.objects.filter(pk__in=ids).update(state=Job.State.CANCELLED, ended_at=now, **ending)
        outcome = ending.get("counts_as", Job.Outcome.CANCELLED)
        Prerequisite.objects.filter(job__in=ids, outcome="").update(outcome=outcome, is_unread=True)
        for each in batch:
            each.job.state = Job.State.CANCELLED
            told[each.job.owner_id, each.job.job_set_id or each.job_id] = each.job_id  # one of a set tells of all
        said = cause.message if cause else ""
        bulk.insert([new_event(each, "Cancelled", said or f"Attempt {each.number}: cancelled.") for each in batch])
        count += len(batch)
    for job in Job.objects.filter(pk__in=told.values()).for_listing():
        outbox.job_ended(job)
    return count


def _locked_batches(jobs: JobQuerySet) -> Iterator[list[Attempt]]:
    unplaced = Attempt.objects.filter(job__in=jobs, state=Attempt.State.QUEUED, cluster=None)
    if not list(Job.objects.select_for_update(no_key=True).filter(pk__in=unplaced.values("job")).values("pk")):
        return
    of_job = (f"job__{name}" for name in ("state", "queue", "job_set", "owner", "build"))
    attempts = list(unplaced.select_related("job").only("number", "claim", *of_job).order_by("pk"))
    for start in range(0, len(attempts), BATCH):
        yield attempts[start : start + BATCH]
    broadcast(*(job_topic(each.job_id) for each in attempts[:MOST_BROADCAST]))
    broadcast_to_queues([each.job for each in attempts])
