"""Asking a job's Ray head how it is doing. Its status is only shown; `autoscaling` acts on what work is waiting."""

import logging

from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import BackendError, Observation
from jobs.broadcast_topics import job_topic
from jobs.clusters.connections import connect
from jobs.diagnosis import ray_progress
from jobs.kinds.ray_status import read_status
from jobs.lifecycle import autoscaling
from jobs.lifecycle.pod_sync import record_changes
from jobs.models import Attempt
from jobs.models.attempt import RayObservation
from portal.core.broadcasts import broadcast

logger = logging.getLogger(__name__)


def askable(attempts: QuerySet[Attempt]) -> QuerySet[Attempt]:
    return attempts.filter(state__in=Attempt.ACTIVE, job__kind="ray", pods__group="head", pods__ready=True)


def ask(attempt_id: int) -> None:
    attempt = askable(Attempt.objects.filter(pk=attempt_id)).select_related("job", "cluster").first()
    if attempt is None:
        return
    if attempt.autoscales:
        autoscaling.look(attempt)
    head = attempt.pods.filter(group="head").latest("pk").name
    try:
        backend, launch_spec = connect(attempt)
        status = read_status(lambda path: backend.ask_head(launch_spec, head, path))
    except (BackendError, LookupError, TypeError, ValueError, AttributeError) as error:
        # The head is the user's own image: it may be starting, overloaded, or any version of Ray.
        logger.info("Ray of %s gave no status: %r", attempt.name, error)
        return
    active = Attempt.objects.filter(pk=attempt_id, state__in=Attempt.ACTIVE)
    now, ready_workers = timezone.now(), attempt.pods.filter(ready=True).exclude(group="head").count()
    symptom = ray_progress.symptom(status, ready_workers)
    if attempt.job.spec.home and symptom != ray_progress.JOINING:  # between runs, a workspace's cluster has no work
        symptom = ""
    before = attempt.ray
    since = before.symptom_since if before and before.symptom == symptom else now
    observed = RayObservation(status=status, seen_at=now, symptom=symptom, symptom_since=since)
    if active.update(ray=observed) and (before is None or before.status != status):
        record_changes(attempt_id, Observation([], now))  # the job's reason quotes Ray
        broadcast(job_topic(attempt.job_id))
