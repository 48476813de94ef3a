"""The page where owners set their team's defaults, and the one where everyone finds their compute configs."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from jobs import team_defaults
from jobs.forms.team_defaults import TeamDefaultsForm
from portal.core.auth.permissions import signed_in
from portal.core.web.all_errors import rehearsal, save_or_show_errors
from portal.core.web.edit_conflicts import locks
from quotas.departments.permissions import require_owner


@locks
def edit(request: HttpRequest) -> HttpResponse:
    user, asked = signed_in(request), request.GET.get("department", "").replace("\0", "")
    require_owner(user)
    managed = team_defaults.managed_by(user)
    first = managed.exclude(parent=None).first() or managed.first()
    department = get_object_or_404(managed, name=asked or str(first))
    form = TeamDefaultsForm(request.POST if request.method == "POST" else None, department, user)

    def save() -> HttpResponse:
        team_defaults.change(department, form.given, actor=user)
        return redirect(f"{reverse('team-defaults')}?department={department}")

    if saved := save_or_show_errors(form, save, rehearsal(save)):
        messages.success(request, f"Saved. The jobs that are submitted to {department} from now on get these defaults.")
        return saved
    context = {
        "form": form,
        "department": department,
        "departments": managed.values_list("name", flat=True),
        "prefixes": team_defaults.image_prefixes(department),
        "withdrawn": team_defaults.in_force(department).withdrawn_config,
    }
    return render(request, "jobs/team_defaults.html", context)


def compute_config_list(request: HttpRequest) -> HttpResponse:
    return render(request, "jobs/compute_configs.html", {"configs": team_defaults.usable_configs(signed_in(request))})
