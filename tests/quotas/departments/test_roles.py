import pytest
from django.core.exceptions import PermissionDenied

from jobdeck.errors import InputError
from jobs import actions as job_actions
from portal.core.auth import groups
from portal.core.models import User
from quotas.departments import actions, store
from quotas.engine.tree import QueueingStrategy, Quota
from quotas.models import Cluster, Department
from quotas.spec.departments import Role
from tests.helpers import ROOT, api_of, browser_of, post_json, submit


@pytest.fixture
def owner(operator):
    """Of `lab`, which has the team `vision`."""
    user = User.objects.create_user("owner")
    quota = Quota({"cpu": 4000}, {"cpu": 8000})
    actions.create_department("lab", quota=quota, members={"owner": Role.OWNER}, actor=operator)
    actions.create_department("vision", parent="lab", pod_profile={"env": {"KEY": "private"}}, actor=operator)
    return user


def change(name, actor, **settings):
    return actions.change_department(Department.objects.get(name=name), actor=actor, **settings)


def names(departments):
    return sorted(departments.values_list("name", flat=True))


def test_roles_are_inherited_through_groups_and_follow_a_move(owner, operator, outsider):
    groups.set_group("scientists", ["outsider"], actor=operator)
    change("lab", owner, members={"owner": Role.OWNER, "group:scientists": Role.MEMBER})
    assert names(Department.objects.open_to(outsider)) == ["elsewhere", "vision"]
    job = submit(outsider, queue="vision")

    change("vision", operator, parent="root")
    assert names(Department.objects.open_to(outsider)) == ["elsewhere", "lab"]
    assert api_of(outsider).get(f"/api/v1/jobs/{job.pk}/").status_code == 404


def test_a_viewer_of_the_root_watches_everything_and_changes_nothing(developer, operator):
    Cluster.objects.create(name="test", backend="kubernetes")
    watcher, job = User.objects.create_user("watcher"), submit(developer)
    change("root", operator, members={"watcher": Role.VIEWER})
    browser = browser_of(watcher)
    for path in (
        f"/jobs/{job.pk}/",
        "/quotas/research/",
        "/clusters/test/",
        "/api/v1/clusters/",
        "/api/v1/quotas/export/?as=kueue",
    ):
        assert browser.get(path).status_code == 200
    for path in (
        f"/jobs/{job.pk}/cancel/",
        f"/jobs/{job.pk}/run-again/",
        "/clusters/test/settings/",
        "/settings/departments/",
    ):
        assert browser.post(path).status_code == 403
    with pytest.raises(InputError, match="in no queue"):
        submit(watcher, queue="research")


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("vision", {"quota": Quota({"cpu": 4000}, {"cpu": 8000}, {"cpu": 0}), "priority_factor": 2, "is_paused": True}),
        ("vision", {"members": {"group:new": Role.OWNER}, "gives_personal_queues": True}),
        ("lab", {"description": "Ours", "order": QueueingStrategy.STRICT}),
    ],
)
def test_an_owner_shares_out_what_was_given(owner, name, given):
    assert change(name, owner, **given).changes


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("lab", {"quota": Quota({"cpu": 5000}, {"cpu": 8000})}),
        ("lab", {"priority_factor": 0.5}),
        ("lab", {"gives_personal_queues": True}),
        ("vision", {"quota": Quota(maximum={"cpu": 9000})}),
        ("vision", {"pod_profile": {"namespace": "kube-system"}}),
        ("vision", {"max_priority": 5}),
        ("vision", {"parent": "root"}),
        ("root", {"members": {"owner": Role.OWNER}}),
    ],
)
def test_an_owner_may_do_no_more(owner, name, given):
    before = store.load()
    with pytest.raises(PermissionDenied):
        change(name, owner, **given)
    assert store.load() == before


def test_an_import_gives_an_owner_no_more_power(owner):
    local_queue = "apiVersion: kueue.x-k8s.io/v1beta2\nkind: LocalQueue\n"
    local_queue += "metadata: {name: q, namespace: ns}\nspec: {clusterQueue: vision}"
    for text in (local_queue, (ROOT / "examples/two-departments.yaml").read_text()):
        assert post_json(api_of(owner), "quotas/import/", {"text": text, "apply": True}).status_code == 403
    armada = "{apiVersion: armadaproject.io/v1beta1, kind: Queue, name: vision, priorityFactor: 3, userOwners: [ghost]}"
    answer = post_json(api_of(owner), "quotas/import/", {"text": armada, "apply": True}).json()
    assert [each["summary"] for each in answer["changes"]] == ["vision: priority factor: 1 → 3"]
    assert "ghost must first be added" in answer["warnings"][0]


def test_an_owners_form_neither_shows_nor_loses_what_only_operators_set(owner, operator):
    change("vision", operator, max_priority=3)
    browser = browser_of(owner)
    assert "private" not in browser.get("/settings/departments/vision/edit/").text
    sent = {"description": "New", "|minimum|cpu": "2", "max_priority": "9", "env": "KEY=mine"}
    assert browser.post("/settings/departments/vision/edit/", sent).status_code == 302
    vision = store.load()["vision"]
    assert (vision.quota.minimum, vision.max_priority, vision.pod_profile) == (
        {"cpu": 2000},
        3,
        {"env": {"KEY": "private"}},
    )


def test_each_member_gets_a_personal_queue_with_the_departments_profile(owner, operator, outsider):
    change("vision", operator, gives_personal_queues=True, members={"group:team": Role.MEMBER})
    groups.set_group("team", ["outsider"], actor=operator)
    assert names(Department.objects.exclude(person=None)) == ["vision-outsider", "vision-owner"]

    job = submit(outsider, queue="vision")
    assert (job.queue.name, job.queue.profile.env) == ("vision-outsider", {"KEY": "private"})
    with pytest.raises(InputError, match="no queue named"):
        submit(outsider, queue="vision-owner")
    with pytest.raises(InputError, match="jobs that have not ended"):
        change("vision", operator, gives_personal_queues=False)
    job_actions.cancel(job, actor=outsider)
    change("vision", operator, gives_personal_queues=False)
    assert names(Department.objects.open_to(outsider)) == ["elsewhere", "vision"]
