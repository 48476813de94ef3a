"""Admission and the real scheduler agree on where a pod goes. The nodes here have no kubelet, so nothing runs."""

import pytest

from jobdeck.errors import InputError
from jobs.clusters import machines
from jobs.clusters.inventory import measure
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL
from quotas.departments import actions as quota_actions
from quotas.models import Cluster
from tests.helpers import job_manifest, pod_spec, poll_until, submit, submit_objects, wait_for
from tests.services import strict

MERGE = {"Content-Type": "application/merge-patch+json"}


@pytest.fixture
def add_node(api_server, kube, research, operator):
    """The queue's jobs keep to these nodes, and a taint keeps all other pods off them."""
    ours, names = {"key": "test", "value": kube.namespace, "effect": "NoSchedule"}, []
    pools = {"own": {"selector": {"test": kube.namespace}, "tolerations": [ours]}}
    profile = {"node_pools": pools, "default_node_pool": "own"}
    quota_actions.change_department(research, pod_profile=profile, actor=operator)

    def add(labels=None, taints=None, **allocatable):
        names.append(name := f"{kube.namespace}-{len(names)}")
        size = {"cpu": "4", "memory": "8Gi", "pods": "10"} | allocatable
        node = {
            "metadata": {"name": name, "labels": {"test": kube.namespace} | (labels or {})},
            "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
        }
        assert kube.request("POST", "/api/v1/nodes", node).status == 201
        # This also takes away the taint that every new node gets.
        taints = [
            ours,
            *({"key": key, "value": value, "effect": "NoSchedule"} for key, value in (taints or {}).items()),
        ]
        assert kube.request("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": taints}}, MERGE).status == 200
        measure(Cluster.objects.get())
        return name

    yield add
    for name in names:
        kube.request("DELETE", f"/api/v1/nodes/{name}")


@pytest.fixture
def node_of(kube):
    def node_of(job):
        def decided():
            pods = [each for each in kube.items("pods") if str(job.pk) in each["metadata"]["name"]]
            return [each for each in pods if each["status"].get("conditions")]

        poll_until(job, "starting")
        return wait_for(decided)[0]["spec"].get("nodeName")

    return node_of


def group(**keys):
    return {"compute_config": {"worker_nodes": [keys]}}


@pytest.mark.parametrize("autoscales", [False, True])
def test_a_named_machine_is_placed_on_a_node_of_that_type(add_node, node_of, developer, kube, autoscales):
    Cluster.objects.update(autoscales=autoscales)
    kube.set_quota(strict.QUOTA | {"limits.memory": "4Ti"})
    gpus = {"nvidia.com/gpu": "8"}
    node = add_node({INSTANCE_TYPE_LABEL: "p5.48xlarge"}, gpus, cpu="191450m", memory="1938410Mi", **gpus)
    assert node_of(submit(developer, **group(instance_type="p5.48xlarge"))) == node


def test_it_leaves_room_for_the_daemon_sets_that_are_there(add_node, node_of, developer, kube):
    kube.enforce("baseline")  # for the daemon set
    node, labels = add_node({INSTANCE_TYPE_LABEL: "m5.xlarge"}), {"app": "agent"}
    pod = pod_spec(cpu="1", restartPolicy="Always", nodeSelector={"test": kube.namespace})
    template = {"metadata": {"labels": labels}, "spec": pod | {"tolerations": [{"operator": "Exists"}]}}
    daemon_set = {"metadata": {"name": "agent"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    assert kube.request("POST", kube.custom_path("apps/v1", "DaemonSet"), daemon_set).status == 201
    cluster = Cluster.objects.get()
    wait_for(lambda: measure(cluster) and any(each.daemon_sets["cpu"] for each in machines.hardware_of(cluster).nodes))
    job = submit(developer, **group(instance_type="m5.xlarge"))
    assert (job.spec.groups[0].pod.cpu, node_of(job)) == (3000, node)


@pytest.mark.parametrize("device", ["nvidia.com/gpu", "aws.amazon.com/neuron"])
def test_a_node_tainted_for_a_device_takes_only_pods_that_ask_for_one(add_node, node_of, developer, device):
    node = add_node(taints={device: "present"}, **{device: "2"})
    pod = pod_spec()
    pod["containers"][0]["resources"]["limits"] = {device: "1"}
    assert node_of(submit_objects(developer, job_manifest(pod))) == node
    assert node_of(submit(developer, **group(required_resources={device.replace("nvidia.com/gpu", "GPU"): 1}))) == node
    with pytest.raises(InputError, match="could never start"):
        submit(developer)


@pytest.mark.full
@pytest.mark.parametrize(
    ("label", "is_tainted"),
    [
        ({"karpenter.sh/capacity-type": "spot"}, False),
        ({"eks.amazonaws.com/capacityType": "SPOT"}, False),
        ({"cloud.google.com/gke-spot": "true"}, False),
        ({"cloud.google.com/gke-spot": "true"}, True),
        ({"kubernetes.azure.com/scalesetpriority": "spot"}, True),
    ],
)
def test_each_clouds_spot_nodes_are_required_preferred_and_avoided(add_node, node_of, developer, label, is_tainted):
    def placed(market):
        return node_of(submit(developer, **group(market_type=market)))

    # Left to itself, the scheduler takes the node with the most room.
    spot, small = add_node(label, label if is_tainted else None, cpu="16", memory="32Gi"), add_node()
    assert placed("ON_DEMAND") == small
    add_node(cpu="64", memory="128Gi")
    assert (placed("SPOT"), placed("PREFER_SPOT")) == (spot, spot)
