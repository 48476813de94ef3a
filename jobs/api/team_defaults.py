"""REST for a team's defaults: its people read them, and its owners change them."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import team_defaults
from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body
from quotas.models import Department
from quotas.spec.rules import NAME


class DefaultsSerializer(StrictSerializer):
    image = serializers.CharField(required=False, allow_blank=True)
    ray_image = serializers.CharField(required=False, allow_blank=True, help_text="For Ray jobs, in place of `image`.")
    env = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False),
        required=False,
        help_text="It replaces all the earlier ones.",
    )
    compute_config = serializers.CharField(required=False, allow_blank=True, help_text="The name of a stored one.")


class TeamDefaultsSerializer(DefaultsSerializer):
    in_force = DefaultsSerializer(help_text="With those of the departments above it.")


@extend_schema(tags=["queues"])
class TeamDefaultsViewSet(viewsets.ViewSet):
    lookup_field = "name"
    lookup_value_regex = NAME
    queryset = Department.objects.none()  # tells the schema what `name` is

    @extend_schema(responses=TeamDefaultsSerializer)
    @action(detail=True)
    def defaults(self, request: Request, name: str) -> Response:
        """What its jobs get where they say nothing else."""
        department = self._find(name)
        found = team_defaults.in_force(department)
        in_force = {"image": found.image, "ray_image": found.ray_image, "env": found.env}
        in_force["compute_config"] = str(found.compute_config or "")
        return Response(team_defaults.as_given(team_defaults.of(department)) | {"in_force": in_force})

    @extend_schema(request=DefaultsSerializer, responses=TeamDefaultsSerializer)
    @defaults.mapping.patch
    def change_defaults(self, request: Request, name: str) -> Response:
        """Change the parts that are given. A blank one is removed. For operators and its owners."""
        team_defaults.change(self._find(name), read_body(DefaultsSerializer, request), actor=signed_in(request))
        return self.defaults(request, name)

    def _find(self, name: str) -> Department:
        return get_object_or_404(Department.objects.visible_to(signed_in(self.request)).live(), name=name)
