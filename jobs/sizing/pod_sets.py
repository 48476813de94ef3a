"""A sized job's groups, as admission needs them."""

from collections.abc import Sequence

from jobs.sizing.placement import excluded_labels, required_terms, tolerations
from jobs.spec import ray_nodes
from jobs.spec.model import Group, JobSpec
from quotas.engine.machines import Needs, PodSet, PodToleration
from quotas.engine.resources import pool_pods, times, total
from quotas.engine.snapshot import Option
from quotas.spec.pod_profile import PodProfile


def pod_sets(spec: JobSpec, profile: PodProfile) -> list[PodSet]:
    if spec.autoscales:
        first = ray_nodes.first_worker(spec)
        return [pod_set(group, profile, group.min_count + (group is first)) for group in spec.groups]
    return [pod_set(group, profile, group.min_count, group.count - group.min_count) for group in spec.groups]


def with_extra_workers(spec: JobSpec, profile: PodProfile, workers: Sequence[Group]) -> list[PodSet]:
    """The least that a job that autoscales holds while it has one more pod of each of these groups."""
    return [pod_set(group, profile, group.min_count + workers.count(group)) for group in spec.groups]


def option(cluster: str, pods: list[PodSet], pool: str) -> Option:
    return Option(cluster, total(times(each.resources, each.size) for each in pods), pods, pool)


def pod_set(group: Group, profile: PodProfile, size: int, extra: int = 0) -> PodSet:
    return PodSet(pod_demand(group, profile), size, extra, _needs(group, profile))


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
        PodToleration(
            each.get("key"), None if each.get("operator") == "Exists" else each.get("value", ""), each.get("effect")
        )
        for each in [*tolerations(group, group.devices, pool), *group.placement.tolerations]
    ]
    return Needs(
        any_of=tuple(terms) if any(terms) else (),
        none_of=tuple(excluded_labels(group).items()),
        tolerates=tuple(tolerates),
        is_alone=group.placement.whole_node,
    )
