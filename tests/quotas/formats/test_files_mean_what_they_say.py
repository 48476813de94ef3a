import json
import re
import subprocess
import sys

import pytest

from jobdeck.errors import InputError
from portal.text.quantities import GIB, parse_quantity
from quotas.departments import actions, store
from quotas.engine.tree import Quota
from quotas.formats import files
from quotas.formats.proposal import Target
from quotas.models import Cluster
from quotas.spec.departments import DepartmentSpec, tree_spec_of
from tests.helpers import submit
from tests.quotas.formats.test_quota_files import EMPTY, TWO_DEPARTMENTS, cpu, kueue_object, read

NEW_PORTAL = EMPTY | {"default": DepartmentSpec("default", "root")}
CAPPED = Quota({"cpu": 4000, "memory": 8 * GIB}, {"cpu": 4000, "memory": 8 * GIB, "gpu": 0})
CAPPED_READER = """
import resource, sys
from jobdeck.errors import InputError
from quotas.formats import files, proposal
from quotas.spec.departments import DepartmentSpec
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (12, 12))
try:
    files.read(files.load(sys.stdin.read()), {"root": DepartmentSpec("root")}, proposal.Target())
except InputError as error:
    print(error)
"""


def queue(name, gpus=None, **spec):
    amounts = {"cpu": "4", "memory": "8Gi"} | ({"nvidia.com/gpu": gpus} if gpus else {})
    resources = [{"name": key, "nominalQuota": amount} for key, amount in amounts.items()]
    return kueue_object("ClusterQueue", name, ("f", resources), **spec)


def quotas_in(text):
    specs = {
        each.data["metadata"]["name"]: each.data["spec"] for each in files.load(text) if "Groups" in str(each.data)
    }
    listed = {name: spec["resourceGroups"][0]["flavors"][0]["resources"] for name, spec in specs.items()}
    return {name: {each.pop("name"): each for each in resources} for name, resources in listed.items()}


@pytest.mark.parametrize("around", ["", kueue_object("Cohort", "lab")])
def test_a_queue_gets_none_of_what_it_does_not_cover(operator, around):
    Cluster.objects.create(name="c", backend="kubernetes", autoscales=True, capacity={"pods": 9, "amd.com/gpu": 2})
    revision = actions.import_quotas(around + queue("a", cohortName="lab"), apply=True, actor=operator)
    assert store.load()["a"].quota.maximum == {"gpu": 0, "amd.com/gpu": 0}
    assert any(each.startswith("GPU is not listed for a.") for each in revision.warnings)
    assert submit(operator, queue="a").state == "queued"
    with pytest.raises(InputError, match="at most 0 GPUs"):
        submit(operator, queue="a", gpu=1)


@pytest.mark.parametrize("declared", ["", kueue_object("Cohort", "default") + kueue_object("Cohort", "other")])
def test_a_cohort_named_default_leaves_the_built_in_queue_alone_and_has_a_maximum(declared):
    text = declared + queue("a", cohortName="default")
    proposal = read(text, NEW_PORTAL)
    tree_spec = proposal.tree_spec
    assert (tree_spec["default"], tree_spec["a"].parent) == (NEW_PORTAL["default"], "default-cohort")
    assert tree_spec["default-cohort"].quota == CAPPED
    assert "becomes department default-cohort" in proposal.warnings[0]
    assert read(text, tree_spec).tree_spec == tree_spec


def test_a_queue_and_its_cohort_may_share_a_name():
    tree_spec = read(queue("lab", cohortName="lab")).tree_spec
    assert (tree_spec["lab"].parent, tree_spec["lab-cohort"].quota) == ("lab-cohort", CAPPED)
    with pytest.raises(InputError, match="lab-cohort is taken too"):
        read(queue("lab", cohortName="lab") + queue("b", cohortName="lab-cohort"))


def test_a_queue_that_becomes_a_cohort_is_capped_and_named_in_a_warning():
    proposal = read(queue("a", cohortName="lab"), EMPTY | {"lab": DepartmentSpec("lab", "root")})
    assert proposal.tree_spec["lab"].quota == CAPPED
    assert any("put inside lab" in each for each in proposal.warnings)


def test_a_cohort_stays_closed_when_its_queues_come_in_later_files():
    tree_spec = read(kueue_object("Cohort", "top") + kueue_object("Cohort", "lab", parentName="top")).tree_spec
    tree_spec = read(queue("a", cohortName="lab"), tree_spec).tree_spec
    assert (tree_spec["top"].quota, tree_spec["lab"].quota.maximum) == (CAPPED, {})
    assert read(queue("b", gpus="2", cohortName="lab"), tree_spec).tree_spec["top"].quota.maximum["gpu"] == 2


