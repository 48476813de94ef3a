"""Writing templates and compute configs in the browser."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from jobs import library
from jobs.forms.submit import TemplateForm
from jobs.forms.text import TextField, UploadingForm
from jobs.models import Job, LibraryItem
from jobs.spec import drafts
from jobs.spec.templates import gallery
from portal.core.access import signed_in
from portal.core.forms import code_area
from portal.core.models import User
from portal.text.problems import InputError
from quotas.access import owns_any
from quotas.models import Tenant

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


class EditorForm(UploadingForm):
    name = forms.CharField(help_text="Lower-case letters, digits and hyphens. The command line uses it.")
    is_public = forms.BooleanField(label="Share with everyone", required=False)
    text = TextField(widget=code_area(26))

    def __init__(self, user: User, item: LibraryItem | None, *args: Any) -> None:
        super().__init__(*args)
        self.fields["name"].disabled = item is not None
        self.fields["department"] = forms.ModelChoiceField(
            Tenant.objects.owned_by(user).order_by("name"),
            required=not user.is_operator,
            empty_label="None: for everyone" if user.is_operator else None,
            help_text="Its members use it, and its owners edit it.",
        )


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
    item = get_object_or_404(LibraryItem.objects.editable_by(user), name=name) if name else None
    form = EditorForm(user, item, request.POST or None, request.FILES, _initial(request, item))
    if "HX-Request" in request.headers:
        return render(request, "jobs/_library_preview.html", _preview(request.POST.get("text", ""), user))
    if form.is_valid():
        given = form.cleaned_data
        try:
            if "draft" in request.POST:
                form.data["text"] = drafts.draft(given["text"], given["name"], {})  # type: ignore[index]
            elif not item and LibraryItem.objects.filter(name=given["name"]).exists():
                form.add_error("name", f"The name {given['name']} is taken.")
            else:
                item, _ = library.save(**given, actor=user)
                messages.success(request, f"{item} was saved as version {item.latest}.")
                is_template = item.kind == LibraryItem.Kind.TEMPLATE
                return redirect("job-from-template", item.name) if is_template else redirect("library")
        except InputError as error:
            form.refuse(error)
    versions = item.versions.select_related("author").defer("text").order_by("-number") if item else None
    return render(request, "jobs/library_edit.html", {"form": form, "item": item, "versions": versions})


@require_POST
def archive(request: HttpRequest, name: str) -> HttpResponse:
    user = _author(request)
    library.archive(get_object_or_404(LibraryItem.objects.editable_by(user), name=name), actor=user)
    messages.success(request, f"{name} was archived. Saving it again brings it back.")
    return redirect("library")


def _initial(request: HttpRequest, item: LibraryItem | None) -> dict[str, Any]:
    if item:
        number = request.GET.get("version", "")
        version = get_object_or_404(item.versions, number=number if number.isdecimal() else item.latest)
        return {"name": item.name, "department": item.department, "is_public": item.is_public, "text": version.text}
    if (job_id := request.GET.get("job", "")).isalnum():
        job = Job.objects.visible_to(signed_in(request)).find(job_id)
        text = drafts.draft(job.text, job.name, job.values, job.position)
        return {"name": slugify(job.name).replace("_", "-")[:50].strip("-"), "department": job.queue, "text": text}
    return {"name": "my-template", "text": gallery().get(request.GET.get("copy", ""), STARTER)}


def _preview(text: str, user: User) -> dict[str, Any]:
    try:
        warnings = library.check(text, user)
    except InputError as error:
        return {"problems": error.problems, "can_draft": "parameters:" not in text}
    form = TemplateForm(library.Entry("", None, text), user)
    form.prefix = "preview"  # keeps its fields apart from the editor's own
    return {"warnings": warnings, "form": form, "can_draft": "entrypoint" in text and not form.template.parameters}
