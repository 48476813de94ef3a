import random
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import actions, tasks
from jobs.lifecycle import finished_pods, transitions
from jobs.models import Attempt, Job, Pod, RemovedJob, Workspace
from jobs.ops import retention
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.workspaces import actions as workspaces
from portal.core.models import Installation
from quotas.accounting import ledger, summaries
from quotas.billing import budgets, tally
from quotas.billing.actions import change_billing, set_rates
from quotas.departments import actions as departments
from quotas.engine_input.replay_input import claims_during
from quotas.models import Average, Claim, Day, Month, Summarised
from tests.helpers import BUSYBOX, admit, api_of, browser_of, finish, job_file, submit
from tests.jobs.lifecycle.test_dependencies import Run
from tests.jobs.ops.conftest import age
from tests.jobs.waste.conftest import NODE_LOST, OWN_FAULT, pods  # noqa: F401

pytestmark = pytest.mark.usefixtures("keeps_jobs_100_days")

SMALL, HALF = {"cpu": "2", "memory": "4Gi"}, {"cpu": 1, "memory": 2}
RANGES = ["month=2031-01", "month=2031-02", "from=2031-01-31&to=2031-02-01", "from=2031-01-01&to=2031-06-30"]


@pytest.fixture
def history(pods, clock, cluster, operator, developer, colleague, outsider, research):  # noqa: F811
    """Three days around the end of a month, and one job four months later."""
    Installation.objects.filter(pk=Installation.current().pk).update(created_at=clock.now)
    departments.change_department(research, budget="50", cost_centre="R1", actor=operator)
    chance = random.Random(1)
    for number, cause in enumerate([None, OWN_FAULT, None, None]):
        job = pods.run([developer, colleague, outsider][number % 3], HALF, name=f"plain-{number}", **SMALL)
        pods.wait(chance.randint(2, 5))
        clock.advance(hours=chance.randint(6, 14))
        pods.end(job, cause)
        set_rates(cluster, {"cpu": f"0.{number + 3}7", "memory": "0.10"}, actor=operator)

    request = SubmitRequest(job_file("echo ${n}", name="swept", **SMALL), Inputs(sweep={"n": "1..3"}))
    swept = [pods.start(job, HALF) for job in submitting.submit(request, actor=developer)[0]]
    pods.wait(3)
    for job, cause in zip(swept, [OWN_FAULT, None, None], strict=True):
        pods.end(job, cause)
    [retry] = actions.retry_failed(swept[0].job_set, actor=developer)
    evicted, shrinking = pods.run(colleague, HALF, name="evicted", **SMALL), pods.run(developer, HALF, pods=2, **SMALL)
    pods.start(retry, HALF)
    pods.wait(3)

    never_admitted = submit(outsider, name="preemptor")
    ledger.note_eviction(evicted.attempts.get().claim, never_admitted.attempts.get().claim)
    for job in (never_admitted, submit(developer, name="cancelled")):
        actions.cancel(job, actor=operator)
    finish(evicted, Attempt.Outcome.EVICTED, NODE_LOST)
    with transitions.locked(job=shrinking) as attempt:
        attempt.pods.filter(index=0).update(phase="succeeded", finished_at=timezone.now())
        finished_pods.give_back(attempt, [each.status(attempt.name) for each in attempt.pods.all()], None)
    pods.start(evicted, HALF)
    clock.advance(hours=20)
    for job in (evicted, shrinking, retry):
        pods.end(job)

    run = Run(developer, {"prepare": {}, "train": {"after": ["prepare"]}, "alert": {"after": {"prepare": "failed"}}})
    for step in ("prepare", "train"):
        clock.advance(minutes=30)
        run.end(step)
    workspace = workspaces.create("dev", {"image": BUSYBOX, **SMALL}, actor=developer)
    pods.idle.append(pods.start(workspace.job))
    Workspace.objects.mark_active(clock.now)
    pods.wait(15)
    pods.end(pods.idle.pop())
    workspace.delete()

    age(clock, 120)
    recent = admit(submit(developer, name="recent", **SMALL))
    clock.advance(hours=2)
    finish(recent)
    clock.advance(hours=2)
    add_up()


def add_up():
    summaries.catch_up(most_seconds=600)
    tally.store_due_days(most_seconds=600)
    tasks.add_up_costs()


def charts_of(page):
    return {chart.key: (chart.figure, chart.rows) for chart in page.context["charts"]}


