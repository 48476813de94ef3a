"""What uploads leave in the file store, and when they touch it."""

import random
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.forecasts.preview import Previewer
from jobs.models import Job, Upload, UploadPart
from jobs.ops import retention
from jobs.submit.request import SubmitRequest
from jobs.uploads import store, stored_files
from portal.core.files import store as files
from portal.core.files.storages import Damaged
from portal.core.models import FilePart
from tests.helpers import at_once, job_file, submit, submit_request
from tests.jobs.uploads.helpers import as_a_pod_gets, kept_bytes, members_of

LARGE = random.Random(0).randbytes(stored_files.LARGE_BYTES)


def save(user, contents, packed_for=None):
    return store.save(members_of(contents), "app", packed_for=packed_for, actor=user)


def run(user, upload, **keys):
    return submit_request(user, SubmitRequest(job_file(**keys), upload=upload.pk))


def test_what_a_job_leaves_out_is_discarded_whatever_its_size(developer):
    project = save(developer, {"main.py": b"CODE", "small.key": b"SECRET", "large.key": LARGE})
    assert b"SECRET" in kept_bytes() and LARGE in kept_bytes()
    job = run(developer, project, working_dir=".", excludes=["*.key"])
    assert as_a_pod_gets(job.upload_id) == {"main.py": b"CODE"}
    assert b"SECRET" not in kept_bytes() and LARGE not in kept_bytes() and not UploadPart.objects.exists()


def test_a_refused_submit_keeps_nothing_new_and_narrows_nothing(developer, settings):
    project, settings.MAX_WAITING_JOBS = save(developer, {"main.py": b"CODE", "id.key": b"SECRET"}), 1
    before, _ = kept_bytes(), submit(developer)
    with pytest.raises(InputError, match="takes at most"):
        run(developer, project, working_dir=".", excludes=["*.key"])
    assert (kept_bytes(), Upload.objects.count()) == (before, 1)


def test_a_large_file_is_stored_once_and_stays_until_its_last_upload_goes(developer):
    first, second = (run(developer, save(developer, {"weights": LARGE, "n": n}, ".")) for n in (b"1", b"2"))
    assert kept_bytes().count(LARGE) == 1
    long_ago = timezone.now() - timedelta(days=40)
    Upload.objects.update(uploaded_at=long_ago)
    Job.objects.filter(pk=first.pk).update(ended_at=long_ago)
    retention.sweep()
    assert Upload.objects.get(pk=first.upload_id).is_expired and LARGE in kept_bytes()
    assert as_a_pod_gets(second.upload_id) == {"weights": LARGE, "n": b"2"}
    Job.objects.update(ended_at=long_ago)
    retention.sweep()
    assert kept_bytes() == b""


@pytest.mark.parametrize("way", ["a day passes", "it is replaced", "a newer one needs its room"])
def test_an_unused_upload_takes_its_bytes_with_it(developer, monkeypatch, way):
    upload = save(developer, {"small": b"SMALL", "large": LARGE})
    if way == "a day passes":
        Upload.objects.update(uploaded_at=timezone.now() - timedelta(days=2))
        retention.sweep()
    elif way == "it is replaced":
        store.discard(upload.pk, actor=developer)
    else:
        monkeypatch.setattr(store, "MAX_UNUSED", 1)
        save(developer, {"other": b""})
    assert not any(each in kept_bytes() for each in (b"SMALL", b"small", LARGE))


def test_a_file_whose_last_upload_went_meanwhile_is_not_borrowed(developer):
    first = save(developer, {"weights": LARGE})
    second = store.same_or_new(developer, "app", "another", packed_for=".")
    draft = store.write(second, store.read_members(first.pk))
    store.discard(first.pk, actor=developer)
    with pytest.raises(InputError, match="Upload the folder again"):
        store.keep(second, draft)
    assert not Upload.objects.exists()


def test_uploads_that_go_at_once_leave_no_shared_file_behind(transactional_db, developer):
    keys = [save(developer, {"weights": LARGE, "n": b"%d" % n}).pk for n in range(4)]
    at_once(4, lambda: store.discard(keys.pop(), actor=developer))
    assert kept_bytes() == b""


def test_sending_a_folder_again_replaces_what_was_damaged(developer):
    damaged = save(developer, {"weights": LARGE}, ".")
    FilePart.objects.filter(size__gte=len(LARGE)).delete()
    with pytest.raises(Damaged, match="Upload the folder again"):
        as_a_pod_gets(damaged.pk)
    assert as_a_pod_gets(save(developer, {"weights": LARGE}, ".").pk) == {"weights": LARGE}


@pytest.fixture
def calls(monkeypatch):
    """Each read and write of the file store: the file's name, and whether a transaction was open."""
    seen = []

    def watched(function):
        return lambda name, *rest, **options: (
            seen.append((name, connection.in_atomic_block)) or function(name, *rest, **options)
        )

    monkeypatch.setattr(files, "read", watched(files.read))
    monkeypatch.setattr(files, "write", watched(files.write))
    return seen


def test_the_store_is_never_called_inside_a_transaction(transactional_db, developer, calls):
    run(developer, save(developer, {"src/main.py": b"CODE", "src/weights": LARGE, "other": b"x"}), working_dir="src")
    assert calls and not any(is_inside for _, is_inside in calls)


def test_neither_a_preview_nor_a_submit_reads_a_large_file(developer, calls):
    project = save(developer, {".gitignore": b"*.key", "id.key": b"SECRET", "weights": LARGE})
    large, request = FilePart.objects.get(size__gte=len(LARGE)).name, SubmitRequest(job_file(), upload=project.pk)
    calls.clear()
    Previewer(request, developer).preview()
    first = len(calls)
    Previewer(request, developer).preview()
    assert len(calls) == first
    assert submit_request(developer, request).upload.file_names == [".gitignore", "weights"]
    assert large not in dict(calls)