def test_a_cluster_queue_is_not_imported_as_a_divided_department():
    with pytest.raises(InputError, match="ClusterQueue lab has the name of a department that holds others"):
        read(queue("lab"), read(queue("a", cohortName="lab")).tree_spec)


def test_a_huge_amount_is_no_limit_and_takes_no_guarantee_from_a_sibling():
    text = kueue_object("ClusterQueue", "a", cpu("2147483647"), cohortName="lab")
    tree_spec = read(
        text + kueue_object("ClusterQueue", "b", cpu("1", borrowingLimit="1e9"), cohortName="lab")
    ).tree_spec
    limits = {
        name: (each.quota.minimum, "cpu" in each.quota.maximum) for name, each in tree_spec.items() if each.parent
    }
    assert limits == {"lab": ({"cpu": 1000}, False), "a": ({}, False), "b": ({"cpu": 1000}, False)}


def test_what_cannot_be_kept_exactly_is_said():
    assert "nearest priority factor" in read(queue("a", fairSharing={"weight": "0"})).warnings[0]
    proposal = read(TWO_DEPARTMENTS.replace("max: {cpu: 100", "max: {kube-queue/max-jobs: 3, cpu: 100"))
    assert (
        proposal.tree_spec == read(TWO_DEPARTMENTS).tree_spec and "max-jobs cannot carry over" in proposal.warnings[0]
    )


@pytest.mark.parametrize("name", files.WRITERS)
@pytest.mark.parametrize("guarantee", [{}, {"cpu": 3000}])
def test_a_root_without_a_maximum_is_exported_without_one(operator, name, guarantee):
    Cluster.objects.create(name="c", backend="kubernetes", capacity={"cpu": 64_000})
    actions.create_department("a", quota=Quota({"cpu": 1000}), actor=operator)
    actions.revisions.apply(actions.changing("root", quota=Quota(guarantee)), actor=operator)
    exported = actions.export_quotas(name, None, actor=operator)
    assert read(exported.text).tree_spec["root"].quota == Quota()
    assert any("root has no maximum for CPU" in each for each in exported.warnings)


def test_kueue_is_told_of_each_unlimited_resource_in_amounts_that_it_can_add_up():
    tree_spec = EMPTY | tree_spec_of(DepartmentSpec(f"q{n}", "root") for n in range(200))
    quotas = quotas_in(files.write("kueue", tree_spec, Target(["amd.com/gpu"]))[0])
    assert list(quotas["q0"]) == ["cpu", "memory", "nvidia.com/gpu", "amd.com/gpu"]
    assert quotas["q0"]["nvidia.com/gpu"] == {"nominalQuota": "1000000000"}
    lent = (each["memory"].get("lendingLimit", each["memory"]["nominalQuota"]) for each in quotas.values())
    assert sum(map(parse_quantity, lent)) < 2**63


def as_list(objects):
    return json.dumps({"kind": "List", "items": [{"apiVersion": "kueue.x-k8s.io/v1beta2"} | each for each in objects]})


def chain():
    return as_list(
        {"kind": "Cohort", "metadata": {"name": f"c{n}"}, "spec": {"parentName": f"c{n + 1}"}} for n in range(8000)
    )


def many_resources():
    resources = [{"name": f"a.io/r{n}", "nominalQuota": "1"} for n in range(5000)]
    spec = {"resourceGroups": [{"flavors": [{"name": "f", "resources": resources}]}]}
    return as_list(
        {"kind": "ClusterQueue", "metadata": {"name": f"q{n}"}, "spec": {} if n else spec} for n in range(5000)
    )


def aliases(padding=0):
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    return f"#{' ' * padding}\na0: &a0 x\n{levels}"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (chain, "limit of 30 levels"),
        (many_resources, "100 kinds of resource"),
        (aliases, "aliases expanded"),
        (lambda: aliases(100_000), "aliases expanded"),
        (lambda: "[" * 500_000, "levels deep|nesting depth"),
        (lambda: "[" + "1," * 300_000 + "]", "not a quota file"),
        (lambda: "#" * (32 * 2**20 + 1), "limit of 32 MiB"),
    ],
)
@pytest.mark.slow
def test_a_costly_file_is_refused_within_caps_on_memory_and_cpu_time(make, words):
    done = subprocess.run([sys.executable, "-c", CAPPED_READER], input=make(), capture_output=True, text=True)
    assert done.returncode == 0 and re.search(words, done.stdout), done.stderr
