"""Acting on what the latest samples say of jobs that hang."""

from django.utils import timezone

from jobs.backends.base import Observation
from jobs.diagnosis import stalls
from jobs.lifecycle import transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.lifecycle.pod_sync import record_changes
from jobs.models import Attempt, Consumption
from jobs.notices import outbox
from jobs.submit.new_attempts import new_event
from quotas.models import Cluster


def check(cluster: Cluster) -> None:
    running = Attempt.objects.on_cluster(cluster).filter(state=Attempt.State.RUNNING)
    records = Consumption.objects.filter(attempt__in=running)
    paces = records.values_list("pk", "pace", "sampled_at", "attempt__stall")
    suspects = [key for key, pace, sampled_at, stall in paces if stall or pace.quiet_s(sampled_at)]
    for record in records.filter(pk__in=suspects).select_related("attempt__job").defer("attempt__manifests"):
        with isolated(record.attempt.job_id):
            _check(record.attempt, record)


def _check(attempt: Attempt, record: Consumption) -> None:
    """Waiting is what a workspace, a kept pod, and a Ray job that lacks its workers are meant to do."""
    timeout_s, quiet_s = _timeout_of(attempt), 0 if record.is_stale else record.pace.quiet_s(record.sampled_at)
    is_overdue = bool(timeout_s and quiet_s >= timeout_s)
    found = stalls.finding(record.pace, record.sampled_at, timeout_s) if quiet_s else None
    is_explained = any(each["code"] != stalls.STALLED for each in attempt.job.findings)
    if attempt.job.spec.home or attempt.job.is_build or is_explained:
        found, is_overdue = None, False
    if found == attempt.stall and not is_overdue:
        return
    with transitions.locked(pk=attempt.pk) as current:
        if current.state != Attempt.State.RUNNING:
            return
        cause = stalls.timed_out(timeout_s) if timeout_s and is_overdue else None
        if (news := cause or found) and not current.stall:
            new_event(current, "Stalled", news.message, is_warning=True).save()
            outbox.job_stalled(current.job, news.message)
        Attempt.objects.filter(pk=current.pk).update(stall=found)
        if cause:
            transitions.stop(current, Attempt.Outcome.FAILED, cause)
    record_changes(attempt.pk, Observation([], timezone.now()))  # the job's reason may quote it


def _timeout_of(attempt: Attempt) -> int | None:
    """A job with ports may be a server that waits for requests, so the queue's limit is not meant for it."""
    spec = attempt.job.spec
    if spec.stall_timeout_s is not None or spec.ports:
        return spec.stall_timeout_s
    return attempt.admission.profile.stall_timeout_s
