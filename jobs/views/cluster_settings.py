"""What operators do to clusters in the browser."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from jobs import registry
from jobs.forms.cluster import ClusterForm, NewClusterForm
from jobs.kueue import setup
from jobs.models import Attempt
from portal.core.access import require_operator, signed_in
from portal.core.forms import show_problems
from portal.text.problems import InputError
from quotas import actions
from quotas.models import Cluster


def add(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    form = NewClusterForm(request.POST or None)
    if form.is_valid():
        try:
            cluster, checkup = registry.add(**form.cleaned_data, actor=signed_in(request))
        except InputError as error:
            show_problems(form, error)
        else:
            state = "takes jobs" if checkup.is_usable else "is drained until you open it"
            messages.info(request, f"{cluster} was added, and {state}.")
            return redirect("cluster-test", cluster.name)
    return render(request, "quotas/cluster_new.html", {"form": form})


def test(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    checkup = registry.test(cluster, actor=signed_in(request))
    kinds = sorted({each.rpartition("/")[2] for each in cluster.serves})
    return render(request, "quotas/cluster_test.html", {"cluster": cluster, "checkup": checkup, "kinds": kinds})


def edit(request: HttpRequest, name: str) -> HttpResponse:
    cluster, user = _find(request, name), signed_in(request)
    saved = {field: getattr(cluster, field) for field in ClusterForm.base_fields}
    form = ClusterForm(request.POST if request.method == "POST" else None, initial=saved)
    if cluster.is_local:
        form.for_local_runner()
    if form.is_valid():
        given = dict(form.cleaned_data)
        size, admission = {key: given.pop(key) for key in ("autoscales", "oversell")}, given.pop("admission")
        try:
            with transaction.atomic():
                actions.set_cluster_size(cluster, **size, actor=user)
                registry.change(cluster, {} if cluster.is_local else given, actor=user)
            warnings = setup.set_admission(cluster, admission, actor=user)
        except InputError as error:
            show_problems(form, error)
        else:
            messages.success(request, f"{cluster} was saved.")
            for warning in () if cluster.uses_kueue else warnings:  # with Kueue the page itself has them
                messages.warning(request, warning)
            return redirect(cluster)
    stranded = Attempt.objects.on_cluster(cluster).count() if cluster.trouble else 0
    return render(request, "quotas/cluster_settings.html", {"cluster": cluster, "form": form, "stranded": stranded})


@require_POST
def set_state(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    try:
        registry.change(cluster, {"state": request.POST.get("state")}, actor=signed_in(request))
    except InputError as error:
        messages.error(request, str(error))
    return redirect(cluster)


@require_POST
def remove(request: HttpRequest, name: str) -> HttpResponse:
    cluster = _find(request, name)
    try:
        registry.remove(cluster, force="force" in request.POST, actor=signed_in(request))
    except InputError as error:
        messages.error(request, str(error))
        return redirect(cluster)
    messages.success(request, f"{cluster} was removed.")
    return redirect("cluster-list")


def _find(request: HttpRequest, name: str) -> Cluster:
    require_operator(signed_in(request))
    return get_object_or_404(Cluster.objects.registered(), name=name)
