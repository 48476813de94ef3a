"""Random legal trees. Each seed is one example, so a failure can be run again by itself."""

import random
from dataclasses import replace

import pytest

from portal.text.quantities import MIB
from quotas.engine.resources import total
from quotas.engine.tree import QueueingStrategy, Quota, Tree
from quotas.formats import files
from quotas.formats.proposal import Target
from quotas.spec import rules
from quotas.spec.departments import DepartmentSpec, tree_spec_of

UNITS = {"cpu": 250, "memory": 100 * MIB, "gpu": 1, "pods": 1, "example.com/fpga": 1, "gpu:T4": 1}
AWKWARD = ["default", "null", "No", "y", "007", "1e3", "0x1F", "2024-01-01", "a.b", "a_b", "a-b", "a-b-2", "x" * 63]
TARGET = Target(["amd.com/gpu"])


def random_tree(seed, size=12, depth=1):
    """Its first `depth` departments are each inside the one before."""
    rng = random.Random(seed)
    names = [*rng.sample(AWKWARD, len(AWKWARD)), *(f"Department-{n}" for n in range(size))][:size]
    parents, levels = {"acme": None}, {"acme": 1}
    holders = ["acme"]
    for name in names:
        parents[name] = holders[-1] if len(parents) < depth else rng.choice(holders[: depth + size // 4])
        levels[name] = levels[parents[name]] + 1
        holders += [name] * (levels[name] < rules.MAX_DEPTH)
    resources, promised, departments = rng.sample(list(UNITS), rng.randint(0, len(UNITS))), {}, []

    def some(base, chance=0.5):
        return {key: base.get(key, 0) + rng.randint(0, 9) * UNITS[key] for key in resources if rng.random() < chance}

    for name, parent in reversed(parents.items()):
        below = promised.get(name, {})
        minimum = below | some(below)
        lending = {key: rng.choice([0, minimum.get(key, 0)]) for key in some({}, 0.2) if parent}
        each = DepartmentSpec(name, parent, Quota(minimum, some(minimum), lending))
        if parent:
            each = replace(each, priority_factor=rng.choice([1, 1, 3, 0.001, 0.7, 2500, 1_000_000]))
        if parent and name not in promised:
            each = replace(each, order=rng.choice(list(QueueingStrategy)), is_paused=rng.random() < 0.2)
            own = [f"n{len(departments)}-{n}" for n in range(rng.randint(0, 2))]
            each = each.with_namespaces(["default"] if name == "default" else own)
        promised[parent] = total([promised.get(parent, {}), minimum])
        departments.append(each)
    tree_spec = tree_spec_of(reversed(departments))
    assert not rules.faults(tree_spec)
    return tree_spec


def as_the_format_holds(tree_spec, name):
    def held(each):
        parts = (
            each.quota.minimum if each.parent else each.quota.maximum,
            each.quota.maximum,
            each.quota.lending_limit,
        )
        minimum, maximum, lending = ({key: part[key] for key in part if key != "gpu:T4"} for part in parts)
        if name == files.KUEUE:
            return replace(each, quota=Quota(minimum, maximum, lending))
        return DepartmentSpec(each.name, each.parent, Quota(minimum, maximum), pod_profile=each.pod_profile)

    return tree_spec_of(map(held, tree_spec.values()))


def assert_round_trips(tree_spec, name):
    documents = files.load(files.write(name, tree_spec, TARGET)[0])
    assert files.read(documents, tree_spec, TARGET).tree_spec == tree_spec
    new_portal = tree_spec_of([DepartmentSpec("root"), DepartmentSpec("default", "root")])
    imported = files.read(documents, new_portal, TARGET).tree_spec
    assert {key: imported[key] for key in tree_spec} == as_the_format_holds(tree_spec, name)
    assert imported.keys() == {"default", *tree_spec}


@pytest.mark.parametrize("name", files.WRITERS)
@pytest.mark.parametrize("seed", range(30))
def test_a_legal_tree_comes_back_from_its_export(name, seed):
    assert_round_trips(random_tree(seed, size=seed % 15), name)


@pytest.mark.parametrize("name", files.WRITERS)
@pytest.mark.parametrize("size", [30, 400])
def test_the_deepest_tree_comes_back_from_its_export(name, size):
    tree_spec = random_tree(size, size, depth=rules.MAX_DEPTH)
    assert Tree(tree_spec.values()).heights["acme"] == rules.MAX_DEPTH - 1
    assert_round_trips(tree_spec, name)


@pytest.mark.parametrize("name", files.WRITERS)
def test_a_department_with_personal_queues_comes_back_from_its_export(name):
    lab = DepartmentSpec("lab", "root", gives_personal_queues=True, pod_profile={"namespace": "lab"})
    inside = [DepartmentSpec("lab-u", "lab", person="u"), DepartmentSpec("team", "lab")]
    tree_spec = tree_spec_of([DepartmentSpec("root"), lab, *inside])
    documents = files.load(files.write(name, tree_spec, TARGET)[0])
    assert files.read(documents, tree_spec, TARGET).tree_spec == tree_spec
    assert list(files.read(documents, {"root": DepartmentSpec("root")}, TARGET).tree_spec) == ["root", "lab", "team"]
