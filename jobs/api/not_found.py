"""Scripts and old notes still name jobs that were removed, so REST says what became of them."""

from typing import Any

from django.http import Http404
from django.utils import timezone
from rest_framework.response import Response

from jobs.models import RemovedJob
from jobs.models.job import NoSuchJob
from portal.core.web import api


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, NoSuchJob):
        job = RemovedJob.objects.visible_to(context["request"].user).filter(pk=error.job_id).first()
        if job:
            ended = f"It ended on {timezone.localdate(job.ended_at)} with the outcome {job.outcome}."
            error = Http404(f"Job {job.pk} ({job.name}) was removed because of its age. {ended}")
    return api.handle_exception(error, context)
