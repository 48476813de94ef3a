from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.filters import JobFilter
from jobs.models import Job
from portal.core.access import signed_in
from quotas import usage
from quotas.models import Tenant

PAGE_SIZE = 50
MOST_QUEUE_CARDS = 3


def job_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    jobs = JobFilter(request.GET, Job.objects.visible_to(user).for_listing())
    queues = list(Tenant.objects.visible_to(user).order_by("name"))
    usages = usage.current([queue for queue in queues if request.GET.get("queue", "") in ("", queue.name)])
    busy_first = sorted(usages, key=lambda each: not (each.active_jobs or each.waiting_jobs))
    context = {
        "page": Paginator(jobs.qs, PAGE_SIZE).get_page(request.GET.get("page")),
        "filters": jobs.form,
        "is_filtered": any(request.GET.get(name) for name in ("search", "state", "queue", "owner")),
        "queues": queues,
        "more_queues": max(0, len(usages) - MOST_QUEUE_CARDS),
        "usages": sorted(busy_first[:MOST_QUEUE_CARDS], key=lambda each: each.tenant.name),
    }
    return render(request, "jobs/list.html", context)
