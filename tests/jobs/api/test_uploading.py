import random
from datetime import timedelta

import pytest
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs.models import Upload
from jobs.ops import retention
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from portal.core.models import User
from quotas.departments import actions
from quotas.spec.departments import Role
from tests.helpers import api_of, browser_of, job_file, submit_request
from tests.jobs.uploads.helpers import archive_of


def post(client, content, content_type="application/octet-stream"):
    body = archive_of([Member.of("app/main.py", content)]) if content else b""
    return client.post("/api/v1/uploads/?name=app&unwrap=true", body, content_type=content_type)


@pytest.mark.parametrize("content_type", ["application/gzip", "application/x-www-form-urlencoded"])
def test_the_same_files_by_token_or_by_session_are_one_upload(developer, content_type):
    first, second = post(api_of(developer), b"pass", content_type).json(), post(browser_of(developer), b"pass").json()
    assert first == second
    assert first["summary"] == "app: 1 file, 4 B"


def test_an_empty_body_is_refused(developer):
    assert "not a readable" in post(api_of(developer), b"").json()["detail"]


def test_only_old_uploads_that_no_job_uses_are_removed(developer):
    api = api_of(developer)
    used, _ = (post(api, content).json()["id"] for content in (b"used", b"unused"))
    job = submit_request(developer, SubmitRequest(job_file(), upload=used))
    Upload.objects.update(uploaded_at=timezone.now() - timedelta(days=2))
    new = post(api, b"new").json()["id"]
    retention.sweep()
    assert set(Upload.objects.values_list("pk", flat=True)) == {job.upload_id, new}


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNUSED", 2), ("MAX_UNUSED_BYTES", 2500)])
def test_a_users_oldest_unused_uploads_make_room(developer, outsider, monkeypatch, limit, value):
    monkeypatch.setattr(store, limit, value)
    api, noise = api_of(developer), random.Random(0).randbytes
    others = post(api_of(outsider), noise(900)).json()["id"]
    job = submit_request(developer, SubmitRequest(job_file(), upload=post(api, noise(900)).json()["id"]))
    ids = [post(api, noise(900)).json()["id"] for _ in range(4)]
    assert set(Upload.objects.values_list("pk", flat=True)) == {others, job.upload_id, *ids[-2:]}


def test_someone_who_can_submit_nowhere_cannot_upload(research, operator):
    nobody, viewer = User.objects.create_user("nobody"), User.objects.create_user("viewer")
    actions.change_department(research, members={"viewer": Role.VIEWER}, actor=operator)
    assert [post(api_of(user), b"pass").status_code for user in (nobody, viewer)] == [403, 403]
    assert not Upload.objects.exists()


def test_a_jobs_upload_can_be_run_by_its_queues_members_and_not_by_its_viewers(developer, outsider, research, operator):
    job = submit_request(developer, SubmitRequest(job_file(), upload=post(api_of(developer), b"secret").json()["id"]))
    clone = SubmitRequest(job_file(), queue="elsewhere", upload=job.upload_id)
    actions.change_department(research, members={"outsider": Role.VIEWER}, actor=operator)
    with pytest.raises(InputError, match="Only members of a job's queue"):
        submit_request(outsider, clone)
    actions.change_department(research, members={"outsider": Role.MEMBER}, actor=operator)
    assert submit_request(outsider, clone).upload_id == job.upload_id
