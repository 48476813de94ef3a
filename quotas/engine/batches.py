"""The tail of a long line of jobs that are alike, such as a sweep's, is kept out of a replay's passes."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable
from datetime import datetime

from quotas.engine import admission
from quotas.engine.snapshot import Request


class Batches:
    """A batch has requests that are alike. Only its first `most` stay in `requests`."""

    def __init__(self, requests: dict[int, Request]) -> None:
        self._requests, self.most = requests, admission.MOST_STARTS + admission.MOST_RECLAIMS
        self._batch_of: dict[int, Hashable] = {}
        self._sizes = Counter[Hashable]()
        self._last: dict[Hashable, tuple[datetime, int]] = {}
        self._tails = defaultdict[Hashable, OrderedDict[int, Request]](OrderedDict)

    @property
    def in_tails(self) -> int:
        return sum(map(len, self._tails.values()))

    def add(self, request: Request, batch: Hashable) -> None:
        """One that has just joined `requests`. If its place is not at the end of its batch, it is left there."""
        place = request.since, request.id
        if place >= self._last.get(batch, place):
            self._last[batch], self._batch_of[request.id] = place, batch
            self._sizes[batch] += 1
            if self._sizes[batch] > self.most:
                self._tails[batch][request.id] = self._requests.pop(request.id)

    def widen(self) -> None:
        """A pass may have reached a tail, so twice as many stay in `requests` from now on."""
        for tail in self._tails.values():
            self._requests.update(tail.popitem(last=False) for _ in range(min(self.most, len(tail))))
        self.most *= 2

    def remove(self, key: int) -> bool:
        """One that has started or is withdrawn. Whether it was waiting in a batch."""
        if (batch := self._batch_of.pop(key, None)) is None:
            return False
        self._sizes[batch] -= 1
        if (tail := self._tails.get(batch)) and not tail.pop(key, None):
            first, request = tail.popitem(last=False)
            self._requests[first] = request
        return True
