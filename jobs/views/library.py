"""Writing templates and compute configs in the browser."""

import contextlib
from dataclasses import asdict
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError, Problem
from jobdeck.text.amounts import say_count
from jobs import library
from jobs.forms.submit import TemplateForm
from jobs.forms.text import TextField, UploadingForm
from jobs.library import TemplateCode
from jobs.models import Job, LibraryItem, Upload
from jobs.spec import template_drafts
from jobs.spec.templates import gallery
from jobs.submit import clones
from jobs.views import uploads
from portal.core.auth.permissions import signed_in
from portal.core.models import User, random_id
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import EditForm, locked_for
from portal.core.web.forms import code_area
from quotas.departments.permissions import owns_any
from quotas.models import Department

STARTER = """\
title: Greeting
description: Says hello as often as you like.
default_image: debian:12-slim
parameters:
  who: {label: Whom to greet, default: world, required: true}
  times: {type: integer, default: 3, min: 1, max: 100, required: true}
  sign: {type: boolean, label: Sign it}
  sender: {label: Signed by, default: Jobdeck, when: {sign: true}}

# The rest is a job file.
kind: batch
entrypoint: for n in $(seq ${times}); do echo hello ${who}; done; echo ${sender}
compute_config:
  worker_nodes:
    - required_resources: {CPU: 100m, memory: 64Mi}
"""
CONFIG_STARTER = """\
# For a Ray job, add a head_node.
worker_nodes:
  - name: main
    required_resources: {CPU: 2, memory: 4Gi}
    max_nodes: 1
"""


class EditorForm(UploadingForm, EditForm):
    name = forms.CharField(help_text="Lower-case letters, digits and hyphens. The command line uses it.")
    is_public = forms.BooleanField(label="Share with everyone", required=False)
    text = TextField(label="The text", widget=code_area(26))
    upload = forms.CharField(label="Code", required=False, widget=forms.HiddenInput)
    build_upload = forms.CharField(label="Build context", required=False, widget=forms.HiddenInput)

    def __init__(self, user: User, item: LibraryItem | None, *args: Any) -> None:
        super().__init__(*args)
        self.item = item
        self.fields["name"].disabled = item is not None
        self.fields["department"] = forms.ModelChoiceField(
            Department.objects.owned_by(user).order_by("name"),
            required=not user.is_operator,
            empty_label="None: the operators'" if user.is_operator else None,
            help_text="Its members use it, and its owners edit it.",
        )

    def saved_texts(self) -> dict[str, str]:
        """The latest version's, though the page may show an earlier one."""
        if self.item is None:
            return {}
        latest = self.item.versions.get(number=self.item.latest)
        return super().saved_texts() | {
            "text": latest.text.replace("\r\n", "\n"),
            **asdict(TemplateCode.of(latest)),
            "its state": "archived" * self.item.is_archived,
        }


def _author(request: HttpRequest) -> User:
    if not owns_any(signed_in(request)):
        raise PermissionDenied
    return signed_in(request)


def item_list(request: HttpRequest) -> HttpResponse:
    items = (
        LibraryItem.objects.editable_by(_author(request)).select_related("department").order_by("is_archived", "name")
    )
    return render(request, "jobs/library.html", {"items": items, "built_in": gallery()})


def edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    user = _author(request)
    if "HX-Request" in request.headers:
        return render(request, "jobs/_library_preview.html", _preview(request.POST.get("text", ""), user))
    if uploads.HEADER in request.headers:
        return uploads.describe_template(request.POST.get("text", ""), user)
    with locked_for(request):
        item = get_object_or_404(LibraryItem.objects.editable_by(user), name=name) if name else None
        form = EditorForm(user, item, request.POST or None, request.FILES, _initial(request, item))
        save = partial(_draft, form) if "draft" in request.POST else partial(_save, form, user)
        stand_ins = {
            "name": item.name if item else random_id(),
            "department": Department.objects.owned_by(user).first(),
        }
        saved = save_or_show_errors(form, save, rehearsal(save), stand_ins)
    if saved:
        return _announce(request, *saved)
    versions = item.versions.select_related("author").defer("text").order_by("-number") if item else None
    codes = [TemplateCode.of(each) for each in versions or []]
    context = {
        "form": form,
        "item": item,
        "versions": versions,
        "code": _shown_code(form, user).listing(),
        "has_earlier_code": any(each and each != codes[0] for each in codes),
    }
    return render(request, "jobs/library_edit.html", context)


