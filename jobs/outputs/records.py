"""Which pods have outputs, and what has become of them."""

from dataclasses import replace

from django.db import transaction
from django.db.models import QuerySet

from jobs import send_task
from jobs.backends.outputs import POD_IS_GONE
from jobs.broadcast_topics import job_topic
from jobs.diagnosis import failure_causes
from jobs.diagnosis import outputs as findings
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import Outputs, Phase, PodStatus
from jobs.kinds.pod_reasons import NODE_LOST
from jobs.models import Attempt, Output, Pod
from portal.core.broadcasts import broadcast
from portal.core.files import store

State = Output.State
NODE_WAS_LOST = "Its node stopped answering."


def waiting() -> QuerySet[Output]:
    return Output.objects.filter(state=State.WAITING)


def follow(attempt: Attempt, pod: Pod, status: PodStatus) -> None:
    """Act on a pod's new status, under its job's lock."""
    if status.outputs == Outputs.NONE:
        waiting().filter(pod=pod, is_certain=False).delete()
        return
    has_vanished = status.has_ended and status.started_at and status.exit_code is None
    if not (status.outputs or (has_vanished and attempt.job.spec.keeps_outputs and status.phase != Phase.SUCCEEDED)):
        return
    output, is_new = Output.objects.get_or_create(attempt=attempt, pod=pod)
    if status.outputs == Outputs.PRESENT:
        waiting().filter(pk=output.pk).update(is_certain=True)
    if attempt.state == Attempt.State.ENDED or not (status.outputs or attempt.is_local):
        lose(output, NODE_WAS_LOST if status.reason == NODE_LOST else POD_IS_GONE)
    elif is_new or status.has_ended:
        send_task.collect_output(output.pk)


def lose(output: Output, why: str) -> None:
    """The files that have been checked stay."""
    if waiting().filter(pk=output.pk).update(state=State.LOST, message=why):
        announce(output)


@transaction.atomic
def expire(output: Output) -> None:
    store.discard(output.stored_name)
    output.files.all().delete()
    if output.is_certain:
        Output.objects.filter(pk=output.pk).update(state=State.EXPIRED, file_count=0, skipped="")
    else:
        output.delete()


def announce(output: Output) -> None:
    broadcast(job_topic(output.attempt.job_id))
    send_task.step(output.attempt_id)  # it may be waiting to end


def close(attempt: Attempt) -> list[Output]:
    """As an attempt ends. Returns the outputs of which something is known to be missing."""
    troubled = list(attempt.outputs.exclude(state=State.SAVED).select_related("pod").order_by("pk"))
    for output in (each for each in troubled if each.state == State.WAITING):
        lose(output, POD_IS_GONE)
        output.refresh_from_db(fields=["state", "message"])
    return [each for each in troubled if each.is_certain and each.state != State.SAVED]


def say_missing(output: Output) -> str:
    label = output.pod.label
    if output.state == State.TOO_LARGE:
        return f"The outputs of pod {label} were not all kept. {output.left_out}"
    if output.is_certain:
        return f"The outputs of pod {label} were lost. {output.message}"
    return f"If pod {label} had any outputs, they were lost. {output.message}"


def finding(missing: list[Output]) -> Finding:
    first = min(missing, key=lambda each: each.state != State.TOO_LARGE)
    others = f" Outputs are missing from {len(missing):,} pods in all." * (len(missing) > 1)
    return (findings.too_large if first.state == State.TOO_LARGE else findings.lost)(say_missing(first) + others)


def cause_of_failure(missing: list[Output]) -> Finding:
    """Of an attempt whose command succeeded. Losing the pod a moment sooner would not have cost a retry either."""
    found = finding(missing)
    were_taken = all(each.message in (NODE_WAS_LOST, POD_IS_GONE) for each in missing)
    code = failure_causes.NODE_LOST if were_taken else found.code
    return replace(found, code=code, message=f"Its command succeeded. {found.message}")
