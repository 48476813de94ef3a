"""The pages of job sets, and their buttons."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobs import actions, job_sets
from jobs.forms.job_filter import JobFilter
from jobs.metrics.progress import bars_of
from jobs.models import Job, JobSet, ScheduleRun
from jobs.views import pipelines
from portal.core.auth.permissions import signed_in
from portal.core.web.forms import refusal_as_message
from portal.core.web.paging import page_of

MOST_EVENTS = 100


def set_list(request: HttpRequest) -> HttpResponse:
    search = request.GET.get("search", "").replace("\0", "")
    found = JobSet.objects.visible_to(signed_in(request)).filter(name__icontains=search).select_related("queue")
    page = page_of(found.order_by("-created_at"), request)
    return render(request, "jobs/set_list.html", {"page": page, "job_sets": job_sets.with_progress(page)})


def set_page(request: HttpRequest, set_id: str) -> HttpResponse:
    [job_set] = job_sets.with_progress([_visible_set(request, set_id)])
    jobs = JobFilter(request.GET, job_sets.current_jobs(job_set).for_table()).qs
    in_order = jobs if request.GET.get("sort") else jobs.order_by("created_at")
    page = page_of(in_order, request)
    counts = job_set.jobs.aggregate(retried=Count("retry_of"), requests=Count("source", distinct=True))
    after_a_failure = job_sets.current_jobs(job_set).filter(counts_as=Job.Outcome.FAILED)
    context = {
        "job_set": job_set,
        "page": page,
        "graph": pipelines.graph(job_set) if job_set.is_pipeline else None,
        "has_jobs_after_a_failure": job_set.progress.counts["cancelled"] and after_a_failure.exists(),
        "bars": bars_of(page),
        "retried": counts["retried"],
        "is_one_request": counts["requests"] == 1,
        "schedule_run": ScheduleRun.objects.filter(job_set=job_set).select_related("schedule").first(),
        "events": job_sets.latest_events(job_set, MOST_EVENTS),
        "may_act": actions.may_act_on(job_set, signed_in(request)),
    }
    return render(request, "jobs/set.html", context)


@require_POST
def cancel(request: HttpRequest, set_id: str) -> HttpResponse:
    job_set = _visible_set(request, set_id)
    messages.success(request, f"Cancelled {say_count(actions.cancel_set(job_set, actor=signed_in(request)), 'job')}.")
    return redirect(job_set)


@require_POST
def reprioritise(request: HttpRequest, set_id: str) -> HttpResponse:
    job_set = _visible_set(request, set_id)
    try:
        priority = int(request.POST.get("priority", ""))
        count = actions.reprioritise_set(job_set, priority, actor=signed_in(request))
        messages.success(request, f"Gave {say_count(count, 'job')} priority {priority}. Higher runs first.")
    except ValueError:
        messages.error(request, "A priority is a whole number. Higher runs first.")
    except InputError as error:
        messages.error(request, error.problems[0].message)
    return redirect(job_set)


@require_POST
def retry_failed(request: HttpRequest, set_id: str) -> HttpResponse:
    job_set = _visible_set(request, set_id)
    with refusal_as_message(request):
        if count := len(actions.retry_failed(job_set, actor=signed_in(request))):
            messages.success(request, f"Submitted {say_count(count, 'job')} again.")
        else:
            messages.info(
                request, "Nothing was submitted. A job that waited for one outside the set needs that retried first."
            )
    return redirect(job_set)


def _visible_set(request: HttpRequest, set_id: str) -> JobSet:
    return JobSet.objects.visible_to(signed_in(request)).find(set_id)
