"""The operators' pages for departments and clusters."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.core.access import require_operator, signed_in
from portal.core.forms import show_problems
from portal.text.problems import InputError
from quotas import actions
from quotas.engine import resources
from quotas.forms import DepartmentForm
from quotas.models import Claim, Cluster, Tenant
from quotas.usage import Gauge


def department_list(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    tenants = Tenant.objects.order_by("name").prefetch_related("memberships__user")
    return render(request, "quotas/department_list.html", {"tenants": tenants})


def department_edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    user = signed_in(request)
    require_operator(user)
    tenant = get_object_or_404(Tenant, name=name) if name else None
    form = DepartmentForm(request.POST or None, tenant)
    if form.is_valid():
        try:
            tenant = form.save(user)
        except InputError as error:
            show_problems(form, error)
        else:
            messages.success(request, f"{tenant} was saved.")
            return redirect(tenant)
    return render(request, "quotas/department_edit.html", {"form": form, "tenant": tenant})


def cluster_list(request: HttpRequest) -> HttpResponse:
    require_operator(signed_in(request))
    rows = []
    for cluster in Cluster.objects.order_by("-takes_jobs", "name"):
        claims = Claim.objects.filter(cluster=cluster, state__in=Claim.COUNTED)
        used = resources.total(claims.values_list("resources", flat=True))
        gauges = [
            Gauge(name, used.get(name, 0), 0, cluster.capacity.get(name))
            for name in resources.names_in(cluster.capacity)
        ]
        rows.append((cluster, gauges))
    return render(request, "quotas/clusters.html", {"rows": rows})


@require_POST
def cluster_autoscaling(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    require_operator(user)
    actions.set_autoscaling(get_object_or_404(Cluster, name=name), request.POST.get("autoscales") == "yes", actor=user)
    return redirect("cluster-list")
