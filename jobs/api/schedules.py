from dataclasses import replace
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.jobs import JobPages
from jobs.api.serializers import JobCostSerializer, PageField, SubmitSerializer
from jobs.models import Schedule, ScheduleRun
from jobs.schedules import actions, runs
from jobs.spec import schedule_file
from jobs.submit.request import SubmitRequest
from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query


class ScheduleChangeSerializer(StrictSerializer):
    name = serializers.CharField(required=False, allow_blank=True, help_text="Default: after its first job.")
    cron_expression = serializers.CharField(
        required=False, allow_blank=True, help_text="Five fields, or `@daily` and its like. Default: the file's."
    )
    timezone = serializers.CharField(required=False, allow_blank=True, help_text="Default: the file's, or else UTC.")
    concurrency_policy = serializers.CharField(
        required=False, allow_blank=True, help_text="`Forbid`, which is the default, `Allow` or `Replace`."
    )
    job = SubmitSerializer(required=False, help_text="As for a submit. Its `text` may be Anyscale's schedule file.")


class NewScheduleSerializer(ScheduleChangeSerializer):
    job = SubmitSerializer(help_text="As for a submit. Its `text` may be Anyscale's schedule file.")
    replace = serializers.BooleanField(default=False, help_text="If you have one of that name, change that instead.")


class ScheduleQuery(serializers.Serializer[Any]):
    all = serializers.BooleanField(default=False, help_text="Also other people's, in the queues that you may see.")


@extend_schema_field({"type": "string", "enum": ScheduleRun.State.values})
class RunStateField(serializers.CharField):
    """Its values are written in place, or the schema would rename the other lists of states."""


class ScheduleRunSerializer(serializers.ModelSerializer[ScheduleRun]):
    state = RunStateField()
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Of its jobs, by state.")
    job = serializers.CharField(source="job_id", allow_null=True, help_text="If it has just one.")
    cost = JobCostSerializer(allow_null=True, help_text="So far. A run of over 200 jobs has none until its end.")
    url = serializers.SerializerMethodField(help_text="The page of its jobs.")

    class Meta:
        model = ScheduleRun
        fields = [
            *("id", "scheduled_at", "is_manual", "state", "reason", "counts", "job", "started_at", "ended_at"),
            *("cost", "url"),
        ]
        read_only_fields = fields

    def get_url(self, run: ScheduleRun) -> str | None:
        return self.context["request"].build_absolute_uri(run.jobs_path) if run.jobs_path else None


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    owner, queue, concurrency_policy = (serializers.CharField() for _ in range(3))
    in_words = serializers.CharField(source="cron.in_words")
    is_paused = serializers.BooleanField()
    last_run = ScheduleRunSerializer(allow_null=True)
    url = PageField("schedule", "The schedule's page.")

    class Meta:
        model = Schedule
        fields = [
            *("id", "name", "owner", "queue", "cron_expression", "timezone", "in_words", "concurrency_policy"),
            *("is_paused", "pause_reason", "next_run_at", "last_run", "created_at", "url"),
        ]
        read_only_fields = fields


class ScheduleDetailSerializer(ScheduleSerializer):
    values = serializers.DictField(source="inputs.values", child=serializers.CharField())

    class Meta(ScheduleSerializer.Meta):
        fields = [*ScheduleSerializer.Meta.fields, "text", "template", "template_version", "values", "upload"]
        read_only_fields = fields


class SavedScheduleSerializer(ScheduleDetailSerializer):
    warnings = serializers.SerializerMethodField(help_text="About its file.")

    class Meta(ScheduleDetailSerializer.Meta):
        fields = [*ScheduleDetailSerializer.Meta.fields, "warnings"]

    def get_warnings(self, schedule: Schedule) -> list[str]:
        return list(self.context["warnings"])


_NAME = OpenApiParameter("name", location=OpenApiParameter.PATH, description="The name of one of yours, or any id.")


