from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import actions, job_sets
from jobs.api.jobs import JobPages
from jobs.api.serializers import EventSerializer, SetNameSerializer, SubmittedSerializer
from jobs.models import Event, JobSet
from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query


class ProgressSerializer(serializers.Serializer[Any]):
    total = serializers.IntegerField(help_text="Without the jobs that were retried.")
    counts = serializers.DictField(source="by_state", child=serializers.IntegerField(), help_text="By state.")
    skipped = serializers.IntegerField(help_text="How many of the cancelled jobs were not needed.")
    is_finished = serializers.BooleanField()
    has_succeeded = serializers.BooleanField(help_text="Each job has succeeded, or was not needed.")


class SetSerializer(SetNameSerializer):
    queue = serializers.CharField(source="queue.name")
    progress = ProgressSerializer()

    class Meta(SetNameSerializer.Meta):
        fields = [*SetNameSerializer.Meta.fields, "queue", "created_at", "progress", "is_pipeline"]
        read_only_fields = fields


class SetEventSerializer(EventSerializer):
    number = serializers.IntegerField()
    job = serializers.CharField(source="attempt.job_id")
    job_name = serializers.CharField(source="attempt.job.name")
    attempt = serializers.IntegerField(source="attempt.number")

    class Meta:
        model = Event
        fields = ["number", "job", "job_name", "job_state", "attempt", *EventSerializer.Meta.fields]
        read_only_fields = fields


class EventPageSerializer(serializers.Serializer[Any]):
    events = SetEventSerializer(many=True)
    more = serializers.BooleanField(help_text="More events are there already.")
    progress = ProgressSerializer(help_text="From before the events were read, so a finished set has no later one.")


class EventQuery(serializers.Serializer[Any]):
    after = serializers.IntegerField(default=0, min_value=0, max_value=10**15, help_text="The last number you have.")
    limit = serializers.IntegerField(default=500, min_value=1, max_value=5000)


class SetQuery(serializers.Serializer[Any]):
    name = serializers.CharField(required=False, help_text="Its whole name, or its id.")
    queue = serializers.CharField(required=False)


class PrioritySerializer(StrictSerializer):
    priority = serializers.IntegerField()


class ChangedSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="How many jobs it changed.")


def event_page(job_set: JobSet, after: int, limit: int) -> dict[str, Any]:
    progress = job_sets.with_progress([job_set])[0].progress
    events, more = job_sets.events_after(job_set, after, limit)
    return dict(EventPageSerializer({"events": events, "more": more, "progress": progress}).data)


@extend_schema(tags=["job sets"])
class JobSetViewSet(viewsets.GenericViewSet[JobSet]):
    """The job sets in your queues, newest first. `jobs/?job_set=ID` lists the jobs of one."""

    queryset = JobSet.objects.none()  # tells the schema the model
    lookup_value_regex = "[-\\w]+"
    serializer_class = SetSerializer
    pagination_class = JobPages

    def get_object(self) -> JobSet:
        return JobSet.objects.visible_to(signed_in(self.request)).find(self.kwargs["pk"])

    @extend_schema(parameters=[SetQuery])
    def list(self, request: Request) -> Response:
        query, found = read_query(SetQuery, request), JobSet.objects.visible_to(signed_in(request))
        if "name" in query:
            found = found.filter(name=query["name"]) | found.filter(pk=query["name"])
        if "queue" in query:
            found = found.filter(queue__lineage__name__iexact=query["queue"])
        page = self.paginate_queryset(found.select_related("queue").order_by("-created_at", "pk")) or []
        return self.get_paginated_response(self.get_serializer(job_sets.with_progress(page), many=True).data)

    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(self.get_serializer(job_sets.with_progress([self.get_object()])[0]).data)

    @extend_schema(parameters=[EventQuery], responses=EventPageSerializer)
    @action(detail=True, pagination_class=None)
    def events(self, request: Request, pk: str) -> Response:
        """Its jobs' events, numbered from 1 without gaps."""
        return Response(event_page(self.get_object(), **read_query(EventQuery, request)))

    @extend_schema(request=None, responses=ChangedSerializer)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop every job that has not ended."""
        return Response({"count": actions.cancel_set(self.get_object(), actor=signed_in(request))})

    @extend_schema(request=PrioritySerializer, responses=ChangedSerializer)
    @action(detail=True, methods=["post"])
    def reprioritise(self, request: Request, pk: str) -> Response:
        """Give every job that has not ended this priority."""
        job_set, priority = self.get_object(), read_body(PrioritySerializer, request)["priority"]
        return Response({"count": actions.reprioritise_set(job_set, priority, actor=signed_in(request))})

    @extend_schema(request=None, responses=SubmittedSerializer)
    @action(detail=True, methods=["post"], url_path="retry-failed")
    def retry_failed(self, request: Request, pk: str) -> Response:
        """Submit each failed job anew, into the same set and for the same owner, with the steps that follow it."""
        jobs = actions.retry_failed(self.get_object(), actor=signed_in(request))
        return Response(SubmittedSerializer({"jobs": jobs}, context={"request": request}).data)
