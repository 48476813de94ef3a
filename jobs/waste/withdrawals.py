"""The runs that failed with a suggested size. That size is not suggested again."""

from collections.abc import Collection

from django.db.models import Q

from jobs.models import Attempt, Job


def failed_runs(jobs: Collection[Job]) -> dict[str, Job]:
    """The latest, by the id of each job that has one. It is in that job's queue, so the same people may see it."""
    if not jobs:
        return {}
    related = Q(name__in={job.name for job in jobs}) | Q(job_set__in={job.job_set_id for job in jobs} - {None})
    runs = Job.objects.filter(related, state__in=set(Job.State) - {Job.State.SUCCEEDED}, spec__shrunk_from__gt="")
    failures = Attempt.objects.filter(job__in=runs, outcome=Attempt.Outcome.FAILED).select_related("job")
    failed = [it.job for it in failures.defer("manifests", "job__filled").order_by("pk") if it.has_failed_when_shrunk]
    originals = Job.objects.defer("filled").in_bulk({run.spec.shrunk_from for run in failed})
    tried = [(originals[run.spec.shrunk_from], run) for run in failed if run.spec.shrunk_from in originals]
    return {job.pk: run for original, run in tried for job in jobs if _are_alike(job, original)}


def _are_alike(job: Job, other: Job) -> bool:
    """The samples of another run of the same work would miss the same burst."""
    is_same_command = (job.name, job.spec.entrypoint) == (other.name, other.spec.entrypoint)
    is_same_step = job.job_set_id is not None and (job.job_set_id, job.step) == (other.job_set_id, other.step)
    is_same_size = [each.asked for each in job.spec.groups] == [each.asked for each in other.spec.groups]
    return job.queue_id == other.queue_id and is_same_size and (is_same_command or is_same_step)
