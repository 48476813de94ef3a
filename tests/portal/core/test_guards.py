import json
import logging
import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
from asgiref.sync import async_to_sync
from channels.testing import ApplicationCommunicator
from django.db import OperationalError
from django.test import Client

from jobdeck.errors import InputError
from portal.asgi import application
from portal.core import log_context
from portal.core.auth import tokens
from portal.core.models import AuditEntry
from portal.core.web import rate_limit
from tests.helpers import api_of, browser_of, csv_of, submit
from tests.services.portal import BIN, clean_environment


def test_requests_past_the_limit_are_refused_for_that_user_alone(settings, monkeypatch, developer, outsider):
    settings.MAX_REQUESTS_PER_MINUTE = 3
    monkeypatch.setattr(rate_limit, "time", type("Stopped", (), {"monotonic": lambda: 45.0}))
    api, browser = api_of(developer), browser_of(developer)
    answers = [client.get(path) for client, path in [(api, "/api/v1/jobs/"), (browser, "/")] * 3]
    assert [each.status_code for each in answers] == [200] * 3 + [429] * 3
    assert {each["Retry-After"] for each in answers[3:]} == {"15"}
    assert browser_of(outsider).get("/").status_code == 200


def test_a_queue_takes_only_so_many_waiting_jobs(settings, developer, outsider):
    settings.MAX_WAITING_JOBS = 1
    submit(developer), submit(outsider)
    with pytest.raises(InputError, match="research takes at most 1 waiting jobs"):
        submit(developer)


@async_to_sync
async def answer_to(path, mib, says_its_length, *headers):
    """To a request of a little more than that size, which does not end."""
    headers = [*headers, *[(b"content-length", b"%d" % (mib * 2**20 + 1))] * says_its_length]
    request, piece = (
        ApplicationCommunicator(application, {"type": "http", "path": path, "headers": headers}),
        bytes(2**20),
    )
    for _ in range(0 if says_its_length else mib + 1):
        await request.send_input({"type": "http.request", "body": piece, "more_body": True})
    return (await request.receive_output(60))["status"], json.loads((await request.receive_output())["body"])["detail"]


@pytest.mark.parametrize(("path", "mib"), [("/sign-in/", 4), ("/api/v1/jobs/", 4), ("/api/v1/quotas/import/", 64)])
@pytest.mark.parametrize("says_its_length", [True, False])
@pytest.mark.parametrize("by_token", [True, False])
def test_a_request_past_the_limit_is_refused_before_it_ends(
    transactional_db, developer, path, mib, says_its_length, by_token
):
    token = (b"authorization", f"Bearer {tokens.create_token(actor=developer, name='test', lifetime=None)}".encode())
    cookie = (b"cookie", browser_of(developer).cookies.output([], "", ";").encode())
    answer = answer_to(path, mib, says_its_length, token if by_token else cookie)
    assert answer == (413, f"The request is larger than the limit of {mib} MiB.")


def test_an_upload_has_a_limit_too():
    assert answer_to("/api/v1/uploads/", 1200, True) == (413, "The request is larger than the limit of 1.2 GiB.")


@pytest.mark.parametrize("path", ["/api/v1/uploads/", "/ray/research/api/packages/gcs/a.zip", "/api/v1/quotas/import/"])
@pytest.mark.parametrize("says_its_length", [True, False])
def test_a_stranger_gets_no_more_than_the_usual_limit(transactional_db, path, says_its_length):
    for headers in ([], [(b"authorization", b"Bearer jd_wrong")], [(b"cookie", b"jobdeck_session=madeupmadeup")]):
        assert answer_to(path, 4, says_its_length, *headers)[0] == 401


def test_no_page_allows_inline_script(db):
    policy = Client().get("/sign-in/")["Content-Security-Policy"]
    assert policy.startswith("default-src 'self'; style-src") and "script-src" not in policy


def test_probes_answer_at_any_address_and_pages_do_not(db, settings):
    settings.SECURE_SSL_REDIRECT = True
    client = Client(headers={"Host": "10.1.2.3:8000"})
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics", "/")] == [200, 200, 401, 400]


