"""A sized job's groups, as admission needs them."""

from jobs.sizing.placement import required_terms
from jobs.sizing.site import CAPACITY_TYPE_LABEL
from jobs.spec.model import Group, JobSpec
from quotas.engine.machines import Needs, PodSet, Tolerance
from quotas.engine.resources import pool_pods
from quotas.profile import PodProfile


def pod_sets(spec: JobSpec, profile: PodProfile) -> list[PodSet]:
    return [
        PodSet(pod_demand(group, profile), group.min_count, group.count - group.min_count, _needs(group, profile))
        for group in spec.groups
    ]


def pod_demand(group: Group, profile: PodProfile) -> dict[str, int]:
    """A pool's cap is a maximum like any other, so its pods are counted as a resource."""
    pool = group.asked.node_pool or profile.default_node_pool
    return group.pod_demand | ({pool_pods(pool): 1} if profile.pool(pool).max_pods is not None else {})


def _needs(group: Group, profile: PodProfile) -> Needs:
    pool = profile.pool(group.asked.node_pool)
    selected = [(key, [value]) for key, value in pool.selector.items()]
    terms = [
        tuple((key, tuple(values)) for key, values in [*term.items(), *selected]) for term in required_terms(group)
    ]
    tolerates = [
        Tolerance(
            each.get("key"), None if each.get("operator") == "Exists" else each.get("value", ""), each.get("effect")
        )
        for each in [*(own.model_dump(exclude_none=True) for own in pool.tolerations), *group.placement.tolerations]
    ]
    # Clusters that taint a node for its devices let in the pods that ask for one (ExtendedResourceToleration).
    tolerates += [Tolerance(name, None, "NoSchedule") for name in group.devices]
    return Needs(
        any_of=tuple(terms) if any(terms) else (),
        none_of=((CAPACITY_TYPE_LABEL, "spot"),) if group.placement.market == "on_demand" else (),
        tolerates=tuple(tolerates),
        is_alone=group.placement.whole_node,
    )
