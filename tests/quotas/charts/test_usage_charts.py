import csv
import random
from datetime import timedelta

import pytest
from django.utils import timezone

from portal.core.models import Installation, User
from quotas.accounting import ledger, summaries
from quotas.charts.base import Link, colours_of
from quotas.departments import actions, store
from quotas.engine.tree import Quota
from quotas.engine_input import snapshots
from quotas.models import Claim, Cluster, Department, Limit, Summary
from quotas.templatetags.amounts import cells
from tests.helpers import browser_of, submit


@pytest.fixture
def claim(operator, research, outsider):
    """Makes one that was admitted and released so many seconds ago."""
    cluster, now = Cluster.objects.create(name="test", backend="kubernetes", capacity={"cpu": 8000}), timezone.now()
    Installation.objects.update_or_create(pk=1, defaults={"created_at": now - timedelta(days=400)})

    def make(cpu, since=None, until=None, *, queue="research", waited=0, user=operator, subject="job"):
        queued_at = now - timedelta(seconds=(since or 0) + waited)
        department, resources = Department.objects.get(name=queue), {"cpu": cpu}
        made = Claim.objects.create(
            department=department,
            user=user,
            subject=subject,
            resources=resources,
            waiting_since=queued_at,
            queued_at=queued_at,
        )
        if since:
            ledger.reserve(made, cluster, resources, at=now - timedelta(seconds=since))
        if until:
            ledger.release(made, now - timedelta(seconds=until))
        return made

    return make


def traces(user, path, key):
    [chart] = [each for each in browser_of(user).get(path).context["charts"] if each.key == key]
    return {trace["name"]: trace for trace in chart.figure["data"]}


def table(user, path, key, span="1h"):
    response = browser_of(user).get(path, {"csv": key, "span": span})
    return list(csv.reader(response.content.decode("utf-8-sig").splitlines()))[1:]


def test_a_department_keeps_its_colour_in_other_company_and_shares_it_with_none():
    assert colours_of(["research"]).items() < colours_of(["research", "analytics"]).items()
    assert len(set(colours_of(f"team-{number}" for number in range(8)).values())) == 8


def test_gpus_are_shown_where_there_may_be_some_or_some_are_wanted(claim, operator, research):
    def is_shown():
        return "gpu" in browser_of(operator).get("/quotas/").context["filters"].resources

    assert not is_shown()
    Cluster.objects.update(autoscales=True)
    assert is_shown()
    Cluster.objects.update(autoscales=False, capacity={"cpu": 8000, "gpu": 1})
    assert is_shown()
    Cluster.objects.update(capacity={"cpu": 8000})
    actions.change_department(research, quota=Quota({"gpu": 1}), actor=operator)
    assert is_shown()


def test_usage_is_drawn_against_the_limits_as_they_were(claim, operator, research):
    actions.change_department(research, quota=Quota({"cpu": 1000}, {"cpu": 4000}), actor=operator)
    Limit.objects.update(since=timezone.now() - timedelta(hours=2))
    actions.change_department(research, quota=Quota({"cpu": 200}, {"cpu": 3000}), actor=operator)
    claim(2000, 300, 298), claim(500, 60), claim(3000)

    assert {name: list(each["y"]) for name, each in traces(operator, "/quotas/research/", "history").items()} == {
        "research": [0, 2, 0, 0.5, 0.5],
        "Guaranteed": [1, 1, 0.2, 0.2],
        "Maximum": [4, 4, 3, 3],
    }
    assert {name: each["x"][0] for name, each in traces(operator, "/quotas/research/", "now").items()} == {
        "In use": 0.2,
        "Borrowed": 0.3,
        "Lent": 0,
        "Waiting": 3,
        "Guaranteed": 0.2,
        "Maximum": 3,
    }


@pytest.mark.parametrize("span", ["1h", "1y"])
def test_a_two_second_job_counts_exactly_in_any_span(claim, operator, span):
    claim(1800, 300, 298)
    rows = table(operator, "/quotas/research/", "history", span)
    assert sum(float(row[4]) for row in rows) == pytest.approx(0.001, rel=1e-9)
    assert max(float(row[3]) for row in rows) == 1.8
    assert table(operator, "/quotas/research/", "users", span) == [["operator", "0.001"]]


