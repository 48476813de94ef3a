"""Uploads in rows of their own, as 0.1.0 wrote them."""

import io
import random
import tarfile

import pytest

from jobs import tasks
from jobs.models import Upload, UploadPart
from jobs.ops import old_uploads
from jobs.submit.request import SubmitRequest
from jobs.uploads import stored_files
from portal.core.files import store as files
from portal.core.files.storages import StoreError
from tests.helpers import job_file, log_of, poll_until_cleared, submit_request
from tests.jobs.uploads.helpers import as_a_pod_gets, kept_bytes

FILES = {"note": "größe\n".encode(), "id.key": b"SECRET", "data/weights": random.Random(0).randbytes(2**21)}


def old_upload(user, contents=FILES, packed_for=""):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w:gz") as tar:
        for name, data in sorted(contents.items()):
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    data = output.getvalue()
    facts = {"size": len(data), "content_size": sum(map(len, contents.values())), "file_names": sorted(contents)}
    upload = Upload.objects.create(owner=user, name="old", digest="0" * 64, packed_for=packed_for, **facts)
    for start in range(0, len(data), 2**20):
        upload.parts.create(offset=start, data=data[start : start + 2**20])
    return upload


def test_it_runs_before_and_after_it_is_moved(local_cluster, developer):
    upload = old_upload(developer)
    for has_parts in (True, False):
        assert UploadPart.objects.exists() == has_parts and as_a_pod_gets(upload.pk) == FILES
        job = submit_request(developer, SubmitRequest(job_file("cat note", working_dir="."), upload=upload.pk))
        poll_until_cleared(job)
        assert (log_of(job), job.upload_id) == (["größe"], upload.pk)
        tasks.tidy()


def test_moving_goes_on_where_it_stopped(developer):
    contents = [{"a": b"1"}, {"b": b"2"}, {}]  # Ray's client may send an empty folder
    uploads = [old_upload(developer, each) for each in contents]
    next(old_uploads.move_all())
    assert UploadPart.objects.count() == 2
    assert len(list(old_uploads.move_all())) == 2
    assert [as_a_pod_gets(each.pk) for each in uploads] == contents and not UploadPart.objects.exists()


@pytest.mark.parametrize("fault", ["it is down", "it loses a large file"])
def test_the_rows_stay_unless_the_store_gives_back_all_of_it(developer, monkeypatch, fault):
    upload, write = old_upload(developer), files.write

    def faulty(name, pieces, **options):
        if fault == "it is down":
            raise StoreError("It is down.")
        data = b"".join(pieces)
        return len(data) if len(data) > 2**20 else write(name, [data], **options)

    with monkeypatch.context() as patched:
        patched.setattr(files, "write", faulty)
        tasks.tidy()
    assert UploadPart.objects.count() == 3 and as_a_pod_gets(upload.pk) == FILES and kept_bytes() == b""
    tasks.tidy()
    assert not UploadPart.objects.exists() and as_a_pod_gets(upload.pk) == FILES


def test_a_project_that_is_narrowed_while_it_is_moved_stays_narrow(developer, monkeypatch):
    project, write = old_upload(developer, packed_for=None), stored_files.write

    def after_a_submit(members):
        monkeypatch.setattr(stored_files, "write", write)
        submit_request(developer, SubmitRequest(job_file(working_dir=".", excludes=["*.key"]), upload=project.pk))
        return write(members)

    monkeypatch.setattr(stored_files, "write", after_a_submit)
    tasks.tidy()
    assert "größe".encode() in kept_bytes() and b"SECRET" not in kept_bytes() and not UploadPart.objects.exists()
