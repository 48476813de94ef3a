"""The ways into a job from its page: the terminal, its apps, and its stacks."""

from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from jobdeck.errors import InputError
from jobs.access import app_sessions, apps, entering, stacks
from jobs.backends.base import BackendError
from jobs.models import Attempt, Job, Pod
from portal.core.auth.permissions import signed_in
from portal.core.models import User

MOST_ENTRIES, MOST_PODS = 5, 500


def context(job: Job, attempt: Attempt, pods: list[Pod], user: User) -> dict[str, Any]:
    """For `_terminal.html`, `_apps.html` and `_entries.html`."""
    running = entering.running_pods(attempt, pods) if attempt.number == job.attempt_count else []
    return {
        "job_id": job.pk,
        "why_not": entering.why_not(job, user),
        "is_owner": job.owner_id == user.pk,
        "pods": sorted(running, key=lambda pod: pod.kept_at is None)[:MOST_PODS],
        "apps": [(app, apps.port_forward_command(job.pk, app)) for app in apps.apps_of(job.spec).values()],
        "has_hosts": bool(settings.APPS_DOMAIN),
        "entries": entering.entries(job)[:MOST_ENTRIES],
    }


@require_GET
@never_cache
def open_app(request: HttpRequest, job_id: str, name: str) -> HttpResponse:
    job = entering.find_job(job_id, signed_in(request))
    if name not in apps.apps_of(job.spec):
        raise Http404
    if not settings.APPS_DOMAIN:
        return redirect(job)
    code = app_sessions.new_code(str(request.session.session_key), job.pk, name)
    query = urlencode({"code": code, "next": request.GET.get("next", "/")})
    return redirect(
        f"{apps.origin_of(job.pk, name, request.build_absolute_uri('/'))}{app_sessions.SIGN_IN_PATH}?{query}"
    )


@require_POST
def python_stacks(request: HttpRequest, job_id: str) -> HttpResponse:
    user = signed_in(request)
    try:
        shown: dict[str, Any] = {"pods": stacks.dump(entering.find_job(job_id, user), user)}
    except (InputError, BackendError) as error:
        shown = {"trouble": entering.in_words(error)}
    return render(request, "jobs/_stacks.html", shown | {"job_id": job_id})
