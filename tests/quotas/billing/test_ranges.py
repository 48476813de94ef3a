import csv
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.models import Attempt
from quotas.accounting import ledger
from quotas.billing import tally
from quotas.billing.actions import change_billing, set_rates
from quotas.billing.period import Period
from quotas.billing.report import CostReport
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Day
from tests.helpers import admit, api_of, browser_of, csv_of, finish, seeds, submit


@pytest.fixture(autouse=True)
def priced(clock, cluster, operator):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    return cluster


def total(viewer, first, last=None, **query):
    """It is the same before and after the days are stored."""
    query |= {"from": first, "to": last or first}
    before = api_of(viewer).get("/api/v1/costs/range/", query).json()["total"]
    tasks.add_up_costs()
    assert api_of(viewer).get("/api/v1/costs/range/", query).json()["total"] == before
    return before


def cost(*arguments, **query):
    return Decimal(total(*arguments, **query)["cost"])


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("this-week", "2032-03-01", "2032-03-07"),
        ("last-week", "2032-02-23", "2032-02-29"),
        ("this-month", "2032-03-01", "2032-03-31"),
        ("last-month", "2032-02-01", "2032-02-29"),
        ("last-30-days", "2032-02-01", "2032-03-01"),
    ],
)
def test_named_ranges_follow_the_billing_time_zone(clock, operator, name, first, last):
    change_billing(time_zone="Asia/Tokyo", actor=operator)
    clock.now = datetime(2032, 2, 29, 16, tzinfo=UTC)  # there it is Monday, 1 March
    found = api_of(operator).get("/api/v1/costs/range/", {"range": name}).json()
    assert (found["first_day"], found["last_day"]) == (first, last)


def test_a_day_on_which_clocks_change_has_its_true_length(clock, developer, operator):
    change_billing(time_zone="Europe/Berlin", actor=operator)
    clock.now = datetime(2031, 3, 28, tzinfo=UTC)
    admit(submit(developer, cpu="1"))
    clock.now = datetime(2031, 4, 2, 10, tzinfo=UTC)
    assert [cost(operator, f"2031-{day}") for day in ("03-29", "03-30", "03-31", "04-02", "04-03")] == [
        24,
        23,
        24,
        12,
        0,
    ]
    assert total(operator, "2031-03-30", "2031-04-01") == {
        "cost": "71.000000",
        "lost": "0.000000",
        "unpriced_s": 0,
        "jobs": 1,
    }


def test_a_new_time_zone_loses_no_hour_and_repeats_none(clock, developer, operator):
    admit(submit(developer, cpu="1"))
    clock.advance(days=5)
    assert cost(operator, "2031-02-01") == 24
    change_billing(time_zone="America/New_York", actor=operator)
    assert [cost(operator, day) for day in ("2031-01-31", "2031-02-01", "2031-02-02")] == [24, 29, 24]
    assert cost(operator, "2031-01-01", "2031-02-28") == 120


def test_late_news_changes_days_that_were_stored(clock, developer, operator):
    clock.now = datetime(2031, 2, 3, tzinfo=UTC)
    ended, evicted = (admit(submit(developer, cpu="1")).attempts.get().claim for _ in range(2))
    clock.advance(days=3, hours=1)
    assert cost(operator, "2031-02-03", "2031-02-05") == 144 and Day.objects.filter(date="2031-02-05").exists()
    ledger.release(ended, datetime(2031, 2, 4, 6, tzinfo=UTC))
    assert cost(operator, "2031-02-03", "2031-02-05") == 72 + 30
    ledger.note_eviction(evicted, None)
    assert total(operator, "2031-02-03")["lost"] == "24.000000"


def test_a_day_that_is_dropped_while_a_report_is_read_is_not_left_out(clock, developer, operator, monkeypatch):
    admit(submit(developer, cpu="1"))
    clock.advance(days=1)
    tasks.add_up_costs()
    lines = tally.Tally.lines
    monkeypatch.setattr(tally.Tally, "lines", lambda *given: Day.objects.all().delete() and lines(*given))
    assert CostReport(Period.of_month("2031-01"), operator).total.cost == 24 * 10**6


