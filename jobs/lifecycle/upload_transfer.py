"""Sending a job's upload to each of its pods, replacements included."""

import logging
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import BackendError
from jobs.clusters.connections import connect
from jobs.kinds.pod_reasons import AWAITING_UPLOAD
from jobs.models import Attempt, Pod
from jobs.uploads import store

logger = logging.getLogger(__name__)

UPLOAD_FAILED = "FailedUpload"  # the reason of its event
LEASE = timedelta(minutes=2)
# The pod's status lags behind a finished transfer, and sending again meanwhile would be wasted.
SETTLE = timedelta(seconds=10)


def waiting_pods() -> QuerySet[Pod]:
    return Pod.objects.filter(Pod.unleased(), reason=AWAITING_UPLOAD, attempt__state__in=Attempt.ACTIVE)


def send_upload(pod_id: int) -> None:
    pod = waiting_pods().filter(pk=pod_id).select_related("attempt__job__upload", "attempt__cluster").first()
    if pod is None or (upload := pod.attempt.job.upload) is None or not pod.take_lease(LEASE):
        return
    try:
        backend, launch_spec = connect(pod.attempt)
        backend.send_upload(launch_spec, pod.name, store.read(upload.pk), upload.size)
    except BackendError as error:
        logger.info("%s did not get its upload: %s", pod.name, error)
        trouble = {"subject": pod.name, "reason": UPLOAD_FAILED, "is_warning": True, "at": timezone.now()}
        message = f"The working directory could not be sent: {error}"
        pod.attempt.events.update_or_create(uid=f"upload-{pod.pk}", defaults={"message": message, **trouble})
    finally:
        pod.renew_lease(SETTLE)
