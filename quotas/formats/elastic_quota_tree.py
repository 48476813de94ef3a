"""ACK's ElasticQuotaTree, which is always a whole tree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from portal.text import yaml
from portal.text.yaml import Document, KeyPath
from quotas.engine.tree import Quota, Tree
from quotas.formats.amounts import Part, Quantity, ResourceName, endless, our_name, read_amounts, write_amounts
from quotas.formats.proposal import Proposal, Target, lost_on_export, parse, require_few, shared_tree, some_of
from quotas.spec.departments import DepartmentSpec, TreeSpec
from quotas.spec.pod_profile import Namespace

API_VERSION, KIND = "scheduling.sigs.k8s.io/v1beta1", "ElasticQuotaTree"


class _Entry(Part):
    name: str
    min: dict[ResourceName, Quantity] = {}
    max: dict[ResourceName, Quantity] = {}
    namespaces: list[Namespace] = []
    children: list["_Entry"] = []


class _Spec(Part):
    root: _Entry


class _File(Part):
    spec: _Spec


def read(documents: list[Document], current: TreeSpec, target: Target) -> Proposal:
    document = yaml.only(documents)
    root, proposal = parse(_File, document).spec.root, Proposal(dict(current))
    proposal.begin_whole_tree(root.name, document.lines.get(("spec", "root")))
    _read_entry(root, None, ("spec", "root"), document, proposal)
    quotas = [proposal.tree_spec[name].quota for name in proposal.lines]
    require_few({name for quota in quotas for name in (*quota.minimum, *quota.maximum)})
    proposal.end_whole_tree()
    if read_amounts(root.min) != read_amounts(root.max):
        proposal.warnings.append("ACK wants the root's min to equal its max. Here the max is what binds.")
    return proposal


def _read_entry(entry: _Entry, parent: str | None, path: KeyPath, document: Document, proposal: Proposal) -> None:
    quota = Quota(_finite(entry.min), _finite(entry.max))
    department = proposal.put(entry.name, document.lines.get(path), parent=parent, quota=quota)
    proposal.tree_spec[department.name] = department.with_namespaces(entry.namespaces)
    proposal.check_memory(entry.name, quota)
    uncounted = [name for name in {**entry.min, **entry.max} if not our_name(name)]
    if lost := [*uncounted, *entry.unknown]:
        proposal.warnings.append(f"{entry.name}: {', '.join(lost)} cannot carry over.")
    for index, child in enumerate(entry.children):
        _read_entry(child, department.name, (*path, "children", index), document, proposal)


def _finite(quantities: Mapping[str, str]) -> dict[str, int]:
    return {name: amount for name, amount in read_amounts(quantities).items() if amount < endless(name)}


def write(tree_spec: TreeSpec, target: Target) -> tuple[list[dict[str, Any]], list[str]]:
    tree = shared_tree(tree_spec)
    # ACK wants the root to have both, and equal.
    pool = {name: endless(name) for name in tree.guaranteed} | dict(tree.root.quota.maximum)
    spec = {"root": _write_entry(replace(tree.root, quota=Quota(pool, pool)), tree)}
    metadata = {"name": "elasticquotatree", "namespace": "kube-system"}
    lacking = {"order": "strict order", "is_paused": "pauses", "priority_factor": "priority factors"}
    warnings = list(lost_on_export(tree, lacking))
    if lenders := [each.name for each in tree if each.quota.lending_limit]:
        warnings.append(f"The format has no lending limits, so these are left out for {some_of(lenders)}.")
    return [{"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}], warnings


def _write_entry(department: DepartmentSpec, tree: Tree[DepartmentSpec]) -> dict[str, Any]:
    is_queue = department.parent and not tree.children(department.name)
    entry = {
        "name": department.name,
        "namespaces": department.namespaces if is_queue else [],
        "min": write_amounts(dict.fromkeys(tree.guaranteed, 0) | dict(department.quota.minimum)),
        "max": write_amounts(department.quota.maximum),
        "children": [_write_entry(child, tree) for child in tree.children(department.name)],
    }
    return {key: value for key, value in entry.items() if value}
