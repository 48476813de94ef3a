from datetime import timedelta

from quotas.engine.admission import decide
from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import times, total
from quotas.engine.simulation import EPOCH, Simulation
from quotas.engine.snapshot import Holding, Request, Site, Snapshot
from quotas.engine.tree import RESERVE_AFTER_S, Node, Quota, Tree

NOW = EPOCH
LONG = RESERVE_AFTER_S


def node(name, parent="root", min=None, max=None, lends=None, **settings):
    return Node(name, parent, Quota(min or {}, max or {}, lends or {}), **settings)


def tree(*nodes):
    return Tree([Node("root"), *nodes])


def nodes_of(count, **size):
    """A cluster of equal machines, named n0, n1 and so on."""
    return Site("c", times(size, count), [Machine(f"n{number}", size) for number in range(count)])


def request(id, queue="a", *, priority=0, waited=0, pods=None, may_borrow=True, reclaims_on=None, **demand):
    pods = pods or [PodSet(demand, 1)]
    since = NOW - timedelta(seconds=waited)
    demand = total(times(each.resources, each.size) for each in pods)
    return Request(id, queue, demand, priority, since, since, pods, may_borrow, reclaims_on)


def holding(id, queue, *, priority=0, on=None, **amounts):
    """A higher id is newer."""
    pods = [PodSet(amounts, 1, machines=[on] if on else [])]
    return Holding(id, queue, "c", amounts, priority, NOW - timedelta(seconds=10_000 - id), pods)


def decisions(tree, *requests, held=(), site=None, **capacity):
    snapshot = Snapshot(tree, [site or Site("c", capacity)], held, requests)
    return {decision.request.id: decision for decision in decide(snapshot, NOW)}


def admitted(*arguments, **options):
    return sorted(id for id, decision in decisions(*arguments, **options).items() if not decision.wait)


def victims(*arguments, **options):
    return sorted(victim for decision in decisions(*arguments, **options).values() for victim in decision.victims)


class World(Simulation):
    def __init__(self, tree, site=None, half_life_s=None, **capacity):
        super().__init__(tree, [site or Site("c", capacity)], half_life_s)

    def add(self, name, queue, pod, **options):
        assert self.submit(name, queue, [PodSet(pod, 1)], **options) is None
        self.settle()

    def held(self, resource):
        return sum(job.holding.resources.get(resource, 0) for job in self.jobs.values() if job.holding)