@pytest.mark.parametrize("span", ["7d", "1y"])
def test_summaries_give_the_figures_of_the_claims(claim, operator, developer, span):
    chance, days = random.Random(span), {"7d": 6, "1y": 60}[span]
    for number in range(40):
        since, user = chance.uniform(1000, days * 86_400), chance.choice([operator, developer])
        size, until = 1000 * chance.randint(1, 8), max(1, since - chance.uniform(1, 200_000))
        claim(size, since, until, waited=chance.randint(0, 99), user=user, subject=f"job-{number}")
    ledger.note_eviction(claim(1000, 100, 50), claim(1, 5, 1, queue="elsewhere"))
    Claim.objects.exclude(evicted_at=None).update(evicted_at=timezone.now() - timedelta(days=2))

    def figures():
        read = {key: table(operator, "/quotas/research/", key, span) for key in ("users", "jobs", "waits", "evictions")}
        history = table(operator, "/quotas/research/", "history", span)
        read["total"] = [["hours", sum(float(row[4]) for row in history)], ["peak", max(float(r[3]) for r in history)]]
        return {(key, row[0]): float(row[1]) for key, rows in read.items() for row in rows}

    exact = figures()
    summaries.catch_up()
    assert Summary.objects.exists() and len(exact) > 40
    assert figures() == pytest.approx(exact, rel=1e-5)


def test_late_news_of_the_past_reaches_the_summaries(claim, operator):
    claim(1000, 5 * 86_400, 4 * 86_400)
    summaries.catch_up()
    claim(1000, 3 * 86_400, 2 * 86_400)
    assert table(operator, "/quotas/research/", "users", "7d") == [["operator", "48"]]
    summaries.catch_up()
    assert table(operator, "/quotas/research/", "users", "7d") == [["operator", "48"]]


def test_moving_a_department_does_not_rewrite_the_past(claim, operator, research):
    lab = actions.create_department("lab", actor=operator)
    claim(3600, 300, 200)
    actions.change_department(research, parent="lab", actor=operator)
    claim(3600, 100, 90)
    assert [table(operator, f"/quotas/{each}/", "users")[0][1] for each in (lab, research)] == ["0.01", "0.11"]


def test_waits_evictions_and_shares_name_only_what_the_viewer_may_see(claim, operator, developer):
    for waited in range(1, 11):
        claim(1000, 100, 10, waited=waited)
    ledger.note_eviction(claim(1000, 100), claim(1, 5, queue="elsewhere"))
    assert table(developer, "/quotas/research/", "waits") == [["50", "5"], ["90", "9"], ["99", "10"], ["100", "10"]]
    assert table(operator, "/quotas/research/", "evictions") == [["research", "1", "0"], ["elsewhere", "0", "1"]]
    for name in ("root", "elsewhere"):
        assert table(operator, f"/quotas/{name}/", "evictions") == table(operator, "/quotas/research/", "evictions")
    assert table(developer, "/quotas/research/", "evictions") == [["research", "1", "0"], ["Others", "0", "1"]]
    assert "1 eviction in root." in browser_of(operator).get("/quotas/root/").text
    assert "0 evictions in elsewhere, and 1 elsewhere for" in browser_of(operator).get("/quotas/elsewhere/").text
    assert [row[:2] for row in table(developer, "/quotas/research/", "shares")] == [
        ["research", "50"],
        ["Others", "50"],
    ]
    assert "elsewhere" not in browser_of(developer).get("/quotas/research/").text


def test_fair_share_remembers_released_claims_as_if_they_were_still_read(claim):
    claim(8000, 86_400, 0.001), claim(8000, 86_400, queue="elsewhere")
    averages = snapshots.past_use(store.load_tree(), timezone.now()).averages
    assert averages["research"]["cpu"] == pytest.approx(4000, rel=0.001) == averages["elsewhere"]["cpu"]


def test_names_stay_text_in_charts_and_spreadsheets(claim, operator):
    job = submit(operator, name="=1+<b>2</b>", queue="research")
    claim(1000, 100, subject=job.pk, user=User.objects.create_user("@user"))
    assert [table(operator, "/quotas/research/", key)[0][0] for key in ("jobs", "users")] == ["'=1+<b>2</b>", "'@user"]
    assert table(operator, "/quotas/research/", "line")[0][2] == "'=1+<b>2</b>"
    page = browser_of(operator).get("/quotas/research/")
    assert page.context["charts"][-1].figure["layout"]["yaxis"]["ticktext"][0] == "=1+&lt;b&gt;2&lt;/b&gt; "
    assert "<b>2" not in page.text
    assert cells(["<i>", Link("<b>", "/?a&b"), None]) == (
        '<td>&lt;i&gt;</td><td><a href="/?a&amp;b">&lt;b&gt;</a></td><td></td>'
    )


def test_every_chart_has_a_csv(claim, operator):
    claim(1000, 100)
    for path in ("/quotas/", "/quotas/root/", "/clusters/test/"):
        browser = browser_of(operator)
        charts = browser.get(path).context["charts"]
        assert charts and all(browser.get(path, {"csv": each.key}).status_code == 200 for each in charts)


def test_late_news_needs_no_transaction_around_it(transactional_db, claim, operator):
    running = claim(1000, 5 * 86_400)
    summaries.catch_up()
    evicted_at = timezone.now() - timedelta(days=2)
    ledger.note_eviction(running, None, evicted_at)
    assert summaries.until_hour() <= summaries.hour_of(evicted_at)