def test_two_currencies_are_never_added(clock, developer, operator):
    admit(submit(developer, cpu="1"))
    clock.advance(days=3)
    tasks.bill()
    tasks.add_up_costs()
    change_billing(currency="EUR", exchange_rate=Decimal("0.5"), amounts="convert", actor=operator)
    both = {"from": "2031-01-31", "to": "2031-02-01"}
    for path in ("/api/v1/costs/range/", "/api/v1/waste/", "/costs/", "/costs/waste/"):
        answer = (api_of if "api" in path else browser_of)(operator).get(path, both)
        assert answer.status_code == 400 and "2031-02-01 to 2031-02-01 is in EUR" in answer.text
    assert 'href="?from=2031-01-31&amp;to=2031-01-31"' in answer.text
    assert (cost(operator, "2031-01-31"), cost(operator, "2031-02-01")) == (24, 12)


def test_each_months_charges_stay_with_the_cost_centre_of_that_month(clock, developer, research, operator):
    actions.change_department(research, cost_centre="old", actor=operator)
    admit(submit(developer, cpu="1"))
    clock.advance(days=3)
    tasks.bill()
    actions.change_department(research, cost_centre="new", actor=operator)
    rows = csv_of(operator, "/costs/", csv="cost-centres", **{"from": "2031-01-31", "to": "2031-02-02"})
    assert [[row["Dates"], row["Cost (USD)"], row["Cost centre"]] for row in rows] == [
        ["2031-01-31_2031-02-02", "36.000000", "new"],
        ["2031-01-31_2031-02-02", "24.000000", "old"],
    ]


def test_a_report_is_narrowed_to_a_person_within_what_one_may_see(clock, developer, colleague, outsider, operator):
    for user, cpu in ((developer, "1"), (colleague, "2"), (outsider, "4")):
        admit(submit(user, cpu=cpu))
    clock.advance(days=3)
    tasks.bill()
    for last in ("2031-01-30", "2031-01-31"):
        hours = 12 if last == "2031-01-30" else 36
        costs = [cost(developer, "2031-01-01", last, user=name) for name in ("", "colleague", "outsider", "nobody")]
        assert costs == [3 * hours, 2 * hours, 0, 0]
    for key in ("days", "jobs", "departments", "subtotals"):
        rows = csv.DictReader(
            browser_of(developer).get(f"/costs/?month=2031-01&user=colleague&csv={key}").text.splitlines()
        )
        assert sum(Decimal(row["Cost (USD)"]) for row in rows) == 72


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("from=2031-02-30", "first day like"),
        ("to=2031-01-01", "first day like"),
        ("from=2031-01-01&to=9999-12-31", "last day like"),
        ("from=2031-01-02&to=2031-01-01", "before it begins"),
        ("from=2020-01-01&to=2031-01-02", "at most 3,660 days"),
        ("range=last-week&from=2031-01-01", "only one of them"),
        ("range=soon", "range"),
    ],
)
def test_a_wrong_range_is_refused_in_plain_words(operator, query, message):
    for answer in (browser_of(operator).get(f"/costs/?{query}"), api_of(operator).get(f"/api/v1/waste/?{query}")):
        assert answer.status_code == 400 and message in answer.text


def test_a_range_from_before_the_portal_is_empty(operator):
    for path in ("/costs/", "/costs/waste/"):
        assert "Nothing ran" in browser_of(operator).get(f"{path}?from=2020-01-01&to=2020-01-31").text
    assert csv_of(operator, "/costs/", csv="jobs", **{"from": "2020-01-01", "to": "2020-01-02"}) == []


