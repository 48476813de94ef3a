"""Sending a job's upload to each of its pods, replacements included."""

import logging
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.pieces import Reader
from jobdeck.uploads.content import to_its_end
from jobs.backends.base import BackendError
from jobs.clusters.connections import connect
from jobs.kinds.pod_reasons import AWAITING_UPLOAD
from jobs.models import Attempt, Pod
from jobs.uploads import store
from portal.core.files.storages import StoreError

logger = logging.getLogger(__name__)

UPLOAD_FAILED = "FailedUpload"  # the reason of its event
LARGE_BYTES = 100 * 2**20  # more is sent on threads of its own
LEASE = timedelta(minutes=2)
# The pod's status lags behind a finished transfer, and sending again meanwhile would be wasted.
SETTLE = timedelta(seconds=10)
UNPACKED_IN_A_SECOND = 4 * 2**20  # by a slow pod, whose status says until then that it waits


class _TakenOver(Exception):
    pass


def waiting_pods() -> QuerySet[Pod]:
    return Pod.objects.filter(Pod.unleased(), reason=AWAITING_UPLOAD, attempt__state__in=Attempt.ACTIVE)


def send_upload(pod_id: int) -> None:
    pod = waiting_pods().filter(pk=pod_id).select_related("attempt__job__upload", "attempt__cluster").first()
    if pod is None or (upload := pod.attempt.job.upload) is None or not pod.take_lease(LEASE):
        return
    pause = SETTLE
    try:
        backend, launch_spec = connect(pod.attempt)
        pieces, size = store.read_archive(upload)
        backend.send_upload(launch_spec, pod.name, _while_leased(pod, pieces), size)
        pause += timedelta(seconds=upload.content_size / UNPACKED_IN_A_SECOND)
    except _TakenOver:
        logger.info("Another process now sends %s its upload.", pod.name)
    except (BackendError, StoreError) as error:
        logger.info("%s did not get its upload: %s", pod.name, error)
        trouble = {"subject": pod.name, "reason": UPLOAD_FAILED, "is_warning": True, "at": timezone.now()}
        message = f"The working directory could not be sent: {error}"
        pod.attempt.events.update_or_create(uid=f"upload-{pod.pk}", defaults={"message": message, **trouble})
    finally:
        pod.renew_lease(pause)


def _while_leased(pod: Pod, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in to_its_end(Reader(pieces)):  # of one size, however small its files are
        if not pod.renew_lease(LEASE):
            raise _TakenOver
        yield piece
