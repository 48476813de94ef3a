import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from jobdeck.errors import InputError
from portal.cli.main import app
from portal.text import yaml
from portal.text.quantities import GIB
from quotas.engine.tree import QueueingStrategy, Quota
from quotas.formats import files
from quotas.formats.proposal import Target
from quotas.spec.departments import DepartmentSpec, Role, tree_spec_of
from tests.helpers import ROOT, samples

EMPTY = tree_spec_of([DepartmentSpec("root")])
UNLISTED = {"memory": 0, "gpu": 0}
TWO_DEPARTMENTS = (ROOT / "examples/two-departments.yaml").read_text()
EVERYTHING = tree_spec_of(
    [
        DepartmentSpec("root", quota=Quota(maximum={"cpu": 10_000, "pods": 50})),
        DepartmentSpec("ML_Lab", "root", Quota({"cpu": 6500, "gpu": 2, "gpu:T4": 1}, {"cpu": 9000}, {"cpu": 500})),
        DepartmentSpec(
            "a.b", "ML_Lab", Quota({"cpu": 1500}, {"gpu": 0}), order=QueueingStrategy.STRICT, priority_factor=3
        ),
        DepartmentSpec(
            "a-b", "ML_Lab", is_paused=True, pod_profile={"namespace": "z", "member_namespaces": {"u": "y"}}
        ),
        DepartmentSpec("people", "root", gives_personal_queues=True, members={"u": Role.OWNER}, max_priority=3),
        DepartmentSpec("people-u", "people", Quota(maximum={"cpu": 1000}), person="u"),
        DepartmentSpec("idle", "root", overrides={"c": Quota({"cpu": 1})}),
    ]
)


def read(text, current=EMPTY):
    return files.read(files.load(text), current, Target())


