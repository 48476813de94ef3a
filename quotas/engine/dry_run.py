"""A copy of the present that admission runs on. Forecasts, simulations and replays all move it forward this way."""

from dataclasses import replace
from datetime import datetime, timedelta

from quotas.engine.admission import Decisions, allocations_for, decide_again
from quotas.engine.decision import Decision
from quotas.engine.machines import PodSet
from quotas.engine.snapshot import Holding, HoldingState, Snapshot

_TICK = timedelta(microseconds=1)


class DryRun:
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._origin, self.tree, self.clusters, self.now = snapshot, snapshot.tree, snapshot.clusters, now
        self.holdings = {each.id: each for each in snapshot.holdings}
        self.requests = {each.id: each for each in snapshot.requests}
        self._reclaimers = {each.id for each in snapshot.requests if each.reclaims_on}
        self._last_admission, self._allocations = now, allocations_for(snapshot)

    def snapshot(self) -> Snapshot:
        return replace(self._origin, holdings=[*self.holdings.values()], requests=[*self.requests.values()])

    def run_pass(self, *, only_moves: bool = False) -> Decisions:
        decisions = self._decide(only_moves=only_moves)
        # As in the portal, a job keeps its place only if others were evicted for it.
        promised = (each for each in decisions.moves if each.wait and (each.victims or each.request.reclaims_on))
        reclaims_on = {each.request.id: each.cluster if each.victims else each.request.reclaims_on for each in promised}
        for key in (self._reclaimers | reclaims_on.keys()) & self.requests.keys():
            self.requests[key] = self.requests[key]._replace(reclaims_on=reclaims_on.get(key))
        self._reclaimers = set(reclaims_on)
        for decision in decisions.moves:
            if not decision.wait:
                self._start(decision)
            for key in decision.victims:
                self._evict(key, decision.request.id)
        return decisions

    def _decide(self, *, only_moves: bool) -> Decisions:
        return decide_again(self.snapshot(), self.now, self._allocations, only_moves=only_moves)

    def _start(self, decision: Decision) -> None:
        request = self.requests.pop(decision.request.id)
        self._last_admission = max(self.now, self._last_admission + _TICK)  # so that one is always the newer
        place, size = (request.queue, decision.cluster or ""), decision.granted
        holding = Holding(request.id, *place, size, request.priority, self._last_admission, self._placed(decision))
        self.holdings[request.id] = holding._replace(part_of=request.part_of)

    def _placed(self, decision: Decision) -> list[PodSet]:
        """Kubernetes' part: the pods go where admission expected them to, and stay there."""
        return [PodSet(amounts, 1, machines=[name]) for name, amounts in decision.places]

    def _evict(self, key: int, for_whom: int) -> None:
        self.holdings[key] = self.holdings[key]._replace(state=HoldingState.LEAVING)
