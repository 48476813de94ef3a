from collections import Counter, defaultdict
from datetime import timedelta

from quotas.engine.admission import decide
from quotas.engine.allocations import ClusterAllocations
from quotas.engine.cluster_state import ClusterState
from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import times, total
from quotas.engine.simulation import EPOCH, Simulation
from quotas.engine.snapshot import ClusterSnapshot, Holding, Request, Snapshot
from quotas.engine.tree import RESERVE_AFTER_S, DepartmentQuota, Quota, Tree

NOW = EPOCH
LONG = RESERVE_AFTER_S


def node(name, parent="root", min=None, max=None, lends=None, **settings):
    return DepartmentQuota(name, parent, Quota(min or {}, max or {}, lends or {}), **settings)


def tree(*departments):
    return Tree([DepartmentQuota("root"), *departments])


def nodes_of(count, **size):
    """A cluster of equal machines, named n0, n1 and so on."""
    return ClusterSnapshot("c", times(size, count), [Machine(f"n{number}", size) for number in range(count)])


def request(id, queue="a", *, priority=0, waited=0, pods=None, may_borrow=True, reclaims_on=None, **demand):
    pods = pods or [PodSet(demand, 1)]
    since = NOW - timedelta(seconds=waited)
    demand = total(times(each.resources, each.size) for each in pods)
    return Request(id, queue, demand, priority, since, since, pods, may_borrow, reclaims_on)


def holding(id, queue, *, priority=0, on=None, **amounts):
    """A higher id is newer."""
    pods = [PodSet(amounts, 1, machines=[on] if on else [])]
    return Holding(id, queue, "c", amounts, priority, NOW - timedelta(seconds=10_000 - id), pods)


def decisions(tree, *requests, held=(), cluster=None, **capacity):
    snapshot = Snapshot(tree, [cluster or ClusterSnapshot("c", capacity)], held, requests)
    return {decision.request.id: decision for decision in decide(snapshot, NOW)}


def admitted(*arguments, **options):
    return sorted(id for id, decision in decisions(*arguments, **options).items() if not decision.wait)


def victims(*arguments, **options):
    return sorted(victim for decision in decisions(*arguments, **options).values() for victim in decision.victims)


class World(Simulation):
    def __init__(self, tree, cluster=None, half_life_s=None, **capacity):
        super().__init__(Snapshot(tree, [cluster or ClusterSnapshot("c", capacity)]), half_life_s=half_life_s)
        self.seconds_used, self._counted_at = defaultdict(Counter), self.now

    def settle(self):
        for each in self.holdings.values():
            self.seconds_used[each.queue].update(times(each.resources, (self.now - self._counted_at).total_seconds()))
        self._counted_at = self.now
        super().settle()

    def _placed(self, decision):
        """Kubernetes knows nothing of reservations: a pod goes to the first machine with room that it may go to."""
        [cluster], placed = self.clusters, []
        state = ClusterState(ClusterAllocations(cluster, self.tree), [*self.holdings.values()])
        for pods in decision.granted_pods if cluster.machines else ():
            names = []
            for _ in range(pods.size):
                spots = state.packer.place([pods._replace(size=1)], [state.now.machines], {}) or []
                state.now.machines.shift(spots, -1)
                names += [state.packer.names[number] for number, _ in spots]
            placed.append(pods._replace(machines=names))
        return placed

    def add(self, name, queue, pod, **options):
        assert self.submit(name, queue, [PodSet(pod, 1)], **options) is None
        self.settle()

    def held(self, resource):
        return sum(each.resources.get(resource, 0) for each in self.holdings.values())