def kueue_object(kind, name, *quotas, version="v1beta2", **spec):
    flavors = [{"name": flavor, "resources": resources} for flavor, resources in quotas]
    spec |= {"resourceGroups": [{"flavors": flavors}]} if flavors else {}
    return (
        yaml.dump({"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec})
        + "---\n"
    )


def cpu(nominal, **limits):
    return "default", [{"name": "cpu", "nominalQuota": nominal, **limits}]


def test_an_elastic_quota_tree_becomes_departments_with_their_namespaces():
    department = read(TWO_DEPARTMENTS).tree_spec["Department-a"]
    assert department.quota == Quota(
        {"cpu": 60_000, "memory": 60 * GIB, "gpu": 3}, {"cpu": 100_000, "memory": 100 * GIB, "gpu": 4}
    )
    assert department.pod_profile == {"namespace": "user-a", "other_namespaces": ["user-b"]}


def test_the_kueue_export_counts_no_capacity_twice():
    text, _ = files.write("kueue", read(TWO_DEPARTMENTS).tree_spec, Target())
    nodes = {
        each.data["metadata"]["name"]: each.data["spec"] for each in yaml.load_all(text) if "Groups" in str(each.data)
    }
    quotas = {
        name: [list(each.values())[1:] for each in spec["resourceGroups"][0]["flavors"][0]["resources"]]
        for name, spec in nodes.items()
    }
    assert quotas == {
        "root": [["0"], ["0"], ["0"]],
        "department-a": [["60", "40"], ["60Gi", "40Gi"], ["3", "1"]],
        "department-b": [["40", "60"], ["40Gi", "60Gi"], ["1", "3"]],
    }
    assert nodes["department-a"]["preemption"] == {"reclaimWithinCohort": "Any"}


@pytest.mark.parametrize("name", files.WRITERS)
def test_an_export_gives_the_same_tree_to_an_empty_portal(name):
    tree_spec = read(TWO_DEPARTMENTS).tree_spec
    assert read(files.write(name, tree_spec, Target())[0]).tree_spec == tree_spec


@pytest.mark.parametrize("name", files.WRITERS)
def test_export_then_import_changes_nothing_but_what_was_edited(name):
    text, warnings = files.write(name, EVERYTHING, Target())
    assert read(text, EVERYTHING).tree_spec == EVERYTHING
    assert any("GPU type" in each for each in warnings) and any("personal queues" in each for each in warnings)

    edited = read(text.replace("1500m", "1200m"), EVERYTHING).tree_spec
    assert edited["a.b"] == replace(EVERYTHING["a.b"], quota=Quota({"cpu": 1200}, {"gpu": 0}))


def test_a_whole_tree_takes_guarantees_and_namespaces_from_those_it_omits():
    old = DepartmentSpec(
        "old", "root", Quota({"cpu": 1}, {"cpu": 2}), members={"u": Role.OWNER}, pod_profile={"namespace": "user-c"}
    )
    tree_spec = read(TWO_DEPARTMENTS.replace("name: root", "name: acme"), EMPTY | {"old": old}).tree_spec
    assert tree_spec["old"] == DepartmentSpec("old", "acme", Quota(maximum={"cpu": 2}), members={"u": Role.OWNER})


def test_a_cohorts_guarantee_is_its_own_quota_and_its_childrens():
    text = (
        kueue_object("Cohort", "lab", cpu("2"))
        + kueue_object("ClusterQueue", "a", cpu("3", borrowingLimit="1", lendingLimit="500m"), cohortName="lab")
        + kueue_object(
            "ClusterQueue",
            "b",
            cpu("1"),
            version="v1beta1",
            cohort="lab",
            queueingStrategy="StrictFIFO",
            fairSharing={"weight": "0.25"},
        )
        + kueue_object("ClusterQueue", "alone", cpu("1"))
    )
    tree_spec = read(text).tree_spec
    assert {name: (each.parent, each.quota) for name, each in tree_spec.items() if each.parent} == {
        "lab": ("root", Quota({"cpu": 6000}, {"cpu": 6000} | UNLISTED)),
        "a": ("lab", Quota({"cpu": 3000}, {"cpu": 4000} | UNLISTED, {"cpu": 500})),
        "b": ("lab", Quota({"cpu": 1000}, UNLISTED)),
        "alone": ("root", Quota({"cpu": 1000}, {"cpu": 1000} | UNLISTED)),
    }
    assert (tree_spec["b"].order, tree_spec["b"].priority_factor) == (QueueingStrategy.STRICT, 4)

    grown = read(kueue_object("ClusterQueue", "c", cpu("4"), cohortName="lab"), tree_spec).tree_spec
    assert (grown["lab"].quota, grown["a"]) == (Quota({"cpu": 10_000}, {"cpu": 10_000} | UNLISTED), tree_spec["a"])


def test_flavors_are_summed_and_give_limits_by_gpu_type():
    gpus = [(name, [{"name": "nvidia.com/gpu", "nominalQuota": count}]) for name, count in (("t4", "4"), ("any", "2"))]
    flavor = kueue_object("ResourceFlavor", "t4", nodeLabels={"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"})
    proposal = read(flavor + kueue_object("ClusterQueue", "a", *gpus))
    assert proposal.tree_spec["a"].quota.maximum == {"cpu": 0, "memory": 0, "gpu": 6, "gpu:T4": 4}
    assert any("added up" in each for each in proposal.warnings)


def test_a_list_as_kubectl_prints_it_is_read():
    items = [each.data for each in yaml.load_all(files.write("kueue", read(TWO_DEPARTMENTS).tree_spec, Target())[0])]
    assert (
        read(json.dumps({"apiVersion": "v1", "kind": "List", "items": items})).tree_spec
        == read(TWO_DEPARTMENTS).tree_spec
    )


def test_an_armada_queue_brings_its_people_and_says_what_is_lost():
    permissions = [
        {"subjects": [{"kind": "User", "name": "u"}, {"kind": "Group", "name": "g"}], "verbs": ["submit"]},
        {"subjects": [{"kind": "Group", "name": "ops"}, {"kind": "User", "name": "u"}], "verbs": ["watch"]},
    ]
    queue = {
        "name": "q",
        "priorityFactor": 2.5,
        "permissions": permissions,
        "userOwners": ["o"],
        "resourceLimits": {"cpu": 0.2},
    }
    proposal = read(yaml.dump({"apiVersion": "armadaproject.io/v1beta1", "kind": "Queue", **queue}))
    members = {"o": "owner", "u": "member", "group:g": "member", "group:ops": "viewer"}
    assert proposal.tree_spec["q"] == DepartmentSpec("q", "root", priority_factor=2.5, members=members)
    assert "resourceLimits" in proposal.warnings[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TWO_DEPARTMENTS.replace("cpu: 60", "cpu: 70"), "line 6: The departments in root are guaranteed 110 CPU"),
        (TWO_DEPARTMENTS.replace("[user-c]", "[user-a]"), "Namespace user-a cannot be in both"),
        (TWO_DEPARTMENTS.replace("Department-b", "department-A"), "is given twice"),
        (
            TWO_DEPARTMENTS.replace("60Gi", "60GB"),
            "line 13: spec.root.children[0].min.memory: Kubernetes has no unit “GB”",
        ),
        (TWO_DEPARTMENTS.replace("min: {cpu: 40", "mni: {cpu: 40"), "Did you mean min?"),
        (TWO_DEPARTMENTS + "---\n" + kueue_object("Cohort", "c"), "mixes formats"),
        (kueue_object("Cohort", "a", parentName="b") + kueue_object("Cohort", "b", parentName="a"), "form a cycle"),
        (kueue_object("ClusterQueue", "a", version="v1alpha2"), "v1beta2 and v1beta1"),
        (TWO_DEPARTMENTS.replace("children", "childern"), "Did you mean children?"),
        (kueue_object("ClusterQueue", "a", cpu("1", borrowLimit="1")), "Did you mean borrowingLimit?"),
        (kueue_object("ClusterQueue", "a", cohortname="lab"), "Did you mean cohortName?"),
        (TWO_DEPARTMENTS.replace("memory: 60Gi", "memroy: 60Gi"), "Did you mean memory?"),
        (kueue_object("ClusterQueue", "a", ("f", [{"name": "cpus", "nominalQuota": "1"}])), "Did you mean cpu?"),
        (kueue_object("ClusterQueue", "a", ("f", cpu("1")[1] * 2)), "cpu is given twice in this flavor"),
        (kueue_object("ClusterQueue", "root", cpu("1")), "a department that holds others"),
        ("entrypoint: ls", "not a quota file"),
    ],
)
def test_a_wrong_file_is_refused_with_its_reason(text, words):
    with pytest.raises(InputError) as refusal:
        read(text)
    assert words in str(refusal.value)


def test_check_reads_every_public_quota_file():
    for path in [*samples("quotas/*.yaml"), *samples("armada/*queue.yaml"), *samples("armada/*queue-b.yaml")]:
        report = json.loads(CliRunner().invoke(app, ["check", str(path), "--json"]).stdout)
        assert report["changes"] or report["warnings"], path
