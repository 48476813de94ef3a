"""Every route, as every kind of person. A route that is missing from the table fails the first test."""

from urllib.parse import urlsplit

import pytest
from asgiref.sync import async_to_sync
from channels.testing import HttpCommunicator, WebsocketCommunicator
from django.contrib.auth.models import Group
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, resolve

from jobs import library
from jobs.access import app_sessions
from jobs.models import RaySubmission
from jobs.notices import actions as notices
from jobs.replays import actions as replays
from jobs.secrets import actions as stored_secrets
from jobs.sockets import socket_routes
from jobs.spec.templates import gallery
from jobs.workspaces import actions as workspaces
from portal.asgi import application
from portal.core.auth import tokens
from portal.core.models import User
from quotas.accounting import months
from quotas.departments import actions, invitations, service_tokens
from quotas.forms.draft import Draft
from quotas.models import Department
from quotas.spec.departments import Role
from tests.helpers import api_of, browser_of, submit
from tests.jobs.schedules.conftest import make as make_schedule

PEOPLE = ["anonymous", "outsider", "viewer", "member", "owner", "operator"]  # the roles are in queue research
# The job, workspace and schedule are the member's. To these two kinds of route, a department's owner is a teammate.
ONLY = {"theirs": ["member"], "theirs and operators'": ["member", "operator"]}
ONLY["theirs and owners'"] = ["member", "owner", "operator"]

