"""What if: the pages of replays."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobdeck.text.amounts import say_count, say_money
from jobs.models import Replay
from jobs.models.replay import Comparison, ReplayTotals
from jobs.replays import actions
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.forms import refusal_as_message
from portal.text.durations import say_duration
from quotas.charts import base
from quotas.charts.base import Cell, Chart
from quotas.engine import resources
from quotas.forms.draft import Draft
from quotas.templatetags.amounts import quantity
from quotas.views.department_settings import show_tree_editor
from quotas.views.import_export import show_import

MOST_LISTED, MOST_DRAWN = 20, 12


class Measure(NamedTuple):
    title: str
    unit: str
    read: Callable[[ReplayTotals], float]
    say: Callable[[float], str]
    is_less_better: bool = True


def replay_list(request: HttpRequest) -> HttpResponse:
    """A POST comes from the tree editor or the import page, and goes back there if it is refused."""
    user = signed_in(request)
    require_operator(user)
    if request.method != "POST":
        replays = Replay.objects.select_related("owner").defer("trees", "comparison").order_by("-until")
        return render(request, "jobs/replay_list.html", {"replays": replays[:MOST_LISTED]})
    sent = {key: str(value).replace("\0", "") for key, value in request.POST.dict().items()}
    draft = Draft({key: sent[key] for key in sent if "|" in key}, sent.get("cluster", ""), sent.get("text", ""))
    with refusal_as_message(request):
        return redirect(actions.start(draft, 7 if sent.get("days") == "7" else 1, actor=user))
    return _editor(request, draft)


@never_cache
def edit_draft(request: HttpRequest, replay_id: str) -> HttpResponse:
    replay = _find(request, replay_id)
    return redirect("department-list") if replay.applied_at else _editor(request, Draft(**replay.draft))


def _editor(request: HttpRequest, draft: Draft) -> HttpResponse:
    return show_import(request, draft.text) if draft.text else show_tree_editor(request, draft.limits, draft.cluster)


def replay_page(request: HttpRequest, replay_id: str) -> HttpResponse:
    replay = _find(request, replay_id)
    context: dict[str, Any] = {"replay": replay, "revision": {"changes": replay.changes}}
    if replay.comparison:
        comparison = replay.comparison
        outcomes = [outcome for row in comparison.rows[:1] for outcome in (row.now, row.proposed)]
        used = {name: 0 for each in outcomes for name, amount in each.mean_use.items() if amount}
        names = {name: resources.label(name) for name in resources.names_in(used) if name in used}
        resource = asked if (asked := request.GET.get("resource", "")) in names else resources.CPU
        measures = _measures(comparison, resource)
        if "csv" in request.GET:
            return base.download([_table(comparison, measures)], request.GET["csv"], f"replay-{replay.pk}")
        context |= {
            "comparison": comparison,
            "resources": names,
            "resource": resource,
            "measures": measures,
            "rows": [(row, [_pair(each, row.now, row.proposed) for each in measures]) for row in comparison.rows],
            "figures": [(each.title, _figure(comparison, each)) for each in (measures[0], measures[-2])],
        }
    return render(request, "jobs/replay.html", context)


@require_POST
def cancel(request: HttpRequest, replay_id: str) -> HttpResponse:
    replay = _find(request, replay_id)
    actions.cancel(replay, actor=signed_in(request))
    return redirect(replay)


@require_POST
def apply(request: HttpRequest, replay_id: str) -> HttpResponse:
    replay = _find(request, replay_id)
    with refusal_as_message(request):
        revision = actions.apply(replay, actor=signed_in(request))
        messages.success(request, f"{say_count(len(revision.changes), 'change')} applied.")
        return redirect("quotas")
    return redirect(replay)


def _find(request: HttpRequest, replay_id: str) -> Replay:
    require_operator(signed_in(request))
    return get_object_or_404(Replay.objects.defer("trees"), pk=replay_id)


def _measures(comparison: Comparison, resource: str) -> list[Measure]:
    unit, pool, label = base.unit_of(resource), comparison.pool.get(resource), resources.label(resource)

    def say_wait(minutes: float) -> str:
        return say_duration(minutes * 60) if minutes * 60 >= 1 else "none"

    def say_use(amount: float) -> str:
        return f"{amount:.{1 if amount < 10 else 0}f}%" if pool else f"{quantity(amount)} {unit.name}"

    def use(outcome: ReplayTotals) -> float:
        return outcome.mean_use.get(resource, 0) / (pool / 100 if pool else unit.size)

    return [
        Measure("Mean wait", "minutes", lambda each: each.mean_wait_s / 60, say_wait),
        Measure("95% waited at most", "minutes", lambda each: each.long_wait_s / 60, say_wait),
        Measure("Left waiting", "jobs", lambda each: each.still_waiting, "{:,}".format),
        Measure("Refused", "jobs", lambda each: each.refused, "{:,}".format),
        Measure("Evictions", "attempts", lambda each: each.evictions, "{:,}".format),
        Measure(f"{label} in use", "% of the clusters" if pool else unit.name, use, say_use, is_less_better=False),
        Measure("Cost", comparison.currency, lambda each: each.cost, say_money, is_less_better=False),
    ]


def _pair(measure: Measure, now: ReplayTotals, proposed: ReplayTotals) -> dict[str, str]:
    before, after = measure.read(now), measure.read(proposed)
    verdict = ("is-better" if after < before else "is-worse") if measure.is_less_better else ""
    return {"now": measure.say(before), "proposed": measure.say(after), "verdict": verdict}


def _figure(comparison: Comparison, measure: Measure) -> dict[str, Any]:
    rows = sorted(comparison.rows[1:], key=lambda row: -abs(measure.read(row.now) - measure.read(row.proposed)))
    drawn = [row for row in comparison.rows if row in rows[:MOST_DRAWN]]
    sides = {"Now": [measure.read(row.now) for row in drawn], "Proposed": [measure.read(row.proposed) for row in drawn]}
    highest = max((amount for side in sides.values() for amount in side), default=0)
    return base.figure(
        [
            base.bars(*side, colour, measure.unit)
            for side, colour in zip(sides.items(), (base.GREY, base.BLUE), strict=True)
        ],
        height=base.height_for(len(drawn)),
        xaxis=base.amount_axis(measure.unit, highest),
        yaxis=base.name_axis([row.department for row in drawn]),
    )


def _table(comparison: Comparison, measures: list[Measure]) -> Chart:
    columns = [f"{each.title} ({each.unit}), {side}" for each in measures for side in ("now", "proposed")]
    rows: list[list[Cell]] = [
        [row.department, row.jobs, *(each.read(side) for each in measures for side in (row.now, row.proposed))]
        for row in comparison.rows
    ]
    return Chart("comparison", "Comparison", {}, ["Department", "Jobs", *columns], rows)
