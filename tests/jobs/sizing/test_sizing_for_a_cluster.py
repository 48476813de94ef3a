import pytest

from jobdeck.errors import InputError
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL, ClusterHardware, Node, Policy
from jobs.sizing.job_size import machine_price, pod_price
from portal.text.quantities import GIB
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file

PODS = ClusterHardware(shipped("aws"))
MACHINES = ClusterHardware(shipped("aws"), Policy(mode="machines"))
POOL = {"selector": {"pool": "batch"}, "tolerations": [{"key": "batch", "operator": "Exists"}]}


def ray_job(workers, hardware=PODS, head="{instance_type: m5.2xlarge}", profile=None):
    return from_file(
        f"entrypoint: x\ncompute_config:\n  head_node: {head}\n  worker_nodes: [{workers}]", hardware, profile
    )


def worker_pod(workers, hardware, **profile):
    profile = PodProfile(**profile)
    run = LaunchSpec("here", "a" * 12, 1, "ns", ray_job(workers, hardware, profile=profile).spec, profile, "token")
    return rendering.render(run)[-1]["spec"]["template"]["spec"]


def required(pod):
    terms = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return [{each["key"]: (each["operator"], each["values"]) for each in term["matchExpressions"]} for term in terms]


def preferred(pod):
    preferences = pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    return [each["preference"]["matchExpressions"][0]["values"] for each in preferences]


def fixed(*labels, policy=None, **allocatable):
    return ClusterHardware(
        shipped("aws"), policy or Policy(), [Node(each, allocatable) for each in labels], is_fixed=True
    )


def test_with_free_shapes_a_machine_becomes_resources_and_a_coordinating_head_shrinks():
    head, gpu, plain = ray_job(
        "{instance_type: g4dn.xlarge, max_nodes: 2}, {required_resources: {CPU: 3, memory: 5Gi}}"
    ).spec.groups
    assert (head.pod.cpu, head.pod.memory) == (4000, 8 * GIB)
    assert (gpu.shape.cpu, gpu.shape.memory, gpu.pod.gpu, gpu.pod.accelerator, float(pod_price(gpu, shipped()))) == (
        4000,
        16 * GIB,
        1,
        "T4",
        0.526,
    )
    assert (plain.pod.cpu, plain.pod.memory, plain.placement.instance_types) == (3000, 5 * GIB, [])


@pytest.mark.parametrize(("workers", "head"), [("", ""), ("{instance_type: m5.large}", ", resources: {CPU: 8}")])
def test_a_head_that_runs_tasks_keeps_its_machine(workers, head):
    assert ray_job(workers, head=f"{{instance_type: m5.2xlarge{head}}}").spec.groups[0].shape.memory == 32 * GIB


def test_an_explicit_label_wins_and_logical_gpus_are_not_requested():
    labelled = "{instance_type: g4dn.xlarge, required_labels: {ray.io/accelerator-type: L4}}"
    _, first, second = ray_job(f"{labelled}, {{instance_type: r5.4xlarge, resources: {{GPU: 4}}}}").spec.groups
    assert (first.pod.accelerator, second.pod.gpu) == ("L4", 0)


def test_with_named_machines_a_worker_takes_a_node_and_leaves_room_on_it():
    pod = worker_pod("{instance_type: g4dn.xlarge}", MACHINES)
    [container] = pod["containers"]
    [term] = required(pod)
    assert (term[INSTANCE_TYPE_LABEL], term["karpenter.sh/capacity-type"]) == (
        ("In", ["g4dn.xlarge"]),
        ("NotIn", ["spot"]),
    )
    # Karpenter lists 3920m and 14481Mi as allocatable on this machine.
    assert container["resources"]["requests"] == {"cpu": "3.52", "memory": "12990Mi", "nvidia.com/gpu": "1"}
    assert pod["affinity"]["podAntiAffinity"]
    assert not [word for word in container["command"] if word.startswith("--num-cpus")]  # Ray counts the machine's


def test_resources_become_machines_with_the_cheapest_preferred_and_the_operators_pool_kept():
    pod = worker_pod(
        "{required_resources: {CPU: 8, memory: 24Gi}}", MACHINES, node_pools={"batch": POOL}, default_node_pool="batch"
    )
    _, allowed = required(pod)[0][INSTANCE_TYPE_LABEL]
    prices = [shipped().find(name).price for name in allowed]
    assert (prices, preferred(pod)) == (sorted(prices), [allowed[:1]])
    assert "m5.2xlarge" in allowed and prices[-1] <= prices[0] * 3 / 2
    assert (pod["nodeSelector"], pod["tolerations"]) == (POOL["selector"], POOL["tolerations"])
    assert pod["containers"][0]["resources"]["requests"]["memory"] == "24Gi"


def test_named_types_are_widened_only_on_request():
    def allowed(group):
        return ray_job(group, MACHINES).spec.groups[1].placement.instance_types

    assert allowed("{instance_type: [m5.2xlarge, m6i.2xlarge]}") == ["m5.2xlarge", "m6i.2xlarge"]
    assert allowed("{instance_type: g4dn.xlarge, allow_fallback: true}") == ["g4dn.xlarge", "g4dn.2xlarge"]


