from dataclasses import replace

import pytest

from quotas.departments import actions, store
from quotas.engine.tree import Quota
from quotas.models import Department
from tests.helpers import api_of, browser_of, post_json
from tests.pages import OpenForm


@pytest.fixture
def before(operator, developer, cluster):
    """The tree, as it was until lab was archived."""

    def add(name, **settings):
        return actions.create_department(name, **settings, actor=operator)

    add("science", quota=Quota({"cpu": 4000}))
    lab = add("lab", parent="science", members={"developer": "owner"}, budget=500, quota=Quota({"cpu": 1000}))
    actions.change_department(lab, quota=Quota({"cpu": 4000}, {"cpu": 8000}), actor=operator)
    add("team", parent="lab", pod_profile={"namespace": "team"}, overrides={"test": Quota({}, {"cpu": 2000})})
    add("people", parent="lab", gives_personal_queues=True)
    actions.archive_department(add("gone-before", parent="lab"), actor=operator)
    tree_spec = store.load()
    actions.archive_department(lab, actor=operator)
    return tree_spec


def test_adding_the_name_by_form_brings_everything_back(operator, before):
    assert OpenForm(browser_of(operator), "/settings/departments/new/", "budget").save({"name": "lab"})
    assert store.load() == before


def test_what_is_given_replaces_only_that(operator, before):
    post_json(api_of(operator), "queues/", {"name": "lab", "maximum": {"cpu": "6"}, "viewers": ["operator"]})
    members = {"developer": "owner", "operator": "viewer"}
    assert store.load()["lab"] == replace(before["lab"], quota=Quota({"cpu": 4000}, {"cpu": 6000}), members=members)


def test_one_whose_parent_stays_archived_goes_inside_the_root(operator, before):
    actions.create_department("team", actor=operator)
    assert store.load()["team"] == replace(before["team"], parent=Department.root().name)


def test_a_file_sets_the_limits_and_keeps_the_rest(operator, before):
    actions.import_quotas("apiVersion: armadaproject.io/v1beta1\nkind: Queue\nname: lab\n", apply=True, actor=operator)
    lab = store.load()["lab"]
    assert (lab.members, lab.budget, lab.quota) == ({"developer": "owner"}, 500, Quota())
