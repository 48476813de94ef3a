from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Replay
from jobs.replays import actions
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body
from quotas.api.fields import ResourcesField
from quotas.api.tree import RevisionSerializer
from quotas.forms.draft import Draft


class NewReplaySerializer(StrictSerializer):
    text = serializers.CharField(trim_whitespace=False, help_text="The draft, as a quota file.")
    days = serializers.IntegerField(default=1, help_text="1 or 7.")


class OutcomeSerializer(serializers.Serializer[Any]):
    mean_wait_s = serializers.FloatField()
    long_wait_s = serializers.FloatField(help_text="95% of its jobs waited no longer.")
    evictions, still_waiting = serializers.IntegerField(), serializers.IntegerField()
    refused = serializers.IntegerField(help_text="Jobs that could never run. They count in nothing else.")
    mean_use = ResourcesField()
    cost = serializers.FloatField()
    is_partly_unpriced = serializers.BooleanField()


class ComparisonRowSerializer(serializers.Serializer[Any]):
    department, jobs = serializers.CharField(), serializers.IntegerField()
    now, proposed = OutcomeSerializer(), OutcomeSerializer()


class ComparisonSerializer(serializers.Serializer[Any]):
    rows = ComparisonRowSerializer(many=True)
    currency = serializers.CharField()
    agreement = serializers.FloatField(allow_null=True, help_text="The share of real admissions that `now` repeats.")
    pace_s = serializers.FloatField(help_text="0, unless version 0.1 made it and spaced its passes.")
    is_estimate = serializers.BooleanField(help_text="Kueue decides.")


class ReplaySerializer(serializers.ModelSerializer[Replay]):
    comparison = ComparisonSerializer(allow_null=True)

    class Meta:
        model = Replay
        fields = ["id", "since", "until", "state", "progress", "comparison", "applied_at"]
        read_only_fields = fields


@extend_schema(tags=["queues"])
class ReplayViewSet(viewsets.ViewSet):
    """What if: recent submissions under a draft of the tree. For operators."""

    lookup_value_regex = r"\w+"
    queryset = Replay.objects.none()  # tells the schema the model

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require_operator(signed_in(request))

    @extend_schema(request=NewReplaySerializer, responses={202: ReplaySerializer})
    def create(self, request: Request) -> Response:
        given = read_body(NewReplaySerializer, request)
        replay = actions.start(Draft(text=given.pop("text")), **given, actor=signed_in(request))
        return Response(ReplaySerializer(replay).data, status.HTTP_202_ACCEPTED)

    @extend_schema(responses=ReplaySerializer)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(ReplaySerializer(get_object_or_404(Replay, pk=pk)).data)

    @extend_schema(request=None, responses=ReplaySerializer)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop it, if it still runs. Its draft stays."""
        actions.cancel(get_object_or_404(Replay, pk=pk), actor=signed_in(request))
        return self.retrieve(request, pk)

    @extend_schema(request=None, responses=RevisionSerializer)
    @action(detail=True, methods=["post"])
    def apply(self, request: Request, pk: str) -> Response:
        """Make its draft's changes, unless the tree has changed in those places since."""
        revision = actions.apply(get_object_or_404(Replay, pk=pk), actor=signed_in(request))
        return Response(RevisionSerializer(revision).data)
