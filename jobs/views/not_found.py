"""The page for an address that leads nowhere. Bills, notices and bookmarks still link to jobs that were removed."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import defaults

from jobs.models import RemovedJob
from jobs.models.job_set import say_retention
from portal.core.models import User
from quotas.billing.current_charges import cost_of
from quotas.models import Claim


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    named = request.resolver_match.kwargs if request.resolver_match else {}
    if named.keys() & {"job_id", "set_id"} and isinstance(request.user, User):
        key = named.get("job_id", "").replace("\0", "")
        if job := RemovedJob.objects.visible_to(request.user).filter(pk=key).first():
            claims = Claim.objects.filter(subject=job.pk)
            owner = User.objects.filter(pk__in=claims.values("user")).first()
            context = {"job": job, "owner": owner, "cost": cost_of(claims)}
            return render(request, "jobs/removed_job.html", context, status=404)
        return render(request, "404.html", {"retention": say_retention()}, status=404)
    return defaults.page_not_found(request, exception)
