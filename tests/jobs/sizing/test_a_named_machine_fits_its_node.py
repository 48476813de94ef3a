import pytest
from typer.testing import CliRunner

from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.sizing.catalogue import Catalogue, InstanceType
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL, ClusterHardware, Node, Policy
from jobs.sizing.job_size import machine_price
from jobs.spec.model import JobSpec
from portal.cli.main import app
from portal.text.quantities import GIB, MIB
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file

CATALOGUE = Catalogue(
    [*shipped(), InstanceType("Standard_D4s_v5", 4000, 16 * GIB), InstanceType("Standard_D64s_v5", 64_000, 256 * GIB)]
)


def text_for(name, head="{}"):
    return f"entrypoint: x\ncompute_config: {{head_node: {head}, worker_nodes: [{{instance_type: {name}}}]}}"


def worker(name, **hardware):
    return from_file(text_for(name), ClusterHardware(CATALOGUE, **hardware)).spec.groups[1]


@pytest.mark.parametrize("mode", ["pods", "machines"])
@pytest.mark.parametrize(
    ("name", "millicores", "mebibytes"),
    [
        # Allocatable in Karpenter's reference of instance types.
        ("m5.large", 1930, 6903),
        ("m5.2xlarge", 7910, 29_317),
        ("m6g.xlarge", 3920, 14_103),
        ("c5.4xlarge", 15_890, 27_381),
        ("c5.18xlarge", 71_750, 127_934),
        ("p4d.24xlarge", 95_690, 1_082_712),
        ("p5.48xlarge", 191_450, 1_938_410),
        # By the published rules of GKE, and of AKS with 250 pods, where the kernel takes 2%.
        ("n2-standard-8", 7910, 28_367),
        ("Standard_D4s_v5", 3860, 11_860),
        ("Standard_D64s_v5", 63_260, 251_751),
    ],
)
def test_a_pod_nearly_fills_its_node_beside_the_daemon_sets(name, millicores, mebibytes, mode):
    policy = Policy(mode=mode)
    pod = worker(name, policy=policy).pod
    assert 0.99 * millicores < pod.cpu + policy.daemon_cpu <= millicores
    assert 0.9 * mebibytes < (pod.memory + policy.daemon_memory) / MIB <= mebibytes


@pytest.mark.parametrize(
    ("is_fixed", "gibibytes", "daemon_sets", "expected"),
    [
        (True, 30, {}, (7400, 30 * GIB - 512 * MIB)),
        (True, 30, {"cpu": 900, "memory": 2 * GIB}, (6900, 28 * GIB)),
        (False, 20, {}, (7400, 20 * GIB - 512 * MIB)),
        (False, 31, {}, (7400, 28_145 * MIB)),  # the autoscaler's own estimate still decides
    ],
)
def test_real_nodes_of_the_type_correct_the_estimate(is_fixed, gibibytes, daemon_sets, expected):
    size = {"cpu": 7800, "memory": gibibytes * GIB}
    nodes = [
        Node({INSTANCE_TYPE_LABEL: "m5.2xlarge"}, size, daemon_sets=daemon_sets),
        Node({}, {"cpu": 1, "memory": 1}),
    ]
    pod = worker("m5.2xlarge", nodes=nodes, is_fixed=is_fixed).pod
    assert (pod.cpu, pod.memory) == expected


def test_ray_and_the_price_go_by_the_machine_and_the_object_store_and_quota_by_the_request():
    spec = from_file("entrypoint: x\ncompute_config: {head_node: {instance_type: m5.2xlarge}}").spec
    job = rendering.render(LaunchSpec("here", "a" * 12, 1, "ns", spec, PodProfile(), "token"))[-1]
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["requests"] == {"cpu": "7.51", "memory": "28145Mi"}
    assert {"--num-cpus=8", f"--object-store-memory={28_145 * MIB * 3 // 10}"} <= set(container["command"])
    assert (spec.demand["cpu"], machine_price(spec, CATALOGUE)) == (7510, CATALOGUE.find("m5.2xlarge").price)


def test_a_coordinating_head_fits_a_small_machine_too():
    head = from_file(text_for("m5.large", head="{instance_type: m5.xlarge}")).spec.groups[0]
    assert (head.shape.cpu, head.pod.cpu, head.pod.memory) == (4000, 3520, 8 * GIB)


def test_check_shows_the_machine_and_the_request():
    printed = CliRunner().invoke(app, ["check", "-"], input=text_for("m5.2xlarge")).stdout
    assert "1 × m5.2xlarge: 8 CPU, 32 GiB (each pod requests 7.51 CPU, 27.5 GiB)" in printed


def test_a_job_stored_without_its_machine_has_its_pods_shape():
    stored = from_file(text_for("m5.2xlarge")).spec.model_dump(mode="json")
    del stored["groups"][1]["machine"]
    group = JobSpec.model_validate(stored).groups[1]
    assert group.shape == group.pod
