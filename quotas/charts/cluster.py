"""Charts of who has what on one cluster now."""

from collections.abc import Sequence
from typing import NamedTuple

from quotas.charts import base
from quotas.charts.base import BLUE, GREY, RED, Cell, Chart, Link
from quotas.engine.resources import CPU, PODS, Resources, say

MOST_BARS = 15


class Occupant(NamedTuple):
    """A job, or whatever made some pods that Jobdeck did not."""

    name: Link | str
    place: str  # its queue, or its namespace
    resources: Resources  # of its pods that have not ended


def by_job(occupants: Sequence[Occupant], resource: str, cap: int | None) -> Chart:
    """Each bar starts where the one above ends, so the last one shows how near the cap they are together."""
    unit = base.unit_of(resource)
    ordered = sorted(occupants, key=lambda each: -each.resources.get(resource, 0))
    drawn = [(_text(each), isinstance(each.name, Link), each.resources.get(resource, 0)) for each in ordered]
    for label, is_ours in [("Other jobs", True), ("Other pods", False)] if len(ordered) > MOST_BARS else ():
        drawn.append(
            (label, is_ours, sum(size for _, ours, size in drawn[MOST_BARS : len(ordered)] if ours == is_ours))
        )
    drawn = [each for each in [*drawn[: min(MOST_BARS, len(ordered))], *drawn[len(ordered) :]] if each[2]]
    starts = [sum(size for *_, size in drawn[:index]) / unit.size for index in range(len(drawn))]
    traces = []
    for label, is_ours, colour in [("Jobdeck's jobs", True, BLUE), ("Not Jobdeck's", False, GREY)]:
        sizes = [unit.of(size) if ours == is_ours else None for _, ours, size in drawn]
        hover = f"%{{customdata:,.4~g}} {unit.name}"
        traces.append(
            base.bars(label, sizes, colour, unit.name, base=starts, customdata=sizes, hovertemplate=hover, width=0.6)
        )
    used = sum(size for *_, size in drawn)
    # A cap that is far away would leave the bars too small to read.
    is_near = cap is not None and cap <= 10 * used
    if is_near:
        line = {"color": RED, "dash": "dash", "width": 2}
        traces.append(
            base.trace("scatter", name="Cap", x=[unit.of(cap)] * 2, y=[-1, max(len(drawn), 3)], mode="lines", line=line)
        )
    figure = base.figure(
        traces,
        barmode="overlay",
        height=base.height_for(len(drawn)),
        xaxis=base.amount_axis(unit.name, max(used, (cap or 0) * is_near) / unit.size, is_count=resource == PODS),
        yaxis=base.name_axis([name for name, *_ in drawn]),
    )
    rows: list[list[Cell]] = [
        [
            each.name,
            each.place,
            "Jobdeck" if isinstance(each.name, Link) else "Other",
            each.resources.get(PODS, 0),
            each.resources.get(CPU, 0) / 1000,
        ]
        for each in ordered
    ]
    columns = ["Job", "Queue or namespace", "Created by", "Active pods", "Requested CPU (cores)"]
    note = (
        f"{say(resource, used)} in all, {'with no cap' if cap is None else f'against a cap of {say(resource, cap)}'}."
    )
    title = "Active pods by job" if resource == PODS else "Requested CPU by job"
    return Chart(resource, title, figure, columns, rows, note, "No pod is active in the queues' namespaces.")


def _text(occupant: Occupant) -> str:
    return occupant.name.text if isinstance(occupant.name, Link) else occupant.name
