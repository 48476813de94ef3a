import pytest
from django.test import Client

from jobs.models import Job
from quotas.models import Cluster
from tests.helpers import api_of, browser_of, submit

# The status for a member of the job's queue, and for a member of another.
PAGES = [
    ("GET", "/jobs/{job}/", 200, 404),
    ("GET", "/jobs/{job}/attempts/1/config/", 200, 404),
    ("GET", "/jobs/{job}/attempts/1/ray-logs/", 200, 404),
    ("POST", "/jobs/{job}/cancel/", 302, 404),
    ("POST", "/jobs/{job}/run-again/", 302, 404),
    ("POST", "/jobs/{job}/widen/", 302, 404),
    ("GET", "/job-sets/{set}/", 200, 404),
    *(("POST", f"/job-sets/{{set}}/{action}/", 302, 404) for action in ("cancel", "reprioritise", "retry-failed")),
    ("GET", "/new/file/?clone={job}", 200, 404),
    ("GET", "/settings/templates/new/?job={job}", 403, 403),
    ("GET", "/quotas/research/", 200, 404),
    ("GET", "/quotas/research/?csv=line", 200, 404),
    ("GET", "/quotas/root/", 404, 404),
    ("POST", "/settings/webhooks/1/", 403, 403),
    *(("POST", f"/settings/what-if/any/{page}", 403, 403) for page in ("", "edit/", "apply/", "exactly/")),
    ("GET", "/costs/?department=research", 200, 404),
    ("GET", "/costs/?department=research&csv=jobs", 200, 404),
    ("POST", "/jobs/{job}/release/", 403, 404),
    ("POST", "/settings/departments/research/edit/", 403, 404),
    ("POST", "/settings/departments/research/pause/", 403, 404),
    ("POST", "/settings/departments/research/archive/", 403, 404),
]
REST = [
    ("GET", "jobs/{job}/", 200, 404),
    ("GET", "jobs/{job}/events/", 200, 404),
    ("GET", "jobs/{job}/start-time/", 200, 404),
    ("GET", "jobs/{job}/log/", 200, 404),
    ("GET", "jobs/{job}/log/search/?text=x", 200, 404),
    ("GET", "jobs/{job}/log/download/", 200, 404),
    ("GET", "jobs/{job}/log/ray/", 200, 404),
    ("POST", "jobs/{job}/cancel/", 200, 404),
    ("POST", "jobs/{job}/run-again/", 201, 404),
    ("POST", "jobs/{job}/widen/", 400, 404),
    ("GET", "job-sets/{set}/", 200, 404),
    ("GET", "job-sets/{set}/events/", 200, 404),
    ("POST", "job-sets/{set}/cancel/", 200, 404),
    ("POST", "job-sets/{set}/reprioritise/", 400, 404),
    ("POST", "job-sets/{set}/retry-failed/", 200, 404),
    ("GET", "queues/research/", 200, 404),
    ("PATCH", "queues/research/", 403, 404),
    ("DELETE", "queues/research/", 403, 404),
    ("POST", "queues/", 403, 403),
    ("POST", "quotas/import/", 403, 403),
    ("GET", "quotas/export/?as=kueue", 403, 403),
    ("PUT", "quotas/fair-share/", 403, 403),
    ("POST", "replays/", 403, 403),
    ("GET", "replays/any/", 403, 403),
    ("POST", "replays/any/apply/", 403, 403),
    ("PATCH", "costs/settings/", 403, 403),
    ("GET", "clusters/", 403, 403),
    ("POST", "clusters/", 403, 403),
    ("POST", "clusters/test/test/", 403, 403),
    ("DELETE", "clusters/test/", 403, 403),
]
OPERATORS_PAGES = [
    ("GET", "/clusters/"),
    ("GET", "/clusters/test/"),
    ("POST", "/clusters/new/"),
    *(("POST", f"/clusters/test/{page}/") for page in ("settings", "test", "state", "remove")),
    ("POST", "/clusters/test/machines/"),
    ("GET", "/clusters/test/catalogue.csv"),
    ("GET", "/settings/templates/"),
    ("POST", "/settings/templates/new/"),
    ("GET", "/settings/departments/"),
    ("POST", "/settings/departments/new/"),
    ("POST", "/settings/departments/research/test/"),
    ("POST", "/settings/departments/import/"),
    ("GET", "/settings/departments/kueue.yaml"),
    ("POST", "/settings/departments/half-life/"),
    ("POST", "/settings/billing/"),
    ("POST", "/settings/webhooks/"),
    ("POST", "/settings/what-if/"),
    ("POST", "/settings/groups/"),
    ("POST", "/settings/users/"),
    ("POST", "/settings/users/{user}/"),
]


@pytest.mark.parametrize(("method", "path", "for_member", "for_outsider"), PAGES)
def test_pages_are_for_members(developer, outsider, method, path, for_member, for_outsider):
    job = submit(developer, job_set="nightly")
    path = path.format(job=job.pk, set=job.job_set_id)
    assert Client().generic(method, path).url.startswith("/sign-in/")
    assert browser_of(outsider).generic(method, path).status_code == for_outsider
    assert list(Job.objects.values_list("state", flat=True)) == ["queued"]
    assert browser_of(developer).generic(method, path).status_code == for_member


@pytest.mark.parametrize(("method", "path", "for_member", "for_outsider"), REST)
def test_rest_is_for_members(developer, outsider, method, path, for_member, for_outsider):
    job = submit(developer, job_set="nightly")
    path = "/api/v1/" + path.format(job=job.pk, set=job.job_set_id)
    assert Client().generic(method, path).status_code == 401
    assert api_of(outsider).generic(method, path).status_code == for_outsider
    assert list(Job.objects.values_list("state", flat=True)) == ["queued"]
    assert api_of(developer).generic(method, path).status_code == for_member


@pytest.mark.parametrize(("method", "path"), OPERATORS_PAGES)
def test_settings_are_for_operators(developer, operator, method, path):
    Cluster.objects.create(name="test", backend="kubernetes")
    path = path.format(user=developer.pk)
    assert browser_of(developer).generic(method, path).status_code == 403
    assert browser_of(operator).generic(method, path).status_code in (200, 302)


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
    response = api_of(operator).get(f"/api/v1/{route}/a%00b/")
    assert (response.status_code, "detail" in response.json()) == (404, True)
