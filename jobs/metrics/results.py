"""A job's last and best value of each metric, and those of a set's jobs beside the values that were swept."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import QuerySet

from jobs import job_sets
from jobs.metrics.formats import goal_of
from jobs.models import Job, JobSet, Series


@dataclass
class MetricResult:
    name: str
    goal: str  # min, max, or blank where neither is known to be better
    last: float = math.nan
    last_step: float = 0
    best: float | None = None
    count: int = 0
    nan_count: int = 0


class JobResults(NamedTuple):
    id: str
    name: str
    state: str
    values: Mapping[str, str]
    metrics: Mapping[str, MetricResult]


class SetResults(NamedTuple):
    swept: list[str]
    goals: dict[str, str]  # by the name of each metric, with the most telling first
    jobs: list[JobResults]


def in_order(series: QuerySet[Series]) -> QuerySet[Series]:
    """By attempt, and then by pod."""
    return series.order_by("pod_log__log", "pod_log__pod__group", "pod_log__pod__index", "pod_log", "pk")


def of_job(job: Job) -> dict[str, MetricResult]:
    found = _results(Series.objects.filter(job=job), {job.pk: job.spec.metrics})[job.pk]
    return {name: found[name] for name in sorted(found, key=lambda name: not found[name].goal)}


def of_set(job_set: JobSet) -> SetResults:
    jobs = job_sets.current_jobs(job_set)
    rows = list(jobs.order_by("created_at", "position").values_list("pk", "name", "state", "values", "spec__metrics"))
    results = _results(Series.objects.filter(job__job_set=job_set), {row[0]: row[-1] or {} for row in rows})
    listed = [JobResults(key, name, state, values, results[key]) for key, name, state, values, _ in rows]
    names = dict.fromkeys(name for each in listed for name in each.values)
    swept = [name for name in names if len({each.values.get(name) for each in listed}) > 1]
    counts = Counter(name for each in listed for name in each.metrics)
    goals = {result.name: result.goal for each in listed for result in each.metrics.values()}
    curves = {name for each in listed for name, result in each.metrics.items() if result.count > 1}
    telling = sorted(goals, key=lambda it: (not goals[it], it not in curves, -counts[it], not _is_held_out(it)))
    return SetResults(swept, {name: goals[name] for name in telling}, listed)


def _is_held_out(name: str) -> bool:
    return any(word in name.lower() for word in ("val", "test"))


def _results(
    series: QuerySet[Series], named: Mapping[str, Mapping[str, str]]
) -> defaultdict[str, dict[str, MetricResult]]:
    """By job and name. The last value is that of the first pod, in the latest attempt that has any."""
    found, attempts = defaultdict[str, dict[str, MetricResult]](dict), dict[tuple[str, str], int]()
    columns = ("job", "name", "pod_log__log", "count", "nan_count", "last", "last_step", "lowest", "highest")
    for job_id, name, attempt, count, nans, last, step, lowest, highest in in_order(series).values_list(*columns):
        if name not in found[job_id]:
            found[job_id][name] = MetricResult(name, _goal(name, named.get(job_id, {})))
        result = found[job_id][name]
        result.count, result.nan_count = result.count + count, result.nan_count + nans
        if attempts.get((job_id, name)) != attempt:
            attempts[job_id, name], result.last, result.last_step = attempt, math.nan if last is None else last, step
        result.best = _best(result.goal, [result.best, lowest, highest])
    return found


def _goal(name: str, named: Mapping[str, str]) -> str:
    return next((goal for each, goal in named.items() if goal and each.lower() == name.lower()), goal_of(name))


def _best(goal: str, values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return None if not (goal and known) else min(known) if goal == "min" else max(known)