def everything_seen_by(user):
    browser, api, seen = browser_of(user), api_of(user), {}

    def get(client, path):
        answer = client.get(path)
        assert answer.status_code == 200, path
        return answer

    for path in ("/quotas/?span=1y", "/quotas/research/?span=1y", "/quotas/research/?span=1y&resource=memory"):
        seen[path] = charts_of(get(browser, path))
    for query in (*RANGES, f"{RANGES[-1]}&user=developer", f"{RANGES[-1]}&department=research"):
        for key in ("departments", "subtotals", "users", "cost-centres", "jobs"):
            seen[query, key] = get(browser, f"/costs/?{query}&csv={key}").text
        for key in ("users", "queues", "jobs"):
            seen[query, "waste", key] = get(browser, f"/costs/waste/?{query}&csv={key}").text
        page = get(browser, f"/costs/?{query}").context
        seen[query, "page"] = (page["chart"], page["departments"], page["jobs"])
        works = get(browser, f"/costs/waste/?{query}").context["works"]
        seen[query, "waste"] = [(each.row, each.name, each.path) for each in works]
        for path in (each.path for each in works if each.row.jobs > 1):
            get(browser, path)
    for path in ("2031-01/", "2031-02/", "2031-02/jobs/", f"range/?{RANGES[2]}", f"range/jobs/?{RANGES[3]}"):
        seen[path] = get(api, f"/api/v1/costs/{path}").json()
    return seen


def everything(*users):
    week = claims_during(timezone.now() - timedelta(days=7), timezone.now())
    return {
        **{(user.username, key): value for user in users for key, value in everything_seen_by(user).items()},
        "budgets": [budgets.spending(month) for month in Month.objects.all()],
        "fair share": list(Average.objects.order_by("pk").values()),
        "replays": list(week.values()),
    }


@pytest.mark.full
def test_every_chart_and_bill_is_the_same_without_its_jobs(history, operator, developer):
    before, claims = everything(operator, developer), Claim.objects.count()
    assert "plain-1" in before["developer", (RANGES[3], "jobs")]
    assert "plain-2" not in before["developer", (RANGES[3], "jobs")]
    assert "elsewhere" in str(before["operator", "/quotas/research/?span=1y"]["evictions"])

    retention.sweep()
    assert ([job.name for job in Job.objects.all()], Pod.objects.count()) == (["recent"], 0)
    assert Claim.objects.count() == claims - 2  # those of "cancelled" and "alert"
    assert everything(operator, developer) == before
    assert "The job was removed because of its age." in browser_of(developer).get(f"/costs/waste/?{RANGES[3]}").text

    # The most that late news and a change of the billing settings can have made again.
    for zone in ("Europe/Berlin", "UTC"):
        change_billing(time_zone=zone, actor=operator)
    Summarised.objects.all().delete()
    Day.objects.all().delete()
    add_up()
    assert everything(operator, developer) == before


def test_a_link_to_a_removed_job_says_so_to_those_who_saw_it(pods, clock, developer, outsider, settings):  # noqa: F811
    job = pods.run(developer, name="private-name", **SMALL)
    clock.advance(hours=1)
    pods.end(job)
    age(clock)
    retention.sweep()
    assert RemovedJob.objects.get().pk == job.pk
    for path in (job.get_absolute_url(), f"/jobs/{job.pk}/size/"):
        own, others = (browser_of(user).get(path) for user in (developer, outsider))
        assert (own.status_code, others.status_code) == (404, 404)
        assert all(each in own.text for each in ("private-name", "removed because of its age", "1.40 USD"))
        assert f"<dt>Owner</dt><dd>{developer}</dd>" in own.text
        assert "private-name" not in others.text
    for route in ("", "log/", "outputs/"):
        answer = api_of(developer).get(f"/api/v1/jobs/{job.pk}/{route}")
        assert answer.status_code == 404
        assert answer.json()["detail"] == (
            f"Job {job.pk} (private-name) was removed because of its age. "
            "It ended on 2031-01-30 with the outcome succeeded."
        )
    assert "may be removed 100 days" in api_of(outsider).get(f"/api/v1/jobs/{job.pk}/").json()["detail"]
    settings.KEEP_LOGS_DAYS = 120  # a job stays as long as its log
    assert "may be removed 120 days" in api_of(outsider).get(f"/api/v1/jobs/{job.pk}/").json()["detail"]
