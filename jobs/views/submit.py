"""Submitting in the browser: the gallery, the forms, and the preview beside them."""

import contextlib
import json
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobs import library
from jobs.clusters import kueue_queues, machines, namespaces
from jobs.clusters.checkpoint_volumes import profile_on
from jobs.clusters.connections import checkpoint_claim, namespace_for, shape_on
from jobs.forecasts.preview import Previewer
from jobs.forms.submit import PARAMETER_PREFIX, WORKERS_PREFIX, FileForm, SubmitForm, TemplateForm, without_code
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.models import Job
from jobs.spec import sweeps
from jobs.submit import clones, prepare, queues, submitting
from jobs.uploads import store
from jobs.views import uploads
from portal.core.auth.permissions import signed_in
from portal.core.models import User
from portal.core.web.all_errors import save_or_show_errors
from portal.text import yaml
from quotas.departments.usage import Overview
from quotas.models import Cluster
from quotas.spec.departments import DEFAULT_QUEUE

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
    # What colleagues have written comes before the built-in ones.
    entries = sorted(library.entries(library.Kind.TEMPLATE, user), key=lambda entry: entry.version is None)
    context = {
        "entries": [entry for entry in entries if entry.is_served_by(served)],
        "unserved": [entry for entry in entries if not entry.is_served_by(served)],
        "has_queue": bool(queues.usable_queues(user)),
    }
    return render(request, "jobs/gallery.html", context)


