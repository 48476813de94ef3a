import pytest

from jobs.models import Secret
from jobs.secrets import actions, encryption
from portal.core.models import AuditEntry, User
from quotas.departments import actions as departments
from quotas.departments import service_tokens
from quotas.spec.departments import Role
from tests.helpers import api_of, browser_of
from tests.jobs.secrets.conftest import OWN, TEAMS

PAGE = "/settings/secrets/"


def put(user, name, value, **more):
    return api_of(user).put(f"/api/v1/secrets/{name}/", {"value": value, **more}, content_type="application/json")


def listed(user):
    return [(each["name"], each["kind"], each["team"]) for each in api_of(user).get("/api/v1/secrets/").json()]


def stored():
    return [encryption.decrypt(each.ciphertext) for each in Secret.objects.order_by("pk")]


def test_a_variables_name_and_its_short_form_are_one_secret(developer):
    first, second = put(developer, "HF_TOKEN", "the first"), put(developer, "hf-token", " the second\n")
    assert (first.status_code, second.status_code) == (201, 200)
    assert (listed(developer), stored()) == ([("hf-token", "personal", None)], [" the second\n"])
    assert api_of(developer).delete("/api/v1/secrets/Hf_Token/").status_code == 204
    assert api_of(developer).delete("/api/v1/secrets/hf-token/").status_code == 404
    audited = AuditEntry.objects.filter(action__startswith="secret").order_by("pk")
    assert [(each.action, each.target_name) for each in audited] == [
        (f"secret.{what}", "hf-token") for what in ("create", "change", "delete")
    ]


def test_only_owners_and_operators_change_a_teams_secrets(developer, lead, outsider, operator):
    people = [outsider, developer, lead, operator]
    assert [put(each, "key", TEAMS, team="research").status_code for each in people] == [400, 403, 201, 200]
    deletions = [api_of(each).delete("/api/v1/secrets/key/?team=research").status_code for each in people]
    assert deletions == [400, 403, 204, 404]


def test_a_personal_secret_is_listed_for_nobody_else(personal, of_team, developer, lead, outsider, operator):
    teams = [("hf-token", "team", "research")]
    assert listed(developer) == [("hf-token", "personal", None), *teams]
    assert (listed(lead), listed(operator), listed(outsider)) == (teams, teams, [])
    assert api_of(operator).delete("/api/v1/secrets/hf-token/").status_code == 404


def test_storing_says_which_secrets_it_hides(research, developer, lead, operator):
    profile = {"secrets": {"key": {"secret": "keys", "key": "a"}}}
    departments.change_department(research, pod_profile=profile, actor=operator)
    assert put(operator, "key", TEAMS, team="root").json()["secret"]["hides"].endswith("pod profile of research")
    [warning] = put(lead, "key", TEAMS, team="research").json()["warnings"]
    assert "in place of the secret of team root, the secret in the pod profile of research" in warning
    assert ("key", "pod-profile", "research") in listed(developer)
    assert "not masked" in put(developer, "pin", "1234").json()["warnings"][0]


@pytest.mark.parametrize(
    "name, value, said",
    [
        ("key", " \n", "empty"),
        ("key", f"{OWN}\0", "Null"),
        ("key", OWN * 5000, "64 KiB"),
        ("key", f"{OWN}\n" * 1001, "1,000 lines"),
        (f"key={OWN}", "swapped", "letters, digits"),
        ("___", OWN, "letters, digits"),
    ],
    ids=["empty", "binary", "large", "lines", "value-as-name", "no-name"],
)
def test_a_refusal_does_not_repeat_the_value(developer, name, value, said):
    answer = put(developer, name, value)
    assert answer.status_code == 400 and said in answer.text and OWN not in answer.text and not stored()


def test_a_team_in_the_address_does_not_make_a_personal_secret(lead):
    answer = api_of(lead).put("/api/v1/secrets/key/?team=research", {"value": OWN}, content_type="application/json")
    assert answer.status_code == 400 and not stored()


def test_a_team_in_the_body_does_not_delete_a_personal_secret(developer, personal):
    answer = api_of(developer).delete("/api/v1/secrets/hf-token/", {"team": "research"}, "application/json")
    assert answer.status_code == 400 and stored() == [OWN]


def test_the_number_is_limited_but_a_value_can_still_be_replaced(developer, personal, monkeypatch):
    monkeypatch.setattr(actions, "MAX_SECRETS", 1)
    assert [put(developer, name, "a new value").status_code for name in ("another", "hf-token")] == [400, 200]


def test_a_service_token_sees_the_teams_secrets_and_stores_none(research, lead, of_team):
    service_tokens.create("ci", research, Role.MEMBER, None, actor=lead)
    service = User.objects.get(is_service=True)
    assert (listed(service), put(service, "key", OWN).status_code) == ([("hf-token", "team", "research")], 403)


@pytest.mark.parametrize("typed, kept", [(f" {OWN}\r\n", OWN), ("line one\r\nline two\r\n", "line one\nline two\n")])
def test_the_form_trims_a_token_and_keeps_a_key_files_lines(developer, typed, kept):
    page = browser_of(developer).post(PAGE, {"name": "KEY", "value": typed}, follow=True)
    assert "Stored key for you." in page.text and stored() == [kept] and typed.strip() not in page.text


@pytest.mark.parametrize("wrong", [{"name": "not a name"}, {"team": "research"}])
def test_a_refused_form_comes_back_without_the_value(developer, wrong):
    page = browser_of(developer).post(PAGE, {"name": "key", "value": OWN} | wrong)
    assert page.status_code == 400 and OWN not in page.text and not stored()