def test_log_records_name_their_request_and_job(developer, monkeypatch):
    job, lines = submit(developer), []
    record = logging.makeLogRecord({"msg": "two\nlines"})
    monkeypatch.setattr("jobs.actions.cancel", lambda *_, **__: lines.append(log_context.Json().format(record)))
    response = api_of(developer).post(f"/api/v1/jobs/{job.pk}/cancel/", headers={"X-Request-Id": "from-the-proxy"})
    entry = json.loads(*lines)
    assert (entry["request"], entry["job"], entry["message"]) == (response["X-Request-Id"], job.pk, "two\nlines")
    assert entry["request"] == "from-the-proxy" and "job" not in json.loads(log_context.Json().format(record))


def test_the_audit_is_filtered_and_exported_as_text(developer, outsider, operator):
    submit(developer, name="=1+1"), submit(outsider)
    [row] = csv_of(operator, "/settings/audit/", csv="", actor="Developer", action="job.")
    assert (row["Action"], row["Name"], row["Details"]) == ("job.submit", "'=1+1", '{"queue": "research"}')
    assert csv_of(operator, "/settings/audit/", csv="", until="2001-01-01") == []
    assert "role of developer: none → member" in browser_of(operator).get("/settings/audit/").text
    assert "Enter a valid date" in browser_of(operator).get("/settings/audit/?since=soon&csv").text


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-c", "import portal.asgi"],
        [BIN / "celery", "-A", "portal.celery", "worker"],
        [BIN / "celery", "-A", "portal.celery", "beat"],
        [BIN / "jobdeck", "manage", "watch"],
    ],
)
@pytest.mark.slow
@pytest.mark.full
def test_no_process_starts_without_a_secret_key(tmp_path, command):
    result = subprocess.run(command, env=clean_environment(), cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert result.returncode and "Set JOBDECK_SECRET_KEY" in result.stderr


def test_behind_https_the_settings_pass_djangos_check_for_deployment(tmp_path):
    env = clean_environment(JOBDECK_PUBLIC_URL="https://jobs.example.com", JOBDECK_SECRET_KEY=os.urandom(32).hex())
    command = [BIN / "jobdeck", "manage", "check", "--deploy", "--fail-level", "WARNING"]
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "KEEP_LOGS_DAYS=-1",
        "KEEP_LOGS_DAYS=30d",
        "LOG_FORMAT=xml",
        "PUBLIC_URL=a.example",
        "DATABASE_URL=postgres://a:b/c#d@e",
    ],
)
def test_a_wrong_setting_is_refused_by_its_name(setting):
    name, _, value = f"JOBDECK_{setting}".partition("=")
    command = [sys.executable, "-c", "import portal.settings"]
    result = subprocess.run(command, env=clean_environment(**{name: value}), capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith(name)


@pytest.mark.parametrize("name", ["KEEP_LOGS_DAYS", "KEEP_JOBS_DAYS", "OIDC_LAPSE_DAYS"])
def test_days_that_are_meant_as_never_still_give_a_date(name):
    code = f"import datetime as d, portal.settings as s; print((d.date(2100, 1, 1) - d.timedelta(s.{name})).year)"
    env = clean_environment(**{f"JOBDECK_{name}": "999999999"})
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "2000\n"


def test_jobs_cannot_be_removed_while_logs_are_kept_for_ever():
    env = clean_environment(JOBDECK_KEEP_JOBS_DAYS="365", JOBDECK_KEEP_LOGS_DAYS="0")
    result = subprocess.run([sys.executable, "-c", "import portal.settings"], env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "needs a JOBDECK_KEEP_LOGS_DAYS" in result.stderr


def test_rest_says_when_the_database_is_away(developer, monkeypatch):
    api = api_of(developer)
    monkeypatch.setattr("portal.core.auth.tokens.user_for_token", Mock(side_effect=OperationalError))
    assert api.get("/api/v1/jobs/").status_code == 503


def test_wrong_passwords_are_audited_until_the_name_is_locked(developer, client):
    for name in ["developer"] * 15 + ["nobody"]:
        client.post("/sign-in/", {"username": name, "password": "wrong"})
    assert [each.target_name for each in AuditEntry.objects.filter(action="user.sign-in-failed")] == ["developer"] * 9
