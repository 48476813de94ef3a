"""A waste report's rows with their names, and with links to what can be done about them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse

from jobs.models import Attempt, Job, JobQuerySet
from jobs.waste import smaller_size
from jobs.waste.itemising import SET, WORKSPACE, is_own_failure
from jobs.waste.report import WasteReport, WorkWaste
from portal.core.models import User
from portal.text.durations import say_duration
from quotas.models import Department

IDLE_MANUAL = "developers/workspaces.md#it-stops-when-it-is-idle"


class Remedy(NamedTuple):
    about: str  # unused, failed or idle
    text: str
    path: str


@dataclass(frozen=True)
class NamedWaste:
    row: WorkWaste
    kind: str  # job, set or workspace
    name: str  # blank when the viewer may not see its jobs, or these are gone
    path: str
    remedies: Sequence[Remedy] = ()

    @property
    def id(self) -> str:
        return self.row.work.removeprefix(SET) if self.kind == "set" else self.row.subject


def named(report: WasteReport, rows: Sequence[WorkWaste]) -> list[NamedWaste]:
    jobs = _visible_jobs(report.sight.viewer).select_related("job_set").only("name", "job_set__name")
    by_id, found = jobs.in_bulk([each.subject for each in rows]), []
    for row in rows:
        job = by_id.get(row.subject)
        kind = "workspace" if row.work.startswith(WORKSPACE) else "set" if row.work.startswith(SET) else "job"
        name = "" if job is None else str(job.job_set) if kind == "set" else job.name
        path = _list_of(report, row) if row.jobs > 1 else job.get_absolute_url() if job else ""
        found.append(NamedWaste(row, kind, name, path))
    return found


def with_remedies(report: WasteReport, rows: Sequence[WorkWaste]) -> list[NamedWaste]:
    """It reads each row's attempts, so it is for a page's worth of rows."""
    viewer, attempts = report.sight.viewer, defaultdict[str, list[Attempt]](list)
    theirs = Attempt.objects.filter(job__in=_visible_jobs(viewer).filter(pk__in=[each.subject for each in rows]))
    for each in theirs.select_related("job__queue__parent", "consumption").defer("manifests", "job__filled"):
        attempts[each.job_id].append(each)
    return [
        NamedWaste(each.row, each.kind, each.name, each.path, _remedies(each, attempts[each.row.subject], viewer))
        for each in named(report, rows)
    ]


def _remedies(work: NamedWaste, attempts: Sequence[Attempt], viewer: User | None) -> list[Remedy]:
    spend, found = work.row.spend, []
    if not attempts:
        return []
    if spend.unused and work.row.jobs > 1:
        found.append(Remedy("unused", "See the size that would have done", f"{work.path}#size"))
    elif spend.unused:
        found.append(_size_remedy(attempts))
    if spend.failed and work.row.jobs > 1:
        found.append(Remedy("failed", "See which jobs failed, and why", work.path))
    elif spend.failed and (failed := [each for each in attempts if is_own_failure(each.outcome, each.cause)]):
        path = f"{failed[-1].job.get_absolute_url()}?attempt={failed[-1].number}"
        found.append(Remedy("failed", failed[-1].cause.message if failed[-1].cause else "See why it failed", path))
    if spend.idle:
        found.append(_idle_remedy(attempts[0].job.queue.settings_from, viewer))
    return sorted(found, key=lambda each: -getattr(spend, each.about))


def measured_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """The one that says most about the size that its job needs."""
    return max(attempts, key=lambda each: (*fitness(each), each.number))


def fitness(attempt: Attempt) -> tuple[bool, bool, bool]:
    """For judging a size by."""
    is_usable = not smaller_size.why_none(attempt)
    return attempt.outcome == Attempt.Outcome.SUCCEEDED and is_usable, is_usable, bool(attempt.uses)


def _size_remedy(attempts: Sequence[Attempt]) -> Remedy:
    attempt = measured_attempt(attempts)
    shapes = list(smaller_size.shapes_of(attempt, attempts).values())
    text = "See what it used"
    if shapes:
        size = f"{', '.join(shapes[0].in_words)} a pod" if len(attempt.spec.groups) == 1 else "Smaller pods"
        text = f"{size} would have done" + " so far" * (attempt.outcome != Attempt.Outcome.SUCCEEDED)
    return Remedy("unused", text, reverse("job-size", args=[attempt.job_id]))


def _idle_remedy(department: Department, viewer: User | None) -> Remedy:
    seconds = department.profile.workspaces.idle_s
    limit = (
        f"The idle limit of {department} is {say_duration(seconds)}" if seconds else f"{department} has no idle limit"
    )
    if viewer and viewer.is_operator and not department.archived_at:  # it is part of the pod profile
        return Remedy("idle", limit, f"{reverse('department-edit', args=[department.name])}#id_workspaces")
    return Remedy("idle", limit, f"{reverse('manual')}{IDLE_MANUAL}")


def _list_of(report: WasteReport, row: WorkWaste) -> str:
    narrowed = urlencode({"department": row.queue, "user": row.user, "of": row.work})
    return f"{reverse('waste')}?{report.period.query}&{narrowed}"


def _visible_jobs(viewer: User | None) -> JobQuerySet:
    return Job.objects.visible_to(viewer) if viewer else Job.objects.all()
