from typing import Any

from django.db import transaction
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.clusters import checkpoint_volumes, machines, registry
from jobs.clusters.kueue_admission import set_admission
from jobs.lifecycle import cluster_removal
from jobs.models import Machines
from jobs.sizing.csv_catalogue import write_csv
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query
from quotas.api.fields import MoneyField
from quotas.billing.actions import set_rates
from quotas.departments.actions import set_cluster_size
from quotas.departments.permissions import require_watcher
from quotas.models import Cluster


class ClusterSerializer(StrictSerializer):
    name = serializers.CharField(read_only=True)
    state = serializers.ChoiceField(["open", "drained"], required=False, help_text="On a drained one nothing starts.")
    trouble = serializers.CharField(read_only=True, help_text="Blank, `credentials` or `unreachable`.")
    error = serializers.CharField(read_only=True)
    serves = serializers.ListField(child=serializers.CharField(), read_only=True, help_text="Such as batch/v1/Job.")
    default_namespace = serializers.CharField(required=False)
    shape = serializers.ChoiceField(Cluster.Shape.choices, required=False, help_text="Of jobs that are not manifests.")
    login_hint = serializers.CharField(required=False, allow_blank=True, help_text="Shown when credentials expire.")
    impersonates = serializers.BooleanField(required=False)
    impersonation_prefix = serializers.CharField(required=False, allow_blank=True)
    prometheus_url = serializers.CharField(required=False, allow_blank=True, help_text="It has DCGM's metrics.")
    excluded_nodes = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="They get no new jobs."
    )
    checkpoint_storage_class = serializers.CharField(
        required=False, allow_blank=True, help_text="It offers ReadWriteMany, for each queue's checkpoint volume."
    )
    checkpoint_size = serializers.IntegerField(required=False, help_text="Of each new checkpoint volume, in bytes.")
    builder_image = serializers.CharField(required=False, allow_blank=True)
    build_namespace = serializers.CharField(required=False, allow_blank=True)
    build_cpu = serializers.FloatField(required=False, min_value=0, max_value=10**6, help_text="In cores.")
    build_memory = serializers.IntegerField(required=False, help_text="In bytes.")
    autoscales = serializers.BooleanField(required=False)
    oversell = serializers.FloatField(
        required=False, help_text="Admission takes its nodes to be this many times larger."
    )
    admission = serializers.ChoiceField(Cluster.Admission.choices, required=False)
    rates = serializers.DictField(
        child=MoneyField(), required=False, help_text="For an hour of a core, a GiB or a device. Empty: by machine."
    )
    policy = serializers.DictField(required=False, help_text="The keys that are given are changed.")
    source = serializers.ChoiceField(Machines.Source.choices, required=False)  # type: ignore[assignment]
    catalogue = serializers.CharField(required=False, help_text="CSV. Arvados' InstanceTypes can be written too.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)


class NewClusterSerializer(StrictSerializer):
    name = serializers.CharField()
    kubeconfig = serializers.CharField(default="", allow_blank=True, help_text="A path on the portal's machine.")
    context = serializers.CharField(default="", allow_blank=True, help_text="Default: the file's current one.")  # type: ignore[assignment]
    in_cluster = serializers.BooleanField(default=False, help_text="Use the service account of the portal's pod.")


class PermissionSerializer(serializers.Serializer[Any]):
    verb, resource, group, namespace, purpose = (serializers.CharField(allow_blank=True) for _ in range(5))
    is_required = serializers.BooleanField()
    summary = serializers.CharField(source="__str__")


class CheckupSerializer(serializers.Serializer[Any]):
    is_usable = serializers.BooleanField()
    error = serializers.CharField(allow_blank=True)
    missing = PermissionSerializer(many=True)
    missing_namespaces = serializers.ListField(child=serializers.CharField())


class AddedClusterSerializer(ClusterSerializer):
    test = CheckupSerializer(read_only=True)


class RemovalQuery(serializers.Serializer[Any]):
    force = serializers.BooleanField(default=False, help_text="Of one that does not answer: queue its jobs again.")


@extend_schema(tags=["clusters"])
class ClusterViewSet(viewsets.ViewSet):
    """Operators add and change clusters; viewers of the root may read them."""

    lookup_field = "name"
    lookup_value_regex = r"[-\w]+"
    queryset = Cluster.objects.none()  # tells the schema what `name` is

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        (require_watcher if request.method == "GET" else require_operator)(signed_in(request))

    @extend_schema(responses=ClusterSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response([_describe(cluster) for cluster in Cluster.objects.registered()])

    @extend_schema(responses=ClusterSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        return Response(_describe(_find(name)))

    @extend_schema(request=NewClusterSerializer, responses={201: AddedClusterSerializer})
    def create(self, request: Request) -> Response:
        """Register and test it. It stays drained unless the test passes."""
        cluster, checkup = registry.add(**read_body(NewClusterSerializer, request), actor=signed_in(request))
        return Response(_describe(cluster) | {"test": CheckupSerializer(checkup).data}, status.HTTP_201_CREATED)

    @extend_schema(request=None, responses=CheckupSerializer)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str) -> Response:
        """Connect, and name each permission that is missing."""
        return Response(CheckupSerializer(registry.test(_find(name), actor=signed_in(request))).data)

    @extend_schema(parameters=[RemovalQuery], responses={204: None})
    def destroy(self, request: Request, name: str) -> Response:
        cluster_removal.remove(_find(name), **read_query(RemovalQuery, request), actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=ClusterSerializer, responses=ClusterSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        cluster, actor = _find(name), signed_in(request)
        changes = read_body(ClusterSerializer, request)
        size = {key: changes.pop(key, getattr(cluster, key)) for key in ("autoscales", "oversell")}
        admission = changes.pop("admission", cluster.admission)
        own = {key: changes.pop(key) for key in registry.Settings.model_fields if key in changes}
        own |= {"build_cpu": round(own["build_cpu"] * 1000)} if "build_cpu" in own else {}
        checkpoint_volumes.check_storage_class(cluster, own.get("checkpoint_storage_class", ""))
        with transaction.atomic():
            registry.change(cluster, own, actor=actor)
            set_cluster_size(cluster, **size, actor=actor)
            set_rates(cluster, changes.pop("rates", cluster.rates), actor=actor)
            warnings = machines.change(cluster, **changes, actor=actor) if changes else []
        warnings += set_admission(cluster, admission, actor=actor)  # it asks the cluster, so not in a transaction
        return Response(_describe(Cluster.objects.get(pk=cluster.pk)) | {"warnings": warnings})


def _find(name: str) -> Cluster:
    cluster = Cluster.objects.registered().filter(name=name).first()
    if cluster is None:
        raise Http404(f"There is no cluster {name}.")
    return cluster


def _describe(cluster: Cluster) -> dict[str, Any]:
    hardware = machines.hardware_of(cluster)
    return {
        **{
            key: getattr(cluster, key)
            for key in ("name", "trouble", "error", "serves", "autoscales", "oversell", "admission", "rates")
        },
        **{key: getattr(cluster, key) for key in registry.Settings.model_fields},
        "build_cpu": cluster.build_cpu / 1000,
        "policy": hardware.policy.model_dump(mode="json"),
        "source": machines.machines_of(cluster).source,
        "catalogue": write_csv(hardware.catalogue),
        "warnings": [],
    }
