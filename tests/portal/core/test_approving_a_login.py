import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from jobdeck import login_codes
from portal.core.auth import accounts, tokens
from portal.core.models import AuditEntry
from tests.helpers import browser_of, post_json

SECRET = "s" * 43
CODE = login_codes.code_for(SECRET)


def collect(secret=SECRET):
    return post_json(Client(), "login/", {"secret": secret, "name": "laptop"})


def enter(browser, code=CODE):
    return browser.post("/cli/", {"code": code, "days": 7})


def test_only_the_secret_gets_the_token_and_only_once(developer):
    assert collect().status_code == 204 and not Session.objects.exists()
    enter(browser_of(developer), f" {CODE.lower().replace('-', ' ')} ")
    assert collect(CODE * 3).status_code == 204
    granted = collect().json()
    assert (tokens.user_for_token(granted["token"]), granted["user"]) == (developer, "developer")
    assert collect().status_code == 204
    token = developer.tokens.get()
    assert (token.name, round((token.expires_at - token.created_at).total_seconds() / 86400)) == ("laptop", 7)
    assert AuditEntry.objects.filter(action="token.create", actor=developer).count() == 1


def test_no_link_and_no_other_sites_form_approves_a_code(developer):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(developer)
    page = browser.get("/cli/", {"code": CODE, "days": 7})
    assert CODE not in page.text and page["X-Frame-Options"] == "DENY"
    assert enter(browser).status_code == 403
    assert collect().status_code == 204


@pytest.mark.parametrize("typed", [CODE[:-1], CODE + "0", CODE[1] + CODE[0] + CODE[2:], "é" * 12])
def test_a_mistyped_code_is_refused(developer, typed):
    assert "That is not the code" in enter(browser_of(developer), typed).text


@pytest.mark.parametrize("event", ["time passes", "signs out", "password is reset"])
def test_an_approval_is_short_and_ends_with_the_session(clock, developer, operator, event):
    enter(browser := browser_of(developer))
    if event == "time passes":
        clock.advance(minutes=3)
    elif event == "signs out":
        browser.post("/sign-out/")
    else:
        accounts.reset_password(developer, actor=operator)
    assert collect().status_code == 204 and not developer.tokens.exists()


def test_a_logout_revokes_that_token_and_no_other(developer):
    first, second = (tokens.create_token(actor=developer, name=name, lifetime=None) for name in "ab")
    assert [post_json(Client(), "logout/", {"token": each}).status_code for each in (first, "jd_unknown")] == [204, 204]
    assert [tokens.user_for_token(each) for each in (first, second)] == [None, developer]
