import re
import threading
from urllib.parse import urlsplit

import oidc_provider_mock
import pytest
import requests
from django.contrib.auth.forms import PasswordChangeForm
from django.test import Client
from werkzeug.serving import make_server

from jobs import tasks
from jobs.models import Job
from portal.core import audit_words
from portal.core.auth import accounts, oidc
from portal.core.models import AuditEntry, User
from portal.core.views import sign_in
from quotas.departments import actions, service_tokens
from quotas.models import Department
from quotas.spec.departments import Role
from tests.helpers import ROOT, admit, admit_all, api_of, browser_of, job_file, poll_until, post_json, submit
from tests.portal.core.test_signing_in import claims


def change(operator, user, what):
    return browser_of(operator).post(f"/settings/users/{user.pk}/", {"change": what}, follow=True).text


def works(client):
    return client.get("/api/v1/jobs/").status_code == 200


def test_disabling_cancels_the_users_jobs_and_nobody_elses(cluster, developer, outsider, operator):
    started = admit(submit(developer))
    waiting, others = submit(developer), submit(outsider)
    api_of(developer)
    assert "revoked 1 token and cancelled 2 jobs" in change(operator, developer, "disable")
    admit_all()
    states = [Job.objects.get(pk=job.pk).state for job in (started, waiting, others)]
    assert states == ["stopping", "cancelled", "starting"]
    audit = browser_of(operator).get("/settings/audit/?action=disabled").text
    assert "Disabled a user and ended their sessions" in audit and "Jobs cancelled: 2" in audit


def test_a_job_that_is_submitted_as_its_owner_is_disabled_does_not_start(local_cluster, developer, operator, tmp_path):
    accounts.disable(developer, actor=operator)
    job = submit(developer, f"touch {tmp_path}/ran")
    poll_until(job, "failed")
    assert "account is disabled" in job.reason and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("changes", [["disable", "enable"], ["reset-password"]])
def test_old_sessions_and_tokens_stay_ended(developer, operator, changes):
    old = [browser_of(developer), api_of(developer)]
    assert all(map(works, old))
    for what in changes:
        change(operator, developer, what)
    developer.refresh_from_db()
    assert [*map(works, [*old, browser_of(developer), api_of(developer)])] == [False, False, True, True]


def test_changing_ones_password_does_not_undo_being_disabled(operator, monkeypatch):
    user, password = accounts.create_user("leaver", is_operator=False, actor=operator)
    monkeypatch.setattr(PasswordChangeForm, "_post_clean", lambda form: accounts.disable(user, actor=operator))
    new = dict.fromkeys(["new_password1", "new_password2"], accounts.new_password())
    assert browser_of(user).post("/settings/password/", {"old_password": password, **new}).status_code == 302
    assert not User.objects.get(pk=user.pk).is_active


def test_an_operator_sees_and_revokes_a_users_token(developer, operator):
    api, browser = api_of(developer), browser_of(operator)
    revoke = f"/settings/tokens/{developer.tokens.get().pk}/revoke/"
    assert revoke in browser.get(f"/settings/users/{developer.pk}/").text
    assert "Revoked" in browser.post(revoke, follow=True).text and not works(api)
    entry = AuditEntry.objects.get(action="token.revoke")
    assert (entry.actor, entry.detail_lines) == (operator, ["User: developer"])


def test_tokens_and_groups_lapse_without_a_fresh_sign_in(clock, settings, developer):
    settings.OIDC_OPERATOR_GROUPS = ["platform"]
    user = oidc.user_for(claims(groups=["platform"]))
    api, local = api_of(user), api_of(developer)
    clock.advance(days=29)
    tasks.tidy()
    assert api.get("/api/v1/clusters/").status_code == 200
    clock.advance(days=2)
    assert "you have not signed in for 30 days" in api.get("/api/v1/jobs/").json()["detail"] and works(local)
    tasks.tidy()
    user.refresh_from_db()
    assert not user.groups.exists() and not user.is_operator
    oidc.user_for(claims(groups=["platform"]))
    assert api.get("/api/v1/clusters/").status_code == 200


def test_an_operator_is_not_made_or_unmade_by_hand_where_groups_decide(settings, operator):
    settings.OIDC_OPERATOR_GROUPS = ["platform"]
    user = oidc.user_for(claims(groups=["platform"]))
    assert "groups decide whether analyst is an operator" in change(operator, user, "demote")


@pytest.fixture
def entra(settings, monkeypatch):
    """A real provider that sends the overage claim, and beside it a stand-in for Graph. Yields Graph's answers."""
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    app, answers = oidc_provider_mock.app(), []
    app.post("/v1.0/me/getMemberObjects")(lambda: answers.pop(0))
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever).start()
    settings.OIDC_ISSUER = f"http://127.0.0.1:{server.port}"
    settings.OIDC_CLIENT_ID = settings.OIDC_CLIENT_SECRET = "jobdeck"
    overage = {"preferred_username": "analyst", "_claim_names": {"groups": "src1"}}
    requests.put(f"{settings.OIDC_ISSUER}/users/1", json=overage, timeout=30).raise_for_status()
    sign_in._provider.cache_clear()
    yield answers
    sign_in._provider.cache_clear()
    server.shutdown()


def sign_in_through_provider():
    browser = Client()
    there = browser.get("/sign-in/oidc/").url
    back = urlsplit(requests.post(there, {"sub": "1"}, allow_redirects=False, timeout=30).headers["Location"])
    return browser, browser.get(f"{back.path}?{back.query}", follow=True).text


def test_groups_that_do_not_fit_the_token_are_fetched_and_never_dropped(db, entra):
    entra += [{"value": [f"group-{number}" for number in range(250)]}, ({"error": {}}, 403)]
    browser, _ = sign_in_through_provider()
    assert works(browser) and User.objects.get().groups.count() == 250
    browser, page = sign_in_through_provider()
    assert "more groups than the provider sends" in page
    assert not works(browser) and User.objects.get().groups.count() == 250


def test_a_service_token_gets_a_queue_of_its_own_among_personal_ones(research, operator):
    def queue_of(secret):
        api = Client(headers={"Authorization": f"Bearer {secret}"})
        return post_json(api, "jobs/", {"text": job_file(), "queue": "research"}).json()["jobs"][0]["queue"]

    before = service_tokens.create("before", research, Role.MEMBER, None, actor=operator)
    service_tokens.create("watcher", research, Role.VIEWER, None, actor=operator)
    actions.change_department(research, gives_personal_queues=True, actor=operator)
    assert queue_of(before) == "research-service-before"
    after = service_tokens.create("after", Department.objects.get(name="research"), Role.MEMBER, None, actor=operator)
    assert queue_of(after) == "research-service-after" and research.children.count() == 2


def test_every_audited_action_has_its_words():
    sources = "".join(path.read_text() for name in ("jobs", "quotas", "portal") for path in (ROOT / name).rglob("*.py"))
    actions = set(re.findall(r'audit\.record(?:_each)?\(\s*[\w.]+,\s*"([^"]+)"', sources))
    assert "user.disable" in actions and actions - audit_words.ACTIONS.keys() == set()


def test_settings_leads_to_the_first_page_that_the_user_has(developer, operator):
    pages = [browser_of(user).get("/settings/").url for user in (developer, operator)]
    assert pages == ["/settings/tokens/", "/settings/departments/"]
