"""Collecting the outputs of a pod that has ended. Meanwhile it waits, and its attempt does not end."""

import logging
import time
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count, say_memory
from jobs import send_task
from jobs.backends.base import Refused, Unavailable
from jobs.backends.outputs import StillRunning
from jobs.broadcast_topics import job_topic
from jobs.clusters.connections import connect
from jobs.diagnosis.finding import sentence
from jobs.kinds.base import ENDED
from jobs.models import Attempt, Output
from jobs.outputs import copying, records
from portal.core.broadcasts import broadcast
from portal.core.files.storages import Damaged, StoreError

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
TURN_SECONDS = 30  # then the others that wait for a thread go first
MOST_RESTARTS = 2
LONGEST = timedelta(hours=4)  # or a pod that sends a byte now and then would keep its node for ever
UNCERTAIN_PATIENCE = timedelta(minutes=2)  # for a pod that may well have nothing


class _LeaseLost(Exception):
    pass


def holding_up(attempt: Attempt) -> QuerySet[Output]:
    """A pod that still works holds nothing up here: its attempt has its own patience for that."""
    waiting = records.waiting().filter(attempt=attempt)
    return waiting if attempt.has_idle_pods else waiting.filter(pod__phase__in=ENDED)


def collect(output_id: int) -> None:
    found = records.waiting().select_related("pod", "attempt__job", "attempt__cluster").filter(pk=output_id)
    if not (lease := Output(pk=output_id)).take_lease(LEASE):
        return
    try:
        wants_more = (output := found.first()) is not None and _take_turn(output, lease)
    except _LeaseLost:
        return
    finally:
        lease.drop_lease()
    if wants_more:
        send_task.collect_output(output_id)


def _take_turn(output: Output, lease: Output) -> bool:
    """Whether it needs another at once. After a failure, the poll gives it one."""
    began_at = renewed_at = time.monotonic()

    def may_go_on() -> bool:
        nonlocal renewed_at
        if time.monotonic() - renewed_at > LEASE.total_seconds() / 6:
            if timezone.now() - output.created_at > max(LONGEST, 2 * timedelta(seconds=settings.OUTPUT_WAIT_SECONDS)):
                raise Refused("Saving them took too long.")
            if not lease.renew_lease(LEASE) or not records.waiting().filter(pk=output.pk).exists():
                raise _LeaseLost
            broadcast(job_topic(output.attempt.job_id))  # its page counts the files that are saved
            renewed_at = time.monotonic()
        return time.monotonic() - began_at < TURN_SECONDS

    try:
        backend, launch_spec = connect(output.attempt)
        with backend.open_outputs(
            launch_spec, output.pod.name, may_go_on, is_idle=output.attempt.has_idle_pods
        ) as folder:
            if folder and not copying.copy(output, folder, may_go_on):
                return _record(output, failing_since=None, message="")
            if folder:
                folder.release()
        _finish(output, "The pod no longer had them.")
    except StillRunning:
        pass
    except (copying.Changed, Damaged):
        if output.restarts < MOST_RESTARTS:
            copying.start_over(output)
            return True
        records.lose(output, "They kept changing, or arriving damaged.")
    except Refused as error:
        _finish(output, sentence(str(error)), is_empty=False)
    except (Unavailable, StoreError) as error:
        _wait_or_give_up(output, sentence(str(error)))
    return False


def _finish(output: Output, why_not: str, *, is_empty: bool = True) -> None:
    """Nothing more will come. The files may all be here already, if the portal stopped just after it let the pod go."""
    is_unread = output.size is None and (output.is_certain or not is_empty)
    if is_unread or output.files.filter(sha256="").exists():
        records.lose(output, why_not)
    else:
        _record(output, state=Output.State.TOO_LARGE if output.left_out else Output.State.SAVED, message="")
        if output.file_count:
            saved = f"{say_count(output.file_count, 'file')} of {say_memory(output.size or 0)}"
            _note(output, "SavedOutputs", f"Saved its outputs: {saved}.")
        records.announce(output)


def _wait_or_give_up(output: Output, trouble: str) -> None:
    logger.info("The outputs of %s wait: %s", output.pod.name, trouble)
    since = output.failing_since or timezone.now()
    patience = timedelta(seconds=settings.OUTPUT_WAIT_SECONDS) if output.is_certain else UNCERTAIN_PATIENCE
    attempt = output.attempt
    is_given_up = attempt.job.cancelled_by_id and attempt.outcome not in ("", Attempt.Outcome.CANCELLED)
    if output.is_certain:
        _note(output, "FailedOutputs", f"Its outputs could not be saved: {trouble}", is_warning=True)
    if is_given_up or timezone.now() - since > patience:
        records.lose(output, trouble)
    else:
        _record(output, failing_since=since, message=trouble)


def _note(output: Output, reason: str, message: str, *, is_warning: bool = False) -> None:
    event = {"subject": output.pod.name, "reason": reason, "message": message, "is_warning": is_warning}
    output.attempt.events.update_or_create(uid=f"{reason}-{output.pk}", defaults=event | {"at": timezone.now()})


def _record(output: Output, **changes: object) -> bool:
    """False once it waits no longer."""
    broadcast(job_topic(output.attempt.job_id))
    return bool(records.waiting().filter(pk=output.pk).update(**changes))
