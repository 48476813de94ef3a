from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.models import Upload
from jobs.orders import Order
from jobs.uploads.archive import Member, write_archive
from tests.helpers import api_of, browser_of, job_file, submit_order


def post(client, content, content_type="application/octet-stream"):
    body = write_archive([Member("app/main.py", content)]) if content else b""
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
    submit_order(developer, Order(job_file(), upload=used))
    Upload.objects.update(uploaded_at=timezone.now() - timedelta(days=2))
    new = post(api, b"new").json()["id"]
    assert set(Upload.objects.values_list("pk", flat=True)) == {used, new}
