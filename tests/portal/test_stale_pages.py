import json

import pytest
from django.urls import reverse

from jobs import library
from jobs.models import LibraryItem
from portal.core.auth import groups
from portal.core.models import User
from portal.core.web.edit_conflicts import REFUSAL
from quotas.departments import actions, store
from quotas.departments.actions import archive_department
from quotas.engine.tree import Quota
from quotas.models import Department
from tests.helpers import at_once, browser_of
from tests.pages import OpenForm

EDIT = "/settings/departments/research/edit/"
GREET = "title: Greet\nkind: batch\nentrypoint: echo hello\n"
CATALOGUE = "name,cpu,memory\nsmall,{},4Gi\n"


def research_now():
    return store.load()["research"]


def test_saving_a_budget_does_not_bring_a_removed_member_back(operator, research, developer):
    User.objects.create_user("newcomer")
    form = OpenForm(browser_of(operator), EDIT, "budget")
    actions.change_department(research, members={}, quota=Quota({"cpu": 4000}), is_paused=True, actor=operator)

    assert not form.save({"budget": "500", "member": ["developer", "newcomer"], "role": ["member", "owner"]})
    assert research_now().budget is None
    assert "The role of developer" in form.page
    assert form.save()
    now = research_now()
    assert (now.budget, now.members, now.is_paused) == (500, {"newcomer": "owner"}, True)
    assert now.quota.minimum == {"cpu": 4000}


def test_adding_to_a_group_does_not_bring_a_removed_member_back(operator, developer, outsider):
    group = groups.set_group("team", {"developer"}, actor=operator)
    form = OpenForm(browser_of(operator), reverse("group-edit", args=[group.pk]), "members")
    groups.set_group("team", {"operator"}, actor=operator)
    assert not form.save({"members": "developer, outsider"})
    assert form.save()
    assert set(group.user_set.all()) == {operator, outsider}


def test_a_template_keeps_a_colleagues_version_and_stays_private(operator, research):
    library.save("greet", GREET, department=research, is_public=True, actor=operator)
    path = reverse("library-edit", args=["greet"])
    mine, untouched = (OpenForm(browser_of(operator), path, "text") for _ in range(2))
    library.save("greet", GREET.replace("hello", "theirs"), department=research, is_public=False, actor=operator)

    assert not untouched.save()
    assert "theirs" in untouched["text"]
    assert not mine.save({"text": GREET.replace("hello", "mine")})
    assert "-entrypoint: echo theirs\n+entrypoint: echo mine" in mine.page
    assert LibraryItem.objects.get().latest == 2
    assert mine.save()
    assert LibraryItem.objects.values_list("latest", "is_public").get() == (3, False)


def test_an_earlier_version_can_be_saved_again_and_an_archive_is_not_undone_unseen(operator):
    for text in (GREET, GREET + "max_retries: 1\n"):
        item, _ = library.save("greet", text, department=None, is_public=True, actor=operator)
    path = reverse("library-edit", args=["greet"])
    assert OpenForm(browser_of(operator), f"{path}?version=1", "text").save()
    assert library.find(library.Kind.TEMPLATE, "greet:3", operator).text == GREET

    form = OpenForm(browser_of(operator), path, "text")
    library.archive(item, actor=operator)
    assert not form.save()
    assert "archived" in form.page


# A page, one of its inputs, and two values for that.
FORMS = {
    "department": (EDIT, "description", "theirs", "mine"),
    "limit": (EDIT, "|maximum|cpu", "3", "5"),
    "cluster": ("cluster-settings", "oversell", "2.0", "3.0"),
    "policy": ("cluster-machines", "daemon_cpu", "300m", "400m"),
    "catalogue": ("cluster-machines", "text", CATALOGUE.format(2), CATALOGUE.format(3)),
    "half-life": ("/settings/departments/", "half_life", "2h", "3h"),
    "notices": ("/settings/notices/", "browser", "failed", "budget"),
}


@pytest.mark.parametrize(("page", "name", "theirs", "mine"), FORMS.values(), ids=FORMS)
def test_every_edit_form_refuses_once_and_keeps_what_was_typed(operator, research, cluster, page, name, theirs, mine):
    path = page if "/" in page else reverse(page, args=[cluster.name])

    def open_form():
        return OpenForm(browser_of(operator), path, name, reverse("half-life") if name == "half_life" else None)

    stale, untouched, other = open_form(), open_form(), open_form()
    assert other.save({name: theirs})
    saved = open_form()[name]

    assert not untouched.save()
    assert untouched[name] == saved
    assert not stale.save({name: mine})
    assert REFUSAL in stale.page
    assert (stale[name], open_form()[name]) == (mine, saved)
    assert stale.save()
    assert open_form()[name] != saved


def test_a_double_click_is_no_conflict_but_going_back_to_undo_a_change_is_told(operator, research):
    form = OpenForm(browser_of(operator), EDIT, "description")
    assert form.save({"description": "new"})
    assert form.save()
    assert not form.save({"description": ""})


def test_the_tree_editor_minds_only_the_limits_that_both_changed(operator, research):
    def save(name, value, opened):
        typed = {name: value, "opened": json.dumps({name: opened})}
        return browser_of(operator).post("/settings/departments/", typed)

    assert save("research|maximum|cpu", "4", "").status_code == 302
    assert save("research|minimum|cpu", "1", "").status_code == 302
    assert 'value="8" data-saved="4"' in save("research|maximum|cpu", "8", "").text
    assert research_now().quota == Quota({"cpu": 1000}, {"cpu": 4000})


@pytest.mark.parametrize("opened", ["", "[1]", '{"x|y|z": {}, "role of ": 1, "nothing": "a"}', "[" * 5000])
def test_a_damaged_record_of_the_page_saves_nothing(operator, developer, opened):
    assert not OpenForm(browser_of(operator), EDIT, "budget").save({"opened": opened, "member": ""})


def test_of_two_saves_at_once_only_one_goes_through(transactional_db, operator, research):
    forms = [(OpenForm(browser_of(operator), EDIT, "budget"), str(budget)) for budget in range(1, 5)]

    def save():
        form, budget = forms.pop()
        return form.save({"budget": budget})

    assert sum(at_once(4, save)) == 1


def test_a_department_that_was_archived_meanwhile_keeps_what_was_typed(operator, research):
    form = OpenForm(browser_of(operator), "/settings/departments/research/edit/", "description")
    archive_department(research, actor=operator)
    assert not form.save({"description": "typed"}) and "was archived while you edited it" in form.page
    assert not Department.objects.live().filter(name="research").exists()
    assert form.save() and Department.objects.live().get(name="research").description == "typed"