def from_template(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    entry: library.LibraryEntry | None
    if original := _original(request):  # a clone has the very version that its original had
        entry = library.as_used(original.template, original.template_version, original.text, user)
    else:
        version = request.POST.get("version")  # of the form that was filled in, whatever was saved since
        entry = library.find(library.Kind.TEMPLATE, f"{name}:{version}" if version else name, user)
    if entry is None or entry.name != name:
        raise Http404
    try:
        form = TemplateForm(entry, user, request.POST or None, request.FILES)
    except InputError:  # it was stored under an earlier release's rules
        messages.error(request, f"The template {name} cannot be used until its author corrects it.")
        return redirect("job-new")
    last_queue = user.jobs.order_by("-created_at").values_list("queue__name", flat=True).first()
    form.initial = {
        "queue": "" if entry.has_own_queue else last_queue or DEFAULT_QUEUE,
        "name": "" if entry.own_name else name,
    }
    if original:
        form.initial |= {PARAMETER_PREFIX + key: value for key, value in clones.inputs_of(original).values.items()}
        form.initial |= without_code(_as_submitted(request, original), entry.code)
        if entry.priority_parameter and "priority" in form.initial:
            form.initial[PARAMETER_PREFIX + entry.priority_parameter] = form.initial["priority"]
    return _handle(request, form, "jobs/new_from_template.html")


def from_file(request: HttpRequest) -> HttpResponse:
    initial: dict[str, Any] = {"text": EXAMPLE_FILE}
    long_values = {}
    if original := _original(request):
        every = clones.inputs_of(original).values
        long_values = {name: value for name, value in every.items() if "\n" in value}
        values = {name: value for name, value in every.items() if name not in long_values}
        initial = _as_submitted(request, original) | {"text": original.text, "values": values}
    form = FileForm(signed_in(request), request.POST or None, request.FILES, initial, long_values=long_values)
    return _handle(request, form, "jobs/new_from_file.html")


def _original(request: HttpRequest) -> Job | None:
    """The job that is being cloned."""
    job_id = request.GET.get("clone", "")
    return Job.objects.visible_to(signed_in(request)).find(job_id) if job_id.isalnum() else None


def _as_submitted(request: HttpRequest, job: Job) -> dict[str, Any]:
    if request.method == "POST":
        return {}
    for change in clones.changes_left_behind(job):
        messages.warning(request, f"The clone will differ from that job. {change}")
    workers = {WORKERS_PREFIX + name: count for name, count in job.workers.items()}
    uploaded = dict(zip(("upload", "build_upload"), clones.uploads_of(job, signed_in(request)), strict=True))
    inputs = clones.inputs_of(job)
    resume = job.pk if "resume" in request.GET else inputs.resume
    many = {"sweep": sweeps.as_texts(inputs.sweep), "after": " ".join(inputs.after), "resume": resume}
    return {"name": job.given_name, **uploaded, **many, **clones.choices_of(job, signed_in(request)), **workers}


def _handle(request: HttpRequest, form: SubmitForm, page: str) -> HttpResponse:
    if is_from_script(request):
        return answer_script(request, form)
    user = signed_in(request)

    def submit() -> tuple[list[Job], bool]:
        asked = form.submit_request()
        # With the content in the key, going back and editing the form makes a new job; a double click does not.
        return submitting.submit(asked, key=f"{form.cleaned_data['form_key']}:{asked.fingerprint}", actor=user)

    if submitted := save_or_show_errors(form, submit, form.check_job, form.stand_ins):
        jobs, is_new = submitted
        if not is_new:
            messages.info(request, "That had already been submitted, and was not submitted again.")
        elif known := sum(job.was_known for job in jobs):
            messages.info(request, f"Left out, since the clientId is known: {say_count(known, 'job')}.")
        return redirect(jobs[0] if len(jobs) == 1 else jobs[0].job_set or "job-list")
    return render(request, page, page_context(form, user), status=400 if form.is_bound else 200)


def is_from_script(request: HttpRequest) -> bool:
    return uploads.HEADER in request.headers or "HX-Request" in request.headers


def answer_script(request: HttpRequest, form: SubmitForm) -> HttpResponse:
    if uploads.HEADER in request.headers:
        return uploads.describe_job(form, signed_in(request))
    return render(request, "jobs/_preview.html", _preview(request, form))


def page_context(form: SubmitForm, user: User) -> dict[str, Any]:
    context: dict[str, Any] = {
        "form": form,
        "catalogue": lambda: machines.hardware_of(Cluster.objects.open().first()).catalogue,
    }
    with contextlib.suppress(InputError):
        if (upload_id := form["upload"].value() or "").isalnum():
            context["upload"] = store.find(upload_id, user)
    return context


def _preview(request: HttpRequest, form: SubmitForm) -> dict[str, Any]:
    # The menu's inputs live in the preview, so they are sent back even while something else is wrong.
    context: dict[str, Any] = {"form": form}
    if not form.is_valid():
        return context | {"problems": [f"{field.label}: {error}" for field in form for error in field.errors]}
    user = signed_in(request)
    try:
        previewer = Previewer(form.submit_request(), user)
        context["menu"] = [(group, form.workers.get(group.name, "")) for group in previewer.first.menu]
        context["menu_is_optional"] = previewer.first.spec.kind == "ray"
        preview = previewer.preview()
    except InputError as error:
        awaits_menu = context.get("menu") and not any(form.workers.values())  # an untouched menu is no mistake
        problems = [each for each in error.problems if not (awaits_menu and each.field == "workers")]
        return context | {
            "menu_is_optional": context.get("menu_is_optional") and problems == list(error.problems),
            "problems": [form.describe(each) for each in problems] or ["Say how many of each worker you want."],
        }
    first, cluster = preview.jobs[0], preview.jobs[0].route.cluster
    open_names = set(Cluster.objects.open().values_list("name", flat=True))
    options = [each for each in first.route.options if each.cluster in open_names]
    if cluster and not cluster.is_local:
        context["manifests"] = yaml.dump_all(rendering.for_display(rendering.render(_as_run(first, cluster, user))))
    return context | {
        "preview": preview,
        "verdict": preview.verdict,
        "suggestion": preview.suggestion,
        "suggested_fields": json.dumps(fields) if (fields := form.fields_for(preview.suggestion)) else "",
        "spec": first.spec,
        "quote": preview.quote,
        "cluster": cluster,
        "places": list(dict.fromkeys(f"{each.cluster}{each.pool and f', pool {each.pool}'}" for each in options)),
        "filled_text": yaml.dump(json.loads(first.filled)),
        "usage": Overview(cluster).usage(first.queue.name),
    }


def _as_run(job: prepare.Prepared, cluster: Cluster, user: User) -> LaunchSpec:
    spec, labels = job.spec.but(image=job.spec.image or "BUILT-IMAGE"), None
    namespace = spec.namespace or namespace_for(job.queue, cluster, user)
    if cluster.uses_kueue:
        place = kueue_queues.destination(
            kueue_queues.setup_of(cluster), job.queue, user.username, spec.priority, spec.namespace
        )
        namespace, spec, labels = (place.namespace, spec.smallest, place.labels) if place else (namespace, spec, None)
    spec = spec.at_its_start if spec.autoscales else spec
    pool = next(each.pool for each in job.route.options if each.cluster == cluster.name)
    profile = profile_on(cluster, job.queue, job.queue.profile.in_pool(pool))
    rules = namespaces.rules_for(namespaces.record_of(cluster, namespace).policy, spec, profile)
    claim = checkpoint_claim(cluster, profile)
    terms = (labels, (), shape_on(cluster, spec), rules, settings.OUTPUT_WAIT_SECONDS)
    return LaunchSpec("INSTALLATION", "JOB-ID", 1, namespace, spec, profile, "", *terms, checkpoint_claim=claim)
