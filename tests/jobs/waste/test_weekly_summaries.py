from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.db import connection

from jobs import tasks
from jobs.models import Notice
from jobs.notices.actions import add_webhook, subscribe
from jobs.ops import retention
from jobs.waste import weekly
from quotas.billing.actions import change_billing
from quotas.departments import actions
from quotas.models import Month
from tests.helpers import api_of, at_once, browser_of
from tests.jobs.waste.conftest import OWN_FAULT

MONDAY = datetime(2031, 2, 3, 1, tzinfo=UTC)


@pytest.fixture
def week(pods, clock, developer, outsider, owner, settings):
    """In which each of two departments lost 2.00 to a failure, on Thursday 30 January."""
    settings.SENDS_EMAIL = True
    jobs = [pods.run(user, name=f"of-{user}", cpu="2", memory="10Gi") for user in (developer, outsider)]
    clock.advance(hours=1)
    for job in jobs:
        pods.end(job, OWN_FAULT)
    subscribe("owner@example.test", [("weekly", "email")], actor=owner)


def titles():
    tasks.weekly_summaries()
    return [each.title.partition(", ")[2] for each in Notice.objects.order_by("pk")]


def test_an_owner_is_mailed_their_own_departments_week_once(week, clock, mailoutbox, settings):
    clock.now, settings.KEEP_EVENTS_DAYS = MONDAY, 1
    for _ in range(3):
        tasks.weekly_summaries()
        tasks.notify()
        clock.advance(days=2)
        retention.sweep()
    [mail] = mailoutbox
    assert mail.subject == "[Jobdeck] Spending and waste of research, 27 Jan to 2 Feb 2031"
    assert "Spent: 2.00 USD. Wasted: 2.00 USD." in mail.body and "of-developer" in mail.body
    assert "outsider" not in mail.body and "from=2031-01-27&to=2031-02-02&department=research" in mail.body


def test_a_week_ends_in_the_billing_time_zone_and_an_outage_sends_only_the_latest(week, clock, operator):
    change_billing(time_zone="America/New_York", actor=operator)
    Notice.objects.all().delete()
    clock.now = MONDAY
    assert titles() == ["20 Jan to 26 Jan 2031"]
    clock.advance(hours=5)
    assert titles()[1:] == ["27 Jan to 2 Feb 2031"]
    clock.advance(days=23)
    assert titles()[2:] == ["17 Feb to 23 Feb 2031"]
    assert Notice.objects.last().text == "Nothing ran."


def test_a_worker_that_dies_loses_no_summary(week, clock, monkeypatch):
    clock.now = MONDAY
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(weekly, "_text", lambda *_: exit())
        tasks.weekly_summaries()
    assert titles() == ["27 Jan to 2 Feb 2031"]


@pytest.mark.django_db(transaction=True)
def test_several_workers_at_once_make_one_summary_and_store_each_charge_once(week, clock, owner, monkeypatch):
    monkeypatch.setattr("jobs.send_task._send", lambda *_: None)
    clock.now = MONDAY
    at_once(3 if connection.vendor == "postgresql" else 2, lambda: (tasks.add_up_costs(), tasks.weekly_summaries()))
    assert "Spent: 2.00 USD" in Notice.objects.get().text
    assert api_of(owner).get("/api/v1/costs/2031-01/").json()["total"]["cost"] == "2.000000"


def test_it_stops_with_the_ownership_even_if_it_waits_to_be_sent(week, clock, research, operator, mailoutbox):
    clock.now = MONDAY
    assert len(titles()) == 1
    actions.change_department(research, members={"owner": "member"}, actor=operator)
    tasks.notify()
    clock.advance(days=7)
    assert len(titles()) == 1 and mailoutbox == []


def test_only_owners_are_offered_it(developer, owner):
    assert ['value="weekly"' in browser_of(it).get("/settings/notices/").text for it in (developer, owner)] == [
        False,
        True,
    ]
    answers = [
        api_of(each).patch("/api/v1/notices/settings/", {"browser": ["weekly"]}, content_type="application/json")
        for each in (developer, owner)
    ]
    assert [each.status_code for each in answers] == [400, 200]


def test_a_webhook_gets_its_departments_week(week, clock, outsider, operator, web_server):
    add_webhook(outsider.memberships.get().department, web_server.url, "chat", ["weekly"], actor=operator)
    clock.now = MONDAY
    tasks.weekly_summaries()
    tasks.notify()
    sent = Notice.objects.get(channel="webhook")
    assert sent.delivered_at and "of-outsider" in sent.text and "developer" not in sent.text


def test_a_week_with_two_currencies_has_a_part_for_each(week, clock, operator):
    clock.now = MONDAY
    tasks.bill()
    change_billing(currency="EUR", exchange_rate=Decimal("0.5"), amounts="convert", actor=operator)
    tasks.weekly_summaries()
    text = Notice.objects.get().text
    assert "27 Jan to 31 Jan 2031:\nSpent: 2.00 USD." in text and "1 Feb to 2 Feb 2031:\nNothing ran." in text


def test_a_new_installation_sends_the_first_at_once_and_says_when_the_next_comes(clock, owner):
    def page():
        return browser_of(owner).get("/settings/notices/").text

    Month.objects.all().delete()
    clock.now = datetime(2031, 3, 1, 12, tzinfo=UTC)  # a Saturday, so last week lay in February
    assert "If you ask for it, it comes within minutes" in page()
    subscribe("", [("weekly", "browser")], actor=owner)
    assert "The next one comes within minutes" in page()
    assert titles() == ["17 Feb to 23 Feb 2031"] and Notice.objects.get().text == "Nothing ran."
    for moment in (clock.now, datetime(2031, 3, 3, 0, 30, tzinfo=UTC)):
        clock.now = moment
        assert "The next one comes on Monday 3 March, soon after 01:00 (UTC)" in page() and len(titles()) == 1
    clock.advance(minutes=30)
    assert len(titles()) == 2
