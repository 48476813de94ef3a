"""REST for the jobs of a cost report. It is here because it names them."""

from collections.abc import Sequence
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models.removed_job import job_names
from portal.core.auth.permissions import signed_in
from portal.core.web.api import read_query
from quotas.api.costs import CostViewSet, RangeQuery, ReportQuery, TotalSerializer, month_report, range_report
from quotas.billing.report import JobCost

MOST_LIMIT = 100_000


class JobsOfRangeQuery(RangeQuery):
    limit = serializers.IntegerField(required=False, min_value=1, max_value=MOST_LIMIT, help_text="Without it, all.")


class JobChargeSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="subject", help_text="Of a job, or namespace/name of another's workload.")
    name = serializers.CharField(allow_blank=True, help_text="Blank if it is not a job that you can see.")
    queue, cost_centre, user = (serializers.CharField(allow_blank=True) for _ in range(3))
    seconds = serializers.FloatField()
    total = TotalSerializer()


@extend_schema(tags=["costs"])
class JobCostViewSet(viewsets.ViewSet):
    lookup_field, lookup_value_regex = CostViewSet.lookup_field, CostViewSet.lookup_value_regex
    queryset = CostViewSet.queryset

    @extend_schema(parameters=[ReportQuery], responses=JobChargeSerializer(many=True))
    @action(detail=True)
    def jobs(self, request: Request, name: str) -> Response:
        """A month's costs by job, the dearest first."""
        return _named(request, month_report(request, name).jobs)

    @extend_schema(parameters=[JobsOfRangeQuery], responses=JobChargeSerializer(many=True))
    @action(detail=False, url_path="range/jobs")
    def jobs_of_range(self, request: Request) -> Response:
        """The costs of any range of days by job, the dearest first."""
        limit = read_query(JobsOfRangeQuery, request).get("limit")
        return _named(request, range_report(request, JobsOfRangeQuery).dearest_jobs(limit))


def _named(request: Request, costs: Sequence[JobCost]) -> Response:
    names = job_names(signed_in(request), [each.subject for each in costs])
    rows = [vars(each) | {"name": names.get(each.subject, "")} for each in costs]
    return Response(JobChargeSerializer(rows, many=True).data)
