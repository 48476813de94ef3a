"""A group's placement as the fields that Kubernetes' scheduler reads."""

from collections.abc import Sequence
from typing import Any

from jobs.sizing.hardware import HOSTNAME_LABEL, INSTANCE_TYPE_LABEL
from jobs.sizing.placement import excluded_labels, required_terms, tolerations
from jobs.spec.model import ACCELERATOR_LABEL, Group
from quotas.spec.pod_profile import PodProfile

WHOLE_NODE_LABEL = "jobdeck.io/whole-node"


def pod_labels(group: Group) -> dict[str, str]:
    labels = {ACCELERATOR_LABEL: group.pod.accelerator, WHOLE_NODE_LABEL: "true" if group.placement.whole_node else ""}
    return {key: value for key, value in labels.items() if value}


def for_pod(group: Group, profile: PodProfile, avoided_nodes: Sequence[str]) -> dict[str, Any]:
    # The operator's pool is a selector beside the affinity, so that no widening of the latter can leave it.
    pool = profile.pool(group.asked.node_pool)
    affinity = {
        "nodeAffinity": _node_affinity(group, avoided_nodes),
        "podAntiAffinity": _own_node() if group.placement.whole_node else None,
    }
    return {
        "nodeSelector": pool.selector or None,
        "tolerations": tolerations(group, group.devices, pool) or None,
        "affinity": {name: value for name, value in affinity.items() if value} or None,
    }


def _node_affinity(group: Group, avoided_nodes: Sequence[str]) -> dict[str, Any]:
    where = group.placement
    on_demand = [_expression(key, [value], "NotIn") for key, value in excluded_labels(group).items()]
    terms = [[_expression(key, values) for key, values in term.items()] + on_demand for term in required_terms(group)]
    preferences = []
    if where.market == "prefer_spot":
        preferences += [(100, _expression(key, [value])) for key, value in where.spot_labels.items()]
    if len(where.instance_types) > 1:
        preferences.append((90, _expression(INSTANCE_TYPE_LABEL, where.instance_types[:1])))

    affinity: dict[str, Any] = {}
    elsewhere = avoiding(avoided_nodes)
    if any(terms) or elsewhere:
        parts = [{"matchExpressions": term, "matchFields": elsewhere} for term in terms]
        required = {"nodeSelectorTerms": [{key: each for key, each in part.items() if each} for part in parts]}
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = required
    if preferences:
        preferred = [{"weight": weight, "preference": {"matchExpressions": [each]}} for weight, each in preferences]
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = preferred
    return affinity


def avoiding(nodes: Sequence[str]) -> list[dict[str, Any]]:
    """For a term's matchFields, where a field takes one value."""
    return [_expression("metadata.name", [name], "NotIn") for name in nodes]


def _own_node() -> dict[str, Any]:
    others = {"labelSelector": {"matchLabels": {WHOLE_NODE_LABEL: "true"}}, "namespaceSelector": {}}
    return {"requiredDuringSchedulingIgnoredDuringExecution": [others | {"topologyKey": HOSTNAME_LABEL}]}


def _expression(key: str, values: list[str], operator: str = "In") -> dict[str, Any]:
    return {"key": key, "operator": operator, "values": values}
