"""Operators' webhooks. No answer holds an address or a signing secret, so the caller chooses the secret."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError
from jobs.api.notices import NoticeSerializer, occasions_field
from jobs.models import Webhook
from jobs.notices import actions
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body
from portal.text.names import check_web_address


class NewWebhookSerializer(StrictSerializer):
    department = serializers.CharField(help_text="With everything in it.")
    url = serializers.CharField(max_length=2000, help_text="It is never given back.")
    format = serializers.ChoiceField(Webhook.Format.choices)
    occasions = occasions_field(allow_empty=False)
    secret = serializers.RegexField(
        r"^[!-~]{16,64}$",
        required=False,
        help_text="What signs the format `json`, which needs it. It is never given back.",
        error_messages={"invalid": "Give 16 to 64 letters, digits or punctuation marks."},
    )

    def validate_url(self, url: str) -> str:
        try:
            return check_web_address(url)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class WebhookSerializer(serializers.Serializer[Webhook]):
    id = serializers.IntegerField()
    department = serializers.CharField(source="department.name")
    host = serializers.CharField(source="__str__", help_text="Of its address.")
    format = serializers.ChoiceField(Webhook.Format.choices)
    occasions = occasions_field()
    last_notice = serializers.SerializerMethodField()

    @extend_schema_field(NoticeSerializer(allow_null=True))
    def get_last_notice(self, webhook: Webhook) -> dict[str, Any] | None:
        last = webhook.notices.order_by("pk").last()
        return NoticeSerializer(last).data if last else None


@extend_schema(tags=["notices"])
class WebhookViewSet(viewsets.ViewSet):
    """Where a department's notices are posted. For operators."""

    lookup_value_regex = r"[0-9]{1,18}"
    queryset = Webhook.objects.select_related("department").order_by("department__name", "pk")

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require_operator(signed_in(request))

    @extend_schema(responses=WebhookSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response([WebhookSerializer(each).data for each in self.queryset.all()])

    @extend_schema(responses=WebhookSerializer)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(WebhookSerializer(get_object_or_404(self.queryset, pk=pk)).data)

    @extend_schema(request=NewWebhookSerializer, responses={201: WebhookSerializer})
    def create(self, request: Request) -> Response:
        given = read_body(NewWebhookSerializer, request)
        department = actions.webhook_departments().filter(name=given.pop("department")).first()
        if department is None:
            raise InputError("There is no such department.", "department")
        if given["format"] == Webhook.Format.JSON and "secret" not in given:
            raise InputError("Give the secret that your receiver will check each signature with.", "secret")
        given["occasions"] = [*dict.fromkeys(given["occasions"])]
        added = actions.add_webhook(department, **given, actor=signed_in(request))
        return Response(WebhookSerializer(added).data, status.HTTP_201_CREATED)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        actions.remove_webhook(get_object_or_404(self.queryset, pk=pk), actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={202: WebhookSerializer})
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Post a test to it. Its `last_notice` later says how that went."""
        webhook = get_object_or_404(self.queryset, pk=pk)
        actions.test_webhook(webhook, actor=signed_in(request))
        return Response(WebhookSerializer(webhook).data, status.HTTP_202_ACCEPTED)
