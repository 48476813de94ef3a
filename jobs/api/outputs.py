from pathlib import PurePosixPath
from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.logs.selection import choose_attempt
from jobs.models import Job
from jobs.outputs import listing, previews
from jobs.outputs.archive import OutputArchive
from portal.core.auth.permissions import signed_in
from portal.core.files import store
from portal.core.web.api import read_query
from portal.core.web.downloads import Downloading, download

_BYTES = "application/octet-stream"


class OutputQuery(serializers.Serializer[Any]):
    attempt = serializers.IntegerField(
        required=False, min_value=1, max_value=10**6, help_text="Default: the latest, unless that ended before it ran."
    )


class OutputFileQuery(OutputQuery):
    path = serializers.CharField(trim_whitespace=False)


class OutputFileSerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    size = serializers.IntegerField()
    sha256 = serializers.CharField()
    is_executable = serializers.BooleanField()
    archive_offset = serializers.IntegerField(help_text="Where its content begins in the archive.")


class OutputsSerializer(serializers.Serializer[Any]):
    attempt = serializers.IntegerField()
    is_complete = serializers.BooleanField(help_text="The attempt has ended, and nothing is missing.")
    problems = serializers.ListField(child=serializers.CharField(), help_text="What is missing, and why.")
    remarks = serializers.ListField(child=serializers.CharField(), help_text="What was no file, and so not kept.")
    earlier_attempt = serializers.IntegerField(allow_null=True, help_text="One that has files, if this one has none.")
    archive_version = serializers.CharField(help_text="The archive's ETag, without its quotes.")
    files = OutputFileSerializer(many=True)


@extend_schema(tags=["outputs"])
class OutputViewSet(Downloading, viewsets.ViewSet):
    queryset = Job.objects.none()  # tells the schema what `id` is
    lookup_value_regex = "[-\\w]+"

    @extend_schema(parameters=[OutputQuery], responses=OutputsSerializer)
    @action(detail=True)
    def outputs(self, request: Request, pk: str) -> Response:
        """The files that the job left in its output folder."""
        found = self._listing(pk)
        archive = _archive(found)
        files = [vars(each) | {"archive_offset": at} for each, at in zip(found.files, archive.offsets, strict=True)]
        about = {name: getattr(found, name) for name in ("is_complete", "problems", "remarks", "earlier_attempt")}
        whole = {"attempt": found.attempt.number, "archive_version": archive.version, "files": files, **about}
        return Response(OutputsSerializer(whole).data)

    @extend_schema(parameters=[OutputFileQuery], responses={(200, _BYTES): OpenApiTypes.BINARY})
    @action(detail=True, url_path="outputs/file")
    def file(self, request: Request, pk: str) -> HttpResponseBase:
        """One of them. It takes a `Range` header, and its ETag is its SHA-256."""
        file = self._listing(pk).find(read_query(OutputFileQuery, request)["path"])
        return download(
            request,
            lambda start, end: store.read(file.stored_name, file.offset + start, file.offset + end),
            file.size,
            name=PurePosixPath(file.path).name,
            version=file.sha256,
            kind=previews.image_type(file) or _BYTES,
        )

    @extend_schema(parameters=[OutputQuery], responses={(200, "application/x-tar"): OpenApiTypes.BINARY})
    @action(detail=True, url_path="outputs/archive")
    def archive(self, request: Request, pk: str) -> HttpResponseBase:
        """All of them as a .tar, in a folder that has the job's id as its name. It takes a `Range` header."""
        found = self._listing(pk)
        archive, name = _archive(found), f"{found.attempt.job_id}-outputs.tar"
        return download(
            request, archive.read, archive.size, name=name, version=archive.version, kind="application/x-tar"
        )

    def _listing(self, job_id: str) -> listing.Listing:
        job = Job.objects.visible_to(signed_in(self.request)).only("attempt_count").find(job_id)
        number = read_query(OutputQuery, self.request).get("attempt") or listing.default_attempt(job)
        return listing.Listing(choose_attempt(job, number))


def _archive(found: listing.Listing) -> OutputArchive:
    attempt = found.attempt
    return OutputArchive(found.files, attempt.job_id, int((attempt.started_at or attempt.queued_at).timestamp()))
