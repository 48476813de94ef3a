"""Charts of how things stand now."""

from collections.abc import Collection, Sequence
from typing import Any

from django.utils import timezone

from portal.text.durations import say_duration
from quotas.charts import base
from quotas.charts.base import BLUE, GREY, ORANGE, TEAL, YELLOW, Cell, Chart, Link
from quotas.departments.usage import Overview, Usage
from quotas.engine import fair_share
from quotas.engine.borrowing import ResourceStatus
from quotas.engine.resources import CPU, MEMORY, say_amount
from quotas.engine_input import snapshots
from quotas.models import FairShare
from quotas.spec.departments import DepartmentSpec

MOST_BARS = 30
MOST_TILES = 300
_PARTS = ("used", "guaranteed", "borrowed", "lent", "maximum", "waiting")


def _table(usages: Sequence[Usage], resource: str) -> tuple[list[str], list[list[Cell]]]:
    unit = base.unit_of(resource)
    columns = ["Department", *(f"{part.capitalize()} ({unit.name})" for part in _PARTS)]
    return columns, [
        [Link(each.name, each.url), *(unit.of(getattr(each.status(resource), part)) for part in _PARTS)]
        for each in usages
    ]


def tree_map(usages: Sequence[Usage], resource: str) -> Chart:
    """`usages` is in the tree's order."""
    shown = {each.name: each for each in usages[:MOST_TILES]}
    statuses = {name: each.status(resource) for name, each in shown.items()}
    # An idle queue with no guarantee still needs a tile that can be read.
    least = max([1, *(max(each.used, each.guaranteed) for each in statuses.values())]) / max(6, len(shown))
    sizes, below = {}, dict.fromkeys(shown, 0.0)
    for name, usage in reversed(shown.items()):
        sizes[name] = max(statuses[name].used, statuses[name].guaranteed, least, below[name] * 1.000001)
        if usage.department.parent in shown:
            below[usage.department.parent or ""] += sizes[name]
    tiles = base.trace(
        "treemap",
        ids=list(shown),
        labels=list(shown),
        parents=[each.department.parent if each.department.parent in shown else "" for each in shown.values()],
        values=[sizes[name] for name in shown],
        text=["<br>".join(_tile_words(each)[:3]) for each in statuses.values()],
        hovertext=["<br>".join(_tile_words(each)) for each in statuses.values()],
        branchvalues="total",
        marker={
            "colors": [_tile_colour(each) for each in statuses.values()],
            "line": {"width": 1, "color": "#fff"},
        },
        textfont={"color": "#fff"},
        texttemplate="<b>%{label}</b><br>%{text}",
        hovertemplate="<b>%{label}</b><br>%{hovertext}<extra></extra>",
        pathbar={"visible": False},
        maxdepth=4,
    )
    height = base.height_for(min(len(usages), MOST_BARS))
    figure = base.figure([tiles], height=height, margin=dict.fromkeys("lrtb", 0))
    note = "Sized by guarantee, or by use if larger. Blue: in use. Orange: borrowing. Green: lending. Grey: idle."
    return Chart("tree", "The tree", figure, *_table(usages, resource), note)


def _tile_words(status: ResourceStatus) -> list[str]:
    parts = [f"{say_amount(status.resource, status.used)} used"]
    amounts = ((part, getattr(status, part)) for part in ("borrowed", "lent", "waiting", "guaranteed"))
    return [*parts, *(f"{say_amount(status.resource, each)} {part}" for part, each in amounts if each)]


def _tile_colour(status: ResourceStatus) -> str:
    return ORANGE if status.borrowed else TEAL if status.lent else BLUE if status.used else base.SLATE


