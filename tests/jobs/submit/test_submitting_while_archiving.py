import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.models import Job
from jobs.submit import create
from jobs.submit.prepare import Preparer
from jobs.submit.request import SubmitRequest
from quotas.departments import actions
from quotas.models import Department
from tests.helpers import admit, job_file, submit, wait_for

pytestmark = pytest.mark.usefixtures("cluster")


def overlapping(first, second):
    """`first` commits only once `second` waits for it, or has ended. Raises what `second` raises."""
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time.")
    has_run, may_commit = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            first()
            has_run.set()
            may_commit.wait(60)

    def on_its_own_connection(work):
        try:
            work()
        finally:
            connection.close()

    def is_anyone_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    with ThreadPoolExecutor(2) as pool:
        held = pool.submit(on_its_own_connection, hold)
        assert has_run.wait(60)
        later = pool.submit(on_its_own_connection, second)
        wait_for(lambda: later.done() or is_anyone_waiting())
        may_commit.set()
        held.result()
        later.result()


def test_an_archive_waits_for_a_submit_and_is_refused(transactional_db, developer, research, operator):
    with pytest.raises(InputError, match="has jobs that have not ended"):
        overlapping(lambda: submit(developer), lambda: actions.archive_department(research, actor=operator))
    assert Job.objects.get().queue.archived_at is None


def test_a_submit_waits_for_an_archive_and_is_refused(transactional_db, developer, research, operator):
    with pytest.raises(InputError, match="has just been archived"):
        overlapping(lambda: actions.archive_department(research, actor=operator), lambda: submit(developer))
    assert not Job.objects.exists()


def test_a_job_that_was_read_before_the_archive_is_not_stored_after_it(developer, research, operator):
    prepared = Preparer(developer).prepare(SubmitRequest(job_file()))
    actions.archive_department(research, actor=operator)
    with pytest.raises(InputError, match="has just been archived"):
        create.store(prepared, "", "", developer)


def test_a_job_that_is_in_an_archived_queue_all_the_same_does_not_start(developer, outsider, research):
    job, other = submit(developer), submit(outsider)
    Department.objects.filter(pk=research.pk).update(archived_at=timezone.now())
    assert (admit(job).state, admit(other).state) == ("queued", "starting")
