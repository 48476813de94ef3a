"""Putting a job into its queue: an attempt, with a waiting claim, an empty log and a first event."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone

from jobs import send_task
from jobs.models import Attempt, Event, Job, Log
from portal.core.db import bulk
from quotas.broadcast_topics import broadcast_to_queue
from quotas.engine.snapshot import Option
from quotas.models import Claim

logger = logging.getLogger(__name__)

WAITING_FOR_IMAGE = "Waiting for its image to be built."


def queue_first(jobs: Sequence[tuple[Job, list[Option], str]], batches: defaultdict[int, str]) -> None:
    """Begin the first attempts. Each comes with its claim's `options` and `signature`.

    Jobs of one size share their list of options, and `batches` names each such list.
    """
    now = timezone.now()  # one for all, so that a replay makes one pass for them, as admission does
    # Without a signature, the next pass looks for options again, and says why there are none.
    claims = [waiting_claim(job, options, signature if options else "") for job, options, signature in jobs]
    for claim, (job, options, _) in zip(claims, jobs, strict=True):
        claim.queued_at = now
        if job.build_id:  # it gets its options when its image is built
            claim.options, claim.signature = [], Claim.AWAITS_IMAGE
        claim.batch = batches[id(options)] if options and not claim.gang else ""
        claim.state = Claim.State.BLOCKED if job.spec.after else Claim.State.WAITING
    bulk.insert(claims)
    pairs = zip(jobs, claims, strict=True)
    attempts = [Attempt(job=job, number=1, claim=claim) for (job, *_), claim in pairs]
    bulk.insert(attempts)
    bulk.insert([Log(attempt_id=each.pk) for each in attempts])
    bulk.insert(
        [new_event(each, "Queued", each.job.reason if each.job.spec.after else say_joined(each)) for each in attempts]
    )
    broadcast_to_queues([job for job, *_ in jobs])
    send_task.admission()


def waiting_claim(job: Job, options: list[Option], signature: str) -> Claim:
    return Claim(
        department_id=job.queue_id,
        user_id=job.owner_id,
        resources=job.spec.smallest.demand,
        subject=job.pk,
        options=options,
        signature=signature,
        gang=job.spec.gang.name if job.spec.gang else "",
        may_borrow=job.spec.may_borrow,
        priority=job.priority,
        waiting_since=job.created_at,
    )


def say_joined(attempt: Attempt) -> str:
    return f"Attempt {attempt.number} joined queue {attempt.job.queue}."


def new_event(attempt: Attempt, reason: str, message: str, is_warning: bool = False) -> Event:
    logger.info("%s: %s", reason, message, extra={"job": attempt.job_id})
    of_set = {"job_set_id": attempt.job.job_set_id, "job_state": attempt.job.state}
    return Event(attempt_id=attempt.pk, reason=reason, message=message, is_warning=is_warning, **of_set)


def broadcast_to_queues(jobs: Sequence[Job]) -> None:
    """Their own pages catch up with the next heartbeat."""
    for queue_id in {job.queue_id for job in jobs}:
        broadcast_to_queue(queue_id)
