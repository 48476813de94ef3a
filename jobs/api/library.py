from typing import Any

from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.errors import InputError
from jobs import library, team_defaults
from jobs.models import LibraryItem
from jobs.spec import template_drafts
from portal.core.auth.permissions import signed_in
from portal.core.web.api import read_body
from quotas.departments.permissions import require_owner
from quotas.models import Department

_NAME = OpenApiParameter("name", location=OpenApiParameter.PATH, description="`name`, or `name:version`")


class EntrySerializer(serializers.Serializer[library.LibraryEntry]):
    name = serializers.CharField()
    version = serializers.IntegerField(allow_null=True, help_text="Null for a built-in template.")
    title = serializers.CharField(source="summary.title", allow_blank=True)
    description = serializers.CharField(source="summary.description", allow_blank=True)
    parameters = serializers.SerializerMethodField()
    text = serializers.CharField()
    carries_code = serializers.SerializerMethodField(help_text="A submit then needs no upload.")

    def get_parameters(self, entry: library.LibraryEntry) -> dict[str, Any]:
        return entry.summary.parameters

    def get_carries_code(self, entry: library.LibraryEntry) -> bool:
        return bool(entry.code)


class CodeSerializer(serializers.Serializer[Any]):
    summary = serializers.CharField()
    files = serializers.ListField(child=serializers.CharField())


class EntryDetailSerializer(EntrySerializer):
    code = CodeSerializer(source="code.listing", allow_null=True)


class ComputeConfigSerializer(EntrySerializer):
    groups = serializers.ListField(child=serializers.CharField(), help_text="What it gives, in words.")
    placeholders = serializers.ListField(child=serializers.CharField(), help_text="With any, `groups` is empty.")
    default_in = serializers.ListField(child=serializers.CharField(), help_text="Of your queues.")


class SaveSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    text = serializers.CharField(trim_whitespace=False, help_text="A plain job file is given parameters.")
    department = serializers.CharField(required=False, help_text="Whose it is. Default: as before, or your only one.")
    is_public = serializers.BooleanField(
        required=False,
        help_text="Share it with everyone. Default: as before, or yes if new and of no department.",
    )
    upload = serializers.CharField(
        required=False, allow_blank=True, help_text="The code that it carries. Blank: none. Default: as before."
    )
    build_upload = serializers.CharField(required=False, allow_blank=True, help_text="The context of its image.")


class SavedSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    version = serializers.IntegerField()
    carries_code = serializers.BooleanField()
    warnings = serializers.ListField(child=serializers.CharField())


class DeletedCodeSerializer(serializers.Serializer[Any]):
    deleted = serializers.ListField(child=serializers.IntegerField(), help_text="Numbers of versions.")
    kept = serializers.ListField(child=serializers.IntegerField(), help_text="Those that schedules run.")


class _LibraryViewSet(viewsets.ViewSet):
    kind: LibraryItem.Kind
    lookup_field = "name"
    lookup_value_regex = r"[-\w:]+"

    @extend_schema(responses=EntrySerializer(many=True))
    def list(self, request: Request) -> Response:
        """The latest version of each that you may use."""
        return Response([EntrySerializer(entry).data for entry in library.entries(self.kind, signed_in(request))])

    @extend_schema(responses=EntryDetailSerializer, parameters=[_NAME])
    def retrieve(self, request: Request, name: str) -> Response:
        entry = library.find(self.kind, name, signed_in(request))
        if entry is None:
            raise Http404(f"There is no {self.kind.label.lower()} {name} that you may use.")
        return Response(EntryDetailSerializer(entry).data)

    @extend_schema(request=SaveSerializer, responses={201: SavedSerializer})
    @transaction.atomic
    def create(self, request: Request) -> Response:
        """Store a new one, or the next version of one. For operators and departments' owners."""
        require_owner(signed_in(request))
        actor, values = signed_in(request), read_body(SaveSerializer, request)
        before = LibraryItem.objects.editable_by(actor).filter(name=values["name"]).first()
        department: Department | None
        if "department" in values:
            department = get_object_or_404(Department.objects.visible_to(actor), name=values["department"])
        else:
            department = before.department if before else library.default_department(actor)
        as_before = before.is_public if before else department is None
        is_public = values.get("is_public", as_before and "department" not in values)
        text = template_drafts.draft(values["text"], values["name"], {})
        uploads = {key: values[key] for key in ("upload", "build_upload") if key in values}
        code = library.TemplateCode(**uploads) if uploads else None
        item, warnings = library.save(
            values["name"], text, department=department, is_public=is_public, code=code, actor=actor
        )
        if item.kind != self.kind:
            raise InputError(f"This is a {item.get_kind_display().lower()}.", "text")
        body = {"name": item.name, "version": item.latest, "warnings": list(map(str, warnings))}
        body["carries_code"] = bool(library.TemplateCode.of(item.versions.get(number=item.latest)))
        return Response(body, status.HTTP_201_CREATED)

    @extend_schema(responses={204: None}, parameters=[_NAME])
    def destroy(self, request: Request, name: str) -> Response:
        """Archive it. Its jobs keep their copy."""
        actor = signed_in(request)
        library.archive(
            get_object_or_404(LibraryItem.objects.visible_to(actor), kind=self.kind, name=name), actor=actor
        )
        return Response(status=status.HTTP_204_NO_CONTENT)


@extend_schema(tags=["templates"])
class TemplateViewSet(_LibraryViewSet):
    kind = LibraryItem.Kind.TEMPLATE

    @extend_schema(request=None, responses=DeletedCodeSerializer, parameters=[_NAME])
    @action(detail=True, methods=["post"], url_path="delete-earlier-code")
    def delete_earlier_code(self, request: Request, name: str) -> Response:
        """Delete the code that only its earlier versions carry. Those can then no longer be run."""
        actor = signed_in(request)
        item = get_object_or_404(LibraryItem.objects.visible_to(actor), kind=self.kind, name=name)
        deleted, kept = library.delete_earlier_code(item, actor=actor)
        return Response({"deleted": deleted, "kept": kept})


@extend_schema(tags=["templates"])
class ComputeConfigViewSet(_LibraryViewSet):
    kind = LibraryItem.Kind.COMPUTE_CONFIG

    @extend_schema(responses=ComputeConfigSerializer(many=True))
    def list(self, request: Request) -> Response:
        """The latest version of each that you may use, with the defaults of your queues first."""
        return Response([_describe(each) for each in team_defaults.usable_configs(signed_in(request))])


def _describe(config: team_defaults.UsableConfig) -> dict[str, Any]:
    gives = {"groups": config.summary.groups, "placeholders": config.summary.placeholders}
    return {**EntrySerializer(config.entry).data, **gives, "default_in": config.default_in}
