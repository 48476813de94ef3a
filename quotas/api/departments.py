"""REST for departments: everyone reads their own, and owners and operators change them."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.api import StrictSerializer, read_body
from portal.text.durations import MAX_SECONDS
from quotas.api.fields import ResourcesField
from quotas.departments import actions, revisions, store
from quotas.departments.permissions import require_owner
from quotas.departments.usage import Overview
from quotas.engine.tree import QueueingStrategy, Quota, Tree
from quotas.models import Cluster, Department, DepartmentQuerySet
from quotas.spec.departments import DepartmentSpec, Role, TreeSpec
from quotas.spec.pod_profile import PodProfile
from quotas.spec.rules import NAME

_CLUSTER = OpenApiParameter("cluster", description="Whose usage to give. Default: the first that takes jobs.")
_ROLES = {"viewers": Role.VIEWER, "members": Role.MEMBER, "owners": Role.OWNER}


def _people() -> serializers.ListField:
    help_text = "Usernames, and groups as `group:NAME`. Roles that come from above are not listed."
    return serializers.ListField(child=serializers.CharField(max_length=156), required=False, help_text=help_text)


class QuotaSerializer(StrictSerializer):
    minimum = ResourcesField(required=False, help_text="The guarantee. Only the resources given change; null removes.")
    maximum = ResourcesField(required=False)
    lending_limit = ResourcesField(required=False)


class QueueChangeSerializer(QuotaSerializer):
    parent = serializers.CharField(required=False, allow_null=True)  # type: ignore[assignment]
    description = serializers.CharField(max_length=200, allow_blank=True, required=False)
    overrides = serializers.DictField(
        child=QuotaSerializer(allow_null=True),
        required=False,
        help_text="Limits that replace the usual ones, by cluster. A new one starts as a copy; null removes one.",
    )
    order = serializers.ChoiceField([each.value for each in QueueingStrategy], required=False)
    reserve_after_s = serializers.IntegerField(min_value=1, max_value=MAX_SECONDS, required=False)
    priority_factor = serializers.FloatField(required=False)
    max_priority = serializers.IntegerField(min_value=-(10**6), max_value=10**6, allow_null=True, required=False)
    is_paused = serializers.BooleanField(required=False)
    gives_personal_queues = serializers.BooleanField(required=False)
    cost_centre = serializers.CharField(max_length=100, allow_blank=True, required=False)
    budget = serializers.DecimalField(14, 2, min_value=0, allow_null=True, required=False, help_text="For a month.")
    budget_warning_percent = serializers.IntegerField(min_value=1, max_value=100, required=False)
    budget_holds_jobs = serializers.BooleanField(required=False, help_text="Once it is spent.")
    only_operators_invite = serializers.BooleanField(required=False, help_text="Here and in all that is inside it.")
    only_operators_set_defaults = serializers.BooleanField(required=False)
    default_image_prefixes = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Where the images that owners choose must come from."
    )
    owners, members, viewers = _people(), _people(), _people()
    pod_profile = serializers.DictField(
        required=False, allow_null=True, help_text="Only the keys given change. Only operators see it."
    )


class NewQueueSerializer(QueueChangeSerializer):
    name = serializers.CharField()


class QueueSerializer(NewQueueSerializer):
    is_queue = serializers.BooleanField(help_text="It has no departments inside it, and so takes jobs.")
    person = serializers.CharField(allow_null=True, help_text="Whose personal queue it is.")
    used, waiting, borrowed, lent = (ResourcesField() for _ in range(4))
    free = ResourcesField(help_text="What could start now. A resource with no limit is left out.")
    warnings = serializers.ListField(child=serializers.CharField(), help_text="About the change just made.")


@extend_schema(tags=["queues"])
class DepartmentViewSet(viewsets.ViewSet):
    lookup_field = "name"
    lookup_value_regex = NAME
    queryset = Department.objects.none()  # tells the schema what `name` is

    @extend_schema(responses=QueueSerializer(many=True), parameters=[_CLUSTER])
    def list(self, request: Request) -> Response:
        """The departments and queues that you have a role in, in the tree's order, with their usage now."""
        return Response(self._describe(set(self._visible().values_list("name", flat=True))))

    @extend_schema(responses=QueueSerializer, parameters=[_CLUSTER])
    def retrieve(self, request: Request, name: str) -> Response:
        return Response(self._describe({self._find(name).name})[0])

    @extend_schema(request=NewQueueSerializer, responses={201: QueueSerializer})
    def create(self, request: Request) -> Response:
        """Add a department. Operators only."""
        require_operator(signed_in(request))
        values = read_body(NewQueueSerializer, request)
        name = values.pop("name")
        return self._apply(
            actions.adding(name, **_settings(DepartmentSpec(name), values)), name, status.HTTP_201_CREATED
        )

    @extend_schema(request=QueueChangeSerializer, responses=QueueSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        """Change the parts that are given. Owners may change some, and operators all."""
        self._find(name)
        require_owner(signed_in(request))
        values = read_body(QueueChangeSerializer, request)

        def edit(tree_spec: TreeSpec) -> TreeSpec:
            return actions.changing(name, **_settings(tree_spec.get(name, DepartmentSpec(name)), values))(tree_spec)

        return self._apply(edit, name, status.HTTP_200_OK)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, name: str) -> Response:
        """Archive it, with everything in it. Operators only."""
        actions.archive_department(self._find(name), actor=signed_in(request))
        return Response(status=status.HTTP_204_NO_CONTENT)

    def _visible(self) -> DepartmentQuerySet:
        return Department.objects.visible_to(signed_in(self.request)).live()

    def _find(self, name: str) -> Department:
        department = self._visible().filter(name=name).first()
        if department is None:
            raise Http404(f"You have no role in a department named {name}.")
        return department

    def _apply(self, edit: revisions.Edit, name: str, code: int) -> Response:
        revision = revisions.apply(edit, actor=signed_in(self.request))
        return Response(self._describe({name})[0] | {"warnings": revision.warnings}, code)

    def _describe(self, names: set[str]) -> Any:
        asked = self.request.query_params.get("cluster", "").replace("\0", "")
        overview = Overview(get_object_or_404(Cluster, name=asked) if asked else Cluster.objects.open().first())
        tree, is_operator = Tree(store.load().values()), signed_in(self.request).is_operator
        resources = overview.resources_of(list(names))
        described = []
        for each in (each for each in tree if each.name in names):
            statuses = overview.usage(each.name, resources).statuses
            amounts = {
                part: {
                    it.resource: getattr(it, part)
                    for it in statuses
                    if getattr(it, part) or (part == "free" and it.free == 0)
                }
                for part in ("used", "waiting", "borrowed", "lent", "free")
            }
            derived = {
                "is_queue": bool(each.parent) and not (tree.children(each.name) or each.gives_personal_queues),
                "pod_profile": PodProfile.model_validate(each.pod_profile).model_dump() if is_operator else None,
                "warnings": [],
                **{
                    key: sorted(name for name, given in each.members.items() if given == role)
                    for key, role in _ROLES.items()
                },
            }
            described.append(QueueSerializer(asdict(each) | asdict(each.quota) | amounts | derived).data)
        return described


def _settings(current: DepartmentSpec, values: Mapping[str, Any]) -> dict[str, Any]:
    """From the parts of a request to whole fields of a department."""
    settings = {key: value for key, value in values.items() if key not in (*asdict(Quota()), *_ROLES)}
    settings["quota"] = _merged_quota(current.quota, values)
    if "order" in values:
        settings["order"] = QueueingStrategy(values["order"])
    if "pod_profile" in values:
        settings["pod_profile"] = _merged(current.pod_profile, values["pod_profile"] or {})
    changed = {
        cluster: None if given is None else _merged_quota(current.overrides.get(cluster, settings["quota"]), given)
        for cluster, given in values.get("overrides", {}).items()
    }
    settings["overrides"] = _merged(current.overrides, changed)
    replaced = {role: values[key] for key, role in _ROLES.items() if key in values}
    kept = {name: role for name, role in current.members.items() if role not in replaced}
    return settings | {"members": kept | {name: role for role, names in replaced.items() for name in names}}


def _merged_quota(current: Quota, values: Mapping[str, Any]) -> Quota:
    return Quota(**{part: _merged(amounts, values.get(part, {})) for part, amounts in asdict(current).items()})


def _merged(current: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**current, **changes}.items() if value is not None}
