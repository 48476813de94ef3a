"""Plotly figures of usage. static/js/charts.js draws them in the page's colours."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from plotly import graph_objects as go

from portal.text.quantities import GIB
from quotas.engine.resources import CPU, GPU, MEMORY, PODS
from quotas.models import Tenant
from quotas.usage import History, Usage

_UNITS = {CPU: (1000, "cores"), MEMORY: (GIB, "GiB"), GPU: (1, "GPUs"), PODS: (1, "pods")}
_COLOURS = [(66, 99, 235), (12, 166, 120), (247, 103, 7), (174, 62, 201), (23, 162, 184), (214, 51, 108)]
_GREY = "rgb(134, 142, 150)"


def now_chart(usages: list[Usage], resource: str) -> dict[str, Any]:
    size, unit = _unit(resource)
    gauges = [usage.gauge(resource) for usage in usages]
    shared = {
        "y": [usage.tenant.name for usage in usages],
        "orientation": "h",
        "hovertemplate": f"%{{x:,.4~g}} {unit}",
    }
    used = go.Bar(
        name="In use",
        x=[gauge.used / size for gauge in gauges],
        marker_color=[_colour(usage.tenant) for usage in usages],
        width=0.45,
        showlegend=False,
        **shared,
    )
    waiting = go.Bar(
        name="Waiting",
        x=[gauge.waiting / size for gauge in gauges],
        marker={"color": "rgba(245, 159, 0, 0.25)", "pattern": {"shape": "/", "fgcolor": "rgb(245, 159, 0)"}},
        width=0.45,
        **shared,
    )
    maximum = go.Scatter(
        name="Maximum",
        x=[None if gauge.maximum is None else gauge.maximum / size for gauge in gauges],
        mode="markers",
        marker={"symbol": "line-ns", "size": 30, "line": {"width": 3, "color": _GREY}},
        cliponaxis=False,
        **shared,
    )
    amounts = [max(gauge.used + gauge.waiting, gauge.maximum or 0) / size for gauge in gauges]
    return _figure(
        [used, waiting, maximum],
        barmode="stack",
        hovermode="y unified",
        height=max(300, 90 + 34 * len(usages)),
        xaxis=_amount_axis(resource, max(amounts, default=0)),
        yaxis={"type": "category", "autorange": "reversed", "automargin": True, "ticksuffix": " ", "showgrid": False},
    )


def history_chart(histories: list[History], resource: str) -> dict[str, Any]:
    size, unit = _unit(resource)
    traces = []
    for history in histories:
        name, colour = history.tenant.name, _colour(history.tenant)
        shared = {"mode": "lines", "legendgroup": name, "hovertemplate": f"%{{y:,.4~g}} {unit}"}
        traces += [
            go.Scatter(
                name=name,
                x=[_local(moment) for moment, _ in history.used],
                y=[amount / size for _, amount in history.used],
                line={"shape": "hv", "color": colour, "width": 2},
                fill="tozeroy",
                fillcolor=_colour(history.tenant, 0.12),
                **shared,
            ),
            go.Scatter(
                name=f"{name} maximum",
                x=[_local(moment) for moment, _ in history.maximum],
                y=[None if amount is None else amount / size for _, amount in history.maximum],
                line={"color": colour, "width": 1.5, "dash": "dash"},
                showlegend=False,
                **shared,
            ),
        ]
    highest = max((amount for trace in traces for amount in trace.y if amount), default=0)
    return _figure(
        traces,
        hovermode="x unified",
        height=300,
        xaxis={"type": "date", "showgrid": False, "automargin": True},
        yaxis=_amount_axis(resource, highest),
    )


def _unit(resource: str) -> tuple[int, str]:
    return _UNITS.get(resource, (1, resource))


def _amount_axis(resource: str, highest: float) -> dict[str, Any]:
    whole_steps = {"dtick": 1} if resource not in (CPU, MEMORY) and highest < 6 else {}
    title = {"text": _unit(resource)[1], "standoff": 8}
    return {"title": title, "range": [0, (highest or 1) * 1.08], "automargin": True, **whole_steps}


def _figure(traces: list[Any], **layout: Any) -> dict[str, Any]:
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}
    margin = {"l": 8, "r": 8, "t": 36, "b": 8}
    figure = go.Figure(traces, {"template": "none", "showlegend": True, "legend": legend, "margin": margin, **layout})
    return dict(figure.to_plotly_json())


def _colour(tenant: Tenant, opacity: float = 1) -> str:
    red, green, blue = _COLOURS[(tenant.pk - 1) % len(_COLOURS)]
    return f"rgba({red}, {green}, {blue}, {opacity})"


def _local(moment: datetime) -> str:
    # plotly.js knows no time zones; it draws the digits it is given.
    return timezone.localtime(moment).replace(tzinfo=None).isoformat(timespec="milliseconds")
