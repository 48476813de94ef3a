"""What all REST routes share: bearer tokens, and one shape for errors."""

import logging
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django.db import OperationalError
from django.http import Http404
from django.utils.text import camel_case_to_spaces
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions, serializers, status
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError, Problem
from portal.core.auth import tokens
from portal.core.db import health
from portal.core.files.storages import Damaged, StoreError
from portal.core.models import User
from portal.core.web import rate_limit
from portal.text.yaml import KeyPath, dotted

logger = logging.getLogger(__name__)

COMMON_REFUSALS = {
    "400": "The input is wrong.",
    "401": "There is no valid token.",
    "403": "The user lacks the role.",
    "404": "There is no such thing, or the user may not see it.",
    "413": "The request is too large.",
    "415": "The body is not JSON.",
    "429": "The user has made too many requests.",
    "503": "The database or the file store does not work.",
}


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        secret = tokens.bearer_secret(request.headers.get("Authorization", ""))
        if secret is None:
            return None
        user = tokens.user_for_token(secret)
        if user is None:
            raise exceptions.AuthenticationFailed(tokens.why_refused(secret))
        return user, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ProblemSerializer(serializers.Serializer[Problem]):
    message = serializers.CharField()
    field = serializers.CharField(allow_blank=True)
    line = serializers.IntegerField(allow_null=True)


class RefusalSerializer(serializers.Serializer[Any]):
    detail = serializers.CharField()
    errors = ProblemSerializer(many=True)  # type: ignore[assignment]


def add_common_refusals(result: dict[str, Any], **context: Any) -> dict[str, Any]:
    """Into the OpenAPI schema, so that no route has to list them."""
    schemas = result["components"]["schemas"]
    schemas["Detail"] = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
    for operation in (each for route in result["paths"].values() for each in route.values()):
        for code, description in COMMON_REFUSALS.items():
            schema = {"$ref": f"#/components/schemas/{'Refusal' if code == '400' else 'Detail'}"}
            answer = {"description": description, "content": {"application/json": {"schema": schema}}}
            operation["responses"].setdefault(code, answer)
    return result


class StrictSerializer(serializers.Serializer[Any]):
    """A misspelt field must not look like a change that was made."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := sorted(data.keys() - self.fields.keys())):
            raise serializers.ValidationError(dict.fromkeys(unknown, "There is no such field."))
        return super().to_internal_value(data)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    from rest_framework.views import exception_handler  # that module loads this one through the settings

    if isinstance(error, exceptions.Throttled):
        error.detail = exceptions.ErrorDetail(rate_limit.refusal(getattr(error, "wait", 0)))
    if isinstance(error, OperationalError):
        logger.error("%s: %s", health.trouble(error), error)
        return Response({"detail": health.explain(error)}, status.HTTP_503_SERVICE_UNAVAILABLE)
    if isinstance(error, StoreError):
        logger.error("%s", error)
        lasting = {"is_damaged": True} if isinstance(error, Damaged) else {}
        return Response({"detail": str(error), **lasting}, status.HTTP_503_SERVICE_UNAVAILABLE)
    if isinstance(error, exceptions.ValidationError | exceptions.ParseError):
        error = InputError.of(*_problems(error.detail, ()))
    if isinstance(error, Http404) and (model := re.fullmatch(r"No (\w+) matches the given query\.", str(error))):
        error = Http404(f"There is no such {camel_case_to_spaces(model[1])} that you may see.")
    if isinstance(error, InputError):
        return refusal(error, status.HTTP_400_BAD_REQUEST)
    return exception_handler(error, context)


def refusal(error: InputError, code: int) -> Response:
    return Response({"detail": str(error), "errors": [asdict(problem) for problem in error.problems]}, code)


def _problems(detail: Any, path: KeyPath) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _problems(inner, path if key == "non_field_errors" else (*path, key))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _problems(inner, path)
    else:
        yield Problem(str(detail), dotted(path))


def read_query(query_class: type[serializers.Serializer[Any]], request: Request) -> dict[str, Any]:
    return _validated(query_class(data=request.query_params))


def read_body(body_class: type[serializers.Serializer[Any]], request: Request) -> dict[str, Any]:
    return _validated(body_class(data=request.data))


def _validated(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
