"""The pages of workspaces."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from jobdeck.text.amounts import say_memory
from jobs.forms.workspace import RunAsJobForm, WorkspaceForm
from jobs.logs.selection import choose_attempt
from jobs.models import Workspace
from jobs.views import access
from jobs.workspaces import actions, idle, inspection, run_as_job
from portal.core.auth.permissions import signed_in
from portal.core.models import random_id
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import locks
from portal.core.web.forms import refusal_as_message, refusal_in
from quotas.engine.resources import GPU
from quotas.models import Department

MOST_OF_OTHERS = 500


def workspace_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    visible = Workspace.objects.visible_to(user).select_related("queue__parent").defer("job__filled")
    own = list(visible.filter(owner=user))
    others = (
        list(visible.exclude(owner=user).order_by("job__ended_at", "name")[:MOST_OF_OTHERS]) if user.is_operator else []
    )
    queues = _queue_rows() if user.is_operator else []
    context = {
        "own": own,
        "others": others,
        "queues": queues,
        "saved": sum(each["saving"].gpu_hours for each in queues),
    }
    return render(request, "jobs/workspace_list.html", context)


def _queue_rows() -> list[dict[str, Any]]:
    savings, demands = idle.savings(), dict[Department, list[int]]()
    for each in Workspace.objects.filter(deleted_at=None).select_related("queue__parent", "job").defer("job__filled"):
        started = demands.setdefault(each.queue.settings_from, [])
        started += [] if each.job.is_final else [each.job.demand.get(GPU, 0)]
    return [
        {
            "queue": queue,
            "limits": queue.profile.workspaces,
            "running": len(demands.get(queue, [])),
            "gpus": sum(demands.get(queue, [])),
            "saving": savings[queue],
        }
        for queue in sorted({*savings, *demands}, key=lambda queue: queue.name)
    ]


def workspace_page(request: HttpRequest, name: str) -> HttpResponse:
    workspace = _find(request, name)
    attempt = choose_attempt(job := workspace.job, None)
    limit = idle.limit_of(workspace)
    context = {
        "workspace": workspace,
        "job": job,
        "spec": attempt.spec,
        "access": access.context(job, attempt, list(attempt.pods.all()), signed_in(request)),
        "stops_at": idle.stops_at(workspace),
        "idle_s": limit and limit.total_seconds(),
        "home_size": say_memory(workspace.home.size),
        "cost": job.cost,
    }
    return render(request, "jobs/workspace.html", context)


def new(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    form = WorkspaceForm(request.POST if request.method == "POST" else None, user, None)

    def create() -> Workspace:
        return actions.create(form.cleaned_data["name"], form.settings, form.cleaned_data["queue"], actor=user)

    # An image stands in for one that is wrong or missing, or a queue without a default would refuse every check.
    if workspace := save_or_show_errors(form, create, rehearsal(create), {"name": f"w{random_id()}", "image": "image"}):
        return redirect(workspace)
    return render(request, "jobs/workspace_edit.html", {"form": form})


@locks
def edit(request: HttpRequest, name: str) -> HttpResponse:
    workspace = _find_own(request, name)
    form = WorkspaceForm(request.POST if request.method == "POST" else None, workspace.owner, workspace)

    def change() -> HttpResponse:
        actions.change(_find(request, name), form.settings, actor=workspace.owner)
        return redirect(workspace)

    if saved := save_or_show_errors(form, change, rehearsal(change)):
        messages.success(request, "Saved. It takes effect at the next start.")
        return saved
    return render(request, "jobs/workspace_edit.html", {"form": form, "workspace": workspace})


@require_POST
def start(request: HttpRequest, name: str) -> HttpResponse:
    workspace = _find(request, name)
    with refusal_as_message(request):
        actions.start(workspace, actor=signed_in(request))
    return redirect(workspace)


@require_POST
def stop(request: HttpRequest, name: str) -> HttpResponse:
    actions.stop(workspace := _find(request, name), actor=signed_in(request))
    return redirect(workspace)


@require_POST
def keep_running(request: HttpRequest, name: str) -> HttpResponse:
    actions.keep_running(workspace := _find(request, name), actor=signed_in(request))
    return redirect(workspace)


def delete(request: HttpRequest, name: str) -> HttpResponse:
    workspace = _find(request, name)
    if request.method != "POST":
        inspection.refresh(workspace)
        return render(request, "jobs/workspace_delete.html", {"workspace": workspace})
    actions.delete(workspace, actor=signed_in(request))
    messages.success(request, f"Workspace {workspace} is deleted.")
    return redirect("workspace-list")


def submit_folder(request: HttpRequest, name: str) -> HttpResponse:
    workspace, form = _find_own(request, name), RunAsJobForm(request.POST if request.method == "POST" else None)
    form.fields["name"].widget.attrs["placeholder"] = f"{workspace}-job"
    if form.is_valid():
        given = dict(form.cleaned_data)
        with refusal_in(form):
            return redirect(run_as_job.submit(workspace, key=given.pop("form_key"), **given, actor=workspace.owner))
    inspection.refresh(workspace)
    return render(request, "jobs/workspace_run_as_job.html", {"form": form, "workspace": workspace})


def _find(request: HttpRequest, name: str) -> Workspace:
    return Workspace.objects.find(name, signed_in(request))


def _find_own(request: HttpRequest, name: str) -> Workspace:
    actions.require_owner(workspace := _find(request, name), signed_in(request))
    return workspace
