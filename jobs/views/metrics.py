"""The Metrics tab of a job, and the results of a set. Their pages load them, since they are slower to make."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from jobs.kinds.base import pod_label
from jobs.metrics import results, series
from jobs.metrics.catching_up import catch_up
from jobs.metrics.results import JobResults, SetResults
from jobs.models import Job, JobSet, PodLog, Series
from portal.core.auth.permissions import signed_in
from quotas.charts import base
from quotas.charts.base import Cell, Chart, Link, Trace

CATCH_UP_SECONDS = 0.5
MOST_CHARTS, MOST_LINES, MOST_ROWS, MOST_COLUMNS = 24, 8, 100, 3
MOST_POINTS = 4000  # of one chart
FEW_POINTS = 30  # a line with no more shows each of them


def job_metrics(request: HttpRequest, job_id: str) -> HttpResponse:
    job = Job.objects.visible_to(signed_in(request)).find(job_id)
    is_whole = catch_up(PodLog.objects.filter(log__attempt__job=job), CATCH_UP_SECONDS)
    found = results.of_job(job)
    drawn = [name for name, each in found.items() if each.count > 1][:MOST_CHARTS]
    by_name = defaultdict(list)
    for each in results.in_order(job.series.filter(name__in=drawn)).values("pk", "name"):
        by_name[each["name"]].append(each["pk"])
    latest = [key for keys in by_name.values() for key in _shown(keys)]
    lines = Series.objects.select_related("pod_log__pod__attempt").only(*_DRAWN).in_bulk(latest)
    charts = [
        {
            "result": found[name],
            "figure": _figure(_labelled([lines[key] for key in _shown(by_name[name])])),
            "left_out": max(0, len(by_name[name]) - MOST_LINES),
        }
        for name in drawn
    ]
    others = [each for name, each in found.items() if name not in drawn]
    return render(request, "jobs/_metrics.html", {"job": job, "charts": charts, "others": others, "is_whole": is_whole})


_DRAWN = [
    *("count", "tail", "job", "pod_log__container"),
    *(f"pod_log__pod__{name}" for name in ("group", "index", "attempt__number")),
]


def _shown(keys: Sequence[int]) -> Sequence[int]:
    return keys[-MOST_LINES:]


def _labelled(lines: Sequence[Series]) -> list[tuple[str, Sequence[Series]]]:
    """Each by what sets it apart from the others."""
    logs = [each.pod_log for each in lines]
    attempts = [f"Attempt {each.pod.attempt.number}" for each in logs]
    pods = [pod_label(each.pod.group, each.pod.index, each.container) for each in logs]
    parts = [each for each in (attempts, pods) if len(set(each)) > 1] or [pods]
    return [(", ".join(words), [line]) for line, *words in zip(lines, *parts, strict=True)]


def _figure(curves: Sequence[tuple[str, Sequence[Series]]], height: int = 240) -> dict[str, Any]:
    traces, nans = list[Trace](), list[tuple[float, float | None]]()
    for (label, parts), colour in zip(curves, cycle(base.SERIES)):
        steps, values = list[float | None](), list[float | None]()
        for part in parts:
            points = series.thinned(part, MOST_POINTS // len(curves) // len(parts) + 2)
            before = None
            for step, value in zip(points[::3], points[2::3], strict=True):
                steps.append(step)
                values.append(value if math.isfinite(value) else None)
                nans += [] if math.isfinite(value) else [(step, before)]
                before = value if math.isfinite(value) else before
            steps.append(None)  # no line leads from one attempt to the next
            values.append(None)
        mode = "lines+markers" if len(steps) <= FEW_POINTS else "lines"
        style = {"line": {"color": colour, "width": 1.5}, "marker": {"size": 5}, "hovertemplate": "%{y:.6~g}"}
        traces.append(base.trace("scatter", name=base.as_text(label), mode=mode, x=steps, y=values, **style))
    if nans:
        x, y = [step for step, _ in nans], [value or 0 for _, value in nans]
        cross = {"symbol": "x", "size": 8, "color": base.ORANGE}
        traces.append(base.trace("scatter", name="nan", mode="markers", x=x, y=y, marker=cross, hoverinfo="name"))
    axes = {
        "xaxis": {"title": {"text": "step", "standoff": 4}, "automargin": True, "zeroline": False},
        "yaxis": {"automargin": True, "zeroline": False, "exponentformat": "e"},
    }
    margin = {"l": 8, "r": 8, "t": 8, "b": 8}
    return base.figure(traces, height=height, margin=margin, hovermode="x unified", showlegend=len(traces) > 1, **axes)


def set_results(request: HttpRequest, set_id: str) -> HttpResponse:
    job_set = JobSet.objects.visible_to(signed_in(request)).find(set_id)
    logs = PodLog.objects.filter(log__attempt__job__job_set=job_set)
    is_whole = catch_up(logs, math.inf if "csv" in request.GET else CATCH_UP_SECONDS)
    found = results.of_set(job_set)
    if not (found.goals or "csv" in request.GET):
        return HttpResponse()
    metric = request.GET["metric"] if request.GET.get("metric") in found.goals else next(iter(found.goals), "")
    shown = list(dict.fromkeys([metric, *found.goals]))[: None if "csv" in request.GET else MOST_COLUMNS]
    columns = _columns(found, list(filter(None, shown)))
    usual = f"{'-' * (found.goals.get(metric) == 'max')}{'best' if found.goals.get(metric) else 'last'} {metric}"
    order = next((each for each in (request.GET.get("by", ""), usual) if each.removeprefix("-") in columns), "job")
    jobs = _sorted(found.jobs, columns[order.removeprefix("-")], is_down=order.startswith("-"))
    rows = [[cell(job) for cell in columns.values()] for job in jobs[: None if "csv" in request.GET else MOST_ROWS]]
    if "csv" in request.GET:
        with_ids = [[job.id, *row] for job, row in zip(jobs, rows, strict=True)]
        table = Chart("results", "", {}, ["id", *columns], with_ids)
        return base.download([table], "results", f"{job_set.pk}-results")

    drawn = [job for job in jobs if metric in job.metrics][:MOST_LINES]
    context = {
        "job_set": job_set,
        "metric": metric,
        "metrics": list(found.goals),
        "order": order,
        "columns": list(columns),
        "rows": [(link, state, cells) for link, state, *cells in rows],
        "job_count": len(jobs),
        "drawn_count": len(drawn),
        "figure": _overlay(drawn, metric, found.swept) if any(job.metrics[metric].count > 1 for job in drawn) else None,
        "is_whole": is_whole,
    }
    return render(request, "jobs/_set_results.html", context)


Column = Callable[[JobResults], Cell]


def _columns(found: SetResults, metrics: Sequence[str]) -> dict[str, Column]:
    def swept(name: str) -> Column:
        return lambda job: job.values.get(name)

    def result(name: str, which: str) -> Column:
        return lambda job: getattr(job.metrics.get(name), which, None)

    start = reverse("job", args=["id"]).removesuffix("id/")
    columns: dict[str, Column] = {
        "job": lambda job: Link(job.name, f"{start}{job.id}/"),
        "state": lambda job: job.state,
    }
    columns |= {f"${{{name}}}" if name in columns else name: swept(name) for name in found.swept}
    for name in metrics:
        columns |= {f"{which} {name}": result(name, which) for which in ["last", "best"][: 1 + bool(found.goals[name])]}
    return columns


def _sorted(jobs: Sequence[JobResults], cell: Column, *, is_down: bool) -> list[JobResults]:
    """Numbers as numbers, also those that were typed. Jobs without a value are last, in either direction."""

    def key(job: JobResults) -> tuple[int, float, str] | None:
        value = cell(job)
        text = value.text if isinstance(value, Link) else "nan" if value is None else str(value)
        try:
            return None if math.isnan(float(text)) else (0, float(text), "")
        except ValueError:
            return 1, 0, text.lower()

    keyed = [(key(job), job) for job in jobs]
    known = sorted(((key, job) for key, job in keyed if key), key=lambda pair: pair[0], reverse=is_down)
    return [job for _, job in known] + [job for key, job in keyed if not key]


def _overlay(jobs: Sequence[JobResults], metric: str, swept: Sequence[str]) -> dict[str, Any]:
    """A job's curve is that of its first pod in each attempt."""
    first: defaultdict[str, dict[int, int]] = defaultdict(dict)
    of_jobs = Series.objects.filter(job__in=[job.id for job in jobs], name=metric)
    for key, job_id, attempt in results.in_order(of_jobs).values_list("pk", "job", "pod_log__log"):
        first[job_id].setdefault(attempt, key)
    lines = Series.objects.in_bulk([key for each in first.values() for key in each.values()])
    labels = [", ".join(f"{name}={job.values.get(name, '')}" for name in swept)[:60] or job.name for job in jobs]
    parts = [[lines[key] for key in first[job.id].values()] for job in jobs]
    figure = _figure(list(zip(labels, parts, strict=True)), height=340)
    figure["layout"]["yaxis"]["title"] = {"text": base.as_text(metric), "standoff": 8}
    return figure
