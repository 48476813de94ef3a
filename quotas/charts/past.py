"""Charts of a span of time."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from jobdeck.text.amounts import say_count
from portal.text.durations import say_duration
from quotas.accounting.history import History
from quotas.charts import base
from quotas.charts.base import BLUE, GREY, ORANGE, TEAL, Cell, Chart, Link
from quotas.engine import series
from quotas.engine.resources import CPU, MEMORY

TOP = 8
_NOTHING_RAN = "Nothing ran in this time."

Namer = Callable[[Collection[str]], Mapping[str, Link]]  # what it knows of these subjects of claims


def usage_over_time(history: History) -> Chart:
    """A single department is drawn against its limits; of many, the busiest are drawn."""
    unit, resource, is_single = base.unit_of(history.resource), history.resource, len(history.departments) == 1
    sums = {department: history.intervals(department) for department in history.departments}
    busiest = sorted(sums, key=lambda department: -sum(each.area for each in sums[department]))[: len(base.SERIES)]
    shared = {"mode": "lines", "hovertemplate": f"%{{y:,.4~g}} {unit.name}"}
    traces, colours = [], base.colours_of(each.name for each in busiest)
    for department in (each for each in sums if each in busiest):
        steps, colour = history.curve(department), BLUE if is_single else colours[department.name]
        x, y = base.local(moment for moment, _ in steps), [unit.of(amount) for _, amount in steps]
        line, fill = {"shape": "hv", "color": colour, "width": 2}, base.faded(colour, 0.12)
        traces.append(
            base.trace("scatter", name=department.name, x=x, y=y, line=line, fill="tozeroy", fillcolor=fill, **shared)
        )
    quotas = {
        department: history.quotas(department)
        for department in history.departments
        if is_single or any(each.peak for each in sums[department])
    }
    for name, part, colour in [("Guaranteed", "minimum", TEAL), ("Maximum", "maximum", GREY)] if is_single else ():
        points = [
            (at, getattr(quota, part).get(resource)) for *ends, quota in quotas[history.departments[0]] for at in ends
        ]
        x, y = base.local(moment for moment, _ in points), [unit.of(amount) for _, amount in points]
        traces.append(
            base.trace("scatter", name=name, x=x, y=y, line={"color": colour, "width": 2, "dash": "dash"}, **shared)
        )
    highest = max((amount for trace in traces for amount in trace["y"] if amount), default=0)
    figure = base.figure(
        traces,
        showlegend=True,
        hovermode="x unified",
        xaxis={"type": "date", "showgrid": False, "automargin": True},
        yaxis=base.amount_axis(unit.name, highest, is_count=resource not in (CPU, MEMORY)),
    )

    rows: list[list[Cell]] = []
    for alike in reversed(list(zip(*(sums[department] for department in quotas), strict=True))):
        for department, (since, seconds, area, peak) in zip(quotas, alike, strict=True):
            quota = next(quota for _, until, quota in quotas[department] if until > since)
            amounts = (
                min(peak, round(area / seconds, 2)),
                peak,
                area / 3600,
                quota.minimum.get(resource),
                quota.maximum.get(resource),
            )
            rows += [[since, department.name, *map(unit.of, amounts)]] if peak or is_single else []
    columns = ["From", "Department", f"Mean ({unit.name})", "Peak", unit.hours, "Guaranteed", "Maximum"]
    hours = sum(each.area for own in sums.values() for each in own) / 3600 / unit.size
    note = f"{unit.hours} in all: {hours:,.{0 if hours >= 1000 else 3}f}."
    return Chart("history", "Over time", figure, columns, rows, note)


def waits(history: History) -> Chart:
    counts = history.summary.waits
    percents = {"Half": 50, "90%": 90, "99%": 99, "All": 100} if counts else {}
    seconds = [series.percentile_of_counts(counts, percent) for percent in percents.values()]
    size, unit = next(
        (size, unit)
        for size, unit in [(3600, "hours"), (60, "minutes"), (1, "seconds")]
        if size == 1 or max(seconds, default=0) >= 3 * size
    )
    words = [say_duration(each) if each >= 1 else "under 1 s" for each in seconds]
    trace = base.bars(
        "Started within", [each / size for each in seconds], BLUE, unit, text=words, textposition="auto", width=0.6
    )
    figure = base.figure(
        [trace], xaxis=base.amount_axis(unit, max(seconds, default=0) / size), yaxis=base.name_axis(list(percents))
    )
    rows: list[list[Cell]] = [[percent, each] for percent, each in zip(percents.values(), seconds, strict=True)]
    note = f"How soon its jobs were admitted, of {say_count(counts.total(), 'admission')}."
    return Chart("waits", "Waits", figure, ["Percentile", "Wait (seconds)"], rows, note, "No job started in this time.")


def evictions(history: History, visible: Mapping[int, str]) -> Chart:
    """Each counts for the victim's queue and for the claimant's. `visible` has the queues that the viewer may see."""
    lost, caused, counts = Counter[str](), Counter[str](), history.summary.evictions
    for each, count in counts.items():
        lost[visible.get(each.victim, "Others")] += count
        if each.preemptor:
            caused[visible.get(each.preemptor, "Others")] += count
    names = [name for name, _ in (lost + caused).most_common()]
    labels = ["Its jobs were evicted", "Its jobs evicted others"]
    traces = [
        base.bars(label, [by_queue[name] for name in names[:TOP]], colour, "evictions")
        for label, by_queue, colour in zip(labels, (lost, caused), (ORANGE, TEAL), strict=True)
    ]
    axis = base.amount_axis("evictions", max([0, *lost.values(), *caused.values()]), is_count=True)
    figure = base.figure(traces, barmode="group", hovermode="y unified", xaxis=axis, yaxis=base.name_axis(names[:TOP]))
    rows: list[list[Cell]] = [[name, lost[name], caused[name]] for name in names]
    own = sum(count for each, count in counts.items() if each.is_taken)
    note = f"{say_count(own, 'eviction')} in {history.departments[0]}"
    note += f", and {counts.total() - own:,} elsewhere for its jobs." if counts.total() > own else "."
    return Chart("evictions", "Evictions", figure, ["Queue", *labels], rows, note, "No job was evicted in this time.")


def top_users(history: History) -> Chart:
    hours = history.hours_by_user()
    return _ranking("users", "Top users", "User", [(name or "Outside Jobdeck", each) for name, each in hours], history)


def top_jobs(history: History, name_jobs: Namer) -> Chart:
    hours = history.hours_by_job()
    links = name_jobs([subject for subject, _ in hours if subject])
    return _ranking(
        "jobs", "Top jobs", "Job", [(links.get(subject or "", subject or ""), each) for subject, each in hours], history
    )


def _ranking(key: str, title: str, what: str, hours: list[tuple[str | Link, float]], history: History) -> Chart:
    unit = base.unit_of(history.resource)
    names = [name.text if isinstance(name, Link) else name for name, _ in hours[:TOP]]
    amounts = [each / unit.size for _, each in hours[:TOP]]
    axis = base.amount_axis(unit.hours, max(amounts, default=0))
    figure = base.figure(
        [base.bars(what, amounts, BLUE, unit.hours, width=0.6)], xaxis=axis, yaxis=base.name_axis(names)
    )
    return Chart(
        key, title, figure, [what, unit.hours], [[name, unit.of(each)] for name, each in hours], "", _NOTHING_RAN
    )
