from datetime import datetime
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.serializers import FindingSerializer, JobSerializer, PageField
from jobs.models import Workspace
from jobs.spec.workspace_settings import JOB_KEYS
from jobs.workspaces import actions, idle, inspection, run_as_job
from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query
from quotas.api.fields import ResourcesField


class WorkspaceSettingsSerializer(StrictSerializer):
    image = serializers.CharField(required=False, allow_blank=True, help_text="Default: the queue's.")
    cpu = serializers.CharField(required=False, help_text="Default: 1.")
    memory = serializers.CharField(required=False, help_text="Default: 4Gi.")
    gpus = serializers.IntegerField(required=False)
    accelerator = serializers.CharField(required=False, allow_blank=True)
    ray_workers = serializers.IntegerField(required=False, allow_null=True, help_text="Null: no Ray. 0: only a head.")
    job_keys = serializers.DictField(required=False, help_text=f"As in a job file: {', '.join(JOB_KEYS)}.")


class NewWorkspaceSerializer(WorkspaceSettingsSerializer):
    name = serializers.CharField()
    queue = serializers.CharField(default="", allow_blank=True)
    cluster = serializers.CharField(default="", allow_blank=True, help_text="Default: the queue's first that fits.")


class RunAsJobSerializer(StrictSerializer):
    command = serializers.CharField()
    folder = serializers.CharField(default="", allow_blank=True, help_text="Inside the home folder.")
    name = serializers.CharField(default="", allow_blank=True)


class WorkspaceQuery(serializers.Serializer[Any]):
    all = serializers.BooleanField(default=False, help_text="For operators: everyone's.")


class OneWorkspaceQuery(serializers.Serializer[Any]):
    inspect = serializers.BooleanField(default=False, help_text="Look into it first, so that `home` is up to date.")


class WorkspaceSerializer(serializers.ModelSerializer[Workspace]):
    owner, queue, cluster = (serializers.CharField() for _ in range(3))
    state = serializers.ChoiceField(Workspace.State.choices)
    reason, findings = serializers.CharField(), FindingSerializer(many=True)
    settings = WorkspaceSettingsSerializer()
    job = serializers.CharField(source="job_id", help_text="Of its latest start.")
    demand = ResourcesField(source="job.demand", help_text="While it runs.")
    home = serializers.CharField(source="home_in_words", help_text="What deleting it would lose.")
    ssh_user = serializers.CharField(allow_blank=True, help_text="Blank until it has run once.")
    stops_at = serializers.SerializerMethodField(help_text="If it stays idle.")
    url = PageField("workspace", "The workspace's page.")

    class Meta:
        model = Workspace
        fields = [
            *("id", "name", "owner", "queue", "cluster", "state", "reason", "findings", "settings", "job", "demand"),
            *("home", "ssh_user", "stops_at", "created_at", "url"),
        ]
        read_only_fields = fields

    def get_stops_at(self, workspace: Workspace) -> datetime | None:
        return idle.stops_at(workspace)


_NAME = OpenApiParameter("name", location=OpenApiParameter.PATH, description="The name of one of yours, or any id.")


@extend_schema(tags=["workspaces"])
class WorkspaceViewSet(viewsets.GenericViewSet[Workspace]):
    queryset = Workspace.objects.none()  # tells the schema the model
    serializer_class = WorkspaceSerializer
    lookup_field, lookup_value_regex = "name", "[-\\w]+"

    def get_object(self) -> Workspace:
        return Workspace.objects.find(self.kwargs["name"], signed_in(self.request))

    def _answer(self, workspace: Workspace, code: int = status.HTTP_200_OK) -> Response:
        return Response(self.get_serializer(workspace).data, code)

    @extend_schema(parameters=[WorkspaceQuery])
    def list(self, request: Request) -> Response:
        """Your workspaces."""
        user = signed_in(request)
        found = Workspace.objects.visible_to(user).select_related("queue__parent")
        found = found if read_query(WorkspaceQuery, request)["all"] else found.filter(owner=user)
        return Response(self.get_serializer(found, many=True).data)

    @extend_schema(request=NewWorkspaceSerializer)
    def create(self, request: Request) -> Response:
        """Make a workspace, and start it."""
        given = read_body(NewWorkspaceSerializer, request)
        name, queue, cluster = map(given.pop, ("name", "queue", "cluster"))
        return self._answer(
            actions.create(name, given, queue, cluster, actor=signed_in(request)), status.HTTP_201_CREATED
        )

    @extend_schema(parameters=[_NAME, OneWorkspaceQuery])
    def retrieve(self, request: Request, name: str) -> Response:
        workspace = self.get_object()
        if read_query(OneWorkspaceQuery, request)["inspect"]:
            inspection.refresh(workspace)
        return self._answer(workspace)

    @extend_schema(request=WorkspaceSettingsSerializer, parameters=[_NAME])
    def partial_update(self, request: Request, name: str) -> Response:
        """Change its settings, from its next start."""
        workspace = self.get_object()
        actions.change(workspace, read_body(WorkspaceSettingsSerializer, request), actor=signed_in(request))
        return self._answer(workspace)

    @extend_schema(parameters=[_NAME])
    def destroy(self, request: Request, name: str) -> Response:
        """Stop it, and delete it with every file in its home folder."""
        actions.delete(self.get_object(), actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, parameters=[_NAME])
    @action(detail=True, methods=["post"])
    def start(self, request: Request, name: str) -> Response:
        """One that has been started already is left as it is."""
        actions.start(workspace := self.get_object(), actor=signed_in(request))
        return self._answer(workspace)

    @extend_schema(request=None, parameters=[_NAME])
    @action(detail=True, methods=["post"])
    def stop(self, request: Request, name: str) -> Response:
        """Its home folder is kept."""
        actions.stop(workspace := self.get_object(), actor=signed_in(request))
        return self._answer(workspace)

    @extend_schema(request=RunAsJobSerializer, responses={201: JobSerializer}, parameters=[_NAME])
    @action(detail=True, methods=["post"], url_path="run-as-job")
    def run_as_job(self, request: Request, name: str) -> Response:
        """Submit one of its folders as a job, with its image and size. It must be running."""
        job = run_as_job.submit(self.get_object(), **read_body(RunAsJobSerializer, request), actor=signed_in(request))
        return Response(JobSerializer(job, context={"request": request}).data, status.HTTP_201_CREATED)
