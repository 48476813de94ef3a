"""Asking a job's Ray head how it is doing. The answer is only shown; it never decides a state."""

import logging

from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import BackendError
from jobs.clusters import connect
from jobs.diagnosis import ray_progress
from jobs.kinds.ray_status import read_status
from jobs.lifecycle.observations import judge_again
from jobs.models import Attempt
from jobs.topics import job_topic
from portal.core.live import nudge

logger = logging.getLogger(__name__)


def askable(attempts: QuerySet[Attempt]) -> QuerySet[Attempt]:
    return attempts.filter(state__in=Attempt.ACTIVE, job__kind="ray", pods__group="head", pods__ready=True)


def ask(attempt_id: int) -> None:
    attempt = askable(Attempt.objects.filter(pk=attempt_id)).select_related("job", "cluster").first()
    if attempt is None:
        return
    head = attempt.pods.filter(group="head").latest("pk").name
    try:
        backend, run = connect(attempt)
        status = read_status(lambda path: backend.ask_head(run, head, path))
    except (BackendError, LookupError, TypeError, ValueError, AttributeError) as error:
        # The head is the user's own image: it may be starting, overloaded, or any version of Ray.
        logger.info("Ray of %s gave no status: %r", attempt.run_name, error)
        return
    active = Attempt.objects.filter(pk=attempt_id, state__in=Attempt.ACTIVE)
    now, ready_workers = timezone.now(), attempt.pods.filter(ready=True).exclude(group="head").count()
    symptom = ray_progress.symptom(status, ready_workers)
    since = attempt.ray_symptom_at if symptom == attempt.ray_symptom else now
    news = {"ray_status": status, "ray_seen_at": now, "ray_symptom": symptom, "ray_symptom_at": since}
    if active.update(**news) and status != attempt.ray_status:
        judge_again(attempt_id)  # the job's reason quotes Ray
        nudge(job_topic(attempt.job_id))
