import pytest

from portal.core.models import AuditEntry
from portal.text.quantities import GIB
from quotas.departments import store
from quotas.engine.tree import Quota
from quotas.models import Department
from tests.helpers import api_of, browser_of, post_json

FORM = {
    "name": "vision",
    "|maximum|cpu": "1.5",
    "|maximum|memory": "8Gi",
    "|maximum|gpu": "0",
    "namespace": "team-vision",
    "service_account": "trainer",
    "pull_secrets": "one, two",
    "default_image": "python:3.12",
    "env": "MODE=a=b,c\r\n\r\nZIP=007",
    "labels": "team=vision",
    "annotations": "example.com/note=hello, world",
    "limit_cpu": "on",
    "|minimum|cpu": "1",
    "volumes": "data: {claim: datasets, read_only: true}",
}


def test_an_operator_adds_a_department_in_one_form(operator, developer):
    browser = browser_of(operator)
    assert browser.post("/settings/departments/new/", FORM | {"member": "developer", "role": "member"}).url.endswith(
        "/vision/test/"
    )

    assert store.load()["vision"].quota == Quota({"cpu": 1000}, {"cpu": 1500, "memory": 8 * GIB, "gpu": 0})
    assert Department.objects.visible_to(developer).get(name="vision").pod_profile == {
        "namespace": "team-vision",
        "service_account": "trainer",
        "pull_secrets": ["one", "two"],
        "default_image": "python:3.12",
        "env": {"MODE": "a=b,c", "ZIP": "007"},
        "labels": {"team": "vision"},
        "annotations": {"example.com/note": "hello, world"},
        "limit_cpu": True,
        "volumes": {"data": {"claim": "datasets", "read_only": True}},
    }
    assert AuditEntry.objects.filter(target_name="vision", actor_name="operator").count() == 1


def test_saving_the_form_unchanged_changes_nothing(operator):
    browser = browser_of(operator)
    browser.post("/settings/departments/new/", FORM)
    entries = AuditEntry.objects.count()
    form = browser.get("/settings/departments/vision/edit/").context["form"]
    shown = {field.name: field.value() for field in form if field.value() not in (None, [], False)}
    shown |= {each.name: each.value for _, inputs in form.quota_rows for each in inputs}

    assert browser.post("/settings/departments/vision/edit/", shown).status_code == 302
    assert AuditEntry.objects.count() == entries


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", "RESEARCH"),
        ("name", "two words"),
        ("namespace", "Team_Vision"),
        ("pull_secrets", "Not_A_Name"),
        ("env", "no equals sign"),
        ("env", "JOBDECK_JOB_ID=1"),
        ("labels", "jobdeck.io/job=mine"),
        ("labels", "team=two words"),
        ("priority_factor", "0"),
        ("volumes", "data: {hostPath: /}"),
        ("checkpoint_volume", "data"),
        ("default_node_pool", "absent"),
    ],
)
def test_an_error_sits_beside_its_field_and_nothing_is_saved(operator, research, field, value):
    response = browser_of(operator).post("/settings/departments/new/", FORM | {field: value})
    assert list(response.context["form"].errors) == [field]
    assert value in response.text
    assert list(store.load()) == ["root", "research"]


def test_every_error_is_shown_at_once(operator):
    wrong = {"name": "ML Team", "namespace": "My_NS", "labels": "a b=c"}
    form = browser_of(operator).post("/settings/departments/new/", wrong | {"|maximum|memory": "8GB"}).context["form"]
    assert (form.errors.keys(), list(form.quota_errors)) == (wrong.keys(), [("maximum", "memory")])


def test_rest_manages_queues_and_keeps_the_profile_from_developers(operator, developer):
    body = {
        "name": "vision",
        "maximum": {"cpu": "500m", "pods": 3, "gpu": 1},
        "members": ["developer"],
        "pod_profile": {"env": {"A": "b"}},
    }
    api = api_of(operator)
    assert post_json(api, "queues/", body).json()["pod_profile"]["env"] == {"A": "b"}
    api.patch(
        "/api/v1/queues/vision/", {"maximum": {"cpu": 2, "memory": "1Gi", "gpu": None}}, content_type="application/json"
    )

    seen = api_of(developer).get("/api/v1/queues/vision/").json()
    assert (seen["maximum"], seen["members"], seen["pod_profile"]) == (
        {"cpu": 2, "memory": GIB, "pods": 3},
        ["developer"],
        None,
    )
    refused = post_json(api, "queues/", {"name": "other", "pod_profile": {"hostPID": True}})
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, "hostPID")
    assert not Department.objects.filter(name="other").exists()
