"""Home folders and streams on clusters that are short of something."""

import asyncio
import contextlib

import pytest
from asgiref.sync import async_to_sync

from jobs.access import entering
from jobs.backends.base import Denied
from jobs.backends.kubernetes.api import Api
from jobs.backends.streams import CLOSE_STDIN, STDIN, communicate
from jobs.workspaces import actions
from quotas.models import Cluster
from tests.helpers import BUSYBOX, poll_until, poll_until_cleared, submit
from tests.services import strict


@pytest.fixture(autouse=True)
def real_cluster(tasks_run_inline, kube, kubeconfig):
    return Cluster.objects.create(
        name="test", backend="kubernetes", kubeconfig=kubeconfig, default_namespace=kube.namespace
    )


def create(user):
    return actions.create("dev", {"image": BUSYBOX, "cpu": "10m", "memory": "64Mi"}, actor=user)


@pytest.mark.full
def test_it_starts_again_where_its_own_volume_fills_the_resource_quota(developer, kube):
    kube.set_quota({"persistentvolumeclaims": "1"})
    poll_until((workspace := create(developer)).job, "running")
    actions.stop(workspace, actor=developer)
    poll_until_cleared(workspace.job)
    actions.start(workspace, actor=developer)
    poll_until(workspace.job, "running")


@pytest.mark.full
def test_a_missing_storage_class_is_named(developer, set_profile):
    set_profile(workspaces={"storage_class": "absent"})
    job = create(developer).job
    poll_until(job, lambda: job.findings)
    assert job.findings[0]["message"] == "The home folder has no volume yet."


@pytest.mark.full
def test_under_the_old_role_a_terminal_works_and_the_rest_says_what_is_lacking(developer, kube):
    role = kube.get(f"{strict.RBAC}/clusterroles/{strict.ROLE}")
    new = {"pods/portforward", "persistentvolumeclaims"}
    rules = [each | {"resources": sorted(set(each["resources"]) - new)} for each in role["rules"]]
    role = {key: role[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": "older"}, "rules": rules}
    kube.apply(f"{strict.RBAC}/clusterroles", role)
    strict.bind(kube, "older")
    poll_until(job := submit(developer, "sleep 600"), "running")
    pod = entering.enter(job, developer, "")
    assert async_to_sync(pod.run)("echo in").stdout == b"in\n"
    with pytest.raises(Denied, match="pods/portforward") as refusal:
        async_to_sync(pod.open_port)(80)
    assert "An operator can" in entering.in_words(refusal.value)
    poll_until(job := create(developer).job, "failed")
    assert "no permission for persistentvolumeclaims" in job.reason


@pytest.mark.full
def test_a_cluster_that_cannot_close_a_commands_input_says_so(developer, monkeypatch):
    """Kubernetes 1.29 has only the older protocol, which newer ones still speak."""
    open_stream = Api.open_stream
    monkeypatch.setattr(Api, "open_stream", lambda api, path, query, each: open_stream(api, path, query, each[-1:]))
    poll_until(job := submit(developer, "sleep 600"), "running")
    pod = entering.enter(job, developer, "")

    async def run():
        async with contextlib.aclosing(await pod.open_exec(["head", "-c", "2"])) as stream:
            await stream.send(STDIN, b"in")
            await stream.send(CLOSE_STDIN)
            return await communicate(stream, b"", 1000)

    output = asyncio.run(run())
    assert (output.stdout, output.status.exit_code, b"Kubernetes 1.30" in output.stderr) == (b"in", 0, True)
