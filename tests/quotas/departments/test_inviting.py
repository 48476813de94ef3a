import json
import logging

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.test import Client

from jobdeck.errors import InputError
from jobs.clusters.connections import identity_of
from portal.core.auth import accounts, oidc
from portal.core.models import AuditEntry, User
from quotas.departments import actions, invitations, people, service_tokens, store
from quotas.models import Cluster, Department, Invitation
from quotas.spec.departments import Role
from tests.helpers import api_of, at_once, browser_of, free_port, post_json

PASSWORD = "only for this test"


def invite(actor, department, person="newcomer", role=Role.MEMBER):
    return people.add(person, department, role, portal_url="http://testserver/", actor=actor).sent


def opened(sent, browser=None):
    """A browser in which the link's script has run, and the page that it shows."""
    browser = browser or Client()
    return browser, browser.post("/join/", {"link": sent.link.partition("#")[2]}, follow=True)


def join(sent, username="newcomer", browser=None, **typed):
    browser, _ = opened(sent, browser)
    form = {"invitation": sent.invitation.pk, "username": username, "password": PASSWORD, "repeated": PASSWORD}
    return browser.post("/join/", form | typed, follow=True)


def roles(name="research"):
    return dict(store.load()[name].members)


def test_a_new_person_chooses_a_name_and_lands_where_jobs_are_started(lead, research):
    sent = invite(lead, research, "New.Colleague@example.com")
    assert 'value="new.colleague"' in opened(sent)[1].text
    page = join(sent, "New.Colleague")

    assert page.redirect_chain[-1][0] == "/new/" and "Welcome to research" in page.text
    user = User.objects.get(username="new.colleague")
    assert (roles()["new.colleague"], user.is_operator, user.check_password(PASSWORD)) == (Role.MEMBER, False, True)
    assert "has been used" in opened(sent)[1].text


def test_opening_the_link_uses_nothing_up_and_its_secret_is_kept_nowhere(lead, research, caplog):
    caplog.set_level(logging.DEBUG)
    sent = invite(lead, research)
    address, _, secret = sent.link.partition("#")
    assert address == "http://testserver/join/"
    sessions = [dict(opened(sent)[0].session) for _ in range(3)]
    assert Invitation.objects.get().state == "pending"

    join(sent)
    kept = [sessions, list(Invitation.objects.values()), list(AuditEntry.objects.values()), caplog.text]
    assert secret not in json.dumps(kept, default=str)
    assert AuditEntry.objects.filter(action="invitation.accept", actor_name="newcomer").exists()


def test_one_link_lets_in_one_of_those_who_accept_at_once(transactional_db, lead, research):
    sent, names = invite(lead, research), iter(["first", "second", "third", "fourth"])

    def accept():
        try:
            return invitations.accept_as_new_user(sent.invitation, next(names), PASSWORD).username
        except InputError:
            return None

    [winner] = filter(None, at_once(4, accept))
    assert [each.username for each in User.objects.filter(chose_own_name=True)] == [winner]
    assert roles().keys() == {"developer", "lead", winner}


def test_someone_who_is_signed_in_joins_as_themselves(lead, research, outsider):
    page = join(invite(lead, research, role=Role.VIEWER), browser=browser_of(outsider))
    assert (page.redirect_chain[-1][0], roles()["outsider"]) == ("/quotas/research/", Role.VIEWER)
    assert not User.objects.filter(username="newcomer").exists()


def test_trying_ones_own_link_neither_uses_it_nor_lowers_ones_role(lead, research):
    sent = invite(lead, research)
    assert "has that role already" in opened(sent, browser_of(lead))[1].text
    join(sent, browser=browser_of(lead))
    assert (roles()["lead"], Invitation.objects.get().state) == (Role.OWNER, "pending")


def test_a_tab_accepts_only_the_invitation_that_it_shows(lead, research, outsider):
    first, second, browser = invite(lead, research), invite(lead, research, role=Role.OWNER), browser_of(outsider)
    opened(first, browser)
    opened(second, browser)
    browser.post("/join/", {"invitation": first.invitation.pk})
    assert "outsider" not in roles()


