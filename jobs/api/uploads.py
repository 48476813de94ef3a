import io
import shutil
import tempfile
from collections.abc import Mapping
from typing import IO, Any, cast

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Upload
from jobs.uploads import store
from portal.core.access import signed_in
from portal.core.api import RefusalSerializer, read_query


class ArchiveParser(BaseParser):
    media_type = "*/*"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, IO[bytes]]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - the view closes it
        shutil.copyfileobj(stream, file)
        file.seek(0)
        return {"file": file}


class UploadQuery(serializers.Serializer[Any]):
    name = serializers.CharField(default="working directory", max_length=200)
    unwrap = serializers.BooleanField(default=False, help_text="Take off a single folder around everything.")


class UploadSerializer(serializers.ModelSerializer[Upload]):
    summary = serializers.CharField()

    class Meta:
        model = Upload
        fields = ["id", "name", "content_size", "summary"]
        read_only_fields = fields


@extend_schema(tags=["uploads"])
class UploadViewSet(viewsets.ViewSet):
    parser_classes = [ArchiveParser]

    @extend_schema(
        request={"application/octet-stream": OpenApiTypes.BINARY},
        parameters=[UploadQuery],
        responses={201: UploadSerializer, 400: RefusalSerializer},
    )
    def create(self, request: Request) -> Response:
        """Store a .zip, .tar or .tar.gz for use as a job's working directory. An unused one is kept for a day."""
        query = read_query(UploadQuery, request)
        with cast(dict[str, IO[bytes]], request.data).get("file") or io.BytesIO() as file:
            upload = store.save(file, query["name"], unwrap=query["unwrap"], actor=signed_in(request))
        return Response(UploadSerializer(upload).data, status.HTTP_201_CREATED)
