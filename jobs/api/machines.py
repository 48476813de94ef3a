from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import machines
from jobs.models import Machines
from jobs.sizing.csv_catalogue import write_csv
from portal.core.access import require_operator, signed_in
from portal.core.api import RefusalSerializer
from quotas.actions import set_autoscaling
from quotas.models import Cluster


class MachinesSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(read_only=True)
    autoscales = serializers.BooleanField(required=False)
    policy = serializers.DictField(required=False, help_text="The keys that are given are changed.")
    source = serializers.ChoiceField(Machines.Source.choices, required=False)  # type: ignore[assignment]
    catalogue = serializers.CharField(required=False, help_text="CSV. Arvados' InstanceTypes can be written too.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)


@extend_schema(tags=["clusters"])
class MachinesViewSet(viewsets.ViewSet):
    """How jobs are sized for each cluster. Operators only."""

    lookup_field = "name"
    lookup_value_regex = r"[-\w]+"
    queryset = Cluster.objects.none()  # tells the schema what `name` is

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require_operator(signed_in(request))

    @extend_schema(responses=MachinesSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response([_describe(cluster) for cluster in Cluster.objects.order_by("name")])

    @extend_schema(responses=MachinesSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        return Response(_describe(get_object_or_404(Cluster, name=name)))

    @extend_schema(request=MachinesSerializer, responses={200: MachinesSerializer, 400: RefusalSerializer})
    def partial_update(self, request: Request, name: str) -> Response:
        cluster, given = get_object_or_404(Cluster, name=name), MachinesSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        changes = dict(given.validated_data)
        autoscales = changes.pop("autoscales", cluster.autoscales)
        warnings = machines.change(cluster, **changes, actor=signed_in(request))
        if autoscales != cluster.autoscales:
            set_autoscaling(cluster, autoscales, actor=signed_in(request))
        return Response(_describe(Cluster.objects.get(pk=cluster.pk)) | {"warnings": warnings})


def _describe(cluster: Cluster) -> dict[str, Any]:
    site = machines.site_of(cluster)
    return {
        "name": cluster.name,
        "autoscales": cluster.autoscales,
        "policy": site.policy.model_dump(mode="json"),
        "source": machines.machines_of(cluster).source,
        "catalogue": write_csv(site.catalogue),
        "warnings": [],
    }