def test_with_single_sign_on_a_link_makes_no_password_account(lead, research, settings):
    settings.OIDC_ISSUER = "https://id.example.com"
    sent = invite(lead, research)
    assert "Use single sign-on" in join(sent).text and not User.objects.filter(username="newcomer").exists()
    with pytest.raises(PermissionDenied):
        invitations.accept_as_new_user(sent.invitation, "newcomer", PASSWORD)

    claims = {"iss": settings.OIDC_ISSUER, "sub": "1", "preferred_username": "analyst"}
    join(sent, browser=browser_of(oidc.user_for(claims)))
    assert list(Department.objects.open_to(oidc.user_for(claims))) == [research]  # a later sign-in leaves the role


@pytest.mark.parametrize(
    "name", ["Operator", "admin", "service-ci", "has-namespace", "a@example.com", "group:x", "léad"]
)
def test_a_name_that_has_or_may_get_power_cannot_be_chosen(lead, research, operator, name):
    actions.create_department("other", pod_profile={"member_namespaces": {"Has-Namespace": "own"}}, actor=operator)
    page = join(invite(lead, research), name)
    assert list(page.context["form"].errors) == ["username"]
    assert Invitation.objects.get().state == "pending"


def test_a_cluster_does_not_take_a_chosen_name_for_one_that_it_knows(lead, research):
    join(invite(lead, research), "cluster-admin")
    cluster = Cluster(impersonates=True, impersonation_prefix="oidc:")
    assert identity_of(User.objects.get(username="cluster-admin"), cluster).user == "oidc:invited:cluster-admin"
    assert identity_of(lead, cluster).user == "oidc:lead"


def test_the_account_form_shows_all_its_errors_at_once(lead, research):
    page = join(invite(lead, research), "lead", password="1234", repeated="4321")
    assert page.context["form"].errors.keys() == {"username", "password", "repeated"}


def test_a_link_expires(clock, lead, research):
    sent = invite(lead, research)
    browser, _ = opened(sent)
    clock.advance(days=7)
    assert "has expired" in browser.get("/join/").text
    with pytest.raises(InputError, match="expired"):
        invitations.accept_as_new_user(sent.invitation, "newcomer", PASSWORD)


def demote(lead, research, operator):
    actions.change_department(research, members={"lead": Role.MEMBER}, actor=operator)
    actions.give_role(research, "lead", Role.OWNER, actor=operator)


def disable(lead, research, operator):
    accounts.disable(lead, actor=operator)
    accounts.enable(lead, actor=operator)


def archive(lead, research, operator):
    actions.archive_department(research, actor=operator)
    actions.create_department("research", actor=operator)


def withhold(lead, research, operator):
    for is_withheld in (True, False):
        actions.change_department(Department.root(), only_operators_invite=is_withheld, actor=operator)


def revoke(lead, research, operator):
    browser_of(lead).post(f"/settings/people/invitations/{Invitation.objects.get().pk}/revoke/")


@pytest.mark.parametrize("interlude", [demote, disable, archive, withhold, revoke])
def test_a_link_that_has_lost_its_ground_stays_void(lead, research, operator, interlude):
    sent = invite(lead, research)
    interlude(lead, research, operator)
    assert "withdrawn" in opened(sent)[1].text
    assert [each["state"] for each in api_of(operator).get("/api/v1/invitations/").json()] == ["revoked"]


def test_a_link_is_void_once_its_inviter_has_left_the_owning_group(developer, research, operator):
    actions.give_role(research, "group:leads", Role.OWNER, actor=operator)
    developer.groups.add(Group.objects.get())
    sent = invite(developer, research)
    developer.groups.clear()
    assert "withdrawn" in opened(sent)[1].text


