"""The Waste page, and the page of a job's smaller size."""

import secrets
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from jobdeck.errors import InputError
from jobs import actions
from jobs.kinds.base import keyed_groups
from jobs.models import Job, Occasion, Subscription, Workspace
from jobs.views import consumption, cost_filters
from jobs.waste import remedies, smaller_size, tables
from jobs.waste.itemising import SET
from jobs.waste.report import Sight, WasteReport
from jobs.waste.smaller_size import SmallerSize
from portal.core.auth.permissions import signed_in
from portal.core.models import User
from portal.core.web.forms import refusal_as_message
from quotas.billing.period import Period
from quotas.charts import base
from quotas.engine import resources

MOST_ROWS = 25


def waste_report(request: HttpRequest) -> HttpResponse:
    user, asked = signed_in(request), cost_filters.asked_in(request)
    sight = Sight.of(user, asked.get("department", ""), asked.get("user", ""))
    try:
        report = WasteReport(Period.read(asked), sight, asked.get("of", ""))
    except InputError as error:
        return cost_filters.refusal(request, error, "Waste")
    if key := asked.get("csv"):
        return base.download(tables.waste(report, key), key, f"waste-{report.period.name}-{key}")
    rows = report.works(MOST_ROWS + 1)
    context = {
        "report": report,
        "works": remedies.with_remedies(report, rows[:MOST_ROWS]),
        "has_more": len(rows) > MOST_ROWS,
        "most_rows": MOST_ROWS,
        "gets_summary": Subscription.objects.filter(user=user, occasion=Occasion.WEEKLY).exists(),
        **(_of_one_work(report, user) if report.work else {}),
    }
    return render(request, "jobs/waste.html", cost_filters.context(request, report.period, report.users) | context)


def _of_one_work(report: WasteReport, user: User) -> dict[str, Any]:
    """The name of the set or workspace, and the size for the jobs that are like its most oversized one."""
    subjects = [key for keys in report.examples([report.work]).values() for key in keys]
    sizes = smaller_size.of_jobs(smaller_size.attempts_of(Job.objects.visible_to(user).filter(pk__in=subjects)))
    if not sizes:
        return {}
    example = smaller_size.most_telling(sizes[key] for key in subjects if key in sizes)
    job, is_set = example.attempt.job, report.work.startswith(SET)
    return {"subject": job.job_set if is_set else job, **_size_card(smaller_size.of_set(example), user, for_set=is_set)}


def size_page(request: HttpRequest, job_id: str) -> HttpResponse:
    return render(request, "jobs/size.html", _size_card(_size(request, job_id), signed_in(request), for_set=False))


@require_POST
def run_smaller(request: HttpRequest, job_id: str) -> HttpResponse:
    size, user = _size(request, job_id), signed_in(request)
    job, size = size.attempt.job, smaller_size.of_set(size) if "for_set" in request.POST else size
    if actions.may_act_on(job, user) and not size.can_run:
        messages.error(request, size.why_none or "It cannot be run with a smaller size from here.")
        return redirect("job-size", job.pk)
    form_key = request.POST.get("form_key", "").replace("\0", "")[:100]
    shapes = smaller_size.by_name(size.attempt.spec, size.shapes)
    with refusal_as_message(request):
        (job, *_), _ = actions.run_again(
            job, key=form_key and f"{form_key}:{job.pk}:smaller", shapes=shapes, actor=user
        )
    return redirect(job)


def _size(request: HttpRequest, job_id: str) -> SmallerSize:
    return smaller_size.of_job(Job.objects.visible_to(signed_in(request)).find(job_id))


def _size_card(size: SmallerSize, user: User, *, for_set: bool) -> dict[str, Any]:
    job, rows = size.attempt.job, []
    for key, group in keyed_groups(size.attempt.spec).items():
        for name in (name for name in (resources.CPU, resources.MEMORY, resources.GPU) if group.pod_demand[name]):
            asked, use = group.pod_demand[name], size.uses.get(key, {}).get(name)
            enough = getattr(size.shapes.get(key, group.pod), name)
            amounts = [
                consumption.say_used(name, each) for each in (asked, enough, *((use.mean, use.peak) if use else ()))
            ]
            rows.append((group.name, resources.label(name), enough < asked, amounts))
    homes = Workspace.objects.visible_to(user).filter(owner=user)
    return {
        "job": job,
        "size": size,
        "saving": smaller_size.saving_of(size) if size.shapes else None,
        "size_rows": rows,
        "for_set": for_set,
        "may_act": actions.may_act_on(job, user),
        "workspace": homes.filter(home__claim=job.spec.home.claim).first() if job.spec.home else None,
        "form_key": secrets.token_urlsafe(),
    }
