"""A job's page, and its buttons."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from jobdeck.text.amounts import say_memory
from jobs import actions
from jobs.clusters.prices import Pricer
from jobs.diagnosis.failure_causes import OUT_OF_MEMORY
from jobs.diagnosis.queueing import PREEMPTED
from jobs.forecasts import start_time
from jobs.kinds.base import Phase, keyed_groups
from jobs.kinds.object_metadata import RUN_LABEL
from jobs.logs import store
from jobs.logs.selection import choose_attempt
from jobs.models import Attempt, Job, Pod, Workspace
from jobs.schedules import runs
from jobs.sizing.job_size import enlarged
from jobs.spec.model import JobSpec
from jobs.submit import checkpoints
from jobs.views import access, autoscaling, consumption, outputs, pipelines
from portal.core.auth.permissions import signed_in
from portal.core.files.storages import StoreError
from portal.core.web.forms import refusal_as_message
from portal.core.workers import heartbeats
from portal.text import yaml
from quotas.charts import base as charts
from quotas.models import Claim, Cluster

MOST_EVENTS = 200
MOST_PODS = 200
MOST_DEPENDENTS = 5
MOST_SAVED_FILES = 60
BUILD_LINES = 12


@dataclass(frozen=True)
class TimelineStage:
    name: str
    began: datetime | None
    seconds: float | None = None
    is_current: bool = False


def job_page(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    number = request.GET.get("attempt", "")
    attempt = choose_attempt(job, int(number) if number.isdecimal() and len(number) < 7 else None)
    if "csv" in request.GET:
        return charts.download(autoscaling.charts(attempt), request.GET["csv"], f"{job.pk}-workers")
    every_pod = sorted(attempt.pods.all(), key=lambda pod: pod.group != "head")
    pods = autoscaling.without_former_workers(attempt, every_pod)
    shown = pods if len(pods) <= MOST_PODS else sorted(pods, key=_is_untroubled)[:MOST_PODS]
    culprit = next((pod for pod in pods if attempt.cause and pod.name == attempt.cause.pod), None)
    context = {
        "job": job,
        "attempt": attempt,
        "attempts": job.attempts.select_related("cluster").defer("manifests"),
        "start_time": start_time.estimate(job) if job.state == Job.State.QUEUED else None,
        "workers_silent_since": heartbeats.workers_silent_since() if job.state == Job.State.QUEUED else None,
        "quote": None
        if attempt.ended_at
        else Pricer().quote(_priced(attempt), attempt.cluster or _first_cluster(attempt)),
        "size": job.spec_on(str(attempt.cluster)) if attempt.autoscales else attempt.spec,
        "autoscaling": autoscaling.card(attempt),
        "cost": job.cost,
        "consumption": consumption.card(attempt),
        "saved_file_count": store.saved_files(attempt.pk).count() if job.kind == "ray" else 0,
        "timeline": _timeline(attempt),
        "pods": [(pod, pod.badge(job.is_build)) for pod in shown],
        "pod_count": len(pods),
        "pods_ready": sum(pod.ready and not pod.node_down_at for pod in pods),
        "logged_pods": [pod for pod in every_pod if pod.started_at],
        "has_one_log": _has_one_log(attempt, every_pod),
        "has_metrics_tab": not (job.is_build or job.spec.home),
        "outputs": outputs.tab(attempt) if job.spec.keeps_outputs else None,
        "culprit": culprit,
        "build": _build_card(job.build) if job.build else None,
        "dependents": job.dependents.only("name").order_by("created_at")[:MOST_DEPENDENTS] if job.is_build else None,
        "dependencies": pipelines.card(job, signed_in(request)),
        "ray": _ray_card(job, attempt, pods) if job.kind == "ray" else None,
        "events": attempt.events.reverse()[:MOST_EVENTS],
        "may_act": actions.may_act_on(job, signed_in(request)),
        "may_cancel": actions.may_cancel(job, signed_in(request)),
        "can_widen": actions.can_widen(job),
        "can_resume": checkpoints.can_resume(job),
        "larger": _larger(job, attempt, culprit),
        "original": _original(request, job),
        "preemptor": _preemptor(request, job),
        "access": access.context(job, attempt, pods, signed_in(request)),
        "workspace": _workspace_of(request, job),
        "schedule_run": runs.of_job(job),
        "form_key": secrets.token_urlsafe(),
    }
    return render(request, "jobs/job.html", context)


def job_config(request: HttpRequest, job_id: str, number: int) -> HttpResponse:
    """The Config tab, loaded when it is opened: it can be large, and the page itself is fetched at every change."""
    job = _visible_job(request, job_id)
    attempt = choose_attempt(job, number)
    commands = _kubectl_commands(attempt) if signed_in(request).is_operator else []  # developers have no kubectl
    context = {"job": job, "manifests": yaml.dump_all(attempt.manifests), "commands": commands}
    return render(request, "jobs/_config.html", context)


def saved_files(request: HttpRequest, job_id: str, number: int) -> HttpResponse:
    job = _visible_job(request, job_id)
    attempt = choose_attempt(job, number)
    files = store.saved_files(attempt.pk)
    first = sorted(files[:MOST_SAVED_FILES], key=lambda it: (not it.name.startswith("worker-"), it.pod.group == "head"))
    context = {"job": job, "attempt": attempt, "files": first, "count": files.count()}
    return render(request, "jobs/_saved_files.html", context)


def _has_one_log(attempt: Attempt, pods: list[Pod]) -> bool:
    is_alone = attempt.spec.pod_count == 1 and len(pods) <= 1 and not attempt.autoscales
    return is_alone and not any(pod.containers[1:] for pod in pods)


def _priced(attempt: Attempt) -> JobSpec:
    """The pods that it holds now. One that may grow is priced at its largest."""
    return attempt.job.spec_on(str(attempt.cluster)) if attempt.autoscales else attempt.claimed_spec


def _workspace_of(request: HttpRequest, job: Job) -> Workspace | None:
    if not job.spec.home:
        return None
    return Workspace.objects.visible_to(signed_in(request)).filter(home__claim=job.spec.home.claim).first()


def _first_cluster(attempt: Attempt) -> Cluster | None:
    names = [each.cluster for each in attempt.claim.options] or attempt.job.sizings
    return Cluster.objects.filter(name=next(iter(names), "")).first()


def _kubectl_commands(attempt: Attempt) -> list[str]:
    if attempt.is_local or attempt.cleared_at or not attempt.launched_at:
        return []
    kubectl, its_pods = f"kubectl -n {attempt.namespace}", f"-l {RUN_LABEL}={attempt.name}"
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
    larger = next((each.name for each in job.spec.groups if each.name == request.POST.get("larger")), "")
    resume = "resume" in request.GET
    key = form_key and f"{form_key}:{job.pk}{':larger' * bool(larger)}{':resume' * resume}"
    with refusal_as_message(request):
        (job, *_), _ = actions.run_again(job, key=key, larger=larger, resume=resume, actor=signed_in(request))
    return redirect(job)


@require_POST
def widen(request: HttpRequest, job_id: str) -> HttpResponse:
    job = _visible_job(request, job_id)
    with refusal_as_message(request):
        [job], _ = actions.widen(job, actor=signed_in(request))
    return redirect(job)


@require_POST
def release(request: HttpRequest, job_id: str) -> HttpResponse:
    actions.release(_visible_job(request, job_id), actor=signed_in(request))
    return redirect("quotas")


def _build_card(build: Job) -> dict[str, Any]:
    attempt = choose_attempt(build, None)
    try:
        lines = [] if build.state == Job.State.SUCCEEDED else store.last_lines(attempt.pk, None, BUILD_LINES)
    except StoreError as error:
        return {"job": build, "lines": f"Its log cannot be shown. {error}"}
    return {"job": build, "lines": "\n".join(text for _, text in lines)}


def _larger(job: Job, attempt: Attempt, culprit: Pod | None) -> dict[str, str] | None:
    """The group that ran out of memory, and what a larger run would give each of its pods."""
    is_short = job.state == Job.State.FAILED and attempt.cause and attempt.cause.code == OUT_OF_MEMORY
    if not (is_short and culprit) or job.is_build or job.spec.home:
        return None
    group = keyed_groups(attempt.spec)[culprit.group]
    larger = keyed_groups(enlarged(attempt.spec, group.name))[culprit.group]
    return {"group": group.name, "memory": say_memory(larger.asked.memory)} if larger != group else None


def _original(request: HttpRequest, job: Job) -> Job | None:
    """The job whose suggested size this one tries out."""
    key = job.spec.shrunk_from
    return Job.objects.visible_to(signed_in(request)).filter(pk=key).first() if key else None


def _preemptor(request: HttpRequest, job: Job) -> Job | None:
    """The job for which this one is waiting again, if the viewer may see it."""
    if not any(finding["code"] == PREEMPTED for finding in job.findings):
        return None
    latest = Claim.objects.filter(subject=job.pk).exclude(evicted_at=None).order_by("-pk")[:1]
    subjects = list(latest.values_list("evicted_for__subject", flat=True))
    return Job.objects.visible_to(signed_in(request)).only("name").filter(pk__in=subjects).first()


def _visible_job(request: HttpRequest, job_id: str) -> Job:
    return Job.objects.visible_to(signed_in(request)).select_related("queue", "owner", "job_set").find(job_id)


def _is_untroubled(pod: Pod) -> bool:
    return pod.group != "head" and (pod.ready or pod.exit_code == 0)


def _timeline(attempt: Attempt) -> list[TimelineStage]:
    job, has_waited = attempt.job, attempt.number == 1 and bool(attempt.job.spec.after)
    starts = {
        **({"Waiting": job.created_at} if has_waited else {}),
        "Queued": None if has_waited and job.waits.filter(is_met=False).exists() else attempt.queued_at,
        "Starting": attempt.admitted_at,
        "Running": attempt.running_at,
        "Stopping": attempt.stopping_at if attempt.admitted_at else None,
    }
    stages = []
    for place, (name, began) in enumerate(starts.items(), start=1):
        later = [moment for moment in [*starts.values(), attempt.ended_at][place:] if moment]
        seconds = (min(later, default=timezone.now()) - began).total_seconds() if began else None
        stages.append(TimelineStage(name, began, seconds, is_current=bool(began) and not later))
    last = attempt.outcome.capitalize() if attempt.ended_at else "End"
    return [*stages, TimelineStage(last, attempt.ended_at, is_current=bool(attempt.ended_at))]


def _ray_card(job: Job, attempt: Attempt, pods: list[Pod]) -> dict[str, Any]:
    status, seen_at = (dict(attempt.ray.status), attempt.ray.seen_at) if attempt.ray else ({}, None)
    is_over = attempt.stopping_at is not None
    job_state = status.get("job_state", "")
    if is_over and (job_state or attempt.outcome == Job.State.SUCCEEDED):
        # The head ends with the Ray job, before it can be asked again; its exit status is Ray's verdict.
        head_failed = attempt.progress.succeeded is False or any(
            pod.group == "head" and pod.phase == Phase.FAILED for pod in pods
        )
        job_state = "SUCCEEDED" if attempt.outcome == Job.State.SUCCEEDED else "FAILED" if head_failed else "STOPPED"
    return {
        **status,
        "job_state": job_state,
        "is_over": is_over,
        "seen_at": seen_at,
        "is_stale": seen_at and (timezone.now() - seen_at).total_seconds() > 15,
        "autoscales": attempt.autoscales,
        "workers_wanted": attempt.spec.pod_count - 1,
        "worker_pods_ready": sum(pod.ready for pod in pods if pod.group != "head"),
    }
