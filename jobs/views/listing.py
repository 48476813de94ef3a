from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.filters import JobFilter
from jobs.models import Job
from jobs.orders import target_cluster, usable_queues
from portal.core.access import signed_in
from quotas.models import Tenant
from quotas.usage import Overview

PAGE_SIZE = 50
MOST_QUEUE_CARDS = 3


def job_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    jobs = JobFilter(request.GET, Job.objects.visible_to(user).for_listing())
    queues, overview = (
        list(Tenant.objects.visible_to(user).live().exclude(parent=None).order_by("name")),
        Overview(target_cluster()),
    )
    names = [queue.name for queue in usable_queues(user) if request.GET.get("queue", "") in ("", queue.name)]
    busy_first = sorted(names, key=lambda name: not overview.is_busy(name))
    context = {
        "page": Paginator(jobs.qs, PAGE_SIZE).get_page(request.GET.get("page")),
        "filters": jobs.form,
        "is_filtered": any(request.GET.get(name) for name in ("search", "state", "queue", "owner")),
        "queues": queues,
        "more_queues": max(0, len(names) - MOST_QUEUE_CARDS),
        "usages": [overview.usage(name) for name in sorted(busy_first[:MOST_QUEUE_CARDS])],
    }
    return render(request, "jobs/list.html", context)
