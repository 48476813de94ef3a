"""What a clone must be given, beside its original's file, to be the same job."""

from typing import Any

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_some
from jobs import library
from jobs.models import Job
from jobs.spec import submission
from jobs.spec.model import JobSpec
from jobs.submit.prepare import ENLARGED, SHRUNK, WIDENED
from portal.core.models import User


def inputs_of(job: Job) -> submission.Inputs:
    """With the job's own values, so that one job of a sweep gives one job. A step gives its whole pipeline."""
    given = job.source.inputs or submission.Inputs()
    if job.step:
        return submission.Inputs(job.given_name, given.values, job.workers, given.sweep, after=given.after)
    return submission.Inputs(job.given_name, job.values, job.workers, after=given.after, resume=given.resume)


def uploads_of(job: Job, user: User) -> tuple[str, str]:
    """Its request's `upload` and `build_upload`. The code of its template outlasts the job's own part of that."""
    if job.spec.code.is_from_template and (code := library.as_used(job.template, job.template_version, "", user).code):
        return code.upload, code.build_upload
    if job.source.upload_id or job.source.build_upload_id:
        return job.source.upload_id or "", job.source.build_upload_id or ""
    context = job.spec.build.upload if job.spec.build else ""
    return job.upload_id or context, context if job.spec.code.upload else ""


def choices_of(job: Job, user: User) -> dict[str, Any]:
    """What the file says itself is left out, so that an edit of the file takes effect."""
    own = _as_in_file(job, user)
    chosen: dict[str, Any] = {
        "queue": job.queue.name,
        "cluster": job.spec.cluster,
        "job_set": job.spec.job_set,
        "priority": job.shown_priority,
    }
    if job.step:  # each run of a pipeline has a set of its own, and its steps may differ in the rest
        given = job.source.inputs or submission.Inputs()
        chosen |= {"cluster": given.cluster, "job_set": given.job_set, "priority": given.priority}
        chosen = {key: value for key, value in chosen.items() if value not in ("", None)}
    elif own and all(spec.name != job.name for spec in own):  # a sweep named it, and its set is the sweep's
        del chosen["job_set"]
    return {key: value for key, value in chosen.items() if all(getattr(spec, key) != value for spec in own)}


def _as_in_file(job: Job, user: User) -> list[JobSpec]:
    try:
        read = submission.File(job.text).read(inputs_of(job), library.read_context(user, job.spec.cluster), most=1)
        return [each.spec for each in read]
    except InputError:  # the form will say why
        return []


def changes_left_behind(job: Job) -> list[str]:
    """A run of another size, or one with an env file, differs from its file. A clone starts from the file."""
    marks = (WIDENED, SHRUNK, ENLARGED.rpartition("{}")[2])
    changes = [warning for warning in job.warnings if warning.endswith(marks)]
    if given := job.spec.env_file_variables:
        how = "Store them as secrets, and name them in the file."
        changes.append(f"That job got {say_some(given, 10)} from an env file, whose values are never copied. {how}")
    return changes
