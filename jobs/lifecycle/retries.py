"""Whether a job gets another attempt when one ends."""

from collections.abc import Sequence

from jobs.diagnosis import failure_causes
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt

FREE_LOSSES = (
    5  # of a node, a GPU or a pod without warning, before they cost a retry: the job may be what kills its node
)


def runs_again(attempt: Attempt, failures: Sequence[Finding]) -> bool:
    """`failures` has the cause of each of the job's attempts that failed, this one included."""
    cause = attempt.cause
    losses = [] if attempt.is_local else [each for each in failures if failure_causes.is_platforms_fault(each)]
    if attempt.outcome in (Attempt.Outcome.EVICTED, Attempt.Outcome.MOVED):
        return True
    if cause in losses and len(losses) <= FREE_LOSSES:
        return True
    counted = len(failures) - min(len(losses), FREE_LOSSES)
    return cause is not None and not cause.permanent and counted <= attempt.job.spec.max_retries
