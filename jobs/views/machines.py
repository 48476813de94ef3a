"""The operators' page for a cluster's catalogue and sizing policy."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobdeck.errors import InputError
from jobs.clusters import machines
from jobs.forms.text import TextField, UploadingForm
from jobs.models import Machines
from jobs.sizing import placement
from jobs.sizing.csv_catalogue import write_csv
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL
from portal.core.auth.permissions import require_operator, signed_in
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import EditForm, locks
from portal.core.web.forms import ParsedField, code_area, yaml_field
from portal.text.quantities import cpu_quantity, memory_quantity, parse_cpu, parse_memory
from quotas.models import Cluster


class PolicyForm(EditForm):
    mode = forms.ChoiceField(
        label="Pods are sized as",
        choices=[("pods", "Free pod shapes"), ("machines", "Named machines")],
        help_text="With named machines each worker gets a node of its own, of the cheapest type that fits.",
    )
    source = forms.ChoiceField(label="Catalogue", choices=Machines.Source.choices)
    memory_reserve_percent = forms.CharField(
        label="Memory reserve, %", help_text="Taken off a machine before a job is fitted."
    )
    price_ratio = forms.CharField(help_text="A fallback may cost this many times the cheapest.")
    price_margin = forms.CharField(help_text="It may cost this much more an hour on top.")
    daemon_cpu = ParsedField(
        parse_cpu, cpu_quantity, label="Daemon sets' CPU", required=True, help_text="Left free on each node."
    )
    daemon_memory = ParsedField(parse_memory, memory_quantity, label="Daemon sets' memory", required=True)
    accelerator_labels = yaml_field(
        "T4: {nvidia.com/gpu.product: Tesla-T4}",
        help_text="Only needed where nodes lack the labels of NVIDIA, Karpenter or GKE, and a known instance type.",
    )


class CatalogueForm(UploadingForm, EditForm):
    text = TextField(label="The catalogue", widget=code_area(12))


@locks
def edit(request: HttpRequest, name: str) -> HttpResponse:
    user, cluster = signed_in(request), _cluster(request, name)
    hardware = machines.hardware_of(cluster)
    is_catalogue = "text" in request.POST
    initial = hardware.policy.model_dump() | {"source": machines.machines_of(cluster).source}
    initial["accelerator_labels"] = initial["accelerator_labels"] or None
    policy = PolicyForm(None if is_catalogue else request.POST or None, initial=initial)
    catalogue = CatalogueForm(
        request.POST if is_catalogue else None, request.FILES, {"text": write_csv(hardware.catalogue)}
    )

    def save_policy() -> HttpResponse:
        values = policy.cleaned_data | {"accelerator_labels": policy.cleaned_data["accelerator_labels"] or {}}
        machines.change(cluster, source=values.pop("source"), policy=values, actor=user)
        return redirect(request.path)

    if saved := save_or_show_errors(policy, save_policy, rehearsal(save_policy)):
        messages.success(request, "The policy was saved. It applies to jobs submitted from now on.")
        return saved
    try:
        if catalogue.is_valid():
            warnings = machines.change(cluster, catalogue=catalogue.cleaned_data["text"] or " ", actor=user)
            messages.success(request, " ".join(["The catalogue was saved.", *warnings]))
            return redirect(request.path)
    except InputError as error:
        catalogue.refuse(error)

    search = request.GET.get("search", "").strip().lower()
    found = [each for each in hardware.catalogue if search in f"{each.name} {each.accelerator}".lower()]
    context: dict[str, Any] = {
        "cluster": cluster,
        "policy": policy,
        "form": catalogue,
        "page": Paginator(found, 15).get_page(request.GET.get("page")),
        "node_types": sorted({node.labels.get(INSTANCE_TYPE_LABEL, "") for node in hardware.nodes} - {""}),
        "accelerators": placement.accelerators_of(hardware),
    }
    return render(request, "jobs/machines.html", context)


def download(request: HttpRequest, name: str) -> HttpResponse:
    text = write_csv(machines.hardware_of(_cluster(request, name)).catalogue)
    return HttpResponse(text, "text/csv; charset=utf-8", headers={"Content-Disposition": "attachment"})


def _cluster(request: HttpRequest, name: str) -> Cluster:
    require_operator(signed_in(request))
    return get_object_or_404(Cluster, name=name)
