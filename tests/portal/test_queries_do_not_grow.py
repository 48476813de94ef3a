"""The figures are a budget: lower one when a page gets cheaper, and think before raising it."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import tasks
from jobs.backends.base import Observation
from jobs.kinds.base import PodStatus
from jobs.lifecycle.pod_sync import record_changes
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from quotas.departments import actions as quota_actions
from tests.helpers import api_of, browser_of, finish, job_file, submit

MOST_QUERIES = {
    "/": 14,
    "/?state=active&queue=research&owner=developer&search=test": 16,
    "/jobs/{job}/": 18,
    "/job-sets/{set}/": 11,
    "/job-sets/": 6,
    "/clusters/": 6,
    "/settings/audit/": 6,
    "/quotas/": 14,
    "/quotas/?span=1y": 14,
    "/quotas/research/": 34,
    "/costs/": 25,
    "/costs/?csv=jobs": 28,
    "/costs/waste/": 29,
    "/api/v1/waste/": 24,
    "/api/v1/jobs/": 3,
    "/api/v1/jobs/{job}/": 8,
    "/api/v1/jobs/{job}/log/": 4,
    "/api/v1/job-sets/": 4,
    "/api/v1/queues/": 9,
}


def sweep(user, count):
    return submitting.submit(SubmitRequest(job_file("echo ${n}"), Inputs(sweep={"n": f"1..{count}"})), actor=user)[0]


@pytest.fixture
def grow(cluster, developer, operator):
    def grow(count):
        """So many more jobs and departments, and a job of so many pods."""
        jobs, wide = sweep(developer, count), submit(developer, pods=count)
        for number in range(count):
            quota_actions.create_department(f"of-{count}-{number}", actor=operator)
        tasks.admit()
        for job in jobs[::2]:
            finish(job)
        tasks.add_up_costs()
        sweep(developer, count)  # these wait
        pods = [PodStatus(f"pod-{n}", "run", "main", n, "running", started_at=timezone.now()) for n in range(count)]
        record_changes(wide.attempts.get().pk, Observation(pods, timezone.now()))
        return {"job": wide.pk, "set": jobs[0].job_set_id}

    return grow


def test_ten_times_the_jobs_pods_and_departments_take_no_more_queries(grow, operator):
    browser, api = browser_of(operator), api_of(operator)

    def queries(path, ids):
        client = api if path.startswith("/api/") else browser
        client.get(path.format(**ids))  # the first request of all notes the token's use
        with CaptureQueriesContext(connection) as asked:
            assert client.get(path.format(**ids)).status_code == 200, path
        return len(asked)

    few, many = ({path: queries(path, ids) for path in MOST_QUERIES} for ids in map(grow, (3, 30)))
    assert few == many
    assert {path: count for path, count in many.items() if count > MOST_QUERIES[path]} == {}


def test_the_job_list_is_a_small_page_however_many_there_are(cluster, developer):
    sweep(developer, 520)
    first, last = (browser_of(developer).get("/", {"page": page}) for page in (1, 11))
    assert [len(each.context["page"]) for each in (first, last)] == [50, 20]
    assert "over 500" in first.text and "of 520" in last.text
    assert len(first.content) < 100_000
