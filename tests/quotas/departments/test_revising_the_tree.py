import pytest

from jobdeck.errors import InputError
from quotas.departments import actions, store
from quotas.engine.tree import Quota
from quotas.models import Cluster, Department, Limit
from tests.helpers import ROOT, api_of, browser_of, post_json, submit

TWO_DEPARTMENTS = (ROOT / "examples/two-departments.yaml").read_text()
EDITOR = "/settings/departments/"


@pytest.fixture
def api(operator):
    Cluster.objects.create(name="test", backend="kubernetes", capacity={"cpu": 2000})
    actions.create_department("lab", quota=Quota({"cpu": 2000}), actor=operator)
    actions.create_department(
        "a", parent="lab", quota=Quota({"cpu": 1000}), pod_profile={"namespace": "a"}, actor=operator
    )
    actions.create_department("b", parent="lab", actor=operator)
    return api_of(operator)


def patch(api, name, **body):
    return api.patch(f"/api/v1/queues/{name}/", body, content_type="application/json")


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("a", {"maximum": {"cpu": 0.5}}, "more than its maximum of 0.5 CPU"),
        ("b", {"minimum": {"cpu": 2}}, "guaranteed 3 CPU together, and lab has 2 CPU"),
        ("b", {"minimum": {"gpu": 1}}, "lab has 0 GPUs"),
        ("root", {"maximum": {"cpu": 1}}, "root has 1 CPU"),
        ("a", {"lending_limit": {"cpu": 2}}, "more than it is guaranteed"),
        ("lab", {"overrides": {"test": {"minimum": {"cpu": 0.5}}}}, "On cluster test: The departments in lab"),
        ("lab", {"overrides": {"absent": {}}}, "no cluster absent"),
        ("b", {"pod_profile": {"member_namespaces": {"u": "a"}}}, "Namespace a cannot be in both"),
        ("b", {"parent": "a"}, "Only a queue has namespaces"),
        ("lab", {"parent": "b"}, "inside itself"),
        ("b", {"parent": "nowhere"}, "no such department"),
        ("root", {"parent": "b"}, "cannot be moved"),
        ("b", {"priority_factor": 0}, "A priority factor is from"),
        ("b", {"members": ["nobody"]}, "no user nobody"),
        ("b", {"maxmum": {}}, "no such field"),
    ],
)
def test_a_change_that_breaks_a_rule_is_refused(api, name, body, words):
    before, response = store.load(), patch(api, name, **body)
    assert (response.status_code, store.load()) == (400, before)
    assert words in response.json()["detail"]


def test_maxima_may_add_up_to_more_and_overpromising_only_warns(api):
    assert all(patch(api, name, maximum={"cpu": 9}).status_code == 200 for name in ("lab", "a", "b"))
    assert "cluster test has 2 CPU" in patch(api, "lab", minimum={"cpu": 3}).json()["warnings"][0]


def test_limits_for_one_cluster_replace_the_usual_ones_there(api, operator):
    patch(api, "a", maximum={"cpu": 1}, overrides={"test": {"maximum": {"cpu": 1.5}}})
    assert submit(operator, cpu="1200m", queue="a").state == "queued"
    assert patch(api, "a", overrides={"test": None}).json()["overrides"] == {}
    with pytest.raises(InputError, match="may use at most 1 CPU"):
        submit(operator, cpu="1200m", queue="a")


def test_archiving_waits_for_jobs_and_adding_the_name_again_brings_it_back(api, operator):
    job = submit(operator, queue="a")
    assert "have not ended" in api.delete("/api/v1/queues/lab/").json()["detail"]
    post_json(api, f"jobs/{job.pk}/cancel/")
    assert api.delete("/api/v1/queues/lab/").status_code == 204
    assert list(store.load()) == ["root"]
    assert browser_of(operator).get("/quotas/a/").status_code == 200
    assert actions.create_department("a", actor=operator) == job.queue


def test_the_editor_checks_without_saving_and_saves_all_or_nothing(api, operator):
    browser, limits = browser_of(operator), Limit.objects.count()
    wrong = {"b|minimum|cpu": "1.5", "b|maximum|memory": "1Gi"}
    assert list(browser.post(EDITOR, wrong | {"check": ""}).context["editor"].errors) == ["lab|minimum|cpu"]
    assert "CPU guarantee" in browser.post(EDITOR, wrong | {"lab|minimum|cpu": "3", "check": ""}).text
    assert 'value="1.5"' in browser.post(EDITOR, wrong).text
    assert "not a number" in browser.post(EDITOR, {"b|priority_factor|": "x"}).text
    assert Limit.objects.count() == limits

    assert browser.post(EDITOR, wrong | {"a|minimum|cpu": "", "b|maximum|gpu:T4": "2"}).status_code == 302
    assert (store.load()["a"].quota, store.load()["b"].quota) == (
        Quota(),
        Quota({"cpu": 1500}, {"memory": 2**30, "gpu:T4": 2}),
    )
    browser.post(f"{EDITOR}?cluster=test", {"b|minimum|cpu": "1"})
    assert store.load()["b"].overrides["test"].minimum == {"cpu": 1000}


def test_an_import_changes_nothing_until_what_was_shown_is_applied(api):
    def send(**options):
        return post_json(api, "quotas/import/", {"text": TWO_DEPARTMENTS, **options})

    shown = send().json()
    assert "lab: CPU guarantee: 2 → none" in [each["summary"] for each in shown["changes"]]
    assert not Department.objects.filter(name="Department-a").exists()
    patch(api, "b", minimum={"cpu": 1})
    assert "changed since the preview" in send(apply=True, fingerprint=shown["fingerprint"]).json()["detail"]
    assert send(apply=True, fingerprint=send().json()["fingerprint"]).status_code == 200
    assert send().json()["changes"] == []


def test_a_job_must_name_its_gpu_where_a_type_has_a_limit(api, operator):
    Cluster.objects.update(autoscales=True)
    patch(api, "lab", maximum={"gpu:nvidia-tesla-t4": 1})

    def config(**size):
        return {"worker_nodes": [{"required_resources": size}]}

    with pytest.raises(InputError, match="has a limit for T4"):
        submit(operator, queue="b", compute_config=config(GPU=1))
    with pytest.raises(InputError, match="department lab may use at most 1 T4 GPU"):
        submit(operator, queue="b", compute_config=config(GPU=2, accelerator="T4"))
    assert submit(operator, queue="b", compute_config=config(GPU=2, accelerator="L4")).demand["gpu:L4"] == 2
