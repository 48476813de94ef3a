import random
import re
from decimal import Decimal

import pytest
from django.db.models import Sum

from jobdeck.errors import InputError
from jobs import tasks
from jobs.clusters import machines
from jobs.models import Attempt, Job
from portal.core.models import User
from quotas.billing.actions import change_billing, set_rates
from quotas.billing.period import Period
from quotas.billing.report import CostReport
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Charge, Month, Spending
from quotas.spec.departments import Role
from tests.helpers import admit, admit_all, api_of, browser_of, csv_of, finish, job_file, post_json, seeds, submit

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def priced(clock, cluster, operator):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    return cluster


def costs(user, month, by="subtotals"):
    return {row["Department"]: Decimal(row["Cost (USD)"]) for row in csv_of(user, "/costs/", month=month, csv=by)}


def test_a_job_pays_the_price_of_the_time_and_each_month_gets_its_part(clock, priced, developer, operator):
    job = admit(submit(developer, cpu="2"))
    clock.advance(hours=30)
    set_rates(priced, {"cpu": "3", "memory": "0"}, actor=operator)
    clock.advance(hours=10)  # six of them in January
    assert job.cost.amount == 2 * (30 + 3 * 10)
    finish(job)
    clock.advance(hours=5)
    assert job.cost.amount == 120
    assert costs(operator, "2031-01") == {"root": 96, "research": 96}
    assert costs(operator, "2031-02") == {"root": 24, "research": 24}
    assert [(row["Day"], row["Cost (USD)"]) for row in csv_of(operator, "/costs/", month="2031-01", csv="days")] == [
        ("2031-01-30", "24.000000"),
        ("2031-01-31", "72.000000"),
    ]


def test_by_machine_a_job_pays_its_share_at_the_catalogue_of_the_time(clock, cluster, developer, operator):
    machines.change(cluster, catalogue="name,cpu,memory,price\nbox,4,16Gi,2", actor=operator)
    job = admit(submit(developer, cpu="1"))
    clock.advance(hours=1)
    machines.change(cluster, catalogue="name,cpu,memory,price\nbox,4,16Gi,8", actor=operator)
    clock.advance(hours=1)
    machines.change(cluster, catalogue="name,cpu,memory,price\nbox,4,16Gi,", actor=operator)
    clock.advance(hours=1)
    assert (job.cost.amount, job.cost.unpriced_s) == (Decimal("2.5"), 3600)
    assert "1 h unpriced" in browser_of(developer).get("/costs/").text
    assert "the catalogue has no price for box" in browser_of(developer).get(job.get_absolute_url()).text


def assert_running_totals_match_the_charges():
    charged = Charge.objects.filter(amount__gt=0).values_list("month", "claim__lineage").annotate(Sum("amount"))
    assert set(Spending.objects.values_list("month", "lineage", "amount")) == set(charged) != set()


@pytest.mark.parametrize("seed", seeds(3))
def test_departments_users_days_and_jobs_add_up_exactly(clock, priced, operator, seed):
    chance, running = random.Random(seed), []
    for name, parent in [("a", "root"), ("a1", "a"), ("a2", "a"), ("b", "root")]:
        actions.create_department(name, parent=parent, actor=operator)
    people = [User.objects.create_user(name, is_operator=True) for name in ("first", "second")]
    for _ in range(25):
        size = {"cpu": f"{chance.randint(1, 3000)}m", "memory": f"{chance.randint(64, 999)}Mi"}
        running.append(admit(submit(chance.choice(people), queue=chance.choice(["a1", "a2", "b"]), **size)))
        clock.advance(seconds=chance.uniform(1, 20_000))
        if chance.random() < 0.6:
            finish(running.pop(chance.randrange(len(running))))
        if chance.random() < 0.2:
            set_rates(priced, {name: round(chance.random(), 6) for name in ("cpu", "memory")}, actor=operator)
        tasks.bill()
    for job in running:
        finish(job)

    assert_running_totals_match_the_charges()
    reports = [CostReport(Period.of_month(name), operator) for name in ("2031-01", "2031-02")]
    assert reports[0].month.closed_at and all(each.total.cost for each in reports)
    for report in reports:
        by_name = {each.name: each.total.cost for each in report.departments}
        assert by_name["a"] == by_name["a1"] + by_name["a2"]
        assert {report.total.cost} == {
            by_name["root"],
            by_name["a"] + by_name["b"],
            sum(each.total.cost for each in report.jobs),
            sum(each.cost for each in report.users.values()),
            sum(each.total() for each in report.days.values()),
        }
    assert sum(job.cost.amount for job in Job.objects.all()) * 10**6 == sum(each.total.cost for each in reports)


