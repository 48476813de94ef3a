"""From the file store to a pod of the local runner."""

import random
from datetime import timedelta

import pytest
from django.utils import timezone

from jobdeck.uploads.content import PIECE_BYTES
from jobs.lifecycle import upload_transfer
from jobs.models import Event, Pod
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from portal.core.files import store as files
from portal.core.files.storages import StoreError
from tests.helpers import job_file, log_of, poll_until, poll_until_cleared, submit_request
from tests.jobs.uploads.helpers import members_of

pytestmark = pytest.mark.usefixtures("local_cluster")


@pytest.fixture
def order(developer):
    upload = store.save(
        members_of({"large": random.randbytes(5 * PIECE_BYTES)}), "app", packed_for=".", actor=developer
    )
    return SubmitRequest(job_file("wc -c <large", working_dir="."), upload=upload.pk)


def test_a_store_that_fails_halfway_is_the_pods_event_and_is_tried_again(developer, order, monkeypatch):
    read = files.read

    def failing(name, start, end):
        if start > 2 * PIECE_BYTES:
            raise StoreError("S3 is down.")
        return read(name, start, end)

    monkeypatch.setattr(files, "read", failing)
    job = submit_request(developer, order)
    events = Event.objects.filter(reason=upload_transfer.UPLOAD_FAILED)
    poll_until(job, events.exists)
    assert events.get().message == "The working directory could not be sent: S3 is down."
    monkeypatch.setattr(files, "read", read)
    Pod.objects.update(leased_until=None)
    poll_until_cleared(job)
    assert log_of(job) == [str(5 * PIECE_BYTES)]


def test_a_transfer_that_outlasts_its_lease_is_not_begun_a_second_time(developer, order, monkeypatch):
    read, now, ahead, was_free = files.read, timezone.now, [timedelta()], []

    def slow(name, start, end):
        if start:
            ahead[0] += upload_transfer.LEASE / 3
            was_free.append(upload_transfer.waiting_pods().exists())
        return read(name, start, end)

    monkeypatch.setattr(files, "read", slow)
    monkeypatch.setattr(timezone, "now", lambda: now() + ahead[0])
    poll_until(submit_request(developer, order), lambda: was_free)
    assert ahead[0] > upload_transfer.LEASE and not any(was_free)


def test_a_pod_gets_time_to_unpack_before_its_upload_is_sent_again(developer, order, monkeypatch):
    monkeypatch.setattr(upload_transfer, "UNPACKED_IN_A_SECOND", 5 * PIECE_BYTES / 3600)
    began = timezone.now()
    poll_until_cleared(submit_request(developer, order))
    assert Pod.objects.get().leased_until > began + timedelta(hours=1)
