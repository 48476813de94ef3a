import base64
import json

import pytest

from jobdeck.errors import InputError
from jobs.clusters import machines
from jobs.clusters.inventory import measure
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.models import Attempt, Job
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL, ClusterHardware, Policy
from jobs.spec.templates import gallery
from quotas.departments import actions as quota_actions
from quotas.models import Cluster, Inventory
from quotas.spec.pod_profile import PodProfile
from tests.helpers import (
    BUSYBOX,
    ROOT,
    from_file,
    job_file,
    log_of,
    poll_until,
    poll_until_cleared,
    samples,
    submit,
    wait_for,
)

CATALOGUE = "name,cpu,memory_gib,price\ncheap,0.1,1,0.10\nsimilar,0.2,2,0.14\ndear,0.4,4,0.90\n"
EVERYTHING = """
entrypoint: x
volumes: [claim, {name: nfs, mount_path: /data, read_only: true}, csi, scratch]
secrets: {TOKEN: token}
files: {a.py: x}
compute_config:
  worker_nodes:
    - {instance_type: g5.xlarge, allow_fallback: true, market_type: PREFER_SPOT, labels: {a: b}}
    - {required_resources: {CPU: 2, memory: 4Gi, cpu_architecture: arm64}, market_type: SPOT}
    - {instance_type: inf2.xlarge, required_resources: {scratch: 9Gi}, required_labels: {example.com/rack: 7}}
"""
PROFILE = PodProfile(
    volumes={
        "claim": {"claim": "data"},
        "nfs": {"nfs": {"server": "nas", "path": "/exports"}},
        "csi": {"csi": {"driver": "s3.csi.aws.com", "attributes": {"bucketName": "b"}}, "read_only": True},
        "scratch": {"scratch": "1Gi"},
    },
    checkpoint_volume="claim",
    secrets={"token": {"secret": "tokens", "key": "hf"}},
    node_pools={
        "pool": {"selector": {"pool": "a"}, "tolerations": [{"key": "a", "value": "b", "effect": "NoSchedule"}]}
    },
    default_node_pool="pool",
)


@pytest.fixture
def label_node(api_server, kube):
    node = json.loads(kube.request("GET", "/api/v1/nodes").data)["items"][0]["metadata"]["name"]
    used = set()

    def label(labels):
        used.update(labels)
        kube.request(
            "PATCH",
            f"/api/v1/nodes/{node}",
            {"metadata": {"labels": labels}},
            {"Content-Type": "application/merge-patch+json"},
        )
        measure(Cluster.objects.get())

    yield label
    label(dict.fromkeys(used))


def assert_pass_dry_run(kube, texts):
    for text in texts:
        for mode in ("pods", "machines"):
            spec = from_file(text, ClusterHardware(shipped(), Policy(mode=mode)), PROFILE, name="n").spec
            spec = spec.but(image="image:1", code=spec.code.but(upload="upload"))
            for manifest in rendering.render(LaunchSpec("here", "a" * 12, 1, kube.namespace, spec, PROFILE, "token")):
                kube.assert_valid(manifest)


def test_rendered_manifests_pass_the_strict_dry_run(kube):
    own_kinds = [text for text in gallery().values() if "apiVersion" not in text]
    examples = [path.read_text() for path in (ROOT / "examples").glob("*-job.yaml")]
    assert_pass_dry_run(kube, [EVERYTHING, *own_kinds, *examples])


@pytest.mark.full
def test_those_of_the_public_samples_do_too(kube):
    assert_pass_dry_run(
        kube, [path.read_text() for path in samples("compute-configs/*.yaml") + samples("anyscale-jobs/*.yaml")]
    )


@pytest.mark.parametrize("autoscales", [False, True])
def test_a_job_whose_first_choice_is_absent_runs_on_its_fallback(label_node, developer, operator, autoscales):
    label_node({INSTANCE_TYPE_LABEL: "similar"})
    Cluster.objects.update(autoscales=autoscales)
    policy = {"mode": "machines", "daemon_cpu": 0, "daemon_memory": 0}
    machines.change(Cluster.objects.get(), catalogue=CATALOGUE, policy=policy, actor=operator)
    job = submit(
        developer, "echo ran", compute_config={"worker_nodes": [{"instance_type": "cheap", "allow_fallback": True}]}
    )
    assert job.spec.groups[0].placement.instance_types == ["cheap", "similar"]
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("succeeded", ["ran"])


def test_asking_for_l4_where_only_t4_exists_is_refused_at_submit(label_node, developer):
    label_node({"nvidia.com/gpu.product": "Tesla-T4"})
    with pytest.raises(InputError, match=r"The cluster has no L4. It has: T4\."):
        submit(developer, compute_config={"worker_nodes": [{"instance_type": "g6.xlarge"}]})


def test_a_secret_reaches_the_pod_and_is_stored_nowhere(api_server, kube, developer, research, operator):
    kube.create("secrets", {"metadata": {"name": "tokens"}, "data": {"hf": base64.b64encode(b"sesame$$").decode()}})
    quota_actions.change_department(
        research, pod_profile={"secrets": {"hf": {"secret": "tokens", "key": "hf"}}}, actor=operator
    )
    job = submit(developer, 'printf %s "$TOKEN" | tr a-z A-Z', env_vars={"TOKEN": {"secret": "hf"}})
    poll_until(job, "succeeded")
    assert log_of(job) == ["SESAME$$"]
    assert "sesame" not in str([*Job.objects.values(), *Attempt.objects.values()])


def test_others_pods_take_room_and_a_node_that_is_being_cleared_is_avoided(api_server, developer, kube):
    kube.enforce("baseline")  # for the pods that the test makes itself
    cluster = Cluster.objects.get()
    measure(cluster)
    nodes = Inventory.objects.get().machines
    size, names = max(each.allocatable["cpu"] for each in nodes), [each.name for each in nodes]
    container = {"name": "c", "image": BUSYBOX, "command": ["sleep", "600"], "resources": {"requests": {"cpu": "300m"}}}
    for name in names:
        pod = {"containers": [container], "nodeName": name, "terminationGracePeriodSeconds": 0}
        kube.create("pods", {"metadata": {"name": f"stray-{name}"}, "spec": pod})
    wait_for(lambda: measure(cluster) and len(Inventory.objects.get().outsiders) == len(names))
    assert "the nodes of cluster test have none" in submit(developer, cpu=f"{size - 200}m").reason

    spec = from_file(job_file()).spec
    [job] = rendering.render(
        LaunchSpec("here", "a" * 12, 1, kube.namespace, spec, PodProfile(), "", avoided_nodes=names)
    )
    kube.create("jobs", job)
    refusals = wait_for(lambda: [each for each in kube.items("events") if each["reason"] == "FailedScheduling"])
    assert "affinity" in refusals[0]["message"].lower()
