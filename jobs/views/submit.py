"""Submitting in the browser: the gallery, the forms, and the preview beside them."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs import actions
from jobs.forms import FileForm, SubmitForm, TemplateForm
from jobs.models import Job
from jobs.spec.submission import NAME_PLACEHOLDER
from jobs.spec.templates import gallery
from portal.core.access import signed_in
from portal.text.problems import InputError
from quotas import usage
from quotas.models import Tenant

EXAMPLE_FILE = """\
name: hello
kind: batch
image_uri: debian:12-slim
entrypoint: echo "Hello from pod $JOBDECK_INDEX"
compute_config:
  worker_nodes:
    - name: main
      required_resources: {CPU: 250m, memory: 256Mi}
      max_nodes: 2
"""


def template_gallery(request: HttpRequest) -> HttpResponse:
    has_queue = Tenant.objects.visible_to(signed_in(request)).exists()
    return render(request, "jobs/gallery.html", {"templates": gallery().values(), "has_queue": has_queue})


def from_template(request: HttpRequest, name: str) -> HttpResponse:
    if name not in gallery():
        raise Http404
    user = signed_in(request)
    if original := _original(request):
        initial = original.values | {"queue": original.queue.name}
    else:
        last_queue = user.jobs.order_by("-created_at").values_list("queue__name", flat=True).first()
        initial = {"queue": last_queue or actions.DEFAULT_QUEUE}
    form = TemplateForm(gallery()[name], user, request.POST or None, request.FILES, initial)
    return _handle(request, form, "jobs/new_from_template.html")


def from_file(request: HttpRequest) -> HttpResponse:
    initial: dict[str, Any] = {"text": EXAMPLE_FILE}
    if original := _original(request):
        values = {name: value for name, value in original.values.items() if name != NAME_PLACEHOLDER}
        initial = {"text": original.text, "queue": original.queue.name, "values": values, "name": original.given_name}
    form = FileForm(signed_in(request), request.POST or None, request.FILES, initial)
    return _handle(request, form, "jobs/new_from_file.html")


def _original(request: HttpRequest) -> Job | None:
    """The job that is being cloned."""
    job_id = request.GET.get("clone", "")
    return Job.objects.visible_to(signed_in(request)).find(job_id) if job_id.isalnum() else None


def _handle(request: HttpRequest, form: SubmitForm, page: str) -> HttpResponse:
    if "HX-Request" in request.headers:
        return render(request, "jobs/_preview.html", _preview(request, form))
    if form.is_valid():
        try:
            submission, queue = form.submission(), form.cleaned_data["queue"]
            # With the content in the key, going back and editing the form makes a new job; a double click does not.
            key = f"{form.cleaned_data['form_key']}:{submission.fingerprint(queue)}"
            job, is_new = actions.submit(submission, queue, key=key, actor=signed_in(request))
        except InputError as error:
            form.refuse(error)
        else:
            if not is_new:
                messages.info(request, "That form had already been submitted. This is its job.")
            return redirect(job)
    return render(request, page, {"form": form}, status=400 if form.is_bound else 200)


def _preview(request: HttpRequest, form: SubmitForm) -> dict[str, Any]:
    if not form.is_valid():
        return {
            "problems": [
                f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items() if name in form.fields
            ]
        }
    try:
        submission = form.submission()
        queue, spec = actions.prepare(submission, form.cleaned_data["queue"], actor=signed_in(request))
    except InputError as error:
        return {"problems": [form.describe(problem) for problem in error.problems]}
    return {
        "submission": submission,
        "spec": spec,
        "usage": usage.current([queue])[0],
        "is_local": settings.LOCAL_RUNNER,
    }
