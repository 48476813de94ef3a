"""The page and the two routes of `jobdeck login` and `jobdeck logout`."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck import login_codes
from portal.core.auth import approvals, tokens
from portal.core.views.account import TokenForm
from portal.core.web.api import StrictSerializer, read_body


class LoginCodeForm(forms.Form):
    code = forms.CharField(
        label="Code from your terminal",
        max_length=40,
        widget=forms.TextInput({"placeholder": "XXXX-XXXX-XXXX", "autocomplete": "off", "autofocus": True}),
    )
    days = TokenForm.base_fields["days"]

    def clean_code(self) -> str:
        if code := login_codes.read(self.cleaned_data["code"]):
            return code
        raise forms.ValidationError("That is not the code. Compare it with your terminal.")


@never_cache
def enter_code(request: HttpRequest) -> HttpResponse:
    """The code is never taken from the address, so no link can leave just a button to press."""
    form = LoginCodeForm(request.POST or None)
    if is_approved := form.is_valid():
        approvals.approve(form.cleaned_data["code"], request.session.session_key or "", form.cleaned_data["days"])
    return render(request, "core/cli_login.html", {"form": form, "is_approved": is_approved})


class LoginSerializer(StrictSerializer):
    secret = serializers.CharField(min_length=32, max_length=200, help_text="Random. The code is made from it.")
    name = serializers.CharField(max_length=100, help_text="Of the token.")


class GrantedSerializer(serializers.Serializer[Any]):
    token = serializers.CharField(source="secret")
    user = serializers.CharField(source="token.user.username")
    expires_at = serializers.DateTimeField(source="token.expires_at")


class LogoutSerializer(StrictSerializer):
    token = serializers.CharField(max_length=200)


@extend_schema(tags=["login"], auth=[])
class LoginViewSet(viewsets.ViewSet):
    authentication_classes, permission_classes = [], []
    throttle_classes = []  # all strangers would share one count, so any of them could stop every login

    @extend_schema(request=LoginSerializer, responses={201: GrantedSerializer, 204: None}, operation_id="login")
    @action(detail=False, methods=["post"])
    def login(self, request: Request) -> Response:
        """Gives a token, once, after someone has entered the secret's code at /cli/. Until then it answers 204."""
        if granted := approvals.collect(**read_body(LoginSerializer, request)):
            return Response(GrantedSerializer(granted).data, status.HTTP_201_CREATED)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=LogoutSerializer, responses={204: None}, operation_id="logout")
    @action(detail=False, methods=["post"])
    def logout(self, request: Request) -> Response:
        """Revoke this personal token, even one that is paused. An unknown one gets the same answer."""
        for token in tokens.find(read_body(LogoutSerializer, request)["token"]).filter(user__is_service=False):
            tokens.revoke_token(token, actor=token.user)
        return Response(status=status.HTTP_204_NO_CONTENT)
