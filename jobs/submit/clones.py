"""What a clone must be given, beside its original's file, to be the same job."""

from typing import Any

from jobs import library
from jobs.models import Job
from jobs.spec import submission
from jobs.spec.model import JobSpec
from jobs.submit.prepare import ENLARGED, WIDENED
from portal.core.models import User
from portal.text.problems import InputError


def choices_of(job: Job, user: User) -> dict[str, Any]:
    """What the file says itself is left out, so that an edit of the file takes effect."""
    own = _as_in_file(job, user)
    chosen = {
        "queue": job.queue.name,
        "cluster": job.spec.cluster,
        "job_set": job.spec.job_set,
        "priority": job.shown_priority,
    }
    if job.step or (own and all(spec.name != job.name for spec in own)):  # its set is a pipeline's or a sweep's
        del chosen["job_set"]
    return {key: value for key, value in chosen.items() if all(getattr(spec, key) != value for spec in own)}


def _as_in_file(job: Job, user: User) -> list[JobSpec]:
    inputs = submission.Inputs(job.given_name, job.values, job.workers)
    try:
        return [each.spec for each in submission.read(job.text, inputs, library.read_context(user, job.spec.cluster))]
    except InputError:  # the form will say why
        return []


def changes_left_behind(job: Job) -> list[str]:
    """A larger or a wider run differs from its file, and a clone starts from the file."""
    marks = (WIDENED, ENLARGED.rpartition("{}")[2])
    return [warning for warning in job.warnings if warning.endswith(marks)]
