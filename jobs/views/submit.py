"""Submitting in the browser: the gallery, the forms, and the preview beside them."""

import contextlib
import json
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobs import actions, library, machines, orders
from jobs.clusters import namespace_for, shape_on
from jobs.forms.submit import PARAMETER_PREFIX, WORKERS_PREFIX, FileForm, SubmitForm, TemplateForm
from jobs.kinds import manifests
from jobs.kinds.base import Run
from jobs.kueue import handover
from jobs.models import Job
from jobs.previews import Previewer
from jobs.uploads import store
from portal.core.access import signed_in
from portal.core.models import User
from portal.text import yaml
from portal.text.problems import InputError
from portal.text.quantities import say_count
from quotas.models import Cluster
from quotas.usage import Overview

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
    user = signed_in(request)
    served = {kind for kinds in Cluster.objects.registered().values_list("serves", flat=True) for kind in kinds}
    entries = library.entries(library.Kind.TEMPLATE, user)
    context = {
        "entries": [entry for entry in entries if entry.is_served_by(served)],
        "unserved": [entry for entry in entries if not entry.is_served_by(served)],
        "has_queue": bool(orders.usable_queues(user)),
    }
    return render(request, "jobs/gallery.html", context)


def from_template(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    entry: library.Entry | None
    if original := _original(request):  # a clone has the very version that its original had
        entry = library.Entry(original.template, original.template_version, original.text)
        initial = _as_submitted(original) | {PARAMETER_PREFIX + key: value for key, value in original.values.items()}
    else:
        version = request.POST.get("version")  # of the form that was filled in, whatever was saved since
        entry = library.find(library.Kind.TEMPLATE, f"{name}:{version}" if version else name, user)
        last_queue = user.jobs.order_by("-created_at").values_list("queue__name", flat=True).first()
        initial = {"queue": last_queue or orders.DEFAULT_QUEUE, "name": name}
    if entry is None or entry.name != name:
        raise Http404
    form = TemplateForm(entry, user, request.POST or None, request.FILES, initial)
    return _handle(request, form, "jobs/new_from_template.html")


def from_file(request: HttpRequest) -> HttpResponse:
    initial: dict[str, Any] = {"text": EXAMPLE_FILE}
    if original := _original(request):
        initial = _as_submitted(original) | {"text": original.text, "values": original.values}
    form = FileForm(signed_in(request), request.POST or None, request.FILES, initial)
    return _handle(request, form, "jobs/new_from_file.html")


def _original(request: HttpRequest) -> Job | None:
    """The job that is being cloned."""
    job_id = request.GET.get("clone", "")
    return Job.objects.visible_to(signed_in(request)).find(job_id) if job_id.isalnum() else None


def _as_submitted(job: Job) -> dict[str, Any]:
    workers = {WORKERS_PREFIX + name: count for name, count in job.workers.items()}
    upload = job.upload_id or (job.spec.build and job.spec.build.upload)
    chosen = {"name": job.given_name, "upload": upload, "job_set": job.spec.job_set, "cluster": job.spec.cluster}
    return {"queue": job.queue.name, **chosen, **workers}


def _handle(request: HttpRequest, form: SubmitForm, page: str) -> HttpResponse:
    if "HX-Request" in request.headers:
        return render(request, "jobs/_preview.html", _preview(request, form))
    user = signed_in(request)
    if form.is_valid():
        try:
            order = form.order()
            # With the content in the key, going back and editing the form makes a new job; a double click does not.
            jobs, is_new = actions.submit(order, key=f"{form.cleaned_data['form_key']}:{order.fingerprint}", actor=user)
        except InputError as error:
            form.refuse(error)
        else:
            if not is_new:
                messages.info(request, "That had already been submitted, and was not submitted again.")
            elif known := sum(job.was_known for job in jobs):
                messages.info(request, f"Left out, since the clientId is known: {say_count(known, 'job')}.")
            return redirect(jobs[0] if len(jobs) == 1 else jobs[0].job_set or "job-list")
    context: dict[str, Any] = {
        "form": form,
        "catalogue": lambda: machines.site_of(Cluster.objects.open().first()).catalogue,
    }
    with contextlib.suppress(InputError):
        if (upload_id := form["upload"].value() or "").isalnum():
            context["upload"] = store.find(upload_id, user)
    return render(request, page, context, status=400 if form.is_bound else 200)


def _preview(request: HttpRequest, form: SubmitForm) -> dict[str, Any]:
    # The menu's inputs live in the preview, so they are sent back even while something else is wrong.
    context: dict[str, Any] = {"form": form}
    if not form.is_valid():
        return context | {"problems": [f"{field.label}: {error}" for field in form for error in field.errors]}
    user = signed_in(request)
    try:
        previewer = Previewer(form.order(), user)
        context["menu"] = [(group, form.workers.get(group.name, "")) for group in previewer.first.menu]
        preview = previewer.preview()
    except InputError as error:
        problems = [each for each in error.problems if each.field != "workers" or any(form.workers.values())]
        return context | {
            "problems": [form.describe(each) for each in problems] or ["Say how many of each worker you want."]
        }
    first, cluster = preview.jobs[0], preview.jobs[0].route.cluster
    if cluster and not cluster.is_local:
        context["manifests"] = yaml.dump_all(manifests.for_display(manifests.render(_as_run(first, cluster, user))))
    return context | {
        "preview": preview,
        "verdict": preview.verdict,
        "suggestion": preview.suggestion,
        "suggested_fields": json.dumps(fields) if (fields := form.fields_for(preview.suggestion)) else "",
        "spec": first.spec,
        "quote": preview.quote,
        "cluster": cluster,
        "places": list(
            dict.fromkeys(f"{each.cluster}{each.pool and f', pool {each.pool}'}" for each in first.route.options)
        ),
        "filled_text": yaml.dump(json.loads(first.filled)),
        "usage": Overview(cluster).usage(first.queue.name),
    }


def _as_run(job: orders.Prepared, cluster: Cluster, user: User) -> Run:
    spec, labels = job.spec.but(image=job.spec.image or "BUILT-IMAGE"), None
    namespace = spec.namespace or namespace_for(job.queue, cluster, user)
    if cluster.uses_kueue:
        place = handover.destination(
            handover.setup_of(cluster), job.queue, user.username, spec.priority, spec.namespace
        )
        namespace, spec, labels = (place.namespace, spec.smallest, place.labels) if place else (namespace, spec, None)
    profile = job.queue.profile.in_pool(job.route.options[0].pool)
    return Run("INSTALLATION", "JOB-ID", 1, namespace, spec, profile, "", labels, shape=shape_on(cluster, spec))
