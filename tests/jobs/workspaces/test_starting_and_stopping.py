import pytest

from jobdeck.errors import InputError
from jobs import actions as job_actions
from jobs.clusters.connections import launch_spec_of
from jobs.kinds import rendering
from jobs.models import Job, Workspace
from jobs.workspaces import actions
from portal.core.models import User
from quotas.departments import actions as departments
from quotas.models import Claim, Cluster
from quotas.spec.departments import Role
from tests.helpers import admit, api_of, at_once, browser_of, finish, post_json
from tests.jobs.workspaces.conftest import as_running
from tests.pages import OpenForm


def objects_of(workspace):
    return rendering.render(launch_spec_of(admit(workspace.job).attempts.get()))


def stop(workspace):
    actions.stop(workspace, actor=workspace.owner)
    if not workspace.job.is_final:
        finish(workspace.job)
    workspace.refresh_from_db()


def test_each_start_is_a_job_with_the_same_home_and_a_stopped_one_holds_nothing(create, developer):
    workspace = create(cpu="2")
    first = admit(workspace.job)
    assert Claim.objects.get().resources["cpu"] == 2000
    stop(workspace)
    assert (workspace.state, workspace.reason) == ("stopped", "Stopped by developer.")
    assert [each.state for each in Claim.objects.all()] == [Claim.State.RELEASED]
    actions.start(workspace, actor=developer)
    actions.start(workspace, actor=developer)
    assert Job.objects.count() == 2 and workspace.job != first and workspace.job.spec.home == first.spec.home


def test_the_home_is_a_claim_of_the_operators_class_that_no_attempt_removes(create, set_profile):
    set_profile(workspaces={"home_size": "50Gi", "storage_class": "fast"})
    workspace = create(ray_workers=2, gpus=1)
    claim, *_, head, worker = objects_of(workspace)
    assert claim["spec"] == {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "50Gi"}},
        "storageClassName": "fast",
    }
    assert [workspace.home.claim in str(each) for each in (head, worker)] == [True, False]
    assert workspace.job.demand["gpu"] == 2
    removed = rendering.identities(launch_spec_of(workspace.job.attempts.get()))
    assert "PersistentVolumeClaim" not in {each["kind"] for each in removed}


def test_it_settles_on_the_first_open_cluster(create, cluster, set_profile):
    Cluster.objects.create(name="second", backend="kubernetes", autoscales=True)
    set_profile(clusters=["test", "second"])
    assert create("a").cluster == cluster
    Cluster.objects.filter(pk=cluster.pk).update(state=Cluster.State.DRAINED)
    assert create("b").job.spec.cluster == "second"


def test_it_never_starts_in_a_namespace_that_lacks_its_home(create, set_profile, developer):
    set_profile(namespace="old")
    stop(workspace := create())
    set_profile(namespace="new")
    with pytest.raises(InputError, match="Its home folder is in namespace old"):
        actions.start(Workspace.objects.get(), actor=developer)
    set_profile(namespace="new", other_namespaces=["old"])
    actions.start(workspace := Workspace.objects.get(), actor=developer)
    assert {each["metadata"]["namespace"] for each in objects_of(workspace)} == {"old"}


def test_a_teammate_can_neither_stop_it_nor_get_its_home_by_running_its_job_again(create, research, operator):
    teammate = User.objects.create_user("teammate")
    departments.change_department(
        research, members=dict.fromkeys(["developer", "teammate"], Role.MEMBER), actor=operator
    )
    workspace = create()
    assert post_json(api_of(teammate), f"jobs/{workspace.job_id}/cancel/").status_code == 403
    job_actions.cancel(workspace.job, actor=operator)
    for again in (job_actions.run_again, job_actions.widen):
        with pytest.raises(InputError, match="is a workspace"):
            again(workspace.job, actor=teammate)
    assert Job.objects.count() == 1


