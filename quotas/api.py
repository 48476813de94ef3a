"""REST for queues: developers read theirs, operators create and change them."""

from typing import Any

from django.db import transaction
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from portal.core.access import require_operator, signed_in
from portal.core.api import RefusalSerializer
from portal.core.models import User
from quotas import actions, ledger, usage
from quotas.engine import resources
from quotas.models import Membership, Tenant


@extend_schema_field({"type": "object", "additionalProperties": {"oneOf": [{"type": "number"}, {"type": "string"}]}})
class ResourcesField(serializers.Field[Any, Any, Any, Any]):
    """Written as numbers or Kubernetes quantities; read as cores, bytes and counts."""

    def to_representation(self, value: resources.Resources) -> dict[str, float]:
        return resources.in_public_units(value)

    def to_internal_value(self, data: Any) -> dict[str, int | None]:
        if not isinstance(data, dict):
            raise serializers.ValidationError("Expected an object with cpu, memory, gpu, pods or extended resources.")
        try:
            given = resources.parse_all({name: str(amount) for name, amount in data.items() if amount is not None})
            return dict.fromkeys(data) | given
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class QueueChangeSerializer(serializers.Serializer[Any]):
    description = serializers.CharField(max_length=200, allow_blank=True, required=False)
    maximum = ResourcesField(required=False, help_text="Changes the resources given; null lifts a limit.")
    members = serializers.SlugRelatedField(
        slug_field="username", queryset=User.objects.all(), many=True, required=False
    )
    owners = serializers.SlugRelatedField(slug_field="username", queryset=User.objects.all(), many=True, required=False)
    pod_profile = serializers.DictField(required=False, help_text="Replaces the keys given; null removes one.")


class NewQueueSerializer(QueueChangeSerializer):
    name = serializers.CharField()


class QueueSerializer(serializers.Serializer[usage.Usage]):
    name = serializers.CharField(source="tenant.name")
    description = serializers.CharField(source="tenant.description")
    maximum = ResourcesField()
    used = ResourcesField()
    waiting = ResourcesField()
    members = serializers.SerializerMethodField()
    owners = serializers.SerializerMethodField()
    pod_profile = serializers.SerializerMethodField(help_text="Null unless an operator asks.")

    def get_members(self, queue: usage.Usage) -> list[str]:
        return [user.username for user in queue.tenant.people()]

    def get_owners(self, queue: usage.Usage) -> list[str]:
        return [user.username for user in queue.tenant.people(Membership.Role.OWNER)]

    def get_pod_profile(self, queue: usage.Usage) -> dict[str, Any] | None:
        return queue.tenant.profile.model_dump() if self.context["user"].is_operator else None


@extend_schema(tags=["queues"])
class QueueViewSet(viewsets.ViewSet):
    lookup_field = "name"
    lookup_value_regex = r"[-\w]+"
    queryset = Tenant.objects.none()  # tells the schema what `name` is

    @extend_schema(responses=QueueSerializer(many=True))
    def list(self, request: Request) -> Response:
        """The queues you belong to, with their usage now."""
        return Response(self._describe(self._visible().order_by("name")))

    @extend_schema(responses=QueueSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        return Response(self._describe([get_object_or_404(self._visible(), name=name)])[0])

    @extend_schema(request=NewQueueSerializer, responses={201: QueueSerializer, 400: RefusalSerializer})
    def create(self, request: Request) -> Response:
        """Add a department. Operators only."""
        values = self._read(NewQueueSerializer)
        with transaction.atomic():
            tenant = actions.create_department(values["name"], actor=signed_in(request))
            self._apply(tenant, values)
        return Response(self._describe([tenant])[0], status.HTTP_201_CREATED)

    @extend_schema(request=QueueChangeSerializer, responses={200: QueueSerializer, 400: RefusalSerializer})
    def partial_update(self, request: Request, name: str) -> Response:
        """Change the parts that are given. Operators only."""
        tenant = get_object_or_404(self._visible(), name=name)
        self._apply(tenant, self._read(QueueChangeSerializer))
        return self.retrieve(request, name)

    def _visible(self) -> Any:
        return Tenant.objects.visible_to(signed_in(self.request)).prefetch_related("memberships__user")

    def _describe(self, tenants: Any) -> Any:
        context = {"user": signed_in(self.request)}
        return [QueueSerializer(queue, context=context).data for queue in usage.current(tenants)]

    def _read(self, serializer_class: type[QueueChangeSerializer]) -> dict[str, Any]:
        require_operator(signed_in(self.request))
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    @transaction.atomic
    def _apply(self, tenant: Tenant, values: dict[str, Any]) -> None:
        actor = signed_in(self.request)
        if "description" in values:
            actions.set_description(tenant, values["description"], actor=actor)
        if "maximum" in values:
            actions.set_maximum(tenant, _merged(ledger.maxima().get(tenant.name, {}), values["maximum"]), actor=actor)
        if "members" in values or "owners" in values:
            members = values.get("members", tenant.people())
            owners = values.get("owners", [user for user in tenant.people(Membership.Role.OWNER) if user in members])
            actions.set_members(tenant, members, owners, actor=actor)
        if "pod_profile" in values:
            actions.set_pod_profile(tenant, _merged(tenant.pod_profile, values["pod_profile"]), actor=actor)


def _merged(current: Any, changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (current | changes).items() if value is not None}
