import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from portal.core.auth import tokens
from portal.core.models import ApiToken, AuditEntry, User
from tests.helpers import browser_of


def status_with(secret):
    return Client().get("/api/v1/jobs/", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_token_is_shown_once_and_stored_hashed(developer):
    browser = browser_of(developer)
    secret = re.search(
        r"JOBDECK_TOKEN=([-\w]+)", browser.post("/settings/tokens/", {"name": "laptop", "days": 7}).text
    )[1]

    assert status_with(secret) == 200
    assert secret not in browser.get("/settings/tokens/").text
    assert secret not in str([*ApiToken.objects.values(), *AuditEntry.objects.values()])
    token = developer.tokens.get()
    assert (token.expires_at - token.created_at + timedelta(minutes=1)).days == 7
    assert token.last_used_at


@pytest.mark.parametrize("ending", ["expired", "revoked", "user disabled"])
def test_a_token_stops_working(developer, operator, ending):
    secret = tokens.create_token(actor=developer, name="laptop", lifetime=timedelta(days=1))
    assert status_with(secret) == 200
    if ending == "expired":
        developer.tokens.update(expires_at=timezone.now())
    elif ending == "revoked":
        browser_of(developer).post(f"/settings/tokens/{developer.tokens.get().pk}/revoke/")
    else:
        browser_of(operator).post(f"/settings/users/{developer.pk}/", {"change": "disable"})
    assert status_with(secret) == 401


def test_nobody_revokes_another_users_token(developer, outsider):
    secret = tokens.create_token(actor=developer, name="laptop", lifetime=None)
    assert browser_of(outsider).post(f"/settings/tokens/{developer.tokens.get().pk}/revoke/").status_code == 404
    assert status_with(secret) == 200


def test_an_operator_adds_a_user_who_can_sign_in(operator):
    page = browser_of(operator).post("/settings/users/", {"username": "newcomer"}).text
    password = re.search(r'id="secret">([-\w]+)<', page)[1]

    assert Client().post("/sign-in/", {"username": "newcomer", "password": "wrong"}).status_code == 200
    assert Client().post("/sign-in/", {"username": "newcomer", "password": password}).url == "/"
    assert not User.objects.get(username="newcomer").is_operator
    assert "already is a user" in browser_of(operator).post("/settings/users/", {"username": "NewComer"}).text


@pytest.mark.parametrize("change", ["demote", "disable"])
def test_operators_cannot_lock_themselves_out(operator, change):
    browser_of(operator).post(f"/settings/users/{operator.pk}/", {"change": change})
    operator.refresh_from_db()
    assert operator.is_operator and operator.is_active


def test_times_are_shown_in_the_viewers_zone(developer):
    tokens.create_token(actor=developer, name="laptop", lifetime=None)
    browser = browser_of(developer)
    for cookie, shown in [("Asia/Tokyo", "JST"), ("../../etc/passwd", "UTC")]:
        browser.cookies["jobdeck_zone"] = cookie
        assert f' {shown}">' in browser.get("/settings/tokens/").text


def test_the_list_of_users_names_their_departments(operator, developer):
    page = browser_of(operator).get("/settings/users/").text
    assert 'title="Member">research</a>' in page and "In no department" not in page
    assert "In no department" in browser_of(operator).post("/settings/users/", {"username": "newcomer"}).text


def test_the_audit_gives_details_in_plain_words():
    entry = AuditEntry(details={"is_operator": False, "after": {"cpu": "0.04", "gpu": None}, "roles": [], "jobs": 0})
    assert entry.detail_lines == ["Operator: no", "After: cpu=0.04, gpu=none", "Roles: none", "Jobs: 0"]
