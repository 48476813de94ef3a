import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.kinds.base import pod_label
from jobs.metrics import results, series
from jobs.metrics.catching_up import catch_up
from jobs.models import Job, JobSet, PodLog, Series
from portal.core.auth.permissions import signed_in
from portal.core.web.api import read_query
from portal.core.web.downloads import Downloading
from portal.core.web.streaming import asynchronously
from portal.text.spreadsheets import write_csv


class MetricQuery(serializers.Serializer[Any]):
    name = serializers.CharField(required=False, help_text="Only this metric.")
    attempt = serializers.IntegerField(required=False, min_value=1, max_value=10**6, help_text="Default: all.")
    pod = serializers.CharField(required=False, help_text="A pod's label, such as main-0. Default: all.")


class FiniteField(serializers.FloatField):
    def to_representation(self, value: float) -> Any:
        return value if math.isfinite(value) else None


class PointSerializer(serializers.Serializer[Any]):
    step = serializers.FloatField()
    time = serializers.DateTimeField()
    value = serializers.FloatField(allow_null=True, help_text="Null for nan and inf.")


class PointsSerializer(serializers.Serializer[Any]):
    metrics = serializers.DictField(child=PointSerializer(many=True), help_text="By name.")


class MetricResultSerializer(serializers.Serializer[Any]):
    last = FiniteField(allow_null=True, help_text="Null for nan and inf.")
    last_step = serializers.FloatField()
    best = serializers.FloatField(allow_null=True)
    goal = serializers.CharField(help_text="min, max, or blank where neither is known to be better.")
    count = serializers.IntegerField()
    nan_count = serializers.IntegerField()


class JobResultsSerializer(serializers.Serializer[Any]):
    metrics = serializers.DictField(child=MetricResultSerializer(), help_text="By name.")


class SetJobSerializer(JobResultsSerializer):
    id = serializers.CharField()
    name = serializers.CharField()
    state = serializers.CharField()
    values = serializers.DictField(child=serializers.CharField(), help_text="What filled its placeholders.")


class SetResultsSerializer(serializers.Serializer[Any]):
    swept = serializers.ListField(child=serializers.CharField(), help_text="The values in which its jobs differ.")
    goals = serializers.DictField(child=serializers.CharField(), help_text="By metric, with the most telling first.")
    jobs = SetJobSerializer(many=True)


@extend_schema(tags=["metrics"])
class MetricViewSet(Downloading, viewsets.ViewSet):
    queryset = Job.objects.none()  # tells the schema what `id` is
    lookup_value_regex = "[-\\w]+"

    @extend_schema(parameters=[MetricQuery], responses=PointsSerializer)
    @action(detail=True)
    def metrics(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Every point, in the order of attempts and then of pods."""
        return StreamingHttpResponse(asynchronously(_as_json(self._chosen(pk))), "application/json")

    @extend_schema(parameters=[MetricQuery], responses={(200, "text/csv"): str})
    @action(detail=True, url_path="metrics/download")
    def download(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Every point as a row, with its attempt and pod."""
        text, headers = _as_csv(self._chosen(pk)), {"Content-Disposition": f'attachment; filename="{pk}-metrics.csv"'}
        return StreamingHttpResponse(asynchronously(text), "text/csv; charset=utf-8", headers=headers)

    @extend_schema(responses=JobResultsSerializer)
    @action(detail=True)
    def results(self, request: Request, pk: str) -> Response:
        """The last and the best value of each metric."""
        return Response(JobResultsSerializer({"metrics": results.of_job(self._job(pk))}).data)

    def _job(self, job_id: str) -> Job:
        job = Job.objects.visible_to(signed_in(self.request)).find(job_id)
        catch_up(PodLog.objects.filter(log__attempt__job=job))
        return job

    def _chosen(self, job_id: str) -> list[tuple[str, int, str, int]]:
        """Of each series its name, its attempt, its pod and its key."""
        query = read_query(MetricQuery, self.request)
        pod = [f"pod_log__{each}" for each in ("pod__group", "pod__index", "container")]
        rows = results.in_order(self._job(job_id).series.all()).values_list(
            "name", "pod_log__pod__attempt__number", "pk", *pod
        )
        found = [(name, attempt, pod_label(*pod), key) for name, attempt, key, *pod in rows]
        wanted = [query.get(each) for each in ("name", "attempt", "pod")]
        chosen = [row for row in found if all(each in (None, own) for each, own in zip(wanted, row, strict=False))]
        return sorted(chosen, key=lambda row: row[0])


@extend_schema(tags=["metrics"])
class SetResultsViewSet(viewsets.ViewSet):
    queryset: QuerySet[JobSet] = JobSet.objects.none()
    lookup_value_regex = "[-\\w]+"

    @extend_schema(responses=SetResultsSerializer)
    @action(detail=True)
    def results(self, request: Request, pk: str) -> Response:
        """Each job's values, with the last and the best of its metrics."""
        job_set = JobSet.objects.visible_to(signed_in(request)).find(pk)
        catch_up(PodLog.objects.filter(log__attempt__job__job_set=job_set))
        return Response(SetResultsSerializer(results.of_set(job_set)).data)


def _points(key: int) -> Iterator[list[tuple[float, str, float]]]:
    for block in filter(None, series.every_point(Series.objects.get(pk=key))):
        times = (datetime.fromtimestamp(each, UTC).isoformat() for each in block[1::3])
        steps = (int(each) if each.is_integer() else each for each in block[::3])
        yield list(zip(steps, times, block[2::3], strict=True))


def _as_json(chosen: list[tuple[str, int, str, int]]) -> Iterator[str]:
    yield '{"metrics": {'
    for position, (name, rows) in enumerate(groupby(chosen, key=lambda row: row[0])):
        yield f"{', ' * bool(position)}{json.dumps(name)}: ["
        for number, block in enumerate(block for *_, key in rows for block in _points(key)):
            points = [
                {"step": step, "time": time, "value": it if math.isfinite(it) else None} for step, time, it in block
            ]
            yield ", " * bool(number) + json.dumps(points)[1:-1]
        yield "]"
    yield "}}"


def _as_csv(chosen: list[tuple[str, int, str, int]]) -> Iterator[str]:
    yield write_csv([["metric", "attempt", "pod", "step", "time", "value"]])
    for *labels, key in chosen:
        for block in _points(key):
            yield write_csv([*labels, *point] for point in block)
