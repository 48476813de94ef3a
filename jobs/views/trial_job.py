"""The last step of adding a department: one tiny job that shows whether its namespace, image and quota work."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from jobdeck.errors import InputError
from jobs import team_defaults
from jobs.clusters.connections import namespace_for
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.submit.routing import Router
from portal.core.auth.permissions import require_operator, signed_in
from portal.text import yaml
from quotas.models import Cluster, Department

IMAGE = "busybox:stable"
_SCRIPT = """\
echo "This pod runs as $(id) on $(uname -n)."
{}echo "The queue works."
"""
_TEST_CHECKPOINTS = """\
touch "$JOBDECK_CHECKPOINT_DIR/test" && rm "$JOBDECK_CHECKPOINT_DIR/test" || exit 1
echo "Checkpoints can be written."
"""


class TrialForm(forms.Form):
    image = forms.CharField(max_length=500, help_text="Any image that has /bin/sh and that the cluster can pull.")


def test_job(request: HttpRequest, name: str) -> HttpResponse:
    user = signed_in(request)
    require_operator(user)
    department = get_object_or_404(Department.objects.live(), name=name)
    router = Router()
    clusters = [each for each in router.clusters_of(department) if each.state == Cluster.State.OPEN]
    cluster = next(iter(clusters), None)
    image = team_defaults.in_force(department).image or department.profile.default_image or IMAGE
    form = TrialForm(request.POST or None, initial={"image": image})
    if form.is_valid():
        has_volumes = all(router.profile_on(it, department).checkpoint_volume for it in clusters)
        group = {"name": "main", "required_resources": {"CPU": "10m", "memory": "32Mi"}}
        file = {
            "name": f"Test of {department}",
            "kind": "batch",
            "entrypoint": _SCRIPT.format(_TEST_CHECKPOINTS * has_volumes),
            "image_uri": form.cleaned_data["image"],
            "max_retries": 0,
            "compute_config": {"worker_nodes": [group], "flags": {"workload_starting_timeout": "5m"}},
        }
        try:
            [job], _ = submitting.submit(SubmitRequest(yaml.dump(file), queue=department.name), actor=user)
            return redirect(job)
        except InputError as error:
            form.add_error(None, " ".join(problem.message for problem in error.problems))
    context = {
        "department": department,
        "form": form,
        "cluster": cluster,
        "namespace": cluster and namespace_for(department, cluster, user),
    }
    return render(request, "jobs/trial.html", context)
