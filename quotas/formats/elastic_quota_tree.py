"""ACK's ElasticQuotaTree, which is always a whole tree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from portal.text import yaml
from portal.text.yaml import Document, KeyPath
from quotas.engine.tree import Quota, Tree
from quotas.formats.amounts import Part, Quantity, endless, our_name, read_amounts, write_amounts
from quotas.formats.proposal import Proposal, Target, lost_on_export, parse, shared_tree
from quotas.outline.departments import Department, Outline
from quotas.profile import Namespace

API_VERSION, KIND = "scheduling.sigs.k8s.io/v1beta1", "ElasticQuotaTree"


class _Node(Part):
    name: str
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    namespaces: list[Namespace] = []
    children: list["_Node"] = []


class _Spec(Part):
    root: _Node


class _File(Part):
    spec: _Spec


def read(documents: list[Document], current: Outline) -> Proposal:
    document = yaml.only(documents)
    root, proposal = parse(_File, document).spec.root, Proposal(dict(current))
    proposal.begin_whole_tree(root.name, document.lines.get(("spec", "root")))
    _read_node(root, None, ("spec", "root"), document, proposal)
    proposal.end_whole_tree()
    if read_amounts(root.min) != read_amounts(root.max):
        proposal.warnings.append("ACK wants the root's min to equal its max. Here the max is what binds.")
    return proposal


def _read_node(node: _Node, parent: str | None, path: KeyPath, document: Document, proposal: Proposal) -> None:
    quota = Quota(_finite(node.min), _finite(node.max))
    department = proposal.put(node.name, document.lines.get(path), parent=parent, quota=quota)
    proposal.outline[department.name] = department.with_namespaces(node.namespaces)
    proposal.check_memory(node.name, quota)
    uncounted = [name for name in {**node.min, **node.max} if not our_name(name)]
    if lost := [*uncounted, *node.unknown]:
        proposal.warnings.append(f"{node.name}: {', '.join(lost)} cannot carry over.")
    for index, child in enumerate(node.children):
        _read_node(child, department.name, (*path, "children", index), document, proposal)


def _finite(quantities: Mapping[str, str]) -> dict[str, int]:
    return {name: amount for name, amount in read_amounts(quantities).items() if amount < endless(name)}


def write(outline: Outline, target: Target) -> tuple[list[dict[str, Any]], list[str]]:
    tree = shared_tree(outline)
    root, promised = tree.root, tree.promised_below(tree.root.name)
    # ACK wants the root to have both, and equal.
    pool = {name: max(amount, target.capacity.get(name, 0)) for name, amount in promised.items()}
    minimum = pool | dict(root.quota.maximum) | dict(root.quota.minimum)
    spec = {"root": _write_node(replace(root, quota=Quota(minimum, minimum | dict(root.quota.maximum))), tree)}
    metadata = {"name": "elasticquotatree", "namespace": "kube-system"}
    lacking = {"order": "strict order", "is_paused": "pauses", "priority_factor": "priority factors"}
    warnings = list(lost_on_export(tree, lacking))
    if lenders := [each.name for each in tree if each.quota.lending_limit]:
        warnings.append(f"The format has no lending limits, so these are left out for {', '.join(lenders)}.")
    return [{"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}], warnings


def _write_node(department: Department, tree: Tree[Department]) -> dict[str, Any]:
    node = {
        "name": department.name,
        "namespaces": department.namespaces,
        "min": write_amounts(dict.fromkeys(tree.guaranteed, 0) | dict(department.quota.minimum)),
        "max": write_amounts(department.quota.maximum),
        "children": [_write_node(child, tree) for child in tree.children(department.name)],
    }
    return {key: value for key, value in node.items() if value}
