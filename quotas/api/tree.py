"""REST for the tree as a whole."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query
from quotas.departments import actions
from quotas.departments.permissions import require_owner, require_watcher
from quotas.formats.files import WRITERS
from quotas.models import Cluster, FairShare


class ImportSerializer(StrictSerializer):
    text = serializers.CharField(
        trim_whitespace=False, help_text="An ElasticQuotaTree, Kueue objects or Armada queues."
    )
    apply = serializers.BooleanField(default=False, help_text="Without this, nothing changes.")
    fingerprint = serializers.CharField(
        default="", help_text="Of a preview: apply only if the changes are still those."
    )


class ChangeSerializer(serializers.Serializer[Any]):
    department, what = serializers.CharField(), serializers.CharField()
    before, after = serializers.CharField(allow_blank=True), serializers.CharField(allow_blank=True)
    summary = serializers.CharField(source="*")


class RevisionSerializer(serializers.Serializer[Any]):
    changes = ChangeSerializer(many=True)
    warnings = serializers.ListField(child=serializers.CharField())
    fingerprint = serializers.CharField()


class ExportQuery(serializers.Serializer[Any]):
    cluster = serializers.CharField(default="", help_text="With this cluster's own limits, where there are any.")

    def get_fields(self) -> dict[str, Any]:
        return {"as": serializers.ChoiceField(list(WRITERS)), **super().get_fields()}  # a keyword in Python


class ExportSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    warnings = serializers.ListField(child=serializers.CharField(), help_text="What the format cannot hold.")


class FairShareSerializer(StrictSerializer):
    half_life_s = serializers.IntegerField()


@extend_schema(tags=["queues"])
class TreeViewSet(viewsets.ViewSet):
    @extend_schema(request=ImportSerializer, responses=RevisionSerializer)
    @action(detail=False, methods=["post"], url_path="import")
    def import_file(self, request: Request) -> Response:
        """What a quota file changes. Owners may import what they could change by hand."""
        require_owner(signed_in(request))
        revision = actions.import_quotas(**read_body(ImportSerializer, request), actor=signed_in(request))
        return Response(RevisionSerializer(revision).data)

    @extend_schema(parameters=[ExportQuery], responses=ExportSerializer)
    @action(detail=False)
    def export(self, request: Request) -> Response:
        """The tree as a file. For operators, and viewers of the root."""
        require_watcher(signed_in(request))
        query = read_query(ExportQuery, request)
        cluster = get_object_or_404(Cluster, name=query["cluster"]) if query["cluster"] else None
        return Response(ExportSerializer(actions.export_quotas(query["as"], cluster, actor=signed_in(request))).data)

    @extend_schema(request=FairShareSerializer, responses=FairShareSerializer)
    @action(detail=False, methods=["get", "put"], url_path="fair-share")
    def fair_share(self, request: Request) -> Response:
        """How fast past use fades. Only operators change it."""
        if request.method == "PUT":
            require_operator(signed_in(request))
            actions.set_half_life(read_body(FairShareSerializer, request)["half_life_s"], actor=signed_in(request))
        return Response(FairShareSerializer(FairShare.current()).data)