def test_a_queues_caps_count_only_what_is_started(create, set_profile):
    set_profile(workspaces={"max_running": 2, "max_gpus": 3})
    first = create("a", gpus=2)
    with pytest.raises(InputError, match=r"may hold 3 GPUs\. They hold 2, and this asks for 2"):
        create("b", gpus=2)
    create("b")
    with pytest.raises(InputError, match="may run 2 workspaces at once"):
        create("c")
    stop(first)
    create("c", gpus=3)
    assert (Workspace.objects.count(), Job.objects.count()) == (3, 3)


def test_two_starts_at_once_make_one_job(transactional_db, create, developer, monkeypatch):
    monkeypatch.setattr("jobs.send_task._send", lambda *_: None)
    stop(create())
    at_once(4, lambda: actions.start(Workspace.objects.get(), actor=developer))
    assert Job.objects.unfinished().count() == 1


@pytest.mark.parametrize(
    "given, field, said",
    [
        ({"name": "My Box"}, "name", "host name"),
        ({"name": "TAKEN"}, "name", "already have"),
        ({"cpu": "lots"}, "cpu", ""),
        ({"memory": "1Mi"}, "memory", "8Mi"),
        ({"image": "no such image"}, "image", ""),
        ({"image": ""}, "image", "no default"),
        ({"queue": "elsewhere"}, "queue", "no queue named"),
        ({"job_keys": {"entrypoint": "x"}}, "job_keys", "does not take entrypoint"),
        ({"job_keys": {"volumes": ["data"]}}, "job_keys.volumes[0]", "no volume"),
    ],
)
def test_a_mistake_is_named_at_its_setting_and_nothing_is_made(create, developer, given, field, said):
    create("taken")
    answer = post_json(api_of(developer), "workspaces/", {"name": "dev", "image": "busybox"} | given)
    [error] = answer.json()["errors"]
    assert (answer.status_code, error["field"], error["line"]) == (400, field, None) and said in error["message"]
    assert (Workspace.objects.count(), Job.objects.count()) == (1, 1)


def test_the_form_makes_one_and_changes_it_for_its_next_start(cluster, developer):
    browser = browser_of(developer)
    form = OpenForm(browser, "/workspaces/new/", "cpu")
    assert not form.save({"name": "dev", "image": "busybox", "memory": "much"}) and form["name"] == "dev"
    assert form.save({"memory": "2Gi", "job_keys": "ports: {board: 6006}"})
    workspace = Workspace.objects.get()
    assert OpenForm(browser, f"/workspaces/{workspace.pk}/edit/", "cpu").save({"ray_workers": "0"})
    assert workspace.job.kind == "batch"
    stop(workspace)
    browser.post(f"/workspaces/{workspace.pk}/start/")
    spec = Workspace.objects.get().job.spec
    assert (spec.kind, spec.ports, spec.groups[0].pod.memory) == ("ray", {"board": 6006}, 2**31)


def test_deleting_asks_first_and_names_what_is_lost(create, developer):
    workspace, browser = as_running(create()), browser_of(developer)
    page = browser.get(f"/workspaces/{workspace.pk}/delete/").text
    assert f"the volume {workspace.home.claim} of 10 GiB" in page and "notes.txt, project/ and 3 more" in page
    assert Workspace.objects.get().deleted_at is None
    browser.post(f"/workspaces/{workspace.pk}/delete/")
    assert Job.objects.get().cancelled_by == developer
    assert create().home != workspace.home


@pytest.mark.parametrize(
    "programs, user, codes",
    [
        (["jupyter-lab", "rsync", "sshd"], "ray", []),
        ([], "ray", ["no-jupyterlab", "no-sshd"]),
        (["jupyter-lab", "sshd"], "", ["no-ssh-user"]),
        (["jupyter-lab", "sshd"], "ray", ["no-rsync"]),
    ],
)
def test_what_the_image_lacks_is_a_finding(create, developer, programs, user, codes):
    as_running(create(), programs, user)
    found = api_of(developer).get("/api/v1/workspaces/dev/").json()
    assert (found["state"], [each["code"] for each in found["findings"]]) == ("running", codes)
