"""The pages of clusters, for operators and for those who watch everything."""

from collections import Counter, defaultdict
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobs.kinds.base import ENDED, keyed_groups
from jobs.kueue import setup
from jobs.kueue.handover import NO_JOBSET
from jobs.models import Attempt, Pod
from portal.core.access import require_operator, signed_in
from portal.core.forms import show_problems
from portal.text.problems import InputError
from quotas import actions, ledger
from quotas.access import require_watcher
from quotas.engine import resources
from quotas.engine.standing import Standing
from quotas.models import Claim, Cluster, Inventory, KueueSetup
from quotas.panels import base
from quotas.panels.base import Link
from quotas.panels.cluster import Occupant, by_job
from quotas.usage import Overview


class ClusterForm(forms.Form):
    admission = forms.ChoiceField(
        label="Who admits jobs",
        choices=Cluster.Admission.choices,
        help_text="With Kueue, its cohorts and queues become departments, and every job is handed to it at once.",
    )
    oversell = forms.FloatField(
        label="Oversell ratio", help_text="Above 1, more is admitted than the nodes hold, and pods wait in Kubernetes."
    )
    autoscales = forms.BooleanField(
        label="It autoscales", required=False, help_text="Today's nodes are then no limit: only quotas hold jobs back."
    )


def cluster_list(request: HttpRequest) -> HttpResponse:
    require_watcher(signed_in(request))
    rows = [(cluster, _standings(cluster)) for cluster in Cluster.objects.order_by("-takes_jobs", "name")]
    return render(request, "quotas/clusters.html", {"rows": rows})


def cluster_page(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    require_watcher(user)
    cluster = get_object_or_404(Cluster, name=name)
    saved = {field: getattr(cluster, field) for field in ClusterForm.base_fields}
    form = ClusterForm(request.POST if request.method == "POST" else None, initial=saved)
    if form.is_bound:
        require_operator(user)
    if form.is_valid():
        given = form.cleaned_data
        try:
            actions.set_cluster_size(cluster, autoscales=given["autoscales"], oversell=given["oversell"], actor=user)
            warnings = setup.set_admission(cluster, given["admission"], actor=user)
        except InputError as error:
            show_problems(form, error)
        else:
            messages.success(request, f"{cluster} was saved.")
            for warning in () if cluster.uses_kueue else warnings:  # with Kueue the page itself has them
                messages.warning(request, warning)
            return redirect(cluster)

    overview, occupants = Overview(cluster), _occupants(cluster)
    caps = overview.usage(overview.tree.root.name, [resources.PODS, resources.CPU]).standings
    panels = [by_job(occupants, cap.resource, cap.maximum) for cap in caps]
    if "csv" in request.GET:
        return base.download(panels, request.GET["csv"])
    kueue = KueueSetup.objects.filter(cluster=cluster).first()
    context = {
        "cluster": cluster,
        "standings": _standings(cluster),
        "panels": panels,
        "form": form,
        "kueue": kueue,
        "overdue": ledger.overdue().filter(cluster=cluster).select_related("tenant", "cluster"),
        "warnings": _kueue_warnings(kueue) if kueue else [],
    }
    return render(request, "quotas/cluster.html", context)


def _kueue_warnings(kueue: KueueSetup) -> list[str]:
    stale = [f"Kueue's latest objects could not be adopted. {kueue.problem}"] if kueue.problem else []
    return stale + ([] if kueue.has_jobset else [NO_JOBSET])


def _standings(cluster: Cluster) -> list[Standing]:
    claims = Claim.objects.filter(cluster=cluster, state__in=Claim.COUNTED)
    used = resources.total(claims.values_list("resources", flat=True))
    sizes = cluster.capacity
    return [Standing(name, used.get(name, 0), maximum=sizes.get(name)) for name in resources.names_in(sizes)]


def _occupants(cluster: Cluster) -> list[Occupant]:
    attempts = Attempt.objects.on_cluster(cluster)
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for attempt_id, group in (
        Pod.objects.filter(attempt__in=attempts).exclude(phase__in=ENDED).values_list("attempt", "group")
    ):
        counts[attempt_id][group] += 1
    found = []
    for attempt in attempts.select_related("job__queue").only(
        "counts", "job__name", "job__spec_data", "job__queue__name"
    ):
        if attempt.pk in counts:
            job, groups = attempt.job, keyed_groups(attempt.spec)
            demand = resources.total(
                resources.times(groups[key].pod_demand, count) for key, count in counts[attempt.pk].items()
            )
            found.append(Occupant(Link(job.name, job.get_absolute_url()), job.queue.name, demand))
    outsiders: Any = Inventory.objects.filter(cluster=cluster).values_list("outsiders", flat=True).first() or []
    return found + [Occupant(each["owner"], each["namespace"], each["resources"]) for each in outsiders]
