from decimal import Decimal

import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection

from jobdeck.errors import InputError
from jobs import tasks
from portal.core.models import AuditEntry
from quotas.billing import budgets
from quotas.billing.actions import set_rates
from quotas.departments import actions
from quotas.models import Department
from quotas.spec.departments import Role
from tests.helpers import admit, api_of, at_once, browser_of, finish, job_file, post_json, submit


@pytest.fixture
def science(clock, cluster, research, operator):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    science = actions.create_department("science", budget=Decimal(10), budget_holds_jobs=True, actor=operator)
    actions.change_department(research, parent="science", actor=operator)
    return science


def pass_time(clock, hours):
    clock.advance(hours=hours)
    tasks.bill()
    return list(AuditEntry.objects.filter(action__startswith="budget").order_by("pk").values_list("action", flat=True))


def test_a_budget_warns_once_then_holds_new_jobs_until_next_month(clock, science, developer, outsider, operator):
    running = admit(submit(developer, cpu="1"))
    assert pass_time(clock, 7.9) == []
    assert pass_time(clock, 0.2) == pass_time(clock, 1) == ["budget.warn"]
    assert "science has spent over 80% of its budget of 10.00 USD" in browser_of(operator).get("/quotas/").text
    assert admit(submit(developer, cpu="1m")).state == "starting"

    assert pass_time(clock, 1) == ["budget.warn", "budget.spent"]
    verdict = post_json(api_of(developer), "jobs/preview/", {"text": job_file()}).json()["verdict"]
    held = admit(submit(developer))
    assert verdict["reason"] == held.reason == "This month's budget of department science is spent."
    assert [each["code"] for each in held.findings] == ["budget-spent"]
    assert "depends on the budget" in api_of(developer).get(f"/api/v1/jobs/{held.pk}/start-time/").json()["message"]
    assert (admit(submit(outsider)).state, admit(running).state) == ("starting", "starting")

    pass_time(clock, 26)
    assert admit(held).state == "starting"


@pytest.mark.parametrize("change", [{"budget": Decimal(100)}, {"budget": None}, {"budget_holds_jobs": False}])
def test_changing_a_spent_budget_lets_jobs_start_at_once(clock, science, developer, operator, change):
    admit(submit(developer, cpu="1"))
    pass_time(clock, 11)
    held = admit(submit(developer))
    assert held.state == "queued"
    actions.change_department(science, **change, actor=operator)
    assert admit(held).state == "starting"


def test_a_spent_budget_stays_spent_when_its_job_ends_during_the_check(transactional_db, clock, science, developer):
    if connection.vendor != "postgresql":
        pytest.skip("On SQLite nothing else writes during a transaction.")
    job = admit(submit(developer, cpu="1"))
    pass_time(clock, 11)

    def end_it_after_the_sums_are_read(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if "quotas_spending" in sql:
            at_once(1, lambda: finish(job))
        return result

    with connection.execute_wrapper(end_it_after_the_sums_are_read):
        budgets.check()
    assert (job.state, list(Department.objects.out_of_budget())) == ("succeeded", [science])


def test_a_budget_that_holds_jobs_lets_no_unpriced_one_run(science, cluster, developer, outsider, operator):
    with pytest.raises(InputError, match=r"has no rate for its GPUs\. The budget of science holds"):
        submit(developer, gpu=1)
    assert admit(submit(outsider, gpu=1)).state == "starting"

    rates = {"cpu": "1", "memory": "0"}
    set_rates(cluster, rates | {"gpu": "2"}, actor=operator)
    job = submit(developer, gpu=1)
    set_rates(cluster, rates, actor=operator)
    assert admit(job).state == "queued" and "It has no price" in job.reason
    set_rates(cluster, rates | {"gpu": "0"}, actor=operator)
    assert admit(job).state == "starting"


def test_a_budget_that_only_warns_says_what_it_cannot_count(clock, science, developer, outsider, operator):
    actions.change_department(science, budget_holds_jobs=False, actor=operator)
    job = admit(submit(developer, gpu=1))
    clock.advance(hours=1)
    warning = "science is running 1 job with no price"
    assert all(warning in browser_of(operator).get(path).text for path in ("/quotas/", "/costs/"))
    assert warning not in browser_of(outsider).get("/quotas/").text
    finish(job)
    page = browser_of(operator).get("/costs/").text
    assert warning not in page and "Without the unpriced time" in page


def test_an_owner_sets_the_budgets_below_but_not_their_own(science, research, outsider, operator):
    actions.change_department(science, members={"outsider": Role.OWNER}, actor=operator)
    response = api_of(outsider).patch("/api/v1/queues/research/", {"budget": "5.5"}, content_type="application/json")
    assert response.json()["budget"] == "5.50"
    with pytest.raises(PermissionDenied):
        actions.change_department(science, budget=Decimal(1000), actor=outsider)
