"""Stored secrets. No answer holds a value."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.secrets import actions, listing
from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body, read_query


class TeamQuery(StrictSerializer):
    team = serializers.CharField(default="", allow_blank=True, help_text="A department. Default: it is your own.")


class SecretValueSerializer(TeamQuery):
    value = serializers.CharField(allow_blank=True, trim_whitespace=False, help_text="It is never given back.")


class SecretSerializer(serializers.Serializer[listing.ListedSecret]):
    name = serializers.CharField(help_text="In small letters, and with hyphens for underscores.")
    kind = serializers.CharField(help_text="`personal`, `team` or `pod-profile`.")
    team = serializers.CharField(source="department.name", allow_null=True)
    updated_at = serializers.DateTimeField(source="secret.updated_at", allow_null=True)
    updated_by = serializers.CharField(source="secret.updated_by.username", allow_null=True)
    hides = serializers.CharField(allow_blank=True, help_text="The secrets of the same name that come after it.")
    is_readable = serializers.BooleanField(help_text="The portal has the key that it was encrypted with.")


class StoredSecretSerializer(serializers.Serializer[Any]):
    secret = SecretSerializer()
    is_new = serializers.BooleanField()
    warnings = serializers.ListField(child=serializers.CharField())


@extend_schema(tags=["secrets"])
class SecretViewSet(viewsets.ViewSet):
    """Your own secrets, and those of your teams."""

    lookup_field, lookup_value_regex = "name", "[^/]+"

    @extend_schema(responses=SecretSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response([SecretSerializer(each).data for each in listing.secrets_of(signed_in(request))])

    @extend_schema(request=SecretValueSerializer, responses={200: StoredSecretSerializer, 201: StoredSecretSerializer})
    def update(self, request: Request, name: str) -> Response:
        """Store a secret, or replace its value."""
        if request.query_params:  # a team that is named there must not pass for a personal secret
            raise serializers.ValidationError("Give `team` and `value` in the body, and not in the address.")
        given = read_body(SecretValueSerializer, request)
        stored, is_new = actions.store(name, **given, actor=signed_in(request))
        answer = {"secret": stored, "is_new": is_new, "warnings": actions.warnings_about(stored, given["value"])}
        return Response(StoredSecretSerializer(answer).data, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)

    @extend_schema(parameters=[TeamQuery], responses={204: None})
    def destroy(self, request: Request, name: str) -> Response:
        if request.data:  # or the caller's own would be deleted in place of a team's
            raise serializers.ValidationError("Give `team` in the address, and not in the body.")
        actions.delete(name, read_query(TeamQuery, request)["team"], actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)
