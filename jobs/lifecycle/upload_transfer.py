"""Sending a job's upload and its inputs to each of its pods, replacements included."""

import logging
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobdeck.text.pieces import Reader
from jobdeck.uploads.content import to_its_end
from jobs.backends.base import Backend, BackendError, Refused
from jobs.clusters.connections import connect
from jobs.diagnosis import dependencies
from jobs.kinds.base import LaunchSpec
from jobs.kinds.pod_reasons import AWAITING_UPLOAD
from jobs.kinds.pod_volumes import LAST_INPUT
from jobs.lifecycle import transitions
from jobs.models import Attempt, Pod
from jobs.outputs import inputs
from jobs.outputs.archive import OutputArchive
from jobs.outputs.listing import ListedFile
from jobs.uploads import store
from portal.core.files.storages import StoreError

logger = logging.getLogger(__name__)

UPLOAD_FAILED = "FailedUpload"  # the reason of its event
LARGE_BYTES = 100 * 2**20  # more is sent on threads of its own
IS_LARGE = Q(job__upload__size__gt=LARGE_BYTES) | Q(job__input_size__gt=LARGE_BYTES)  # of an attempt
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
    if pod is None or not pod.take_lease(LEASE):
        return
    pause, what = SETTLE, "The working directory"
    try:
        backend, launch_spec = connect(pod.attempt)
        if upload := pod.attempt.job.upload if launch_spec.spec.code.upload else None:
            pieces, size = store.read_archive(upload)
            backend.send_upload(launch_spec, pod.name, _while_leased(pod, pieces), size)
        if launch_spec.has_inputs:
            what = "The outputs of the jobs before it"
            _send_inputs(pod, backend, launch_spec)
        pause += timedelta(seconds=upload.content_size / UNPACKED_IN_A_SECOND if upload else 0)
    except _TakenOver:
        logger.info("Another process now sends %s its upload.", pod.name)
    except (BackendError, StoreError) as error:
        logger.info("%s did not get its upload: %s", pod.name, error)
        trouble = {"subject": pod.name, "reason": UPLOAD_FAILED, "is_warning": True, "at": timezone.now()}
        message = f"{what} could not be sent: {error}"
        pod.attempt.events.update_or_create(uid=f"upload-{pod.pk}", defaults={"message": message, **trouble})
    finally:
        pod.renew_lease(pause)


def _send_inputs(pod: Pod, backend: Backend, launch_spec: LaunchSpec) -> None:
    made_at = int(pod.attempt.job.created_at.timestamp())
    try:
        files = inputs.files_of(pod.attempt.job, keep_alive=lambda: pod.renew_lease(LEASE))
        archive = OutputArchive([*files, ListedFile(LAST_INPUT, 0, "", False, "", 0)], ".", made_at)
        backend.send_inputs(launch_spec, pod.name, _while_leased(pod, archive.read(0, archive.size)), archive.size)
        return
    except inputs.InputsRemoved as error:
        finding = dependencies.inputs_removed(str(error))
    except Refused as error:
        finding = dependencies.inputs_refused(pod.label, str(error))
    with transitions.locked(pk=pod.attempt_id) as attempt:
        transitions.stop(attempt, Attempt.Outcome.FAILED, finding)


def _while_leased(pod: Pod, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in to_its_end(Reader(pieces)):  # of one size, however small its files are
        if not pod.renew_lease(LEASE):
            raise _TakenOver
        yield piece
