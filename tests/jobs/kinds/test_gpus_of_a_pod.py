import pytest

from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.spec.manifests import profile_limits
from portal.text import yaml
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_file, job_manifest

VISIBLE = "NVIDIA_VISIBLE_DEVICES"
GPU = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
TOLERATES_GPUS = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]


def rendered(text, **profile):
    return rendering.render(LaunchSpec("here", "a" * 12, 1, "ns", from_file(text).spec, PodProfile(**profile), "t"))[
        -1
    ]["spec"]


def values(container, name=VISIBLE):
    return [each["value"] for each in container["env"] if each["name"] == name]


def container(name, **fields):
    return {"name": name, "image": "cuda"} | fields


@pytest.mark.parametrize("env", [{}, {VISIBLE: "all"}])
@pytest.mark.parametrize(("gpu", "expected"), [(0, ["void"]), (1, [])])
def test_a_pod_sees_only_the_gpus_that_it_asks_for(gpu, expected, env):
    text = job_file(gpu=gpu, env_vars=env)
    assert values(rendered(text)["template"]["spec"]["containers"][0]) == expected
    assert len(from_file(text).warnings) == len(env)


@pytest.mark.parametrize("text", [job_file(), yaml.dump(job_manifest())])
def test_the_pod_profile_may_show_them_all(text):
    assert values(rendered(text, env={VISIBLE: "all"})["template"]["spec"]["containers"][0]) == ["all"]


def test_each_container_of_a_manifest_sees_only_its_own():
    sees_all = [{"name": VISIBLE, "value": "all"}]
    sliced = container("slice", resources={"limits": {"nvidia.com/mig-1g.5gb": "1"}})
    pod = {
        "restartPolicy": "Never",
        "initContainers": [container("init")],
        "containers": [container("main", env=sees_all, **GPU), container("side", env=sees_all), sliced],
    }
    pod = rendered(yaml.dump(job_manifest(pod)))["template"]["spec"]
    assert [values(each) for each in pod["initContainers"] + pod["containers"]] == [["void"], [], ["void"], []]
    assert [each["key"] for each in pod["tolerations"]] == ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb"]


def test_so_do_sparks_roles():
    executor = {"gpu": {"name": "nvidia.com/gpu", "quantity": 1}, "sidecars": [container("side")]}
    spec = {"type": "Python", "mainApplicationFile": "local:///a.py", "driver": {}, "executor": executor}
    spec = rendered(yaml.dump({"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": spec}))
    driver, executor = spec["driver"], spec["executor"]
    assert [values(each) for each in (driver, executor, *executor["sidecars"])] == [["void"], [], ["void"]]
    assert (driver.get("tolerations"), executor["tolerations"]) == (None, TOLERATES_GPUS)


def test_so_do_argos_steps():
    steps = [
        {"name": "train", "container": container("main", **GPU), "initContainers": [container("init")]},
        {"name": "report", "container": container("main")},
    ]
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow"}
    train, report = rendered(yaml.dump(workflow | {"spec": {"entrypoint": "train", "templates": steps}}))["templates"]
    containers = [train["container"], *train["initContainers"], report["container"]]
    assert list(map(values, containers)) == [[], ["void"], ["void"]]
    assert (train["tolerations"], report.get("tolerations")) == (TOLERATES_GPUS, None)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({"gpu": 0}, ["0"]), ({"gpu": 1}, ["0"]), ({"gpu": 2}, []), ({"env_vars": {"PET_NPROC_PER_NODE": "2"}}, [])],
)
def test_a_pytorch_pod_has_a_local_rank_only_where_it_has_one_process(keys, expected):
    """With one, Lightning starts no process for the other GPUs, and waits for them."""
    [main] = rendered(job_file(kind="pytorch", pods=2, **keys))["template"]["spec"]["containers"]
    assert (values(main, "LOCAL_RANK"), values(main, "WORLD_SIZE")) == (expected, ["2"])


@pytest.mark.parametrize(("resources", "is_refused"), [(GPU, False), ({}, True)])
def test_a_manifest_may_tolerate_the_taint_of_gpus_that_it_asks_for(resources, is_refused):
    pod = {"restartPolicy": "Never", "containers": [container("c", **resources)], "tolerations": TOLERATES_GPUS}
    spec = from_file(yaml.dump(job_manifest(pod))).spec
    assert bool(list(profile_limits.errors(spec.manifest, PodProfile()))) == is_refused
