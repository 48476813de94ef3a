import hashlib
import hmac
import json

import pytest

from jobs import tasks
from jobs.models import Webhook
from portal.core.models import AuditEntry
from tests.helpers import admit, api_of, browser_of, finish, post_json, submit

pytestmark = pytest.mark.usefixtures("clock", "cluster")
SECRET = "chosen-by-the-caller"
HOOK = {"department": "research", "url": "http://127.0.0.1:9/", "format": "chat", "occasions": ["succeeded"]}


def change(api, **body):
    return api.patch("/api/v1/notices/settings/", body, content_type="application/json")


def titles(api, query=""):
    return [each["title"] for each in api.get(f"/api/v1/notices/{query}").json()]


def test_a_webhook_signs_with_the_given_secret_and_no_answer_holds_that_or_its_address(web_server, developer, operator):
    api, body = api_of(operator), {"url": f"{web_server.url}/private-path", "format": "json", "secret": SECRET}
    added = post_json(api, "webhooks/", HOOK | body)
    assert (added.status_code, added.json()["host"], added.json()["last_notice"]) == (201, "127.0.0.1", None)
    finish(admit(submit(developer, name="fine")))
    tasks.notify()
    [(headers, sent)] = web_server.requests
    assert json.loads(sent)["title"] == "fine succeeded"
    assert headers["X-Jobdeck-Signature"] == "sha256=" + hmac.new(SECRET.encode(), sent, hashlib.sha256).hexdigest()

    path = f"webhooks/{added.json()['id']}/"
    shown = api.get(f"/api/v1/{path}")
    assert shown.json()["last_notice"]["delivered_at"]
    answers = [added, shown, api.get("/api/v1/webhooks/"), post_json(api, f"{path}test/")]
    said = "".join(each.text for each in answers) + str(list(AuditEntry.objects.values()))
    assert SECRET not in said and "private-path" not in said


def test_a_test_of_a_webhook_tells_why_it_failed_and_the_webhook_can_be_removed(research, operator):
    api = api_of(operator)
    path = f"webhooks/{post_json(api, 'webhooks/', HOOK).json()['id']}/"
    assert post_json(api, f"{path}test/").status_code == 202
    tasks.notify()
    assert api.get(f"/api/v1/{path}").json()["last_notice"]["error"] == "127.0.0.1 did not answer."
    assert [api.delete(f"/api/v1/{path}").status_code for _ in range(2)] == [204, 404]
    assert AuditEntry.objects.filter(action__in=["webhook.add", "webhook.remove"]).count() == 2


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"url": "ftp://private-path"}, "url"),
        ({"department": "nowhere"}, "department"),
        ({"occasions": []}, "occasions"),
        ({"occasions": ["lunch"]}, "occasions[0]"),
        ({"format": "json"}, "secret"),
        ({"format": "json", "secret": "private-path"}, "secret"),
        ({"address": "x"}, "address"),
    ],
)
def test_a_wrong_webhook_is_refused_by_its_field(research, operator, wrong, field):
    answer = post_json(api_of(operator), "webhooks/", HOOK | wrong)
    assert [each["field"] for each in answer.json()["errors"]] == [field]
    assert "private-path" not in answer.text and not Webhook.objects.exists()


def test_one_chooses_reads_and_dismisses_only_ones_own_notices(developer, operator):
    api, other = api_of(developer), api_of(operator)
    assert change(api, browser=["succeeded"]).json()["browser"] == ["succeeded"]
    assert browser_of(developer).get("/settings/notices/").context["form"]["browser"].value() == ["succeeded"]
    for name in ("first", "second"):
        finish(admit(submit(developer, name=name)))
        tasks.notify()
    second, first = (each["id"] for each in api.get("/api/v1/notices/").json())
    post_json(other, "notices/dismiss/", {"up_to": second})
    assert post_json(api, "notices/dismiss/", {"up_to": first}).status_code == 204
    assert (titles(api, "?unread=true"), titles(other)) == (["second succeeded"], [])
    assert titles(api, f"?before={second}") == ["first succeeded"]


def test_a_change_keeps_the_other_settings_and_a_test_goes_each_chosen_way(mailbox, developer):
    api = api_of(developer)
    assert "nothing to test" in post_json(api, "notices/test/").json()["detail"]
    assert change(api, by_email=["failed"]).json()["errors"][0]["field"] == "email"
    change(api, email="me@example.com", by_email=["failed"])
    expected = {"email": "me@example.com", "browser": ["budget"], "by_email": ["failed"], "sends_email": True}
    assert change(api, browser=["budget"]).json() == api.get("/api/v1/notices/settings/").json() == expected
    assert post_json(api, "notices/test/").status_code == 202
    tasks.notify()
    assert ([mail["To"] for mail in mailbox], titles(api, "?unread=1")) == (["me@example.com"], ["A test from Jobdeck"])


def test_email_cannot_be_chosen_without_a_mail_server_but_what_was_read_can_be_sent_back(developer):
    api = api_of(developer)
    assert "no mail server" in change(api, email="me@example.com", by_email=["failed"]).json()["detail"]
    assert change(api, **api.get("/api/v1/notices/settings/").json()).status_code == 200