@extend_schema(tags=["schedules"])
class ScheduleViewSet(viewsets.GenericViewSet[Schedule]):
    queryset = Schedule.objects.none()  # tells the schema the model
    serializer_class = ScheduleDetailSerializer
    pagination_class = JobPages
    lookup_field, lookup_value_regex = "name", "[-\\w]+"

    def get_object(self) -> Schedule:
        return Schedule.objects.find(self.kwargs["name"], signed_in(self.request))

    def _answer(self, schedule: Schedule) -> Response:
        return Response(self.get_serializer(runs.with_last_run([schedule])[0]).data)

    def _saved(self, schedule: Schedule, warnings: list[str], code: int) -> Response:
        context = {"request": self.request, "warnings": warnings}
        return Response(SavedScheduleSerializer(runs.with_last_run([schedule])[0], context=context).data, code)

    def _read(
        self, given: dict[str, Any], settings: actions.ScheduleSettings
    ) -> tuple[actions.ScheduleSettings, SubmitRequest | None]:
        """What is given counts before what a schedule file says, and that before `settings`."""
        job = given.pop("job", None)
        request = SubmitSerializer.request_of(job, signed_in(self.request)) if job else None
        if request and not request.template and (file := schedule_file.read(request.text)):
            settings = replace(settings, cron_expression=file.cron_expression, timezone=file.timezone)
            request = replace(request, text=file.job_text)
        return replace(settings, **{name: value for name, value in given.items() if value}), request

    @extend_schema(request=NewScheduleSerializer, responses=dict.fromkeys([200, 201], SavedScheduleSerializer))
    def create(self, request: Request) -> Response:
        """Make a schedule. Its file is checked as for a submit."""
        given = read_body(NewScheduleSerializer, request)
        replaces = given.pop("replace")
        settings, job = self._read(given, actions.ScheduleSettings())
        assert job
        schedule, warnings = actions.create(settings, job, replaces=replaces, actor=signed_in(request))
        return self._saved(
            schedule, warnings, status.HTTP_201_CREATED if schedule.revision == 1 else status.HTTP_200_OK
        )

    @extend_schema(parameters=[_NAME])
    def retrieve(self, request: Request, name: str) -> Response:
        return self._answer(self.get_object())

    @extend_schema(request=ScheduleChangeSerializer, responses=SavedScheduleSerializer, parameters=[_NAME])
    def partial_update(self, request: Request, name: str) -> Response:
        """Change it, from its next run. A `job` replaces the whole of the earlier one."""
        schedule = self.get_object()
        settings, job = self._read(read_body(ScheduleChangeSerializer, request), actions.ScheduleSettings.of(schedule))
        warnings = actions.change(schedule, settings, job, actor=signed_in(request))
        return self._saved(schedule, warnings, status.HTTP_200_OK)

    @extend_schema(parameters=[_NAME])
    def destroy(self, request: Request, name: str) -> Response:
        """Its jobs stay, and those that have not ended go on."""
        actions.delete(self.get_object(), actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, parameters=[_NAME])
    @action(detail=True, methods=["post"])
    def pause(self, request: Request, name: str) -> Response:
        """A run that has begun goes on."""
        actions.pause(schedule := self.get_object(), actor=signed_in(request))
        return self._answer(schedule)

    @extend_schema(request=None, parameters=[_NAME])
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, name: str) -> Response:
        """The times that passed while it was paused are not made up for."""
        actions.resume(schedule := self.get_object(), actor=signed_in(request))
        return self._answer(schedule)

    @extend_schema(request=None, responses={201: ScheduleRunSerializer}, parameters=[_NAME])
    @action(detail=True, methods=["post"])
    def run(self, request: Request, name: str) -> Response:
        """Make a run now, even if it is paused. Its concurrency policy holds."""
        run = actions.run_now(self.get_object(), actor=signed_in(request))
        return Response(ScheduleRunSerializer(run, context={"request": request}).data, status.HTTP_201_CREATED)

    @extend_schema(responses=ScheduleRunSerializer(many=True), parameters=[_NAME])
    @action(detail=True, url_path="runs")
    def run_list(self, request: Request, name: str) -> Response:
        """Its runs, newest first. `jobs/?run=ID` lists the jobs of one."""
        found: Any = self.get_object().runs.all()
        page: Any = self.paginate_queryset(found)
        return self.get_paginated_response(ScheduleRunSerializer(page, many=True, context={"request": request}).data)

    @extend_schema(parameters=[ScheduleQuery], responses=ScheduleSerializer(many=True))
    def list(self, request: Request) -> Response:
        """Your schedules, by name."""
        user = signed_in(request)
        found = Schedule.objects.visible_to(user).select_related("owner", "queue").defer("text", "inputs")
        found = found if read_query(ScheduleQuery, request)["all"] else found.filter(owner=user)
        page = runs.with_last_run(self.paginate_queryset(found.order_by("name", "pk")) or [])
        return self.get_paginated_response(ScheduleSerializer(page, many=True, context={"request": request}).data)
