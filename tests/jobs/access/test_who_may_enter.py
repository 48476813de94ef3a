import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from asgiref.sync import async_to_sync
from channels.testing import HttpCommunicator
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.access import app_sessions, entering
from jobs.backends.base import Observation
from jobs.kinds.base import PodStatus
from jobs.lifecycle.pod_sync import record_changes
from jobs.models import Job, Pod
from portal.asgi import application
from portal.core.models import AuditEntry
from quotas.departments import actions
from quotas.spec.departments import Role
from tests.helpers import admit, browser_of, submit


@pytest.fixture
def job(cluster, developer, settings, monkeypatch):
    settings.APPS_DOMAIN, settings.PUBLIC_URL = "apps.test", "http://portal.test"
    monkeypatch.setattr("jobs.clusters.connections.backend_for", lambda *_: None)
    job = admit(submit(developer, pods=2, ports={"web": 8080, "other": 8081}))
    pods = [PodStatus(f"pod-{n}", "run", "main", n, "running", started_at=timezone.now()) for n in range(2)]
    record_changes(job.attempts.get().pk, Observation(pods, timezone.now()))
    return job


def test_an_owner_who_has_become_a_viewer_may_not_enter(job, developer, research, operator):
    assert entering.find_job(job.pk, developer) == job
    actions.change_department(research, members={"developer": Role.VIEWER}, actor=operator)
    with pytest.raises(PermissionDenied):
        entering.find_job(job.pk, developer)


def test_nobody_enters_a_build(job, operator):
    Job.objects.update(kind="build")
    with pytest.raises(PermissionDenied, match="registry's credentials"):
        entering.find_job(job.pk, operator)


def test_an_operators_entry_is_audited_and_shown_but_the_owners_is_not(job, developer, operator):
    for user in (developer, operator):
        for _ in range(2):
            entering.enter(job, user, "ran a command", command="cat secret")
            entering.enter(job, user, "connected to port 80")
    audited = [(each.actor_name, each.details.get("command")) for each in AuditEntry.objects.filter(action="job.enter")]
    assert sorted(audited, key=str) == [("operator", "cat secret"), ("operator", "cat secret"), ("operator", None)]
    page = browser_of(developer).get(job.get_absolute_url()).text
    shown = page.partition('id="entries"')[2].partition("</dd>")[0]
    assert (shown.count("Operator operator ran a command."), shown.count("to port 80."), "secret" in shown) == (
        1,
        1,
        False,
    )


def test_a_command_goes_to_a_kept_pod_first_but_a_port_is_always_the_first_pods(job, developer):
    Pod.objects.filter(name="pod-1").update(kept_at=timezone.now())
    assert entering.enter(job, developer, "", command="sh").label == "main-1"
    assert entering.enter(job, developer, "").label == "main-0"


def test_a_wrong_pod_is_answered_with_those_that_run(job, developer):
    Pod.objects.filter(name="pod-0").update(phase="failed")
    for pod, said in [("main-0", "Pod main-0 is not running"), ("head", "The job has no pod head")]:
        with pytest.raises(InputError, match=f"{said}. Running are: main-1."):
            entering.enter(job, developer, "", pod=pod)


def code_from(browser, job):
    address = urlsplit(browser.get(f"/jobs/{job.pk}/apps/web/")["Location"])
    assert address.netloc == f"web-{job.pk}.apps.test"
    return parse_qs(address.query)["code"][0]


def test_a_code_is_good_once_for_one_app_and_for_a_minute(job, developer, clock):
    browser = browser_of(developer)
    code, late = code_from(browser, job), code_from(browser, job)
    assert app_sessions.cookie_for(code, job.pk, "other") is None
    cookie = app_sessions.cookie_for(code, job.pk, "web")
    assert app_sessions.user_of(cookie, job.pk, "web") == developer
    assert app_sessions.cookie_for(code, job.pk, "web") is None
    clock.advance(seconds=61)
    assert app_sessions.cookie_for(late, job.pk, "web") is None


def test_an_apps_cookie_opens_nothing_else_and_ends_with_the_portals_session(job, developer, client):
    browser = browser_of(developer)
    code = code_from(browser, job)
    cookie = app_sessions.cookie_for(code_from(browser, job), job.pk, "web")
    client.cookies["jobdeck_session"] = cookie
    assert client.get("/").status_code == 302
    for key, name in [(cookie, "other"), (code, "web"), (browser.session.session_key, "web")]:
        with pytest.raises(app_sessions.NotSignedIn):
            app_sessions.user_of(key, job.pk, name)
    browser.post("/sign-out/")
    with pytest.raises(app_sessions.NotSignedIn):
        app_sessions.user_of(cookie, job.pk, "web")


@pytest.mark.parametrize("path", ["/", "/api/v1/jobs/", "/sign-in/", "/static/logo.svg", "/healthz"])
def test_an_apps_host_serves_nothing_of_the_portal(transactional_db, job, developer, settings, path):
    settings.ALLOWED_HOSTS = ["*"]
    cookie = f"jobdeck_session={browser_of(developer).session.session_key}"
    headers = [(b"host", f"web-{job.pk}.apps.test".encode()), (b"cookie", cookie.encode())]

    @async_to_sync
    async def get():
        request = HttpCommunicator(application, "GET", path, headers=headers)
        request.scope["raw_path"] = path.encode()
        return await request.get_response(10)

    assert get()["status"] == 401


@pytest.mark.parametrize("url, prefix", [("https://jobs.example.com", "__Host-"), ("http://jobs.example.com", "")])
def test_over_https_no_app_can_plant_the_portals_cookies(url, prefix):
    env = {"JOBDECK_PUBLIC_URL": url, "JOBDECK_APPS_DOMAIN": "*.Apps.Example.com"}
    code = "from portal.settings import *; print(APPS_DOMAIN, SESSION_COOKIE_NAME, CSRF_COOKIE_NAME)"
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.split() == ["apps.example.com", f"{prefix}jobdeck_session", f"{prefix}jobdeck_csrf"]


def test_without_a_domain_the_page_gives_the_command(job, developer, settings):
    settings.APPS_DOMAIN = ""
    page = browser_of(developer).get(job.get_absolute_url()).text
    assert f"jobdeck port-forward {job.pk} 8080" in page and "/apps/web/" not in page


@pytest.mark.parametrize(
    "ports, said",
    [([6006], "Give each port a name"), ({"tensor_board": 6006}, "part of a host name"), ({"web": 0}, "greater than")],
)
def test_a_wrong_port_is_refused_with_its_line(cluster, developer, ports, said):
    with pytest.raises(InputError, match=rf"line \d+: ports.*{said}"):
        submit(developer, ports=ports)