# By the least of them who gets through. An outsider must not learn that a HIDDEN route's subject exists.
ROUTES = {
    "anonymous": """
        GET /healthz /readyz /sign-in/ /join/ /api/v1/schema/ /api/v1/docs/
        POST api/login/ api/logout/
    """,
    "outsider": """
        GET / /new/ /new/file/ /new/template/shell/ /job-sets/ /quotas/ /costs/ /manual/ /manual/concepts.md
        GET /workspaces/ /workspaces/new/ api/workspaces/ /new/compute-configs/
        GET /schedules/ /schedules/new/ /schedules/new/times/ api/schedules/
        POST api/workspaces/ api/schedules/
        GET /settings/ /settings/notices/ /settings/password/ /settings/tokens/
        POST /settings/notices/dismiss/1/ /settings/tokens/{own_token}/revoke/
        GET api/jobs/ api/job-sets/ api/templates/ api/templates/shell/ api/compute-configs/ api/queues/
        GET api/costs/ api/costs/settings/ api/costs/{month}/ api/costs/{month}/jobs/ api/quotas/fair-share/
        GET /costs/waste/ api/waste/ api/costs/range/ api/costs/range/jobs/
        POST /cli/ api/jobs/ api/jobs/needs/ api/jobs/preview/ api/uploads/
        GET /settings/secrets/ api/secrets/
        POST /settings/secrets/ /settings/secrets/own/delete/
        PUT api/secrets/own/
        DELETE api/secrets/own/
        GET api/notices/ api/notices/settings/
        POST api/notices/dismiss/ api/notices/test/
        PATCH api/notices/settings/
        WS /ws/queues/ /ws/notices/
        GET /ray/research/api/version /ray/research/api/packages/gcs/-
        PUT /ray/research/api/packages/gcs/a.zip
        POST /ray/research/api/jobs/
    """,
    "viewer": """
        HIDDEN
        GET /jobs/{job}/ /jobs/{job}/attempts/1/config/ /jobs/{job}/attempts/1/ray-logs/ /job-sets/{set}/
        GET /quotas/research/ /quotas/research/?csv=line /costs/?department=research&csv=jobs
        GET api/jobs/{job}/ api/jobs/{job}/events/ api/jobs/{job}/start-time/ api/job-sets/{set}/
        GET api/jobs/{job}/log/ api/jobs/{job}/log/download/ api/jobs/{job}/log/ray/ api/jobs/{job}/log/search/?text=x
        GET /jobs/{job}/metrics/ api/jobs/{job}/metrics/ api/jobs/{job}/metrics/download/ api/jobs/{job}/results/
        GET /jobs/{job}/attempts/1/outputs/ api/jobs/{job}/outputs/ api/jobs/{job}/outputs/archive/
        GET api/jobs/{job}/outputs/file/?path=a
        GET /job-sets/{set}/results/ api/job-sets/{set}/results/
        GET api/job-sets/{set}/events/ api/queues/research/ api/costs/{month}/?department=research
        GET /jobs/{job}/size/ /costs/waste/?department=research api/waste/?department=research
        GET api/costs/range/?department=research
        GET /schedules/{schedule}/ api/schedules/{schedule}/ api/schedules/{schedule}/runs/
        GET /schedules/new/?job={job} /schedules/new/?set={set}
        GET api/templates/stored/ api/compute-configs/stored-config/ api/queues/research/defaults/
        WS /ws/jobs/{job}/ /ws/jobs/{job}/log/ /ws/job-sets/{set}/events/
        GET /ray/research/api/jobs/ /ray/research/api/jobs/{job} /ray/research/stored-config/api/jobs/{job}/logs
        WS /ray/research/api/jobs/{job}/logs/tail
    """,
    "member": """
        HIDDEN
        POST /jobs/{job}/cancel/ /jobs/{job}/run-again/ /jobs/{job}/widen/ /jobs/{job}/size/run/
        POST /job-sets/{set}/cancel/ /job-sets/{set}/reprioritise/ /job-sets/{set}/retry-failed/
        POST api/jobs/{job}/cancel/ api/jobs/{job}/run-again/ api/jobs/{job}/widen/ api/jobs/{job}/resume/
        POST api/job-sets/{set}/cancel/ api/job-sets/{set}/reprioritise/ api/job-sets/{set}/retry-failed/
        POST /ray/research/api/jobs/{job}/stop /schedules/{schedule}/pause/ api/schedules/{schedule}/pause/
    """,
    "theirs": """
        HIDDEN
        GET /workspaces/{workspace}/edit/ /workspaces/{workspace}/run-as-job/
        POST /workspaces/{workspace}/start/ /workspaces/{workspace}/keep-running/
        POST api/workspaces/{workspace}/start/ api/workspaces/{workspace}/run-as-job/
        PATCH api/workspaces/{workspace}/
        DELETE /ray/research/api/jobs/{job}
        GET /schedules/{schedule}/edit/
        POST /schedules/{schedule}/edit/ /schedules/{schedule}/resume/ /schedules/{schedule}/run/
        POST api/schedules/{schedule}/resume/ api/schedules/{schedule}/run/
        PATCH api/schedules/{schedule}/
    """,
    "theirs and owners'": """
        HIDDEN
        POST /schedules/{schedule}/delete/
        DELETE api/schedules/{schedule}/
    """,
    "theirs and operators'": """
        HIDDEN
        GET /jobs/{job}/apps/web/ api/jobs/{job}/ports/ /workspaces/{workspace}/ api/workspaces/{workspace}/
        POST /jobs/{job}/stacks/ api/jobs/{job}/stacks/ /workspaces/{workspace}/stop/ /workspaces/{workspace}/delete/
        POST api/workspaces/{workspace}/stop/
        DELETE api/workspaces/{workspace}/
        WS /ws/jobs/{job}/exec/ /ws/jobs/{job}/port/ /ws/workspaces/{workspace}/ssh/
        HOST web-{job}.apps.test
    """,
    "owner": """
        GET /settings/departments/ /settings/departments/import/ /settings/departments/research/edit/
        GET /settings/templates/ /settings/templates/new/?job={job} /settings/templates/stored/edit/ /settings/services/
        POST /settings/templates/stored/archive/ /settings/services/{service}/revoke/
        POST api/templates/ api/compute-configs/ api/quotas/import/
        PATCH api/queues/research/ api/queues/research/defaults/
        GET /settings/people/ /settings/defaults/?department=research api/invitations/
        POST /settings/people/invitations/{invitation}/revoke/ api/queues/research/people/
        POST /settings/templates/stored/delete-code/ api/templates/stored/delete-earlier-code/
        DELETE api/invitations/{invitation}/
        DELETE api/templates/stored/ api/compute-configs/stored-config/
    """,
    "operator": """
        POST /setup/skip/
        GET /quotas/root/ /clusters/ /clusters/test/ /clusters/test/catalogue.csv /settings/audit/ /metrics
        GET /settings/users/{user}/
        GET /settings/departments/kueue.yaml /settings/what-if/{replay}/ /settings/what-if/{replay}/edit/
        POST /jobs/{job}/release/ /clusters/new/ /clusters/test/settings/ /clusters/test/test/ /clusters/test/state/
        POST /clusters/test/nodes/
        POST /clusters/test/remove/ /clusters/test/machines/ /settings/billing/ /settings/departments/new/
        POST /settings/departments/half-life/ /settings/departments/research/test/
        POST /settings/departments/research/pause/ /settings/departments/research/archive/
        POST /settings/what-if/ /settings/what-if/{replay}/apply/ /settings/what-if/{replay}/cancel/
        POST /settings/webhooks/ /settings/webhooks/{webhook}/ /settings/users/ /settings/users/{user}/
        POST /settings/groups/ /settings/groups/{group}/ /settings/groups/{group}/delete/
        GET api/clusters/ api/clusters/test/ api/quotas/export/?as=kueue api/replays/{replay}/
        POST api/clusters/ api/clusters/test/test/ api/queues/ api/replays/ api/replays/{replay}/apply/
        POST api/replays/{replay}/cancel/
        GET api/webhooks/ api/webhooks/{webhook}/
        POST api/webhooks/ api/webhooks/{webhook}/test/
        DELETE api/webhooks/{webhook}/
        PUT api/quotas/fair-share/
        PATCH api/clusters/test/ api/costs/settings/
        DELETE api/clusters/test/ api/queues/research/
        WS /ws/replays/{replay}/
    """,
}
OPEN_TO_ALL = {"sign-in/oidc/", "sign-in/oidc/return/", "sign-out/", r"^api/v1/[\s\S]*/$", "<path:anything>"}
BODIES = {"reprioritise": {"priority": 1}, "pause": {"is_paused": "yes"}, "run-as-job": {"command": "true"}}


