"""Keeping `ray job submit` from exiting with 0 when its job has not succeeded.

When its tail closes, that command reads the job's status once, and exits with 0 unless it is FAILED. It takes a web
process's shutdown for the tail's end, and an older Ray takes even a broken connection for it. Another web process may
then answer that the job is running. So the command's tail holds a lease, and the answer depends on that:

- While the lease is being renewed, the command is still tailing. Someone else is asking, and hears the plain status.
- If it has lapsed, the command itself is asking, and `has_lost_its_tail` tells the view.

Nothing in a request names its program. But every command begins by asking for the version, and `submit` asks again
between submitting and tailing, which `JobSubmissionClient` does not. `note_version_request` goes by that.
"""

import asyncio
import contextlib
import time
from datetime import datetime, timedelta
from typing import NoReturn

from channels.db import database_sync_to_async
from django.db import OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from jobs.models import Job, RaySubmission
from portal.core.models import User
from portal.core.sockets.fanout import Fanout

Waiter = RaySubmission.Waiter

RENEW_SECONDS = 1
LEASE = timedelta(seconds=5)
LAST_PART = timedelta(seconds=2)  # of a lease whose tail has closed: the time for its command to ask
NOTICE_SECONDS = 0.25  # a client may learn of a broken connection before its web process does
# `ray job stop` asks each second. It must have heard STOPPED before the tail closes.
LINGER_SECONDS = 4

_held = set[str]()  # the jobs whose leases this process renews


def _at_stake() -> QuerySet[RaySubmission]:
    """For a job that has succeeded or failed, the plain status gives the right exit status."""
    tailing = RaySubmission.objects.filter(waiter=Waiter.TAILING)
    return tailing.exclude(job__state__in=[Job.State.SUCCEEDED, Job.State.FAILED])


def note_version_request(user: User) -> None:
    """A new command must not be taken for one that has gone, so it waits until each lease is renewed or lapses."""
    with contextlib.suppress(OperationalError):  # reading goes on while the disk is full
        RaySubmission.objects.filter(owner=user, waiter=Waiter.UNKNOWN).update(waiter=Waiter.EXPECTED)
        _end_lapsed(_at_stake().filter(owner=user))


def has_lost_its_tail(submission: RaySubmission) -> bool:
    """It waits for the lease to be renewed or to lapse. All who have waited for a lapse are told of it."""
    own = _at_stake().filter(pk=submission.pk)
    return submission.waiter == Waiter.TAILING and own.exists() and _end_lapsed(own, NOTICE_SECONDS)


def _end_lapsed(submissions: QuerySet[RaySubmission], delay_s: float = 0) -> bool:
    """Whether any lease lapsed."""
    watched = RaySubmission.objects.filter(pk__in=list(submissions.values_list("pk", flat=True)))
    time.sleep(delay_s)
    first = _leases(watched)
    while unrenewed := {key: until for key, until in _leases(watched).items() if until <= first[key]}:
        if max(unrenewed.values()) < timezone.now():
            watched.filter(pk__in=unrenewed, tailed_until__lt=timezone.now()).update(waiter=Waiter.NONE)
            return True
        time.sleep(0.1)
    return False


def _leases(submissions: QuerySet[RaySubmission]) -> dict[str, datetime]:
    return {key: until for key, until in submissions.values_list("pk", "tailed_until") if until}


def claim(submission: RaySubmission) -> bool:
    """Whether a tail that is about to open is that of `ray job submit`. Only the job's first can be."""
    own = RaySubmission.objects.filter(pk=submission.pk)
    if submission.waiter == Waiter.UNKNOWN:
        own.filter(waiter=Waiter.UNKNOWN).update(waiter=Waiter.NONE)
    expected = own.filter(waiter=Waiter.EXPECTED)
    return bool(expected.update(waiter=Waiter.TAILING, tailed_until=timezone.now() + LEASE))


async def hold(job_id: str) -> NoReturn:
    """Until it is cancelled. All of a process's tails wake at the same tick, and share one UPDATE."""
    _held.add(job_id)
    try:
        while True:
            await asyncio.sleep(RENEW_SECONDS - time.monotonic() % RENEW_SECONDS)
            with contextlib.suppress(OperationalError):
                await Fanout.current().ask((_renew,))
    finally:
        _held.discard(job_id)


def _renew() -> dict[str, int]:
    """That also takes up a lease again which lapsed while the process was stalled."""
    held = RaySubmission.objects.filter(pk__in=list(_held))
    return {"renewed": held.update(waiter=Waiter.TAILING, tailed_until=timezone.now() + LEASE)}


async def shorten(job_id: str) -> None:
    """Once its tail has closed. This only spares others a wait, so a process that dies need not."""
    until = timezone.now() + LAST_PART
    longer = RaySubmission.objects.filter(pk=job_id, tailed_until__gt=until)
    with contextlib.suppress(OperationalError):
        await database_sync_to_async(longer.update)(tailed_until=until)  # on the thread that renews, so after it
