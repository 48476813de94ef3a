import re
from datetime import UTC, datetime, timedelta

import pytest

from jobs.kinds import KINDS, rendering
from jobs.kinds.base import LaunchSpec, PodStatus
from jobs.spec.manifests.supported.rayjob import RayJob
from portal.core.models import random_id
from portal.text import yaml
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_file, pod_spec

NOW = datetime(2026, 1, 1, tzinfo=UTC)
RAY = "entrypoint: x\nimage_uri: ray\ncompute_config:\n"
TWO_WORKERS = RAY + "  worker_nodes: [{name: w, max_nodes: 2, required_resources: {CPU: 4, GPU: 1}}]\n"


def render(text, **profile):
    return rendering.render(
        LaunchSpec("here", random_id(), 101, "ns", from_file(text).spec, PodProfile(**profile), "sesame")
    )


def containers(text, **profile):
    jobs = [each for each in render(text, **profile) if each["kind"] == "Job"]
    return [job["spec"]["template"]["spec"]["containers"][0] for job in jobs]


def pod(group, phase, index=0, ended_ago=0, **fields):
    return PodStatus(
        f"{group}-{index}", "run", group, index, phase, finished_at=NOW - timedelta(seconds=ended_ago), **fields
    )


@pytest.mark.parametrize(
    ("text", "cpus"),
    [
        (TWO_WORKERS, 0),
        (RAY + "  head_node: {required_resources: {CPU: 2}}", 2),
        (TWO_WORKERS + "  head_node: {resources: {CPU: 3}}", 3),
    ],
)
def test_a_head_advertises_no_cpu_unless_alone_or_told_to(text, cpus):
    assert f"--num-cpus={cpus}" in containers(text)[0]["command"]


def test_memory_is_limited_and_cpu_only_when_the_profile_asks():
    requests = {"cpu": "4", "memory": "1Gi", "nvidia.com/gpu": "1"}
    assert containers(TWO_WORKERS)[1]["resources"] == {
        "requests": requests,
        "limits": {"memory": "1Gi", "nvidia.com/gpu": "1"},
    }
    assert containers(TWO_WORKERS, limit_cpu=True)[1]["resources"]["limits"] == requests


def test_the_ray_token_is_only_in_its_secret():
    objects = render(TWO_WORKERS)
    assert [each["kind"] for each in objects if "sesame" in str(each)] == ["Secret"]
    assert "sesame" not in str(rendering.for_display(objects))


def test_kuberay_neither_restarts_nor_probes_what_jobdeck_looks_after():
    run = LaunchSpec("here", random_id(), 1, "ns", from_file(TWO_WORKERS).spec, PodProfile(), "sesame", shape="rayjob")
    rayjob = rendering.render(run)[-1]
    assert rayjob["metadata"]["annotations"]["ray.io/disable-provisioned-head-restart"] == "true"
    cluster = rayjob["spec"]["rayClusterSpec"]
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        assert group["template"]["spec"]["containers"][0]["livenessProbe"]["exec"]["command"][0] == "/bin/sh"


def test_a_rayjob_s_failure_does_not_repeat_its_log():
    message = "Job entrypoint command failed with exit code 3, last available logs (truncated to 20,000 chars):\nhello"
    progress = RayJob().progress({"jobDeploymentStatus": "Failed", "message": message})
    assert progress.message == "Job entrypoint command failed with exit code 3"


def test_an_armada_job_gets_armadas_variables():
    [container] = containers(yaml.dump({"queue": "q", "jobSetId": "s", "podSpec": pod_spec()}))
    env = {each["name"]: each["value"] for each in container["env"]}
    assert (env["ARMADA_JOB_ID"], env["ARMADA_QUEUE"], env["ARMADA_JOB_SET_ID"]) == (env["JOBDECK_JOB_ID"], "q", "s")


def test_long_names_give_short_distinct_object_names():
    """For the names of jobs and of groups."""
    long = "x" * 79
    groups = ", ".join(f"{{name: '{name}'}}" for name in [f"{long}1", f"{long}2", "Head", "1xT4:4CPU-16GB", "日本"])
    objects = [each for end in "12" for each in render(f"name: {long}{end}\n{RAY}  worker_nodes: [{groups}]")]
    names = [each["metadata"]["name"] for each in objects if each["kind"] == "Job"]
    assert len(set(names)) == 12
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,45}[a-z0-9]", each["metadata"]["name"]) for each in objects)


def test_a_batch_job_needs_every_pod_and_blames_the_first_failure():
    spec = from_file(job_file(pods=2)).spec

    def verdict(*pods):
        return KINDS["batch"].result(spec, pods, NOW)

    assert verdict(pod("main", "succeeded")) is None
    assert verdict(pod("main", "succeeded"), pod("main", "succeeded", 1)).succeeded
    assert verdict(pod("main", "failed"), pod("main", "failed", 1, ended_ago=5)).culprit.index == 1


def test_a_ray_job_follows_its_head_unless_every_worker_is_gone_for_good():
    spec = from_file(TWO_WORKERS).spec

    def verdict(*pods):
        return KINDS["ray"].result(spec, pods, NOW)

    assert verdict(pod("head", "succeeded"), pod("w", "failed")).succeeded
    assert verdict(pod("head", "running"), pod("w", "failed", ended_ago=999), pod("w", "running", 1)) is None
    assert verdict(pod("head", "running"), pod("w", "failed", ended_ago=5)) is None
    assert not verdict(pod("head", "running"), pod("w", "failed", ended_ago=999)).succeeded
