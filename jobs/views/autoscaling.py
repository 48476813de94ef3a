"""The workers of a Ray job that autoscales, for its page."""

from typing import Any

from django.utils import timezone

from jobs.kinds.base import Phase, keyed_groups
from jobs.models import Attempt, Autoscaling, Pod
from quotas.charts import base
from quotas.charts.base import Chart

_LINES: dict[str, dict[str, Any]] = {
    "Wanted": {"line": {"color": base.YELLOW, "shape": "hv", "dash": "dash", "width": 2}},
    "Granted": {"line": {"color": base.BLUE, "shape": "hv", "width": 2}},
    "Busy": {"line": {"shape": "hv", "width": 0}, "fill": "tozeroy", "fillcolor": base.faded(base.TEAL, 0.35)},
}


def card(attempt: Attempt) -> dict[str, Any] | None:
    """Also while the job waits, so that the page has the chart when it starts."""
    if not (attempt.autoscales or (attempt.job.spec.autoscales and not attempt.cluster_id)):
        return None
    record = _record_of(attempt)
    is_live = record.history and not attempt.stopping_at
    return {"chart": _chart(attempt, record), "now": is_live and record.history[-1], "obstacles": record.obstacles}


def charts(attempt: Attempt) -> list[Chart]:
    return [_chart(attempt, _record_of(attempt))] if attempt.autoscales else []


def without_former_workers(attempt: Attempt, pods: list[Pod]) -> list[Pod]:
    """A long job has had many that came and went in good order. The chart tells of those."""
    if not attempt.autoscales:
        return pods
    groups = keyed_groups(attempt.spec)
    return [
        pod for pod in pods if pod.phase not in (Phase.SUCCEEDED, Phase.STOPPED) or pod.index < groups[pod.group].count
    ]


def _record_of(attempt: Attempt) -> Autoscaling:
    return Autoscaling.objects.filter(attempt=attempt).first() or Autoscaling()


def _chart(attempt: Attempt, record: Autoscaling) -> Chart:
    history = record.history
    points = [
        *history,
        *(each._replace(at=max(each.at, attempt.stopping_at or timezone.now())) for each in history[-1:]),
    ]
    moments = base.local(each.at for each in points)
    traces = [
        base.trace("scatter", mode="lines", name=name, x=moments, y=[each[column] for each in points], **style)
        for column, (name, style) in enumerate(_LINES.items(), start=1)
    ]
    highest = max((max(each[1:]) for each in history), default=0)
    axes = {"xaxis": {"type": "date"}, "yaxis": base.amount_axis("workers", highest, is_count=True)}
    figure = base.figure(traces[::-1], hovermode="x unified", legend={"traceorder": "reversed"}, **axes)
    empty = "Ray never reported its workers." if attempt.stopping_at else "They are drawn once Ray is up."
    return Chart("workers", "Workers over time", figure, ["From", *_LINES], history[::-1], when_empty=empty)