def let_in(least):
    return ONLY.get(least) or PEOPLE[PEOPLE.index(least) :]


def table():
    for least, text in ROUTES.items():
        for method, *paths in filter(None, map(str.split, text.splitlines())):
            for path in paths:
                yield least, "HIDDEN" in text, method, path.replace("api/", "/api/v1/", path.startswith("api/"))


def patterns(entries):
    for each in entries:
        yield from patterns(each.url_patterns) if hasattr(each, "url_patterns") else [each]


def test_no_route_is_missing_from_the_table():
    ids = dict.fromkeys(["job", "set", "replay", "own_token", "service", "webhook", "user", "group", "workspace"], "1")
    listed = [
        (method, urlsplit(path.format(month="2031-01", schedule="1", invitation="1", **ids)).path)
        for _, _, method, path in table()
    ]
    reached = {(resolve(path).func, method.lower()) for method, path in listed if method not in ("WS", "HOST")}
    missing = [
        (str(each.pattern), method)
        for each in patterns(get_resolver().url_patterns)
        for method in set(getattr(each.callback, "actions", [None])) - {"head"}
        if not any(view == each.callback and method in (None, used) for view, used in reached)
    ]
    sockets = [path[1:] for method, path in listed if method == "WS"]
    missing += [(str(each.pattern), "ws") for each in socket_routes if not any(map(each.resolve, sockets))]
    assert [each for each in missing if each[0] not in OPEN_TO_ALL] == []


@pytest.fixture
def world(cluster, research, outsider, operator, settings):
    settings.APPS_DOMAIN = "apps.test"
    people = {"anonymous": None, "outsider": outsider, "operator": operator}
    people |= {role: User.objects.create_user(role) for role in Role}
    actions.change_department(research, members={role: role for role in Role}, actor=operator)
    elsewhere = Department.objects.get(name="elsewhere")  # to upload, one must be able to submit somewhere
    actions.change_department(elsewhere, members=dict.fromkeys(["outsider", "viewer"], Role.MEMBER), actor=operator)
    job = submit(people["member"], job_set="nightly", ports={"web": 80})
    pod = job.attempts.get().pods.create(name="pod", group="main", index=0, seen_at=job.created_at)
    output = pod.attempt.outputs.create(pod=pod, state="saved", is_certain=True)
    output.files.create(path="a", offset=0, size=0, sha256="checked")
    RaySubmission.objects.create(job=job, owner=job.owner, submission_id="nightly")
    config = "head_node: {instance_type: m5.xlarge}"
    for name, text in {"stored": gallery()["shell"], "stored-config": config}.items():
        library.save(name, text, department=research, is_public=False, actor=operator)
    for user in filter(None, people.values()):
        stored_secrets.store("own", "a value", actor=user)
    service_tokens.create("ci", research, Role.MEMBER, None, actor=operator)
    return people, {
        "job": job.pk,
        "workspace": workspaces.create("dev", {"image": "busybox"}, actor=people["member"]).pk,
        "schedule": make_schedule(people["member"]).pk,
        "set": job.job_set_id,
        "month": months.current().name,
        "replay": replays.start(Draft({"research|maximum|cpu": "8"}), 1, actor=operator).pk,
        "service": User.objects.get(is_service=True).pk,
        "webhook": notices.add_webhook(research, "http://127.0.0.1:9/", "chat", [], actor=operator).pk,
        "invitation": invitations.invite("new", research, Role.MEMBER, portal_url="", actor=operator).invitation.pk,
        "user": outsider.pk,
        "group": Group.objects.create(name="staff").pk,
    }