def test_the_one_form_takes_a_user_a_group_and_a_new_person(lead, research, outsider):
    browser = browser_of(lead)
    assert browser.get("/settings/people/").context["form"]["department"].value() == "research"
    for person in ("Outsider", "group:lab", "newcomer"):
        page = browser.post("/settings/people/", {"person": person, "department": "research", "role": "member"})
    assert roles().keys() == {"developer", "lead", "outsider", "group:lab"}
    assert page.context["sent"].link in page.text
    assert page.context["sent"].link not in browser.get("/settings/people/").text


@pytest.mark.parametrize(
    ("person", "said"),
    [("lead", "already"), ("service-ci", "service token"), ("a@b.org, c@d.org", "one email"), ("group:", "one line")],
)
def test_a_person_who_cannot_be_added_is_refused_beside_the_field(lead, research, person, said):
    service_tokens.create("ci", research, Role.MEMBER, None, actor=lead)
    before, typed = roles(), {"person": person, "department": "research", "role": "member"}
    assert said in browser_of(lead).post("/settings/people/", typed).context["form"].errors["person"][0]
    assert (roles(), Invitation.objects.count()) == (before, 0)


def test_an_address_never_picks_the_account_that_claims_it(lead, research, outsider):
    User.objects.filter(pk=outsider.pk).update(email="colleague@example.com")
    assert invite(lead, research, "colleague@example.com") and "outsider" not in roles()


def test_an_owner_adds_and_sees_only_within_their_own_department(lead, research, outsider, operator):
    theirs, api = invite(operator, Department.objects.get(name="elsewhere")), api_of(lead)
    assert [
        post_json(api, f"queues/{name}/people/", {"person": "x"}).status_code for name in ("root", "elsewhere")
    ] == [
        404,
        404,
    ]
    assert api.get("/api/v1/invitations/").json() == []
    assert api.delete(f"/api/v1/invitations/{theirs.invitation.pk}/").status_code == 404


def test_operators_can_keep_inviting_to_themselves(lead, research, outsider, operator):
    actions.change_department(research, only_operators_invite=True, actor=operator)
    api = api_of(lead)
    assert "only operators may invite" in post_json(api, "queues/research/people/", {"person": "new"}).json()["detail"]
    assert post_json(api, "queues/research/people/", {"person": "outsider"}).json()["member"] == "outsider"
    assert (
        api.patch("/api/v1/queues/research/", {"only_operators_invite": False}, "application/json").status_code == 403
    )
    assert invite(operator, research).invitation.state == "pending"


def test_a_link_is_mailed_to_an_address(lead, research, mailbox, settings):
    settings.PUBLIC_URL = "http://testserver"
    sent = post_json(api_of(lead), "queues/research/people/", {"person": "new@example.com"}).json()["invitation"]
    invite(lead, research, "only-a-name")
    [mail] = mailbox
    assert (mail["To"], sent["is_mailed"]) == ("new@example.com", True) and sent["link"] in mail.get_content()

    settings.EMAIL_PORT = free_port()
    unsent = invite(lead, research, "other@example.com")
    assert unsent.mail_error and "Join research" in opened(unsent)[1].text


def test_one_persons_invitations_in_a_day_are_limited(clock, lead, research, monkeypatch):
    monkeypatch.setattr(invitations, "MOST_A_DAY", 1)
    invitations.revoke(invite(lead, research).invitation, actor=lead)
    with pytest.raises(InputError, match="at most 1"):
        invite(lead, research)
    clock.advance(days=1)
    assert invite(lead, research)


def test_someone_who_has_joined_is_not_invited_again(lead, research):
    join(invite(lead, research, "new@example.com"))
    with pytest.raises(InputError, match="has joined research already, as newcomer"):
        invite(lead, research, "New@example.com")


def test_the_last_owner_cannot_step_down(lead, research, developer):
    with pytest.raises(InputError, match="research would have no owner left"):
        actions.change_department(research, members={lead.username: Role.MEMBER}, actor=lead)
    actions.change_department(research, members={"developer": Role.OWNER}, actor=lead)
    assert roles() == {"developer": Role.OWNER}
