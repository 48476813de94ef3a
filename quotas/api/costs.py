"""REST for cost reports and the billing settings."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query
from quotas.api.fields import MillionthsField, MoneyField
from quotas.billing import actions, current_charges
from quotas.billing.period import MOST_DAYS, PRESETS, Period
from quotas.billing.report import CostReport, DepartmentCost
from quotas.charts.base import unit_of
from quotas.models import Billing, Month


class BillingSerializer(StrictSerializer):
    currency = serializers.CharField(required=False)
    exchange_rate = MoneyField(required=False, help_text="What one US dollar is in that currency.")
    time_zone = serializers.CharField(required=False)
    amounts = serializers.ChoiceField(
        [actions.CONVERT, actions.KEEP],
        required=False,
        write_only=True,
        help_text="With a new currency: what becomes of rates, budgets and the open months' charges.",
    )


class MonthSerializer(serializers.ModelSerializer[Month]):
    class Meta:
        model = Month
        fields = ["name", "since", "until", "currency", "time_zone", "closed_at"]
        read_only_fields = fields


class TotalSerializer(serializers.Serializer[Any]):
    cost = MillionthsField()
    lost = MillionthsField(help_text="The part that went to attempts which were evicted.")
    unpriced_s = serializers.FloatField(help_text="For how long jobs ran at no known price.")
    jobs = serializers.IntegerField()


class DepartmentCostSerializer(serializers.Serializer[Any]):
    name, cost_centre = serializers.CharField(), serializers.CharField(allow_blank=True)
    path = serializers.ListField(child=serializers.CharField())
    total = TotalSerializer(help_text="With everything in it.")
    budget = MillionthsField(allow_null=True)
    spent = MillionthsField(allow_null=True, help_text="Of the budget: in all its places, if it was moved.")
    hours = serializers.SerializerMethodField(help_text="Of cores, GiB and devices: guaranteed, borrowed and lost.")

    def get_hours(self, cost: DepartmentCost) -> dict[str, dict[str, float]]:
        return {
            name: {part: hours / unit_of(name).size for part, hours in split._asdict().items()}
            for name, split in cost.hours.items()
        }


class ReportSerializer(serializers.Serializer[Any]):
    month = MonthSerializer()
    total = TotalSerializer()
    departments = DepartmentCostSerializer(many=True)
    users = serializers.DictField(child=TotalSerializer())
    cost_centres = serializers.DictField(child=TotalSerializer())


class ReportQuery(serializers.Serializer[Any]):
    department = serializers.CharField(default="", help_text="Only this one, with everything in it.")
    user = serializers.CharField(default="", help_text="Only this person's jobs.")


class RangeQuery(ReportQuery):
    def get_fields(self) -> dict[str, Any]:
        """Here, since `from` cannot be an attribute's name."""
        return super().get_fields() | {
            "range": serializers.ChoiceField(list(PRESETS), required=False, help_text="In place of the two dates."),
            "from": serializers.CharField(default="", help_text="The first day, such as 2027-01-04."),
            "to": serializers.CharField(default="", help_text=f"The last day, or today. At most {MOST_DAYS:,} in all."),
        }


class PeriodSerializer(serializers.Serializer[Any]):
    first_day, last_day = serializers.DateField(source="period.first"), serializers.DateField(source="period.last")
    currency, time_zone = serializers.CharField(), serializers.CharField()


class RangeReportSerializer(PeriodSerializer):
    total = TotalSerializer()
    departments = DepartmentCostSerializer(many=True)
    users = serializers.DictField(child=TotalSerializer())
    cost_centres = serializers.DictField(child=TotalSerializer())


@extend_schema(tags=["costs"])
class CostViewSet(viewsets.ViewSet):
    lookup_field = "name"
    lookup_value_regex = r"[0-9]{4}-[0-9]{2}"
    queryset = Month.objects.none()  # tells the schema what `name` is

    @extend_schema(responses=MonthSerializer(many=True))
    def list(self, request: Request) -> Response:
        """The months, newest first."""
        current_charges.current_month()
        return Response(MonthSerializer(Month.objects.reverse(), many=True).data)

    @extend_schema(parameters=[ReportQuery], responses=ReportSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        """What the departments that you have a role in cost in one month."""
        return Response(ReportSerializer(month_report(request, name)).data)

    @extend_schema(parameters=[RangeQuery], responses=RangeReportSerializer)
    @action(detail=False, url_path="range")
    def of_range(self, request: Request) -> Response:
        """What the departments that you have a role in cost on any range of days. Without one, it is this month."""
        return Response(RangeReportSerializer(range_report(request)).data)

    @extend_schema(request=BillingSerializer, responses=BillingSerializer)
    @action(detail=False, methods=["get", "patch"], url_path="settings")
    def billing(self, request: Request) -> Response:
        """Only operators change them."""
        if request.method == "PATCH":
            require_operator(signed_in(request))
            actions.change_billing(**read_body(BillingSerializer, request), actor=signed_in(request))
        return Response(BillingSerializer(Billing.current()).data)


def month_report(request: Request, name: str) -> CostReport:
    asked = read_query(ReportQuery, request)
    return CostReport(Period.of_month(name), signed_in(request), asked["department"], asked["user"])


def range_report(request: Request, query: type[RangeQuery] = RangeQuery) -> CostReport:
    asked = read_query(query, request)
    return CostReport(Period.read(asked), signed_in(request), asked["department"], asked["user"])
