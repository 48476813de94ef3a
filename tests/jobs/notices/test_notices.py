import hashlib
import hmac
import json
from decimal import Decimal

import pytest
from django.db import transaction

from jobs import actions as job_actions
from jobs import tasks
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, Notice, Occasion
from jobs.notices import actions, delivery
from quotas.billing.actions import set_rates
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from tests.helpers import admit, browser_of, finish, submit

pytestmark = pytest.mark.usefixtures("clock", "cluster")
FAILURE = Attempt.Outcome.FAILED, Finding("failed", "Pod main-0 exited with code 3.", "")


def told(user):
    tasks.notify()
    return [each.title for each in actions.unread(user)][::-1]


EVERYONES = [each for each in Occasion.values if each != Occasion.WEEKLY]


def opt_in(user, channel="browser", occasions=EVERYONES):
    actions.subscribe(f"{user}@example.com", [(each, channel) for each in occasions], actor=user)


def test_nobody_is_told_who_has_not_asked(developer, operator):
    opt_in(operator)
    opt_in(developer, occasions=["failed"])
    finish(admit(submit(developer, name="fine")))
    finish(admit(submit(developer, name="broken")), *FAILURE)
    assert (told(developer), told(operator)) == (["broken failed"], [])


def test_a_retry_and_ones_own_cancel_are_no_news(developer, operator):
    opt_in(developer)
    retried, other = admit(submit(developer, name="retried", max_retries=1)), submit(developer, name="other")
    finish(retried, *FAILURE)
    job_actions.cancel(retried, actor=developer)
    job_actions.cancel(other, actor=operator)
    assert told(developer) == ["other was cancelled"]


def test_a_change_that_is_rolled_back_tells_nothing(developer):
    opt_in(developer)
    job = admit(submit(developer))
    with transaction.atomic():
        finish(job)
        transaction.set_rollback(True)
    assert told(developer) == []


def test_a_set_is_told_of_once_when_it_has_ended(developer):
    opt_in(developer)
    *first, last = [admit(submit(developer, job_set="nightly")) for _ in range(4)]
    finish(first[0], *FAILURE)
    assert told(developer) == []
    for job in [*first[1:], last]:
        finish(job)
    assert told(developer) == ["The jobs of developer in set nightly have ended"]
    assert (Notice.objects.get().text, Notice.objects.get().occasion) == ("3 succeeded, 1 failed.", "failed")


def test_an_eviction_arrives_by_email(mailbox, settings, developer, outsider, research, operator):
    settings.PUBLIC_URL = "https://jobs.example.com"
    quota_actions.change_department(research.parent, quota=Quota(maximum={"cpu": 1000}), actor=operator)
    quota_actions.change_department(outsider.memberships.get().department, quota=Quota({"cpu": 1000}), actor=operator)
    browser_of(developer).post("/settings/notices/", {"email": "me@example.com", "by_email": ["evicted"]})
    victim = admit(submit(developer, cpu="1", name="größe"))
    admit(submit(outsider, cpu="1"))
    tasks.notify()
    tasks.notify()
    [mail] = mailbox
    assert (mail["To"], mail["Subject"]) == ("me@example.com", "[Jobdeck] größe was evicted")
    assert f"https://jobs.example.com/jobs/{victim.pk}/" in mail.get_content()


def test_a_budget_is_told_to_those_who_may_see_it_and_to_the_webhooks_above(
    clock, cluster, web_server, developer, outsider, research, operator
):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    quota_actions.change_department(research, budget=Decimal(1), actor=operator)
    opt_in(developer), opt_in(outsider)
    hook = actions.add_webhook(research.parent, web_server.url, "json", ["budget"], actor=operator)
    actions.add_webhook(outsider.memberships.get().department, web_server.url, "json", ["budget"], actor=operator)
    admit(submit(developer, cpu="1"))
    clock.advance(minutes=50)
    tasks.bill()
    assert (told(developer), told(outsider)) == (["The budget of research is running out"], [])
    [(headers, body)] = web_server.requests
    assert json.loads(body)["text"] == "research has spent over 80% of its budget of 1.00 USD for January 2031."
    assert (
        headers["X-Jobdeck-Signature"] == "sha256=" + hmac.new(hook.secret.encode(), body, hashlib.sha256).hexdigest()
    )


def test_a_webhook_is_retried_until_it_takes_the_notice(clock, web_server, developer, research, operator):
    actions.add_webhook(research, f"{web_server.url}/secret-path", "chat", ["succeeded"], actor=operator)
    web_server.statuses += [500, 302]
    finish(admit(submit(developer, name="<!channel> @all")))
    for tries, pause in enumerate(delivery.PAUSES[:3], start=1):
        tasks.notify()
        tasks.notify()
        assert len(web_server.requests) == tries
        page = browser_of(operator).get("/settings/webhooks/").text
        assert ["status 500", "status 302", "Delivered"][tries - 1] in page and "secret-path" not in page
        clock.now += pause
    tasks.notify()
    assert len(web_server.requests) == 3
    assert json.loads(web_server.requests[-1][1])["text"].startswith("&lt;!channel&gt; @\u200ball succeeded: ")


def test_a_notice_is_given_up_after_a_day_and_holds_up_no_other(clock, web_server, research, operator):
    dead = actions.add_webhook(research, "http://127.0.0.1:9/", "chat", [], actor=operator)
    alive = actions.add_webhook(research, web_server.url, "chat", [], actor=operator)
    for hook in (dead, alive):
        actions.test_webhook(hook, actor=operator)
    for _ in range(10):
        tasks.notify()
        assert len(web_server.requests) == 1
        clock.advance(days=1)
    assert list(dead.notices.values_list("tries", "due_at", "error")) == [(8, None, "127.0.0.1 did not answer.")]


def test_only_http_addresses_are_taken(research, operator):
    typed = {"department": "research", "url": "file:///etc/passwd", "format": "json", "occasions": ["failed"]}
    assert "Give a whole address" in browser_of(operator).post("/settings/webhooks/", typed).text
