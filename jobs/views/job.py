"""A job's page, and its buttons."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from jobs import actions
from jobs.diagnosis.queueing import PREEMPTED
from jobs.diagnosis.startup import NO_CAPACITY
from jobs.forecasts import start_time
from jobs.kinds.base import Phase
from jobs.kinds.objects import RUN_LABEL
from jobs.logs import store
from jobs.logs.selection import choose_attempt
from jobs.models import Attempt, Job, Pod
from jobs.prices import Pricer
from jobs.sizing.resolve import widened
from jobs.views import consumption
from portal.core.access import signed_in
from portal.text import yaml
from portal.text.problems import InputError
from quotas import ledger
from quotas.models import Cluster

MOST_EVENTS = 200
MOST_PODS = 200
MOST_DEPENDENTS = 5
MOST_SAVED_FILES = 60
BUILD_LINES = 12


@dataclass(frozen=True)
class Stage:
    name: str
    began: datetime | None
    seconds: float | None = None
    is_current: bool = False


def job_page(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    number = request.GET.get("attempt", "")
    attempt = choose_attempt(job, int(number) if number.isdecimal() and len(number) < 7 else None)
    pods = sorted(attempt.pods.all(), key=lambda pod: pod.group != "head")
    shown = pods if len(pods) <= MOST_PODS else sorted(pods, key=_is_untroubled)[:MOST_PODS]
    context = {
        "job": job,
        "attempt": attempt,
        "attempts": job.attempts.select_related("cluster").defer("manifests"),
        "start_time": start_time.estimate(job) if job.state == Job.State.QUEUED else None,
        "quote": None if attempt.ended_at else Pricer().quote(attempt.spec, attempt.cluster or _first_cluster(attempt)),
        "cost": job.cost,
        "consumption": consumption.panel(attempt),
        "saved_file_count": store.saved_files(attempt.pk).count() if job.kind == "ray" else 0,
        "timeline": _timeline(attempt),
        "pods": [(pod, pod.badge(job.is_build)) for pod in shown],
        "pod_count": len(pods),
        "pods_ready": sum(pod.ready for pod in pods),
        "logged_pods": [pod for pod in pods if pod.started_at],
        "has_one_log": attempt.spec.pod_count == 1 and len(pods) <= 1 and not any(pod.containers[1:] for pod in pods),
        "culprit": next((pod for pod in pods if attempt.cause and pod.name == attempt.cause.pod), None),
        "build": _build_panel(job.build) if job.build else None,
        "dependents": job.dependents.only("name").order_by("created_at")[:MOST_DEPENDENTS] if job.is_build else None,
        "ray": _ray_panel(job, attempt, pods) if job.kind == "ray" else None,
        "events": attempt.events.reverse()[:MOST_EVENTS],
        "may_act": actions.may_act_on(job, signed_in(request)),
        "can_widen": any(each["code"] == NO_CAPACITY for each in job.findings) and widened(job.spec) != job.spec,
        "displacer": _displacer(request, job),
        "form_key": secrets.token_urlsafe(),
    }
    return render(request, "jobs/job.html", context)


def job_config(request: HttpRequest, job_id: str, number: int) -> HttpResponse:
    """The Config tab, loaded when it is opened: it can be large, and the page itself is fetched at every change."""
    job = _visible_job(request, job_id)
    attempt = choose_attempt(job, number)
    context = {"job": job, "manifests": yaml.dump_all(attempt.manifests), "commands": _kubectl_commands(attempt)}
    return render(request, "jobs/_config.html", context)


def saved_files(request: HttpRequest, job_id: str, number: int) -> HttpResponse:
    job = _visible_job(request, job_id)
    attempt = choose_attempt(job, number)
    files = store.saved_files(attempt.pk)
    first = sorted(files[:MOST_SAVED_FILES], key=lambda it: (not it.name.startswith("worker-"), it.pod.group == "head"))
    context = {"job": job, "attempt": attempt, "files": first, "count": files.count()}
    return render(request, "jobs/_saved_files.html", context)


def _first_cluster(attempt: Attempt) -> Cluster | None:
    names = [each.cluster for each in ledger.OPTIONS.validate_python(attempt.claim.options)] or attempt.job.sizings
    return Cluster.objects.filter(name=next(iter(names), "")).first()


def _kubectl_commands(attempt: Attempt) -> list[str]:
    if attempt.is_local or attempt.cleared_at or not attempt.launched_at:
        return []
    kubectl, its_pods = f"kubectl -n {attempt.namespace}", f"-l {RUN_LABEL}={attempt.run_name}"
    failed_first = attempt.pods.filter(phase=Phase.RUNNING).order_by(F("kept_at").asc(nulls_last=True), "pk")
    running = failed_first.values_list("name", flat=True)[:1]
    return [
        f"{kubectl} get pods {its_pods} -o wide",
        f"{kubectl} describe pods {its_pods}",
        f"{kubectl} logs {its_pods} --all-containers --prefix --tail=100",
        *(f"{kubectl} exec -it {name} -- sh" for name in running),
    ]


@require_POST
def cancel(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    actions.cancel(job, actor=signed_in(request))
    return redirect(job)


@require_POST
def run_again(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    form_key = request.POST.get("form_key", "").replace("\0", "")[:100]
    try:
        [job], _ = actions.run_again(job, key=form_key and f"{form_key}:{job.pk}", actor=signed_in(request))
    except InputError as error:
        messages.error(request, str(error))
    return redirect(job)


@require_POST
def widen(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    try:
        [job], _ = actions.widen(job, actor=signed_in(request))
    except InputError as error:
        messages.error(request, str(error))
    return redirect(job)


@require_POST
def release(request: HttpRequest, job_id: str) -> HttpResponse:
    actions.release(_visible_job(request, job_id), actor=signed_in(request))
    return redirect("quotas")


def _build_panel(build: Job) -> dict[str, Any]:
    attempt = choose_attempt(build, None)
    lines = [] if build.state == Job.State.SUCCEEDED else store.last_lines(attempt.pk, None, BUILD_LINES)
    return {"job": build, "lines": "\n".join(text for _, text in lines)}


def _displacer(request: HttpRequest, job: Job) -> Job | None:
    """The job for which this one is waiting again, if the viewer may see it."""
    if not any(finding["code"] == PREEMPTED for finding in job.findings):
        return None
    latest = job.queue.claims.filter(subject=job.pk).exclude(evicted_at=None).order_by("-pk")[:1]
    subjects = list(latest.values_list("evicted_for__subject", flat=True))
    return Job.objects.visible_to(signed_in(request)).only("name").filter(pk__in=subjects).first()


def _visible_job(request: HttpRequest, job_id: str) -> Job:
    return Job.objects.visible_to(signed_in(request)).select_related("queue", "owner", "job_set").find(job_id)


def _is_untroubled(pod: Pod) -> bool:
    return pod.group != "head" and (pod.ready or pod.exit_code == 0)


def _timeline(attempt: Attempt) -> list[Stage]:
    starts = {
        "Queued": attempt.queued_at,
        "Starting": attempt.admitted_at,
        "Running": attempt.running_at,
        "Stopping": attempt.stopping_at if attempt.admitted_at else None,
    }
    stages = []
    for name, began in starts.items():
        later = [moment for moment in [*starts.values(), attempt.ended_at] if began and moment and moment > began]
        seconds = (min(later, default=timezone.now()) - began).total_seconds() if began else None
        stages.append(Stage(name, began, seconds, is_current=bool(began) and not later))
    last = attempt.outcome.capitalize() if attempt.ended_at else "End"
    return [*stages, Stage(last, attempt.ended_at, is_current=bool(attempt.ended_at))]


def _ray_panel(job: Job, attempt: Attempt, pods: list[Pod]) -> dict[str, Any]:
    status = attempt.ray_status or {}
    is_over = attempt.stopping_at is not None
    job_state = status.get("job_state", "")
    if is_over and (job_state or attempt.outcome == Job.State.SUCCEEDED):
        # The head ends with the Ray job, before it can be asked again; its exit status is Ray's verdict.
        head_failed = attempt.reported.succeeded is False or any(
            pod.group == "head" and pod.phase == Phase.FAILED for pod in pods
        )
        job_state = "SUCCEEDED" if attempt.outcome == Job.State.SUCCEEDED else "FAILED" if head_failed else "STOPPED"
    return {
        **status,
        "job_state": job_state,
        "is_over": is_over,
        "seen_at": attempt.ray_seen_at,
        "is_stale": attempt.ray_seen_at and (timezone.now() - attempt.ray_seen_at).total_seconds() > 15,
        "workers_wanted": attempt.spec.pod_count - 1,
        "worker_pods_ready": sum(pod.ready for pod in pods if pod.group != "head"),
    }