def test_a_closed_month_never_changes(clock, priced, developer, research, operator):
    actions.change_department(research, cost_centre="4711", budget=Decimal(500), actor=operator)
    job = admit(submit(developer, cpu="1"))
    clock.advance(days=3)
    tasks.bill()

    def january():
        tables = ("departments", "users", "cost-centres", "jobs", "days", "subtotals")
        found = [csv_of(operator, "/costs/", month="2031-01", csv=key) for key in tables]
        for row in found[tables.index("jobs")]:
            del row["Ended"], row["Outcome"]  # the job runs on
        return found

    before = january()
    assert (before[2][0]["Cost centre"], before[2][0]["Cost (USD)"]) == ("4711", "36.000000")
    actions.create_department("science", actor=operator)
    actions.change_department(research, parent="science", cost_centre="9", budget=None, actor=operator)
    change_billing(
        currency="eur", exchange_rate=Decimal("0.5"), time_zone="asia/tokyo", amounts="convert", actor=operator
    )
    set_rates(priced, {"cpu": "7", "memory": "7"}, actor=operator)
    User.objects.filter(pk=developer.pk).update(username="renamed")
    finish(job, Attempt.Outcome.EVICTED)
    assert january() == before
    assert (job.cost.amount, job.cost.currency) == (36, "EUR")


def test_months_end_at_midnight_in_the_billing_time_zone(clock, priced, developer, operator):
    change_billing(time_zone="America/New_York", actor=operator)
    admit(submit(developer, cpu="1"))
    clock.advance(days=45)
    assert costs(operator, "2031-01")["root"] == 36 + 5
    assert costs(operator, "2031-02")["root"] == 28 * 24
    assert Month.objects.get(pk="2031-03").until.isoformat() == "2031-04-01T04:00:00+00:00"


def test_hours_are_split_into_guaranteed_borrowed_and_lost(clock, priced, developer, outsider, research, operator):
    actions.change_department(research.parent, quota=Quota(maximum={"cpu": 4000}), actor=operator)
    actions.change_department(research, quota=Quota({"cpu": 1000}), actor=operator)
    actions.change_department(outsider.memberships.get().department, quota=Quota({"cpu": 1000}), actor=operator)
    admit(submit(developer, cpu="3", priority=1))
    victim = admit(submit(developer, cpu="1"))
    clock.advance(hours=2)
    admit(submit(outsider, cpu="1"))
    finish(victim)
    admit_all()
    actions.change_department(research, quota=Quota({"cpu": 2000}), actor=operator)
    clock.advance(hours=1)
    report = api_of(operator).get("/api/v1/costs/2031-01/").json()
    assert {each["name"]: each["hours"]["cpu"] for each in report["departments"]} == {
        "root": {"guaranteed": 5, "borrowed": 5, "lost": 2},
        "elsewhere": {"guaranteed": 1, "borrowed": 0, "lost": 0},
        "research": {"guaranteed": 4, "borrowed": 5, "lost": 2},
    }
    assert (report["total"]["cost"], report["total"]["lost"], victim.cost.lost) == ("12.000000", "2.000000", 2)


def test_the_report_has_a_budget_column_once_there_is_a_budget(clock, priced, developer, research, operator):
    admit(submit(developer, cpu="1"))
    clock.advance(hours=1)
    assert "<th>Budget</th>" not in browser_of(operator).get("/costs/").text
    actions.change_department(research, budget=Decimal(10), actor=operator)
    page = browser_of(operator).get("/costs/").text
    assert "<th>Budget</th>" in page and "10% of 10.00" in page


def test_every_column_of_the_departments_csv_counts_each_charge_once(clock, priced, developer, research, operator):
    actions.create_department("science", actor=operator)
    actions.change_department(research, parent="science", actor=operator)
    admit(submit(developer, cpu="1"))
    actions.create_department("vision", parent="research", actor=operator)  # research still runs a job of its own
    admit(submit(developer, cpu="2"))
    clock.advance(hours=1)
    columns = ("Path", "Jobs", "Cost (USD)", "Core-hours guaranteed")
    assert [[row[key] for key in columns] for row in csv_of(operator, "/costs/", csv="departments")] == [
        ["root/science/research", "1", "1.000000", "1"],
        ["root/science/research/vision", "1", "2.000000", "2"],
    ]
    assert costs(operator, "2031-01") == {"root": 3, "science": 3, "research": 3, "vision": 2}


