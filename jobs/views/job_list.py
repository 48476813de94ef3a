from functools import cache

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.clusters.connections import allowed
from jobs.forms.job_filter import JobFilter
from jobs.metrics.progress import bars_of
from jobs.models import Job, Schedule, ScheduleRun
from jobs.submit.queues import usable_queues
from portal.core.auth.permissions import signed_in
from portal.core.web.paging import page_of
from quotas.departments.usage import Overview
from quotas.models import Cluster, Department

MOST_QUEUE_CARDS = 3


def job_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    jobs = JobFilter(request.GET, Job.objects.listed_for(user))
    queues = list(Department.objects.visible_to(user).live().exclude(parent=None).order_by("name"))
    clusters, overview = list(Cluster.objects.registered().open_first()), cache(Overview)
    own = [queue for queue in usable_queues(user) if request.GET.get("queue", "") in ("", queue.name)]
    # A card for each queue on each of its clusters.
    places = [
        (queue.name, cluster)
        for queue in own
        for cluster in list[Cluster | None](allowed(queue.profile, clusters)) or [None]
    ]
    shown = sorted(places, key=lambda place: not overview(place[1]).is_busy(place[0]))[:MOST_QUEUE_CARDS]
    page = page_of(jobs.qs.for_table(), request)
    context = {
        "page": page,
        "bars": bars_of(page),
        "filters": jobs.form,
        "is_filtered": any(request.GET.get(name) for name in ("search", "state", "queue", "owner", "since", "until")),
        "run": _run(request),
        "queues": queues,
        "more_queues": len(own) - len(dict(shown)),
        "usages": [(overview(cluster).usage(name), cluster) for name, cluster in sorted(shown, key=places.index)],
        "names_clusters": len(clusters) > 1,
    }
    return render(request, "jobs/list.html", context)


def _run(request: HttpRequest) -> ScheduleRun | None:
    """The one whose jobs alone are listed."""
    if not (run_id := request.GET.get("run", "")).isalnum():
        return None
    return ScheduleRun.objects.filter(pk=run_id, schedule__in=Schedule.objects.visible_to(signed_in(request))).first()
