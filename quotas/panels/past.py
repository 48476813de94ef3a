"""Panels of a span of time."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from portal.text.durations import say_duration
from portal.text.quantities import say_count
from quotas.engine import series
from quotas.engine.resources import CPU, MEMORY
from quotas.history import History
from quotas.panels import base
from quotas.panels.base import BLUE, GREY, ORANGE, TEAL, Cell, Link, Panel

TOP = 8
_NOTHING_RAN = "Nothing ran in this time."

Namer = Callable[[Collection[str]], Mapping[str, Link]]  # what it knows of these subjects of claims


def usage_over_time(history: History) -> Panel:
    """A single department is drawn against its limits; of many, the busiest are drawn."""
    unit, resource, is_single = base.unit_of(history.resource), history.resource, len(history.tenants) == 1
    sums = {tenant: history.stretches(tenant) for tenant in history.tenants}
    busiest = sorted(sums, key=lambda tenant: -sum(each.area for each in sums[tenant]))[: len(base.SERIES)]
    shared = {"mode": "lines", "hovertemplate": f"%{{y:,.4~g}} {unit.name}"}
    traces, colours = [], base.colours_of(each.name for each in busiest)
    for tenant in (each for each in sums if each in busiest):
        steps, colour = history.curve(tenant), BLUE if is_single else colours[tenant.name]
        x, y = base.local(moment for moment, _ in steps), [unit.of(amount) for _, amount in steps]
        line, fill = {"shape": "hv", "color": colour, "width": 2}, base.faded(colour, 0.12)
        traces.append(
            base.trace("scatter", name=tenant.name, x=x, y=y, line=line, fill="tozeroy", fillcolor=fill, **shared)
        )
    quotas = {
        tenant: history.quotas(tenant)
        for tenant in history.tenants
        if is_single or any(each.peak for each in sums[tenant])
    }
    for name, part, colour in [("Guaranteed", "minimum", TEAL), ("Maximum", "maximum", GREY)] if is_single else ():
        points = [
            (at, getattr(quota, part).get(resource)) for *ends, quota in quotas[history.tenants[0]] for at in ends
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
    for alike in reversed(list(zip(*(sums[tenant] for tenant in quotas), strict=True))):
        for tenant, (since, seconds, area, peak) in zip(quotas, alike, strict=True):
            quota = next(quota for _, until, quota in quotas[tenant] if until > since)
            amounts = (
                min(peak, round(area / seconds, 2)),
                peak,
                area / 3600,
                quota.minimum.get(resource),
                quota.maximum.get(resource),
            )
            rows += [[since, tenant.name, *map(unit.of, amounts)]] if peak or is_single else []
    columns = ["From", "Department", f"Mean ({unit.name})", "Peak", unit.hours, "Guaranteed", "Maximum"]
    hours = sum(each.area for own in sums.values() for each in own) / 3600 / unit.size
    note = f"{unit.hours} in all: {hours:,.{0 if hours >= 1000 else 3}f}."
    return Panel("history", "Over time", figure, columns, rows, note)


def waits(history: History) -> Panel:
    counts = history.digest.waits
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
    return Panel("waits", "Waits", figure, ["Percentile", "Wait (seconds)"], rows, note, "No job started in this time.")


def evictions(history: History, visible: Mapping[int, str]) -> Panel:
    """`visible` has the names of the queues that the viewer may see."""
    taken, given = Counter[str](), Counter[str]()
    for each, count in history.digest.evictions.items():
        taken[visible.get(each.displacer, "Others") if each.displacer else "For no job"] += count * each.is_taken
        given[visible.get(each.victim, "Others")] += count * each.is_given
    names = [name for name, _ in (taken + given).most_common()]
    traces = [
        base.bars(label, [counts[name] for name in names[:TOP]], colour, "jobs")
        for label, counts, colour in [("Taken: ours made way", taken, ORANGE), ("Given: theirs made way", given, TEAL)]
    ]
    axis = base.amount_axis("jobs", max([0, *taken.values(), *given.values()]), is_count=True)
    figure = base.figure(traces, barmode="group", hovermode="y unified", xaxis=axis, yaxis=base.name_axis(names[:TOP]))
    rows: list[list[Cell]] = [[name, taken[name], given[name]] for name in names]
    note = f"{taken.total():,} taken and {given.total():,} given."
    return Panel(
        "evictions",
        "Evictions",
        figure,
        ["Other queue", "Taken", "Given"],
        rows,
        note,
        "No job was evicted in this time.",
    )


def top_users(history: History) -> Panel:
    hours = history.hours_by_user()
    return _ranking("users", "Top users", "User", [(name or "Outside Jobdeck", each) for name, each in hours], history)


def top_jobs(history: History, name_jobs: Namer) -> Panel:
    hours = history.hours_by_job()
    links = name_jobs([subject for subject, _ in hours if subject])
    return _ranking(
        "jobs", "Top jobs", "Job", [(links.get(subject or "", subject or ""), each) for subject, each in hours], history
    )


def _ranking(key: str, title: str, what: str, hours: list[tuple[str | Link, float]], history: History) -> Panel:
    unit = base.unit_of(history.resource)
    names = [name.text if isinstance(name, Link) else name for name, _ in hours[:TOP]]
    amounts = [each / unit.size for _, each in hours[:TOP]]
    axis = base.amount_axis(unit.hours, max(amounts, default=0))
    figure = base.figure(
        [base.bars(what, amounts, BLUE, unit.hours, width=0.6)], xaxis=axis, yaxis=base.name_axis(names)
    )
    return Panel(
        key, title, figure, [what, unit.hours], [[name, unit.of(each)] for name, each in hours], "", _NOTHING_RAN
    )
