"""A cost report as a chart and as tables for CSV."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta

from jobdeck.text.amounts import say_money
from portal.text.money import MILLIONTHS, from_millionths
from quotas.billing.period import Period
from quotas.billing.report import CostReport
from quotas.charts import base
from quotas.charts.base import Cell, Chart
from quotas.engine import resources
from quotas.models.statement import Split, Total

OTHERS = "Others"
MOST_DAYS_BY_DAY, MOST_DAYS_BY_WEEK = 92, 731
_DAY_MS = 86_400_000


def _bar_of(day: date, unit: str) -> Period:
    return Period(day, day) if unit == "day" else Period.preset(f"this-{unit}", day)


def _by_bar(amounts: Mapping[date, int], unit: str) -> Counter[Period]:
    found = Counter[Period]()
    for day, amount in amounts.items():
        found[_bar_of(day, unit)] += amount
    return found


def _middle(bar: Period) -> datetime:
    return datetime.combine(bar.first, time()) + (bar.last - bar.first) / 2


def by_day(report: CostReport) -> Chart:
    """A long range has a bar for each week or month. Its rows are still days."""
    length = report.period.length
    unit = "day" if length <= MOST_DAYS_BY_DAY else "week" if length <= MOST_DAYS_BY_WEEK else "month"
    currency, series = report.currency, dict(list(report.days.items())[: len(base.SERIES)])
    colours = base.colours_of(series)
    if rest := list(report.days.values())[len(series) :]:
        series[OTHERS] = sum(rest, Counter[date]())
    bars = {name: _by_bar(amounts, unit) for name, amounts in series.items()}
    traces = [
        base.trace(
            "bar",
            name=name,
            x=[(bar.first if unit == "day" else _middle(bar)).isoformat() for bar in amounts],
            y=[amount / MILLIONTHS for amount in amounts.values()],
            width=0.8 * _DAY_MS * {"day": 1, "week": 7, "month": 30}[unit],
            customdata=[[say_money(from_millionths(amount)), str(bar)] for bar, amount in amounts.items()],
            marker={"color": colours.get(name, base.GREY)},
            hovertemplate=f"%{{customdata[0]}} {currency}" + ", %{customdata[1]}" * (unit == "week"),
        )
        for name, amounts in bars.items()
    ]
    ends = (_bar_of(report.period.first, unit).first, _bar_of(report.period.last, unit).last)
    first, last = (datetime.combine(day, time()) for day in ends)
    span = [first - timedelta(hours=12), last + timedelta(hours=12)]
    whole_days = {"dtick": _DAY_MS} if (last - first).days < 10 else {}
    highest = max(sum(bars.values(), Counter[Period]()).values(), default=0) / MILLIONTHS
    figure = base.figure(
        traces,
        barmode="stack",
        showlegend=True,
        hovermode="x unified",
        xaxis={
            "type": "date",
            "range": [each.isoformat() for each in span],
            "tickformat": "%-d %b" if unit == "day" else "%b %Y",
            **({"dtick": "M1"} if unit == "week" and length < 250 else {}),
            "automargin": True,
            **whole_days,
        },
        yaxis=base.amount_axis(currency, highest) | {"exponentformat": "none"},
    )
    days = sorted((day, name, amount) for name, amounts in report.days.items() for day, amount in amounts.items())
    rows: list[list[Cell]] = [[str(day), name, from_millionths(amount)] for day, name, amount in days if amount]
    columns = ["Day", "Department", f"Cost ({currency})"]
    return Chart("days", f"Cost by {unit}", figure, columns, rows, when_empty="Nothing priced ran on these days.")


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
