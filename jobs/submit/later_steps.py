"""Which jobs of a set are made again when some are retried."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache

from jobs import job_sets
from jobs.models import Dependent, Job, JobSet, Prerequisite


def to_retry(job_set: JobSet, first: Collection[str]) -> list[str]:
    """The ids of `first`, and of the ended jobs that follow those, each after what it waits for.

    Left out are jobs that someone cancelled, unless they are in `first`, and jobs that could again never start.
    """
    waits = Dependent.objects.filter(job__in=job_sets.current_jobs(job_set).filter(state__in=Job.FINAL))
    dependencies, members = defaultdict(list), defaultdict(list)
    for job_id, *dependency in waits.values_list("job", "dependency", "dependency__condition"):
        dependencies[job_id].append(dependency)
    prerequisites = Prerequisite.objects.filter(dependency__in=waits.values("dependency"))
    for key, job_id in prerequisites.values_list("dependency", "job"):
        members[key].append(job_id)
    # A job comes after what its first run waited for, and a retry takes that run's place.
    in_set = list(job_set.jobs.order_by("created_at").values_list("pk", flat=True))
    latest = job_sets.latest_retries({*in_set, *(key for each in members.values() for key in each)})
    jobs = Job.objects.only("state", "counts_as").in_bulk(list(set(latest.values())))
    chosen: dict[str, None] = {}

    @cache
    def changes(dependency: int) -> bool:
        return any(latest[key] in chosen for key in members[dependency])

    @cache
    def cannot_succeed(dependency: int) -> bool:
        left = (jobs[latest[key]] for key in members[dependency] if latest[key] not in chosen)
        return any(job.outcome in (Job.Outcome.FAILED, Job.Outcome.CANCELLED) for job in left)

    for job in (jobs[key] for key in dict.fromkeys(map(latest.__getitem__, in_set))):
        own, was_cancelled = dependencies[job.pk], job.state == Job.State.CANCELLED and not job.counts_as
        is_wanted = job.pk in first or (not was_cancelled and any(changes(key) for key, _ in own))
        if is_wanted and not any(cannot_succeed(key) for key, condition in own if condition == "succeeded"):
            chosen[job.pk] = None
    return list(chosen)