def test_spot_is_required_or_preferred_by_karpenters_label_first():
    spot, prefer = (
        worker_pod(f"{{instance_type: m5.large, market_type: {market}}}", MACHINES)
        for market in ("SPOT", "PREFER_SPOT")
    )
    assert required(spot)[0]["karpenter.sh/capacity-type"] == ("In", ["spot"])
    assert ("karpenter.sh/capacity-type" in required(prefer)[0], preferred(prefer)[0]) == (False, ["spot"])
    assert machine_price(ray_job("{instance_type: m5.large, market_type: SPOT}", MACHINES).spec, shipped()) is None


@pytest.mark.parametrize("market", ["SPOT", "PREFER_SPOT", "ON_DEMAND"])
def test_the_label_of_eks_node_groups_is_named_only_where_auto_mode_would_not_refuse_it(market):
    def names_it(*labels):
        hardware = ClusterHardware(shipped("aws"), nodes=[Node(each, {}) for each in labels])
        return "eks.amazonaws.com" in str(worker_pod(f"{{market_type: {market}}}", hardware)["affinity"])

    node_group, auto = {"eks.amazonaws.com/capacityType": "ON_DEMAND"}, {"eks.amazonaws.com/compute-type": "auto"}
    assert [names_it(node_group), names_it(), names_it(auto), names_it(node_group, auto)] == [True, False, False, False]


def test_a_fixed_cluster_of_spot_nodes_refuses_on_demand_and_blames_what_is_really_missing():
    hardware = fixed({"cloud.google.com/gke-spot": "true"})
    with pytest.raises(InputError, match="market_type: The cluster has only spot nodes"):
        ray_job("{market_type: ON_DEMAND}", hardware)
    with pytest.raises(InputError, match="node_pool: No node of the cluster has pool = batch"):
        ray_job("{market_type: SPOT, node_pool: batch}", hardware, profile=PodProfile(node_pools={"batch": POOL}))


@pytest.mark.parametrize(
    "hardware",
    [
        fixed({"nvidia.com/gpu.product": "Tesla-T4"}),
        fixed({INSTANCE_TYPE_LABEL: "g4dn.2xlarge"}),
        fixed({"rack": "gpu"}, policy=Policy(accelerator_labels={"T4": {"rack": "gpu"}})),
    ],
)
def test_an_accelerator_is_checked_against_the_nodes_and_found_by_their_labels(hardware):
    [(key, value)] = hardware.nodes[0].labels.items()
    assert required(worker_pod("{instance_type: g4dn.xlarge}", hardware)) == [{key: ("In", [value])}]
    with pytest.raises(InputError, match=r"line 4: .* The cluster has no L4. It has: T4\."):
        ray_job("{instance_type: g6.2xlarge}", hardware)


def test_a_fixed_cluster_picks_among_the_machines_it_has():
    hardware = fixed({INSTANCE_TYPE_LABEL: "r5.8xlarge"}, policy=Policy(mode="machines"))
    small_head = "{required_resources: {CPU: 1}}"
    assert ray_job("{required_resources: {CPU: 1}}", hardware, small_head).spec.groups[1].placement.instance_types == [
        "r5.8xlarge"
    ]
    with pytest.raises(InputError, match=r"= m5.large. They have: r5.8xlarge"):
        ray_job("{instance_type: m5.large}", hardware, small_head)
    with pytest.raises(InputError, match=r"The nearest is r5.8xlarge"):
        ray_job("{required_resources: {CPU: 64}}", hardware, small_head)


def test_extended_resources_are_requested_counted_and_checked():
    group = "{required_resources: {TPU: 4, vpc.amazonaws.com/efa: 1}, max_nodes: 2}"
    assert ray_job(group).spec.demand.items() >= {"google.com/tpu": 8, "vpc.amazonaws.com/efa": 2}.items()
    assert worker_pod(group, PODS)["containers"][0]["resources"]["limits"]["google.com/tpu"] == "4"
    with pytest.raises(InputError, match=r"No node of the cluster has 4 google\.com/tpu"):
        ray_job(group, fixed({}, **{"vpc.amazonaws.com/efa": 1}))


@pytest.mark.parametrize(
    ("group", "words"),
    [
        ("required_resources: {scratch: 900Ti}", "required_resources: No node of the cluster has 900 TiB of scratch"),
        ("node_pool: batch", "node_pool: No node of the cluster has pool = batch"),
        ("market_type: SPOT", "market_type: The cluster has no spot node"),
    ],
)
def test_what_no_node_has_is_refused_at_its_own_key(group, words):
    hardware = ClusterHardware(shipped("aws"), nodes=[Node({}, {}, scratch=100 * GIB)], is_fixed=True)
    with pytest.raises(InputError, match=words):
        ray_job(f"{{{group}}}", hardware, profile=PodProfile(node_pools={"batch": POOL}))


def test_unlabelled_nodes_are_priced_from_the_catalogue_but_cannot_be_named_machines():
    assert machine_price(ray_job("{name: w}", fixed({})).spec, shipped()) > 0
    with pytest.raises(InputError, match=r"instance-type = .* None has that label"):
        ray_job("{name: w}", fixed({}, policy=Policy(mode="machines")), head="{}")


def test_a_type_that_spells_out_a_pod_gives_that_shape():
    group = ray_job("{instance_type: 4CPU-16GB-1xT4}").spec.groups[1]
    assert (group.name, group.pod.cpu, group.pod.memory, group.pod.gpu, group.pod.accelerator) == (
        "4CPU-16GB-1xT4",
        4000,
        16 * GIB,
        1,
        "T4",
    )
