"""What a job names on its author's machine. The client has no reader of job files, so it asks before it uploads."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.serializers import SubmitSerializer
from jobs.spec.model import JobSpec
from jobs.submit.prepare import Preparer
from jobs.uploads.packer import scripts_of
from portal.core.auth.permissions import signed_in


class LocalCodeSerializer(serializers.Serializer[Any]):
    working_dir = serializers.CharField(allow_blank=True)
    excludes = serializers.ListField(child=serializers.CharField())
    modules = serializers.ListField(child=serializers.CharField())
    requirements_file = serializers.CharField(allow_blank=True)
    ignore_file = serializers.CharField(allow_blank=True, help_text="If the folder has it, it replaces `.gitignore`.")


class LocalBuildSerializer(serializers.Serializer[Any]):
    context = serializers.CharField()  # type: ignore[assignment]
    dockerfile = serializers.CharField()


class JobNeedsSerializer(serializers.Serializer[JobSpec]):
    code = LocalCodeSerializer(help_text="What goes into `upload`.")
    build = LocalBuildSerializer(allow_null=True, help_text="What goes into `build_upload`.")
    scripts = serializers.SerializerMethodField(help_text="Its entrypoint and `files`, which may name a folder.")

    def get_scripts(self, spec: JobSpec) -> list[str]:
        return scripts_of(spec)


class NeedsSerializer(serializers.Serializer[Any]):
    jobs = JobNeedsSerializer(many=True, help_text="Of a sweep, those of its first combination.")
    menu = serializers.DictField(
        child=serializers.IntegerField(), help_text="The most of each group, if `workers` has to choose among them."
    )
    has_code = serializers.BooleanField(help_text="Its template carries the code, so nothing has to be uploaded.")


@extend_schema(tags=["jobs"])
class NeedsViewSet(viewsets.ViewSet):
    @extend_schema(request=SubmitSerializer, responses=NeedsSerializer)
    @action(detail=False, methods=["post"])
    def needs(self, request: Request) -> Response:
        """The paths on your machine that the same request names. It changes nothing."""
        user, given = signed_in(request), SubmitSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        asked = given.submit_request(user)
        read = Preparer(user).read(asked, most=1)
        jobs = [next(iter(by_cluster.values())) for by_cluster in read]
        menu = {} if jobs[0].spec.kind == "ray" else {group.name: group.count for group in jobs[0].menu}
        needs = {"jobs": [job.spec for job in jobs], "menu": menu, "has_code": asked.has_templates_code}
        return Response(NeedsSerializer(needs).data)
