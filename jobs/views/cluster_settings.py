"""What operators do to clusters in the browser."""

from functools import partial

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError
from jobs.clusters import checkpoint_volumes, failing_nodes, kueue_admission, registry
from jobs.forms.cluster import ClusterForm, NewClusterForm
from jobs.lifecycle import cluster_removal
from jobs.models import Attempt
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.models import User, random_id
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import locked_for
from portal.core.web.forms import refusal_as_message, show_problems
from quotas.departments import actions
from quotas.models import Cluster


def add(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    form = NewClusterForm(request.POST or None)
    if added := save_or_show_errors(
        form,
        lambda: registry.add(**form.cleaned_data, actor=signed_in(request)),
        lambda: registry.check_new(**form.cleaned_data),
        {"name": random_id()},
    ):
        cluster, checkup = added
        state = "takes jobs" if checkup.is_usable else "is drained until you open it"
        messages.info(request, f"{cluster} was added, and {state}.")
        return redirect("cluster-test", cluster.name)
    return render(request, "quotas/cluster_new.html", {"form": form})


def test(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    checkup = registry.test(cluster, actor=signed_in(request))
    kinds = cluster.served_kinds
    return render(request, "quotas/cluster_test.html", {"cluster": cluster, "checkup": checkup, "kinds": kinds})


def edit(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    require_operator(user)
    refusal = _refusal_of_storage_class(request, name)
    try:
        with locked_for(request):
            cluster = _find(request, name)
            saved = {field: getattr(cluster, field) for field in ClusterForm.base_fields}
            form = ClusterForm(request.POST if request.method == "POST" else None, initial=saved)
            if cluster.is_local:
                form.for_local_runner()
            if refusal:
                show_problems(form, refusal)
            save = partial(_save_settings, form, name, user)
            save_or_show_errors(form, save, rehearsal(save))
        if form.is_valid():  # this calls the cluster, so it is outside the lock
            cluster.refresh_from_db()
            warnings = kueue_admission.set_admission(cluster, form.cleaned_data["admission"], actor=user)
            messages.success(request, f"{cluster} was saved.")
            for warning in () if cluster.uses_kueue else warnings:  # with Kueue the page itself has them
                messages.warning(request, warning)
            return redirect(cluster)
    except InputError as error:
        show_problems(form, error)
    stranded = Attempt.objects.on_cluster(cluster).count() if cluster.trouble else 0
    return render(request, "quotas/cluster_settings.html", {"cluster": cluster, "form": form, "stranded": stranded})


def _refusal_of_storage_class(request: HttpRequest, name: str) -> InputError | None:
    try:
        checkpoint_volumes.check_storage_class(
            _find(request, name), request.POST.get("checkpoint_storage_class", "").strip()
        )
    except InputError as error:
        return error
    return None


@transaction.atomic
def _save_settings(form: ClusterForm, name: str, user: User) -> None:
    cluster = Cluster.objects.get(name=name)  # anew, since a rehearsal changes it
    given = {key: value for key, value in form.cleaned_data.items() if key != "admission"}
    actions.set_cluster_size(cluster, autoscales=given.pop("autoscales"), oversell=given.pop("oversell"), actor=user)
    registry.change(cluster, {} if cluster.is_local else given, actor=user)


@require_POST
def set_state(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    with refusal_as_message(request):
        registry.change(cluster, {"state": request.POST.get("state")}, actor=signed_in(request))
    return redirect(cluster)


@require_POST
def set_node(request: HttpRequest, name: str) -> HttpResponse:
    cluster, is_excluded = _find(request, name), "exclude" in request.POST
    node = request.POST.get("exclude" if is_excluded else "include", "").strip()
    with refusal_as_message(request):
        failing_nodes.set_excluded(cluster, node, is_excluded, actor=signed_in(request))
        messages.success(
            request, f"Node {node} gets {'no new jobs. What runs there goes on' if is_excluded else 'jobs again'}."
        )
    return redirect(cluster)


@require_POST
def remove(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    with refusal_as_message(request):
        cluster_removal.remove(cluster, force="force" in request.POST, actor=signed_in(request))
        messages.success(request, f"{cluster} was removed.")
        return redirect("cluster-list")
    return redirect(cluster)


def _find(request: HttpRequest, name: str) -> Cluster:
    require_operator(signed_in(request))
    return get_object_or_404(Cluster.objects.registered(), name=name)
