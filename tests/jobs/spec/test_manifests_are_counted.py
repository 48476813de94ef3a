import pytest

from jobs.spec.manifests import read_groups
from jobs.spec.model import JobSpec
from portal.text import yaml
from portal.text.problems import InputError
from tests.quotas.engine.builders import admitted, node, request, tree


def template(cpu):
    return {"template": {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}}


def demand(kind, spec):
    groups = read_groups(yaml.load(yaml.dump({"apiVersion": "v", "kind": kind, "spec": spec})))
    return JobSpec(name="", kind=kind, entrypoint="", groups=groups).demand


@pytest.mark.parametrize(("mode", "pods"), [("K8sJobMode", 4), ("SidecarMode", 3)])
def test_what_kuberay_adds_is_counted(mode, pods):
    """Pitfall 21."""
    workers = {"groupName": "w", "replicas": 2, "maxReplicas": 2, **template("2")}
    cluster = {"enableInTreeAutoscaling": True, "headGroupSpec": template("1"), "workerGroupSpecs": [workers]}
    needed = demand("RayJob", {"submissionMode": mode, "rayClusterSpec": cluster})
    assert (needed["cpu"], needed["pods"]) == (6000, pods)
    asking = request(1, cpu=needed["cpu"])
    assert [admitted(tree(node("a", max={"cpu": quota})), asking) for quota in (5500, 6000)] == [[], [1]]


def test_a_job_has_no_more_pods_than_completions():
    assert demand("Job", {"parallelism": 5, "completions": 3, **template("1")})["cpu"] == 3000


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("RayJob", {}, "lacks rayClusterSpec"),
        ("Job", template("lots"), "not an amount"),
        ("Pod", {}, "cannot be counted"),
    ],
)
def test_what_cannot_be_counted_is_refused(kind, spec, words):
    with pytest.raises(InputError, match=words):
        demand(kind, spec)
