import io
from collections.abc import Mapping
from typing import IO, Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.parsers import BaseParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import library
from jobs.api.serializers import ValueField
from jobs.spec import submission
from jobs.spec.model import JobSpec
from jobs.submit.request import SubmitRequest, from_template
from jobs.uploads import receiving, store
from portal.core.auth.permissions import signed_in
from portal.core.models import User
from portal.core.web.api import StrictSerializer, read_body, read_query
from portal.core.web.parsers import JSONParser


class ArchiveParser(BaseParser):
    media_type = "*/*"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, IO[bytes]]:
        return {"archive": stream}


class UploadQuery(serializers.Serializer[Any]):
    name = serializers.CharField(default="working directory", max_length=200)
    unwrap = serializers.BooleanField(
        default=False, help_text="Take off a single folder around everything, unless the job names that folder."
    )
    packed_for = serializers.CharField(
        default=None, max_length=1024, help_text="It holds just what a job with this `working_dir` gets."
    )
    replaces = serializers.CharField(default="", allow_blank=True, help_text="An upload of yours to remove.")


class ProjectSerializer(StrictSerializer):
    archive = serializers.FileField(help_text="The project.")
    text = serializers.CharField(required=False, trim_whitespace=False, help_text="The job file.")
    template = serializers.CharField(required=False, help_text="In place of `text`.")
    values = serializers.CharField(default="{}", help_text="As for submitting, in JSON.")

    def validate_values(self, text: str) -> Any:
        values = JSONParser().parse(io.BytesIO(text.encode()))
        return serializers.DictField(child=ValueField(allow_blank=True, trim_whitespace=False)).run_validation(values)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "text" in attrs and "template" in attrs:
            raise serializers.ValidationError("Give either `text` or `template`.")
        return attrs


class UploadSerializer(serializers.Serializer[receiving.Received]):
    id = serializers.CharField(source="upload.pk")
    name = serializers.CharField(source="upload.name")
    content_size = serializers.IntegerField(source="upload.content_size")
    summary = serializers.CharField()
    left_out = serializers.CharField(help_text="What the job does not get and why, as a sentence.")


class WantedSerializer(serializers.Serializer[Any]):
    wanted = serializers.ListField(
        child=serializers.CharField(), help_text="Files that the archive only lists. Send it again with these."
    )


@extend_schema(tags=["uploads"])
class UploadViewSet(viewsets.ViewSet):
    parser_classes = [MultiPartParser, ArchiveParser]

    @extend_schema(
        request={"application/octet-stream": OpenApiTypes.BINARY, "multipart/form-data": ProjectSerializer},
        parameters=[UploadQuery],
        responses={200: WantedSerializer, 201: UploadSerializer},
    )
    def create(self, request: Request) -> Response:
        """Store a project's .zip, .tar or .tar.gz for a day. With its job file, only what that job needs is stored."""
        user, query = signed_in(request), read_query(UploadQuery, request)
        store.require_uploader(user)
        is_form = request.content_type.startswith(MultiPartParser.media_type)
        body = read_body(ProjectSerializer, request) if is_form else dict(request.data)
        specs = _specs(body, user)
        try:
            received = receiving.receive(body.get("archive") or io.BytesIO(), specs, **query, actor=user)
        except receiving.FilesWanted as wanted:
            return Response({"wanted": wanted.names})
        return Response(UploadSerializer(received).data, status.HTTP_201_CREATED)


def _specs(body: Mapping[str, Any], user: User) -> list[JobSpec]:
    submit_request = SubmitRequest(body.get("text", ""), submission.Inputs(values=body.get("values", {})))
    if "template" in body:
        submit_request = from_template(body["template"], submit_request, actor=user)
    jobs = (
        submission.read(submit_request.text, submit_request.inputs, library.read_context(user, ""))
        if submit_request.text
        else []
    )
    return [job.spec for job in jobs]
