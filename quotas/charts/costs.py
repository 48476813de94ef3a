"""A cost report as a chart and as tables for CSV."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta

from portal.text.money import MILLIONTHS, from_millionths
from quotas.billing.report import CostReport
from quotas.charts import base
from quotas.charts.base import Cell, Chart
from quotas.engine import resources
from quotas.models.statement import Split, Total

OTHERS = "Others"


def by_day(report: CostReport) -> Chart:
    currency, series = report.currency, dict(list(report.days.items())[: len(base.SERIES)])
    colours = base.colours_of(series)
    if rest := list(report.days.values())[len(series) :]:
        series[OTHERS] = sum(rest, Counter[date]())
    traces = [
        base.trace(
            "bar",
            name=name,
            x=[day.isoformat() for day in amounts],
            y=[amount / MILLIONTHS for amount in amounts.values()],
            width=0.8 * 86_400_000,
            marker={"color": colours.get(name, base.GREY)},
            hovertemplate=f"%{{y:,.4~r}} {currency}",
        )
        for name, amounts in series.items()
    ]
    first, last = (datetime.combine(day, time()) for day in (report.period.first, report.period.last))
    span = [first - timedelta(hours=12), last + timedelta(hours=12)]
    whole_days = {"dtick": 86_400_000} if (last - first).days < 10 else {}
    highest = max(sum(series.values(), Counter[date]()).values(), default=0) / MILLIONTHS
    figure = base.figure(
        traces,
        barmode="stack",
        showlegend=True,
        hovermode="x unified",
        xaxis={
            "type": "date",
            "range": [each.isoformat() for each in span],
            "tickformat": "%-d %b",
            "automargin": True,
            **whole_days,
        },
        yaxis=base.amount_axis(currency, highest) | {"exponentformat": "none"},
    )
    days = sorted((day, name, amount) for name, amounts in report.days.items() for day, amount in amounts.items())
    rows: list[list[Cell]] = [[str(day), name, from_millionths(amount)] for day, name, amount in days if amount]
    columns = ["Day", "Department", f"Cost ({currency})"]
    return Chart("days", "Cost by day", figure, columns, rows, when_empty="Nothing priced ran on these days.")


def resources_in(report: CostReport) -> list[str]:
    used = {name: 0 for each in report.departments for name in each.hours}
    return [name for name in resources.names_in(used) if name in used]


def table(report: CostReport, key: str) -> list[Chart]:
    """The one with that key, if there is one."""
    currency = report.currency
    totals = _total_columns(currency)
    rows: list[list[Cell]]
    if key == "departments":
        names = resources_in(report)
        columns = ["Department", "Path", "Cost centre", "Jobs", *totals, *_hour_columns(names)]
        rows = [
            [
                *(each.path[-1], "/".join(each.path), each.cost_centre, each.total.jobs),
                *(*_cells(each.total), *_hour_cells(each.hours, names)),
            ]
            for each in report.queues
        ]
    elif key == "subtotals":
        names, budget = resources_in(report), [f"Budget ({currency})", f"Spent of the budget ({currency})"]
        columns = ["Department", "Path", "Level", "Cost centre", "Jobs", *totals, *budget, *_hour_columns(names)]
        rows = [
            [
                *(each.name, "/".join(each.path), len(each.path), each.cost_centre, each.total.jobs),
                *_cells(each.total),
                *(None if amount is None else from_millionths(amount) for amount in (each.budget, each.spent)),
                *_hour_cells(each.hours, names),
            ]
            for each in report.departments
        ]
    elif key in ("users", "cost-centres"):
        title, found = ("User", report.users) if key == "users" else ("Cost centre", report.cost_centres)
        columns, rows = [title, "Jobs", *totals], [[name, each.jobs, *_cells(each)] for name, each in found.items()]
    else:
        return []
    return [_with_period(report, key, columns, rows)]


def job_table(
    report: CostReport, names: Mapping[str, str], more_columns: Sequence[str], more: Mapping[str, Sequence[Cell]]
) -> Chart:
    """`names` and `more` are by a job's id, from a caller that knows jobs."""
    columns = ["Id", "Job", "Queue", "Cost centre", "User", "Hours", *_total_columns(report.currency), *more_columns]
    rows: list[list[Cell]] = [
        [
            *(each.subject, names.get(each.subject), each.queue, each.cost_centre, each.user),
            *(each.seconds / 3600, *_cells(each.total), *more[each.subject]),
        ]
        for each in report.jobs
    ]
    return _with_period(report, "jobs", columns, rows)


def _with_period(report: CostReport, key: str, columns: list[str], rows: list[list[Cell]]) -> Chart:
    first = "Month" if report.period.is_month else "Dates"
    return Chart(key, key, {}, [first, *columns], [[report.period.name, *row] for row in rows])


def _total_columns(currency: str) -> list[str]:
    return [f"Cost ({currency})", f"Lost to eviction ({currency})", "Unpriced hours"]


def _cells(total: Total) -> list[Cell]:
    return [from_millionths(total.cost), from_millionths(total.lost), total.unpriced_s / 3600]


def _hour_columns(names: list[str]) -> list[str]:
    return [f"{base.unit_of(name).hours} {part}" for name in names for part in Split._fields]


def _hour_cells(hours: Mapping[str, Split], names: list[str]) -> list[Cell]:
    return [base.unit_of(name).of(part) for name in names for part in hours.get(name, Split())]
