"""The pages where operators and owners change the tree."""

from collections.abc import Mapping

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.edit_conflicts import OPENED, locked_for
from portal.core.web.forms import refusal_as_message
from quotas.departments import actions
from quotas.departments.permissions import require_owner
from quotas.engine import resources
from quotas.forms.department import DepartmentForm
from quotas.forms.limits import PARTS, typed_by_department
from quotas.forms.tree import HalfLifeForm, TreeEditor
from quotas.models import Cluster, Department
from quotas.spec.departments import Role
from quotas.views import people


@never_cache  # or Back would show a draft beside limits that it has since become
def tree_editor(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    require_owner(user)
    first = Cluster.objects.open_first().first()
    asked = request.GET.get("cluster", first.name if first and first.uses_kueue else "").replace("\0", "")
    typed, cluster = request.POST.dict(), Cluster.objects.filter(name=asked).first()
    if "check" in typed:
        editor = TreeEditor(typed, cluster, user)
        return render(request, "quotas/_verdict.html", {"editor": editor, "revision": editor.check()})
    with locked_for(request):
        editor = TreeEditor(typed, cluster, user)
        revision = editor.save() if request.method == "POST" else None
    if revision:
        messages.success(request, f"{say_count(len(revision.changes), 'change')} saved.")
        for warning in revision.warnings:
            messages.warning(request, warning)
        return redirect(request.get_full_path())
    return _show(request, editor)


def show_tree_editor(request: HttpRequest, typed: Mapping[str, str], cluster: str) -> HttpResponse:
    """With a draft in it."""
    return _show(request, TreeEditor(typed, Cluster.objects.filter(name=cluster).first(), signed_in(request)))


def _show(request: HttpRequest, editor: TreeEditor, half_life: HalfLifeForm | None = None) -> HttpResponse:
    clusters = list(Cluster.objects.open_first())
    typed = [key for texts in typed_by_department(editor.typed).values() for key in texts]
    added = [name for name in request.GET.getlist("resource") if name.strip()]
    names = editor.resources([*added, *editor.typed_resources])
    if added and request.method == "GET":
        try:
            resources.parse_name(added[-1].strip())
        except ValueError as error:
            messages.error(request, str(error))
    has_lending = "lending" in request.GET or any(each.quota.lending_limit for each in editor.tree_spec.values())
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
        "half_life": half_life or HalfLifeForm(),
    }
    return render(request, "quotas/tree_editor.html", context)


@require_POST
def half_life(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    require_operator(user)
    with locked_for(request):
        form = HalfLifeForm(request.POST)
        try:
            if form.is_valid():
                actions.set_half_life(form.cleaned_data["half_life"], actor=user)
                messages.success(request, "The half-life was saved.")
                return redirect("department-list")
        except InputError as error:
            form.add_error("half_life", error.problems[0].message)
    return _show(request, TreeEditor({}, None, user), form)


def department_edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    user, data = signed_in(request), request.POST.copy() if request.method == "POST" else None
    archived = Department.objects.visible_to(user).filter(name=name).exclude(archived_at=None).first()
    is_stale = False
    if archived and data is not None:  # while the form was open; it comes back as the form that adds it again
        if not user.is_operator:
            messages.error(request, f"{archived} has been archived, so nothing was saved. An operator can restore it.")
            return redirect(archived)
        is_stale, name = "name" not in data, None
        data.setdefault("name", archived.name)
        data.pop(OPENED, None)
    if name is None:
        require_operator(user)
    elif _visible(request, name) not in Department.objects.owned_by(user).filter(name=name):
        raise PermissionDenied("Only operators and a department's owners may change it.")
    with locked_for(request):
        form = DepartmentForm(data, name, user, request.GET.get("inside", ""))
        if is_stale:
            form.add_error(None, f"{archived} was archived while you edited it. Save again to bring it back.")
        was_archived = (
            not name and form.is_valid() and Department.objects.filter(name__iexact=form.cleaned_data["name"]).exists()
        )
        revision = form.save() if form.is_valid() else None
    if revision:
        department = Department.objects.get(name=form.cleaned_data["name"])
        if was_archived:
            messages.success(
                request, f"{department} is back, as it was archived but for what you filled in. Check it here."
            )
            return redirect("department-edit", department.name)
        messages.success(request, f"{department} was saved.")
        for warning in revision.warnings:
            messages.warning(request, warning)
        return redirect("department-test", department.name) if name is None else redirect(department)
    context = {
        "form": form,
        "name": name,
        "people": people.suggestions(),
        "roles": list(Role),
        "parts": list(PARTS.values())[:-1],
    }
    return render(request, "quotas/department_edit.html", context)


@require_POST
def department_pause(request: HttpRequest, name: str) -> HttpResponse:
    department = _visible(request, name)
    require_owner(signed_in(request))
    with refusal_as_message(request):
        is_paused = request.POST.get("is_paused") == "yes"
        actions.change_department(department, is_paused=is_paused, actor=signed_in(request))
    return redirect(department)


@require_POST
def department_archive(request: HttpRequest, name: str) -> HttpResponse:
    department = _visible(request, name)
    with refusal_as_message(request):
        actions.archive_department(department, actor=signed_in(request))
        hint = "Adding its name again brings it back, with its members and limits."
        messages.success(request, f"{department} was archived. {hint}")
        return redirect("department-list")
    return redirect("department-edit", name)


def _visible(request: HttpRequest, name: str) -> Department:
    return get_object_or_404(Department.objects.visible_to(signed_in(request)).live(), name=name)
