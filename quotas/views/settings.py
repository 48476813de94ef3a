"""The pages where operators and owners change the tree."""

from collections.abc import Mapping

from django.contrib import messages
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.core.access import require_operator, signed_in
from portal.core.models import User
from portal.text.durations import parse_duration, say_duration
from portal.text.problems import InputError
from portal.text.quantities import say_count
from quotas import actions
from quotas.access import require_owner
from quotas.engine import resources
from quotas.forms.department import DepartmentForm
from quotas.forms.limits import PARTS, typed_by_department
from quotas.forms.tree import TreeEditor
from quotas.models import Cluster, FairShare, Tenant
from quotas.outline.departments import GROUP_PREFIX, Role

MOST_SUGGESTIONS = 2000


def tree_editor(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    require_owner(user)
    first = Cluster.objects.open_first().first()
    asked = request.GET.get("cluster", first.name if first and first.uses_kueue else "").replace("\0", "")
    editor = TreeEditor(request.POST.dict(), Cluster.objects.filter(name=asked).first(), user)
    if "check" in request.POST:
        return render(request, "quotas/_verdict.html", {"editor": editor, "revision": editor.check()})
    if request.method == "POST" and (revision := editor.save()):
        messages.success(request, f"{say_count(len(revision.changes), 'change')} saved.")
        for warning in revision.warnings:
            messages.warning(request, warning)
        return redirect(request.get_full_path())
    return _show(request, editor)


def show_tree_editor(request: HttpRequest, typed: Mapping[str, str], cluster: str) -> HttpResponse:
    """With a draft in it."""
    return _show(request, TreeEditor(typed, Cluster.objects.filter(name=cluster).first(), signed_in(request)))


def _show(request: HttpRequest, editor: TreeEditor) -> HttpResponse:
    clusters = list(Cluster.objects.open_first())
    typed = [key for texts in typed_by_department(editor.typed).values() for key in texts]
    added = [name for name in request.GET.getlist("resource") if name.strip()]
    names = editor.resources([*added, *(resource for _, resource in typed)])
    if added and request.method == "GET":
        try:
            resources.parse_name(added[-1].strip())
        except ValueError as error:
            messages.error(request, str(error))
    has_lending = "lending" in request.GET or any(each.quota.lending_limit for each in editor.outline.values())
    has_lending = has_lending or any(part == "lending_limit" for part, _ in typed)
    parts = list(PARTS)[: 3 if has_lending else 2]
    context = {
        "editor": editor,
        "rows": editor.rows(names, parts),
        "resources": [resources.label(name) for name in names],
        "added": added,
        "parts": [PARTS[part] for part in parts],
        "clusters": clusters,
        "cluster": next((each for each in clusters if each.name == editor.cluster), None),
        "governed": [each.name for each in clusters if each.uses_kueue],
        "half_life": say_duration(FairShare.current().half_life_s, parts=4),
    }
    return render(request, "quotas/tree_editor.html", context)


@require_POST
def half_life(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    try:
        actions.set_half_life(parse_duration(request.POST.get("half_life", "")), actor=signed_in(request))
        messages.success(request, "The half-life was saved.")
    except ValueError as error:
        messages.error(request, str(error))
    except InputError as error:
        messages.error(request, error.problems[0].message)
    return redirect("department-list")


def department_edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    user = signed_in(request)
    if name is None:
        require_operator(user)
    elif _visible(request, name) not in Tenant.objects.owned_by(user).filter(name=name):
        raise PermissionDenied("Only operators and a department's owners may change it.")
    form = DepartmentForm(request.POST if request.method == "POST" else None, name, user, request.GET.get("inside", ""))
    if form.is_valid() and (revision := form.save()):
        tenant = Tenant.objects.get(name=form.cleaned_data["name"])
        messages.success(request, f"{tenant} was saved.")
        for warning in revision.warnings:
            messages.warning(request, warning)
        return redirect("department-test", tenant.name) if name is None else redirect(tenant)
    users = (
        User.objects.filter(is_active=True, is_service=False).order_by("username").values_list("username", flat=True)
    )
    groups = [GROUP_PREFIX + each for each in Group.objects.order_by("name").values_list("name", flat=True)]
    context = {
        "form": form,
        "name": name,
        "people": [*groups, *users[:MOST_SUGGESTIONS]],
        "roles": list(Role),
        "parts": PARTS.values(),
    }
    return render(request, "quotas/department_edit.html", context)


@require_POST
def department_pause(request: HttpRequest, name: str) -> HttpResponse:
    tenant = _visible(request, name)
    require_owner(signed_in(request))
    try:
        actions.change_department(tenant, is_paused=request.POST.get("is_paused") == "yes", actor=signed_in(request))
    except InputError as error:
        messages.error(request, error.problems[0].message)
    return redirect(tenant)


@require_POST
def department_archive(request: HttpRequest, name: str) -> HttpResponse:
    tenant = _visible(request, name)
    try:
        actions.archive_department(tenant, actor=signed_in(request))
    except InputError as error:
        messages.error(request, " ".join(problem.message for problem in error.problems))
        return redirect("department-edit", name)
    messages.success(request, f"{tenant} was archived. Adding its name again brings it back.")
    return redirect("department-list")


def _visible(request: HttpRequest, name: str) -> Tenant:
    return get_object_or_404(Tenant.objects.visible_to(signed_in(request)).live(), name=name)