def _draft(form: EditorForm) -> None:
    given = form.cleaned_data
    if not form.errors:
        form.data["text"] = template_drafts.draft(given["text"], given["name"], {})  # type: ignore[index]


def _save(form: EditorForm, user: User) -> tuple[LibraryItem, list[Problem]]:
    given = dict(form.cleaned_data)
    if not form.item and (given["name"] in gallery() or LibraryItem.objects.filter(name=given["name"]).exists()):
        raise library.name_taken(given["name"], given["department"])
    code = TemplateCode(given.pop("upload"), given.pop("build_upload"))
    return library.save(**given, code=code, actor=user)


def _announce(request: HttpRequest, item: LibraryItem, warnings: list[Problem]) -> HttpResponse:
    messages.success(request, f"{item} was saved as version {item.latest}, for {item.audience}.")
    for warning in (each for each in warnings if each.line is None):  # the preview showed the others
        messages.warning(request, warning.message)
    is_template = item.kind == LibraryItem.Kind.TEMPLATE
    return redirect("job-from-template", item.name) if is_template else redirect("library")


def _shown_code(form: EditorForm, user: User) -> TemplateCode:
    code = TemplateCode(*(form[name].value() or "" for name in ("upload", "build_upload")))
    with contextlib.suppress(InputError):
        if (code.upload + code.build_upload).isalnum():
            library.require_readable(code, form.item, user)
            return code
    return TemplateCode()


@require_POST
def archive(request: HttpRequest, name: str) -> HttpResponse:
    user = _author(request)
    library.archive(get_object_or_404(LibraryItem.objects.editable_by(user), name=name), actor=user)
    messages.success(request, f"{name} was archived. Saving it again brings it back.")
    return redirect("library")


@require_POST
def delete_earlier_code(request: HttpRequest, name: str) -> HttpResponse:
    user = _author(request)
    item = get_object_or_404(LibraryItem.objects.editable_by(user), name=name)
    deleted, kept = library.delete_earlier_code(item, actor=user)
    messages.success(request, f"The code of {say_count(len(deleted), 'version')} was deleted.")
    if kept:
        messages.warning(request, f"Schedules run version {', '.join(map(str, kept))}, so that code stays.")
    return redirect("library-edit", name)


def _initial(request: HttpRequest, item: LibraryItem | None) -> dict[str, Any]:
    if item:
        number = request.GET.get("version", "")
        version = get_object_or_404(item.versions, number=number if number.isdecimal() else item.latest)
        saved = {"name": item.name, "department": item.department, "is_public": item.is_public, "text": version.text}
        return saved | asdict(TemplateCode.of(version))
    if (job_id := request.GET.get("job", "")).isalnum():
        job = Job.objects.visible_to(signed_in(request)).find(job_id)
        text = template_drafts.draft(job.text, job.name, job.values, job.position, job.step)
        for change in clones.changes_left_behind(job) if request.method == "GET" else []:
            messages.warning(request, f"The template will differ from that job. {change}")
        name = slugify(job.name).replace("_", "-")[:50].strip("-")
        code = TemplateCode(*clones.uploads_of(job, signed_in(request)))
        is_kept = Upload.objects.filter(pk=code.upload or code.build_upload, is_expired=False).exists()
        return {"name": name, "department": job.queue, "text": text} | (asdict(code) if is_kept else {})
    if request.GET.get("kind") == LibraryItem.Kind.COMPUTE_CONFIG:
        return {"name": "my-config", "text": CONFIG_STARTER}
    return {"name": "my-template", "text": gallery().get(request.GET.get("copy", ""), STARTER)}


def _preview(text: str, user: User) -> dict[str, Any]:
    try:
        warnings = library.check(text, user)
    except InputError as error:
        return {"problems": error.problems, "can_draft": "parameters:" not in text}
    form = TemplateForm(library.LibraryEntry("", None, text), user)
    form.prefix = "preview"  # keeps its fields apart from the editor's own
    return {"warnings": warnings, "form": form, "can_draft": "entrypoint" in text and not form.template.parameters}
