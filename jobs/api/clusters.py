from typing import Any

from django.db import transaction
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import machines
from jobs.kueue.setup import set_admission
from jobs.models import Machines
from jobs.sizing.csv_catalogue import write_csv
from portal.core.access import require_operator, signed_in
from portal.core.api import RefusalSerializer, StrictSerializer, read_body
from quotas.access import require_watcher
from quotas.actions import set_cluster_size
from quotas.models import Cluster


class ClusterSerializer(StrictSerializer):
    name = serializers.CharField(read_only=True)
    autoscales = serializers.BooleanField(required=False)
    oversell = serializers.FloatField(
        required=False, help_text="Admission takes its nodes to be this many times larger."
    )
    admission = serializers.ChoiceField(Cluster.Admission.choices, required=False)
    policy = serializers.DictField(required=False, help_text="The keys that are given are changed.")
    source = serializers.ChoiceField(Machines.Source.choices, required=False)  # type: ignore[assignment]
    catalogue = serializers.CharField(required=False, help_text="CSV. Arvados' InstanceTypes can be written too.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)


@extend_schema(tags=["clusters"])
class ClusterViewSet(viewsets.ViewSet):
    """How jobs are sized and admitted on each cluster. Operators change this; viewers of the root may read it."""

    lookup_field = "name"
    lookup_value_regex = r"[-\w]+"
    queryset = Cluster.objects.none()  # tells the schema what `name` is

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        (require_watcher if request.method == "GET" else require_operator)(signed_in(request))

    @extend_schema(responses=ClusterSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response([_describe(cluster) for cluster in Cluster.objects.order_by("name")])

    @extend_schema(responses=ClusterSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        return Response(_describe(get_object_or_404(Cluster, name=name)))

    @extend_schema(request=ClusterSerializer, responses={200: ClusterSerializer, 400: RefusalSerializer})
    def partial_update(self, request: Request, name: str) -> Response:
        cluster, actor = get_object_or_404(Cluster, name=name), signed_in(request)
        changes = read_body(ClusterSerializer, request)
        size = {key: changes.pop(key, getattr(cluster, key)) for key in ("autoscales", "oversell")}
        admission = changes.pop("admission", cluster.admission)
        with transaction.atomic():
            set_cluster_size(cluster, **size, actor=actor)
            warnings = machines.change(cluster, **changes, actor=actor) if changes else []
        warnings += set_admission(cluster, admission, actor=actor)  # it asks the cluster, so not in a transaction
        return Response(_describe(Cluster.objects.get(pk=cluster.pk)) | {"warnings": warnings})


def _describe(cluster: Cluster) -> dict[str, Any]:
    site = machines.site_of(cluster)
    return {
        "name": cluster.name,
        "autoscales": cluster.autoscales,
        "oversell": cluster.oversell,
        "admission": cluster.admission,
        "policy": site.policy.model_dump(mode="json"),
        "source": machines.machines_of(cluster).source,
        "catalogue": write_csv(site.catalogue),
        "warnings": [],
    }