@pytest.mark.parametrize("person", PEOPLE)
def test_pages_and_rest_let_in_those_with_the_role_and_nobody_else(world, person):
    people, ids = world
    user, wrong = people[person], []
    browser, api = (browser_of(user), api_of(user)) if user else (Client(), Client())
    ids["own_token"] = user.tokens.get().pk if user else 1
    for least, is_hidden, method, path in (each for each in table() if each[2] not in ("WS", "HOST")):
        body, address = BODIES.get(path.split("/")[-2], {}), path.format(**ids)
        with transaction.atomic():
            if path.startswith(("/api/", "/ray/", "/metrics")):
                response = getattr(api, method.lower())(address, body, content_type="application/json")
            else:
                response = getattr(browser, method.lower())(address, body or None)
            transaction.set_rollback(True)
        status = 401 if response.get("Location", "").startswith("/sign-in/") else response.status_code
        refusals = [401] if user is None else [404] if is_hidden and person == "outsider" else [403, 404]
        if status not in ([200, 201, 202, 204, 302, 400, 415] if person in let_in(least) else refusals):
            wrong.append((method, path, status))
    assert wrong == []


def test_sockets_let_in_those_with_the_role_and_nobody_else(transactional_db, world):
    people, ids = world

    @async_to_sync
    async def opens(path, secret):
        socket = WebsocketCommunicator(application, path, [(b"authorization", f"Bearer {secret}".encode())])
        is_open, _ = await socket.connect(10)
        await socket.disconnect()
        return is_open

    secrets = {name: user and tokens.create_token(actor=user, name="t", lifetime=None) for name, user in people.items()}
    for least, _, _, path in (each for each in table() if each[2] == "WS"):
        assert [person for person in PEOPLE if opens(path.format(**ids), secrets[person])] == let_in(least), path


def test_the_hosts_of_apps_let_in_those_with_the_role_and_nobody_else(transactional_db, world):
    """Even with a cookie for the app, as someone has who was let in earlier."""
    people, ids = world

    @async_to_sync
    async def status(host, cookie):
        request = HttpCommunicator(application, "GET", "/", headers=[(b"host", host.encode()), (b"cookie", cookie)])
        request.scope["raw_path"] = b"/"
        return (await request.get_response(10))["status"]

    def cookie_of(user):
        code = app_sessions.new_code(browser_of(user).session.session_key if user else "", ids["job"], "web")
        return f"jobdeck_app={app_sessions.cookie_for(code, ids['job'], 'web')}".encode()

    [(least, _, _, host)] = (each for each in table() if each[2] == "HOST")
    statuses = {person: status(host.format(**ids), cookie_of(people[person])) for person in PEOPLE}
    # 503 says that the job has no pod yet.
    assert statuses == dict.fromkeys(PEOPLE, 403) | {"anonymous": 401, "outsider": 404} | dict.fromkeys(
        let_in(least), 503
    )


@pytest.mark.parametrize("path", ["/", "/?queue=research", "/api/v1/jobs/", "/job-sets/", "/api/v1/job-sets/"])
def test_lists_hold_only_the_viewers_queues(developer, outsider, operator, path):
    submit(developer, name="private", job_set="private")
    sees = {user.username: "private" in browser_of(user).get(path).text for user in (developer, outsider, operator)}
    assert sees == {"developer": True, "outsider": False, "operator": True}


@pytest.mark.parametrize("path", ["/", "/quotas/", "/new/template/ray/", "/api/v1/queues/"])
def test_other_departments_are_not_named(developer, outsider, path):
    assert "research" in browser_of(developer).get(path).text
    assert "research" not in browser_of(outsider).get(path).text


def test_a_session_needs_the_csrf_token_for_rest(developer):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(developer)
    assert browser.post(f"/api/v1/jobs/{submit(developer).pk}/cancel/").status_code == 403


@pytest.mark.parametrize("route", ["jobs", "job-sets", "queues", "clusters", "templates", "nothing"])
def test_an_impossible_name_is_not_found_in_json(operator, route):
    response = api_of(operator).get(f"/api/v1/{route}/a%00%0Ab/")
    assert (response.status_code, "detail" in response.json()) == (404, True)
