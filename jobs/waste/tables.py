"""Waste and utilisation as tables for CSV."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from django.db.models import Q
from django.utils import timezone

from jobs.models import Job, RemovedJob
from jobs.models.removed_job import present_or_removed
from jobs.waste import remedies
from jobs.waste.figures import Spend, Utilisation
from jobs.waste.items import Items
from jobs.waste.report import WasteReport
from portal.core.models import User
from portal.text.money import from_millionths
from quotas.billing.report import CostReport
from quotas.charts import costs
from quotas.charts.base import Cell, Chart
from quotas.engine.resources import CPU, GPU, MEMORY

UNKNOWN = "unknown"
_OF_JOBS = ["Submitted", "Started", "Ended", "Outcome"]
_OF_USE = ["CPU used (%)", "Memory peak (%)", "GPU used (%)", "Time measured (%)"]


def job_costs(report: CostReport, user: User) -> Chart:
    """The cost report's jobs, with their dates, outcome and utilisation."""
    subjects, zone = [each.subject for each in report.jobs], ZoneInfo(report.time_zone)
    columns = ("name", "created_at", "started_at", "ended_at", "state", "counts_as", "demand")
    jobs = present_or_removed(Job.objects.only(*columns), subjects, user)
    of_claims, of_rows = Q(claim__lineage__in=report.lineages), Q(lineage__in=report.lineages)
    uses = Items(report.stretches, timezone.now(), of_claims, of_rows).utilisation(jobs)
    unknown: list[Cell] = [UNKNOWN] * len(_OF_JOBS + _OF_USE)
    more = {key: list(_job_cells(jobs[key], uses[key], zone)) if key in jobs else unknown for key in subjects}
    return costs.job_table(report, {key: job.name for key, job in jobs.items()}, _OF_JOBS + _OF_USE, more)


def _job_cells(job: Job | RemovedJob, use: Utilisation, zone: ZoneInfo) -> Iterator[Cell]:
    def written(moment: datetime | None) -> str | None:
        return moment.astimezone(zone).isoformat(timespec="seconds") if moment else None

    yield from map(written, (job.created_at, job.started_at, job.ended_at))
    yield job.outcome or job.state
    for name in (CPU, MEMORY, GPU):
        percent = use.percent(name)
        yield UNKNOWN if percent is None and job.demand.get(name) else percent
    yield use.measured_percent


def waste(report: WasteReport, key: str) -> list[Chart]:
    """The one with that key, if there is one."""
    rows: list[list[Cell]]
    if key in ("users", "queues"):
        columns, found = (["User"], report.users) if key == "users" else (["Queue"], report.queues)
        rows = [[name, *_money_cells(each)] for name, each in found.items()]
    elif key == "jobs":
        columns = ["Kind", "Id", "Name", "Queue", "User", "Jobs"]
        rows = [
            [each.kind, each.id, each.name, each.row.queue, each.row.user, each.row.jobs, *_money_cells(each.row.spend)]
            for each in remedies.named(report, report.works())
        ]
    else:
        return []
    money = ("Cost", "Waste", "Unused", "Failed attempts", "Idle workspaces", "Not measured")
    columns = ["From", "To", *columns, *(f"{name} ({report.currency})" for name in money), "Unpriced hours"]
    return [Chart(key, key, {}, columns, [[str(report.period.first), str(report.period.last), *row] for row in rows])]


def _money_cells(spend: Spend) -> list[Cell]:
    amounts = (spend.cost, spend.known_waste, spend.known_unused, spend.failed, spend.idle, spend.unknown)
    return [*(UNKNOWN if each is None else from_millionths(each) for each in amounts), spend.unpriced_s / 3600]
