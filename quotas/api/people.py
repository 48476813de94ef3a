"""REST for adding people, and for their invitations."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.core.auth.permissions import signed_in
from portal.core.web.api import StrictSerializer, read_body
from quotas.departments import invitations, people
from quotas.departments.permissions import require_owner
from quotas.models import Department, Invitation
from quotas.spec.departments import Role
from quotas.spec.rules import NAME

_ROLES = [each.value for each in Role]


class NewPersonSerializer(StrictSerializer):
    person = serializers.CharField(
        max_length=people.LONGEST_NAME, help_text="A username, `group:NAME`, or a new person's name or email address."
    )
    role = serializers.ChoiceField(_ROLES, default=Role.MEMBER.value)
    days = serializers.IntegerField(
        min_value=1,
        max_value=invitations.MOST_DAYS,
        default=invitations.DEFAULT_DAYS,
        help_text="After which an invitation expires.",
    )


class InvitationSerializer(serializers.Serializer[Invitation]):
    id, invitee, department, invited_by = (serializers.CharField() for _ in range(4))
    role = serializers.ChoiceField(_ROLES)
    state = serializers.ChoiceField(Invitation.State.choices)
    accepted_by = serializers.CharField(allow_null=True)
    created_at, expires_at = serializers.DateTimeField(), serializers.DateTimeField()


class SentInvitationSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="invitation.pk")
    link = serializers.CharField(help_text="It is given only this once.")
    expires_at = serializers.DateTimeField(source="invitation.expires_at")
    is_mailed = serializers.BooleanField()
    mail_error = serializers.CharField(allow_blank=True)


class AddedPersonSerializer(serializers.Serializer[Any]):
    member = serializers.CharField(allow_blank=True, help_text="The user or group that has the role now.")
    invitation = SentInvitationSerializer(source="sent", allow_null=True, help_text="For someone without an account.")


@extend_schema(tags=["queues"])
class PeopleViewSet(viewsets.ViewSet):
    lookup_field = "name"
    lookup_value_regex = NAME
    queryset = Department.objects.none()  # tells the schema what `name` is

    @extend_schema(request=NewPersonSerializer, responses={201: AddedPersonSerializer})
    @action(detail=True, methods=["post"], url_path="people")
    def add_person(self, request: Request, name: str) -> Response:
        """Give a user or a group a role, or invite someone new. For operators and its owners."""
        user = signed_in(request)
        department = get_object_or_404(Department.objects.visible_to(user).live(), name=name)
        require_owner(user)
        given, url = read_body(NewPersonSerializer, request), request.build_absolute_uri("/")
        added = people.add(
            given["person"], department, Role(given["role"]), days=given["days"], portal_url=url, actor=user
        )
        return Response(AddedPersonSerializer(added).data, status.HTTP_201_CREATED)


@extend_schema(tags=["queues"])
class InvitationViewSet(viewsets.ViewSet):
    lookup_value_regex = "[0-9a-z]+"
    queryset = Invitation.objects.none()

    @extend_schema(responses=InvitationSerializer(many=True))
    def list(self, request: Request) -> Response:
        """Those of the departments that you own: the pending ones, and then the latest others."""
        require_owner(signed_in(request))
        return Response([InvitationSerializer(each).data for each in invitations.listed_for(signed_in(request))])

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke it."""
        user = signed_in(request)
        invitations.revoke(get_object_or_404(Invitation.objects.visible_to(user), pk=pk), actor=user)
        return Response(status=status.HTTP_204_NO_CONTENT)
