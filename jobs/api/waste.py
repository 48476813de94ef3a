"""REST for the waste report."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.waste import remedies
from jobs.waste.report import Sight, WasteReport
from portal.core.auth.permissions import signed_in
from portal.core.web.api import read_query
from quotas.api.costs import PeriodSerializer, RangeQuery
from quotas.api.fields import MillionthsField
from quotas.billing.period import Period

USUAL_ROWS, MOST_ROWS = 25, 500


class WasteQuery(RangeQuery):
    of = serializers.CharField(default="", help_text="The `key` of a set's or a workspace's row, to get its jobs.")
    limit = serializers.IntegerField(default=USUAL_ROWS, min_value=1, max_value=MOST_ROWS, help_text="Of `jobs`.")


class SpendSerializer(serializers.Serializer[Any]):
    cost = MillionthsField()
    waste = MillionthsField(source="known_waste", allow_null=True, help_text="The next three together.")
    unused = MillionthsField(source="known_unused", allow_null=True, help_text="Null when nothing was measured.")
    failed = MillionthsField(help_text="On attempts that failed, other than by the platform's fault.")
    idle = MillionthsField(help_text="On workspaces while they were idle.")
    unknown = MillionthsField(help_text="The part of the cost whose use was not measured.")
    unpriced_s = serializers.FloatField(help_text="For how long jobs ran at no known price.")


class RemedySerializer(serializers.Serializer[Any]):
    about = serializers.CharField(help_text="size, failed or idle.")
    text, path = serializers.CharField(), serializers.CharField(allow_blank=True, help_text="Of a page that helps.")


class WorkWasteSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(help_text="job, set or workspace.")
    id = serializers.CharField(help_text="Of the job or the set. Of a workspace, it is one of its jobs.")
    key = serializers.CharField(source="row.work")
    name = serializers.CharField(allow_blank=True)
    queue, user = serializers.CharField(source="row.queue"), serializers.CharField(source="row.user")
    jobs = serializers.IntegerField(source="row.jobs")
    total = SpendSerializer(source="row.spend")
    remedies = RemedySerializer(many=True)


class WasteReportSerializer(PeriodSerializer):
    total = SpendSerializer()
    users = serializers.DictField(child=SpendSerializer())
    queues = serializers.DictField(child=SpendSerializer())
    jobs = WorkWasteSerializer(many=True, help_text="The most wasteful first.")


@extend_schema(tags=["costs"])
class WasteViewSet(viewsets.ViewSet):
    @extend_schema(parameters=[WasteQuery], responses=WasteReportSerializer)
    @action(detail=False)
    def waste(self, request: Request) -> Response:
        """Everyone's waste in the departments that you own, and your own elsewhere. Without a range, this month's."""
        asked = read_query(WasteQuery, request)
        sight = Sight.of(signed_in(request), asked["department"], asked["user"])
        report = WasteReport(Period.read(asked), sight, asked["of"])
        parts = {
            name: getattr(report, name) for name in ("period", "currency", "time_zone", "total", "users", "queues")
        }
        jobs = remedies.with_remedies(report, report.works(asked["limit"]))
        return Response(WasteReportSerializer(parts | {"jobs": jobs}).data)