@pytest.mark.parametrize("seed", seeds(5))
def test_adjacent_ranges_add_up_whatever_is_stored(
    clock, priced, developer, colleague, outsider, research, operator, seed
):
    chance, running, people = random.Random(seed), [], [developer, colleague, outsider]
    change_billing(time_zone=chance.choice(["Asia/Kathmandu", "America/St_Johns"]), actor=operator)
    actions.change_department(research, quota=Quota({"cpu": 2000}), actor=operator)
    for _ in range(25):
        running.append(admit(submit(chance.choice(people), cpu=f"{chance.randint(1, 3000)}m")))
        clock.advance(seconds=chance.choice([0, chance.uniform(1, 70_000)]))
        if chance.random() < 0.7:
            outcome = chance.choice([Attempt.Outcome.SUCCEEDED, Attempt.Outcome.EVICTED])
            finish(running.pop(chance.randrange(len(running))), outcome)
        if chance.random() < 0.2:
            set_rates(priced, {name: round(chance.random(), 6) for name in ("cpu", "memory")}, actor=operator)
        chance.choice([tasks.bill, tasks.add_up_costs, timezone.now])()

    def read(period):
        report = CostReport(period, operator)
        assert {report.total.cost} == {
            sum(each.total.cost for each in report.jobs),
            sum(each.total.cost for each in report.queues),
            sum(each.cost for each in report.users.values()),
            sum(each.cost for each in report.cost_centres.values()),
            sum(each.total() for each in report.days.values()),
        }
        assert report.total.jobs == len(report.jobs)
        assert [(it.subject, it.total) for it in report.dearest_jobs(3)] == [
            (it.subject, it.total) for it in report.jobs[:3]
        ]
        hours = report.departments[0].hours.get("cpu", (0, 0, 0)) if report.departments else (0, 0, 0)
        return report.total.cost, {each.subject: each.total.cost for each in report.jobs}, hours

    first, last = date(2031, 1, 29), date(2031, 2, 20)
    cuts = [first + timedelta(days=each) for each in chance.sample(range(1, 7), 3)]
    periods = [
        Period(first, last),
        *(it for cut in cuts for it in (Period(first, cut), Period(cut + timedelta(1), last))),
    ]
    whole, *parts = stored = list(map(read, periods))
    for before, after in zip(parts[::2], parts[1::2], strict=True):
        assert before[0] + after[0] == whole[0] > 0
        assert {key: before[1].get(key, 0) + after[1].get(key, 0) for key in whole[1]} == whole[1]
        assert [sum(each) for each in zip(before[2], after[2], strict=True)] == pytest.approx(whole[2])
    assert whole[0] == sum(CostReport(Period.of_month(name), operator).total.cost for name in ("2031-01", "2031-02"))
    assert Day.objects.filter(date__gte="2031-01-31", month="2031-01").delete()[0]
    assert [read(each)[:2] for each in periods] == [each[:2] for each in stored]
    Day.objects.all().delete()
    assert [read(each)[:2] for each in periods] == [each[:2] for each in stored]


def test_a_range_that_is_a_month_is_that_months_report(clock, developer, research, operator):
    actions.change_department(research, budget=Decimal(100), actor=operator)
    admit(submit(developer, cpu="1"))
    clock.advance(days=3)
    tasks.bill()
    for key in ("subtotals", "jobs", "days"):
        by_dates = csv_of(operator, "/costs/", csv=key, **{"from": "2031-01-01", "to": "2031-01-31"})
        assert by_dates == csv_of(operator, "/costs/", csv=key, month="2031-01") != []


@pytest.mark.parametrize(
    ("first", "unit", "bars"),
    [("2031-01-01", "day", [12, 24, 12]), ("2030-06-01", "week", [48]), ("2021-02-02", "month", [36, 12])],
)
def test_a_long_range_is_drawn_by_week_or_month(clock, developer, operator, first, unit, bars):
    job = admit(submit(developer, cpu="1"))
    clock.advance(days=2)
    finish(job)
    days = {"from": first, "to": "2031-02-01"}
    chart = browser_of(operator).get("/costs/", days).context["chart"]
    assert (chart.title, chart.figure["data"][0]["y"]) == (f"Cost by {unit}", bars)
    assert len(chart.rows) == 3 and cost(operator, *days.values()) == 48
    assert browser_of(operator).get("/costs/waste/", days).context["report"].total.cost == 48_000_000


def test_the_dearest_jobs_come_with_their_names(clock, developer):
    for cpu in "132":
        admit(submit(developer, name=f"of-{cpu}", cpu=cpu))
    clock.advance(hours=1)
    jobs = api_of(developer).get("/api/v1/costs/range/jobs/", {"limit": 2}).json()
    assert [(each["name"], each["total"]["cost"]) for each in jobs] == [("of-3", "3.000000"), ("of-2", "2.000000")]
