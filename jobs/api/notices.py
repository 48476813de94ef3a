"""One's own notices, and what one has chosen to be told."""

from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError
from jobs.models import Channel, Notice, Occasion, Subscription
from jobs.notices import actions
from portal.core.auth.permissions import signed_in
from portal.core.models import User
from portal.core.web.api import StrictSerializer, read_body, read_query

MOST_LISTED = 100
MAX_ID = 2**63 - 1
_CHANNELS = {"browser": Channel.BROWSER, "by_email": Channel.EMAIL}


def occasions_field(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.ChoiceField(Occasion.choices), max_length=100, **options)


class NoticeSerializer(serializers.ModelSerializer[Notice]):
    class Meta:
        model = Notice
        fields = ["id", "channel", "occasion", "title", "text", "path", "at", "delivered_at", "due_at", "error"]
        read_only_fields = fields
        extra_kwargs = {
            "path": {"help_text": "Of the page that it is about."},
            "delivered_at": {"help_text": "In the browser: when it was dismissed."},
            "due_at": {"help_text": "Of the next try to send it."},
            "error": {"help_text": "Of the last try."},
        }


class NoticeQuerySerializer(serializers.Serializer[Any]):
    unread = serializers.BooleanField(default=False, help_text="Only those that the browser still shows.")
    before = serializers.IntegerField(required=False, min_value=1, max_value=MAX_ID, help_text="A notice's id.")


class NoticeSettingsSerializer(StrictSerializer):
    email = serializers.EmailField(allow_blank=True, max_length=254, required=False)
    browser = occasions_field(required=False)
    by_email = occasions_field(required=False)
    sends_email = serializers.BooleanField(read_only=True, help_text="Whether the portal has a mail server.")


class DismissalSerializer(StrictSerializer):
    up_to = serializers.IntegerField(min_value=1, max_value=MAX_ID, help_text="The id of the newest to dismiss.")


@extend_schema(tags=["notices"])
class NoticeViewSet(viewsets.ViewSet):
    @extend_schema(parameters=[NoticeQuerySerializer], responses=NoticeSerializer(many=True))
    def list(self, request: Request) -> Response:
        """Your latest 100, with the newest first."""
        user, query = signed_in(request), read_query(NoticeQuerySerializer, request)
        notices = actions.unread(user) if query["unread"] else Notice.objects.filter(user=user).order_by("-pk")
        notices = notices.filter(pk__lt=query["before"]) if "before" in query else notices
        return Response(NoticeSerializer(notices[:MOST_LISTED], many=True).data)

    @extend_schema(request=DismissalSerializer, responses={204: None})
    @action(detail=False, methods=["post"])
    def dismiss(self, request: Request) -> Response:
        """Take them off your pages."""
        actions.dismiss(read_body(DismissalSerializer, request)["up_to"], actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=NoticeSettingsSerializer)
    @action(detail=False, url_path="settings")
    def read_settings(self, request: Request) -> Response:
        """The occasions that you are told of, in the browser and by email."""
        return Response(_settings_of(signed_in(request)))

    @extend_schema(request=NoticeSettingsSerializer, responses=NoticeSettingsSerializer)
    @read_settings.mapping.patch
    def change_settings(self, request: Request) -> Response:
        """What you leave out stays as it is."""
        user, given = signed_in(request), read_body(NoticeSettingsSerializer, request)
        before = _settings_of(user)
        after = before | given
        for key in () if settings.SENDS_EMAIL else ("email", "by_email"):
            if after[key] != before[key]:
                raise InputError("This portal has no mail server.", key)
        wanted = {(occasion, str(channel)) for key, channel in _CHANNELS.items() for occasion in after[key]}
        actions.subscribe(after["email"], wanted, actor=user)
        return Response(_settings_of(user))

    @extend_schema(request=None, responses={202: None})
    @action(detail=False, methods=["post"])
    def test(self, request: Request) -> Response:
        """Send yourself a test, in each of the ways that you have chosen."""
        user = signed_in(request)
        if not Subscription.objects.filter(user=user).exists():
            raise InputError("You have chosen to be told nothing, so there is nothing to test.")
        actions.test_own(actor=user)
        return Response(status=status.HTTP_202_ACCEPTED)


def _settings_of(user: User) -> dict[str, Any]:
    saved = set(Subscription.objects.filter(user=user).values_list("occasion", "channel"))
    chosen = {key: [each for each in Occasion.values if (each, channel) in saved] for key, channel in _CHANNELS.items()}
    return {"email": user.email, **chosen, "sends_email": settings.SENDS_EMAIL}