def quota_bars(usages: Sequence[Usage], resource: str) -> Chart:
    unit, statuses = base.unit_of(resource), [each.status(resource) for each in usages[:MOST_BARS]]

    def amounts(part: str) -> list[float | None]:
        return [unit.of(getattr(each, part)) for each in statuses]

    def segment(name: str, sizes: list[int], starts: list[int], colour: str, **options: Any) -> base.Trace:
        words = {"customdata": [unit.of(size) for size in sizes], "hovertemplate": f"%{{customdata:,.4~g}} {unit.name}"}
        lengths, begins = ([unit.of(amount) for amount in each] for each in (sizes, starts))
        return base.bars(name, lengths, colour, unit.name, base=begins, **{"width": 0.5} | words | options)

    def mark(name: str, part: str, colour: str) -> base.Trace:
        marker = {"symbol": "line-ns", "size": 20, "line": {"width": 3, "color": colour}}
        x = [None if part == "guaranteed" and not each else each for each in amounts(part)]
        hover = f"%{{x:,.4~g}} {unit.name}"
        return base.trace(
            "scatter", name=name, x=x, y=list(range(len(x))), mode="markers", marker=marker, hovertemplate=hover
        )

    own = [each.used - each.borrowed for each in statuses]
    hatched = {"color": base.faded(YELLOW, 0.3), "pattern": {"shape": "/", "fgcolor": YELLOW, "size": 5}}
    waiting = {"width": 0.24, "offset": -0.12, "marker": hatched}
    traces = [
        segment("In use", own, [0] * len(own), BLUE),
        segment("Borrowed", [each.borrowed for each in statuses], own, ORANGE),
        segment(
            "Lent",
            [each.lent for each in statuses],
            [each.guaranteed - each.lent for each in statuses],
            base.faded(TEAL, 0.45),
        ),
        segment(
            "Waiting",
            [each.waiting for each in statuses],
            [each.used for each in statuses],
            YELLOW,
            **waiting,
        ),
        mark("Guaranteed", "guaranteed", TEAL),
        mark("Maximum", "maximum", GREY),
    ]
    # A long line of waiting jobs must not squeeze the rest into a corner.
    firm = max((max(each.used, each.guaranteed, each.maximum or 0) for each in statuses), default=0)
    wanted = max((each.used + each.waiting for each in statuses), default=0)
    highest = max(firm, min(wanted, firm * 1.5) if firm else wanted) / unit.size
    figure = base.figure(
        traces,
        barmode="overlay",
        legend={"itemsizing": "constant"},
        hovermode="y unified",
        height=base.height_for(len(statuses)),
        xaxis=base.amount_axis(unit.name, highest, is_count=resource not in (CPU, MEMORY)),
        yaxis=base.name_axis([each.name for each in usages[:MOST_BARS]]),
    )
    note = f"The first {MOST_BARS} of {len(usages):,}. The table has more." if len(usages) > MOST_BARS else ""
    return Chart("now", "Against quota", figure, *_table(usages, resource), note)


def shares(overview: Overview, department: DepartmentSpec, visible: Collection[str], live: Collection[str]) -> Chart:
    """Among the departments in it or, for a queue, among its siblings. Fair share spans all clusters."""
    tree = overview.tree
    among = department.name if tree.children(department.name) or not department.parent else department.parent
    past = snapshots.past_use(tree, timezone.now())
    uses = fair_share.summed_upward(tree, past.averages)
    pool = {**uses[tree.root.name], **past.pool}
    use = {
        each.name: fair_share.dominant_share(uses[each.name], pool)
        for each in tree.children(among)
        if each.name in live
    }
    # One that wants nothing has no claim to a share.
    rivals = [name for name in use if overview.is_busy(name) or use[name] > sum(use.values()) / 1000]
    weights, used = sum(1 / tree[name].priority_factor for name in rivals), sum(use[name] for name in rivals) or 1
    rows: dict[str, list[float]] = {}
    for name in sorted(rivals, key=lambda name: (name not in visible, -use[name])):
        row = rows.setdefault(name if name in visible and len(rows) < MOST_BARS else "Others", [0, 0])
        row[0] += 100 / tree[name].priority_factor / weights
        row[1] += 100 * use[name] / used
    traces = [
        base.bars(name, [row[index] for row in rows.values()], colour, "%")
        for index, (name, colour) in enumerate([("Fair share", GREY), ("Actual share", BLUE)])
    ]
    highest = max((max(row) for row in rows.values()), default=0)
    figure = base.figure(
        traces,
        barmode="group",
        hovermode="y unified",
        height=base.height_for(len(rows)),
        xaxis=base.amount_axis("% of their use together", highest),
        yaxis=base.name_axis(list(rows)),
    )
    half_life = say_duration(FairShare.current().half_life_s)
    note = f"Recent use counts most: it halves every {half_life}. Whoever is furthest below their share borrows next."
    table: list[list[Cell]] = [[name, *row] for name, row in rows.items()]
    columns = ["Department", "Fair share (%)", "Actual share (%)"]
    return Chart("shares", "Fair share", figure, columns, table, note, "Nothing has run here lately.")