def test_a_department_that_moved_shows_all_that_it_spent_of_its_budget(
    clock, priced, developer, outsider, research, operator
):
    actions.change_department(research, parent="elsewhere", budget=Decimal(10), actor=operator)
    for parent, hours in (("elsewhere", 0.5), ("root", 9.7)):
        actions.change_department(research, parent=parent, actor=operator)
        job = admit(submit(developer, cpu="1"))
        clock.advance(hours=hours)
        finish(job)
    for user in (operator, developer):
        assert re.findall(r"\d+% of 10.00", browser_of(user).get("/costs/").text) == ["102% of 10.00"] * 2
    assert "10.2" not in api_of(outsider).get("/api/v1/costs/2031-01/").text
    assert "% of 10.00" not in browser_of(outsider).get("/costs/").text


def test_people_see_only_their_departments_costs(clock, priced, developer, outsider):
    admit(submit(developer, cpu="1", name="private"))
    admit(submit(outsider, cpu="2"))
    clock.advance(hours=1)
    assert costs(outsider, "2031-01") == {"elsewhere": 2}
    pages = [browser_of(outsider).get(f"/costs/?csv={key}").text for key in ("", "users", "jobs", "days")]
    pages += [api_of(outsider).get(f"/api/v1/costs/2031-01/{route}").text for route in ("", "jobs/")]
    assert not [word for word in ("research", "developer", "private") if word in "".join(pages)]


def test_names_in_a_csv_stay_text(clock, priced, research, operator):
    user = User.objects.create_user("@SUM")
    actions.change_department(research, members={"@SUM": Role.MEMBER}, cost_centre="007", actor=operator)
    admit(submit(user, name='=HYPERLINK("x")'))
    [row] = csv_of(operator, "/costs/", csv="jobs")
    assert [row[key] for key in ("Job", "User", "Cost centre")] == ['\'=HYPERLINK("x")', "'@SUM", "'007"]


def test_the_preview_gives_the_price_that_is_then_charged(clock, cluster, developer, operator):
    change_billing(currency="EUR", exchange_rate=Decimal("0.9"), actor=operator)
    preview = post_json(api_of(developer), "jobs/preview/", {"text": job_file(cpu="3", pods=2)}).json()
    job = admit(submit(developer, cpu="3", pods=2))
    clock.advance(hours=1)
    assert preview["price"] > 0
    assert (preview["price"], preview["currency"]) == (pytest.approx(float(job.cost.amount), abs=1e-6), "EUR")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"currency": "euro"}, "three letters"),
        ({"time_zone": "../x"}, "not a time zone"),
        ({"exchange_rate": 2}, "is 1"),
    ],
)
def test_wrong_billing_settings_are_refused(operator, change, message):
    with pytest.raises(InputError, match=message):
        change_billing(**change, actor=operator)


@pytest.mark.parametrize(("amounts", "factor"), [("convert", 150), ("keep", 1)])
def test_a_new_currency_asks_what_becomes_of_the_old_amounts(
    clock, priced, developer, research, operator, amounts, factor
):
    actions.change_department(research, budget=Decimal(10), actor=operator)
    job, yen = admit(submit(developer, cpu="1")), {"currency": "JPY", "exchange_rate": Decimal(150)}
    clock.advance(hours=2)
    with pytest.raises(InputError, match=r"2\.00 USD become 300\.00 JPY if you convert"):
        change_billing(**yen, actor=operator)
    change_billing(**yen, amounts=amounts, actor=operator)
    clock.advance(hours=1)
    research.refresh_from_db()
    assert (job.cost.amount, research.budget) == (3 * factor, 10 * factor)
    finish(job)
    change_billing(currency="USD", exchange_rate=Decimal(1), amounts=amounts, actor=operator)
    assert job.cost.amount == 3
    assert_running_totals_match_the_charges()


@pytest.mark.parametrize("amount", ["1e30", "1e-30", "NaN", 10**17])
def test_an_impossible_amount_is_refused_by_rest(cluster, research, operator, amount):
    changes = {"costs/settings": {"exchange_rate": amount}, "clusters/test": {"rates": {"cpu": amount, "memory": 0}}}
    for route, body in (changes | {"queues/root": {"budget": amount}}).items():
        assert api_of(operator).patch(f"/api/v1/{route}/", body, content_type="application/json").status_code == 400


def test_operators_set_rates_on_the_billing_page(cluster, operator):
    def save(**rates):
        typed = {f"cluster-{cluster.pk}-{name}": text for name, text in rates.items()}
        return browser_of(operator).post("/settings/billing/", {"cluster": "test", **typed})

    assert "for both cpu and memory" in save(cpu="0.04").text
    assert "with a point" in save(cpu="0,04", memory="0").text
    assert save(cpu="0.04", memory="0", rates="GPU:a100 = 2.50").status_code == 302
    rates = api_of(operator).get("/api/v1/clusters/test/").json()["rates"]
    assert rates == {"cpu": "0.04", "memory": "0", "gpu:A100": "2.50"}
