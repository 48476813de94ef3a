"""A waste report's rows with their names, and with links to what can be done about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse

from jobs.models import Attempt, Job, JobQuerySet, RemovedJob, Workspace
from jobs.models.attempt import is_own_failure
from jobs.models.removed_job import present_or_removed
from jobs.waste import smaller_size
from jobs.waste.itemising import SET, WORKSPACE
from jobs.waste.report import WasteReport, WorkWaste
from jobs.waste.smaller_size import SmallerSize
from portal.core.models import User
from portal.text.durations import say_duration
from quotas.models import Department
from quotas.spec.departments import Role


class Remedy(NamedTuple):
    about: str  # size, failed or idle
    text: str
    path: str = ""


@dataclass(frozen=True)
class NamedWaste:
    row: WorkWaste
    kind: str  # job, set or workspace
    name: str  # blank when the viewer may not see its jobs
    path: str
    is_removed: bool
    remedies: Sequence[Remedy] = ()

    @property
    def id(self) -> str:
        return self.row.work.removeprefix(SET) if self.kind == "set" else self.row.subject


def named(report: WasteReport, rows: Sequence[WorkWaste]) -> list[NamedWaste]:
    jobs = Job.objects.select_related("job_set").only("name", "job_set__name")
    by_id, found = present_or_removed(jobs, [each.subject for each in rows], report.sight.viewer), []
    for row in rows:
        job = by_id.get(row.subject)
        kind = "workspace" if row.work.startswith(WORKSPACE) else "set" if row.work.startswith(SET) else "job"
        name = "" if job is None else _set_name(job) if kind == "set" else job.name
        path = _list_of(report, row) if row.jobs > 1 else job.get_absolute_url() if job else ""
        found.append(NamedWaste(row, kind, name, path, isinstance(job, RemovedJob)))
    return found


def _set_name(job: Job | RemovedJob) -> str:
    return job.set_name if isinstance(job, RemovedJob) else str(job.job_set)


def with_remedies(report: WasteReport, rows: Sequence[WorkWaste]) -> list[NamedWaste]:
    """It reads each row's attempts, so it is for a page's worth of rows."""
    viewer, found = report.sight.viewer, []
    examples = report.examples({each.work for each in rows if each.jobs > 1})
    subjects = {each: examples.get((each.work, each.queue, each.user), [each.subject]) for each in rows}
    jobs = _visible_jobs(viewer).filter(pk__in={key for keys in subjects.values() for key in keys})
    attempts = smaller_size.attempts_of(jobs)
    sizes = smaller_size.of_jobs(attempts)
    homes = {size.attempt.job.spec.home.claim for size in sizes.values() if size.attempt.job.spec.home}
    existing = Workspace.objects.filter(home__claim__in=homes, deleted_at=None).select_related("job", "owner")
    workspaces = {each.home.claim: each for each in existing.defer("job__filled")}
    for work in named(report, rows):
        why = "The job was removed because of its age" if work.is_removed else "You cannot see this job in Jobdeck"
        remedies = [Remedy("size", f"None can be named. {why}.")]
        if own := [sizes[key] for key in subjects[work.row] if key in sizes]:
            size, spend = smaller_size.most_telling(own), work.row.spend
            job = size.attempt.job
            remedies = [_size_remedy(work, size), *_failure_remedies(work, attempts[job.pk])]
            if spend.idle and job.spec.home:
                remedies += _idle_remedies(job, workspaces.get(job.spec.home.claim), viewer)
            amounts = {"size": spend.unused, "failed": spend.failed, "idle": spend.idle}
            remedies.sort(key=lambda each: -amounts[each.about])
        found.append(replace(work, remedies=remedies))
    return found


def _size_remedy(work: NamedWaste, size: SmallerSize) -> Remedy:
    path = f"{work.path}#size" if work.row.jobs > 1 else reverse("job-size", args=[size.attempt.job_id])
    if size.failed_run:
        return Remedy("size", size.why_none, size.failed_run.get_absolute_url())
    if not size.shapes:
        return Remedy("size", f"None can be named. {size.why_none}", path if size.uses else "")
    if work.row.jobs > 1:
        return Remedy("size", f"See the size that would have done{size.extent}", path)
    shape = next(iter(size.shapes.values()))
    pods = f"{', '.join(shape.in_words)} a pod" if len(size.attempt.spec.groups) == 1 else "Smaller pods"
    return Remedy("size", f"{pods} would have done{size.extent}", path)


def _failure_remedies(work: NamedWaste, attempts: Sequence[Attempt]) -> Iterator[Remedy]:
    if work.row.spend.failed and work.row.jobs > 1:
        yield Remedy("failed", "See which jobs failed, and why", work.path)
    elif work.row.spend.failed and (failed := [each for each in attempts if is_own_failure(each.outcome, each.cause)]):
        path = f"{failed[-1].job.get_absolute_url()}?attempt={failed[-1].number}"
        yield Remedy("failed", failed[-1].cause.message if failed[-1].cause else "See why it failed", path)


def _idle_remedies(job: Job, workspace: Workspace | None, viewer: User | None) -> Iterator[Remedy]:
    """Each link leads to a page on which this viewer can act."""
    department = job.queue.settings_from
    seconds = department.profile.workspaces.idle_s
    limit = (
        f"The idle limit of {department} is {say_duration(seconds)}" if seconds else f"{department} has no idle limit"
    )
    if workspace is None:
        yield Remedy("idle", "The workspace has been deleted.")
    elif workspace.owner == viewer:
        text = "Stop it when you leave it" if workspace.job.is_final else "It is still started. Stop it"
        yield Remedy("idle", f"{text}, or make it smaller", workspace.get_absolute_url())
    elif viewer and not workspace.job.is_final and _owns_queue_of(viewer, workspace.job):
        yield Remedy("idle", "It is still started. You can stop it on its job's page", workspace.job.get_absolute_url())
    else:
        yield Remedy("idle", f"Ask {workspace.owner} to stop it after use, or to make it smaller.")
    if viewer and viewer.is_operator and not department.archived_at:  # it is part of the pod profile
        yield Remedy("idle", limit, f"{reverse('department-edit', args=[department.name])}#id_workspaces")
    else:
        yield Remedy("idle", f"{limit}. An operator can change that.")


def _owns_queue_of(user: User, job: Job) -> bool:
    return Department.objects.with_role(user, Role.OWNER).filter(pk=job.queue_id).exists()


def _list_of(report: WasteReport, row: WorkWaste) -> str:
    narrowed = urlencode({"department": row.queue, "user": row.user, "of": row.work})
    return f"{reverse('waste')}?{report.period.query}&{narrowed}"


def _visible_jobs(viewer: User | None) -> JobQuerySet:
    return Job.objects.visible_to(viewer) if viewer else Job.objects.all()
