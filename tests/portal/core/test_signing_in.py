import pytest
from django.test import Client

from jobdeck.errors import InputError
from portal.core.auth import accounts, oidc
from portal.core.models import User
from quotas.departments import actions
from quotas.models import Department
from quotas.spec.departments import Role


def try_password(username, password):
    return Client().post("/sign-in/", {"username": username, "password": password}).status_code


def test_wrong_passwords_lock_a_name_for_a_while_or_until_it_is_reset(clock, operator):
    first, second = (accounts.create_user(name, is_operator=False, actor=operator) for name in ("first", "second"))
    assert [try_password("first", "wrong") for _ in range(10)] == [200] * 9 + [429]
    assert (try_password("first", first[1]), try_password("second", second[1])) == (429, 302)
    assert try_password("first", accounts.reset_password(first[0], actor=operator)) == 302

    for _ in range(10):
        try_password("second", "wrong")
    clock.advance(minutes=16)
    assert try_password("second", second[1]) == 302


def claims(**given):
    return {"iss": "https://id.example.com", "sub": "1", "preferred_username": "analyst"} | given


def test_groups_give_roles_and_the_operators_at_each_sign_in(settings, research, operator):
    settings.OIDC_OPERATOR_GROUPS = ["platform"]
    actions.change_department(research, members={"group:lab": Role.MEMBER}, actor=operator)
    user = oidc.user_for(claims(groups=["lab"]))
    assert (list(Department.objects.open_to(user)), user.is_operator) == ([research], False)
    assert oidc.user_for(claims(groups="platform", preferred_username="renamed")).is_operator
    assert oidc.user_for(claims()) == user
    user.refresh_from_db()
    assert (list(Department.objects.open_to(user)), user.is_operator, user.has_usable_password()) == ([], False, False)


@pytest.mark.parametrize(("name", "message"), [("Operator", "Another account"), ("two words", "no usable name")])
def test_the_provider_cannot_take_over_a_local_account(operator, name, message):
    with pytest.raises(InputError, match=message):
        oidc.user_for(claims(preferred_username=name))
    assert User.objects.count() == 1


def test_a_disabled_account_stays_out(db):
    User.objects.filter(pk=oidc.user_for(claims()).pk).update(is_active=False)
    with pytest.raises(InputError, match="disabled"):
        oidc.user_for(claims())
