"""One reader at a time for each log: a second would jump to the newest file while the first drains a rotated one."""

import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.models import PodLog

LENGTH = timedelta(seconds=30)
RENEW_SECONDS = 10


class Leases:
    """Taken and renewed together. One by one, a busy watcher's would lapse, and fighting for them keep it busy."""

    def __init__(self) -> None:
        self._until: dict[int, datetime] = {}  # as in `Leased`, the time also tells whose a lease is
        self._renewed = time.monotonic()
        self._lock = threading.Lock()

    def __contains__(self, pod_log_id: int) -> bool:
        return pod_log_id in self._until

    def held(self) -> list[int]:
        return list(self._until)

    def take(self, logs: QuerySet[PodLog]) -> list[int]:
        """Those of them that were free."""
        if not (free := list(logs.filter(PodLog.unleased()).values_list("pk", flat=True))):
            return []
        with self._lock:
            taken = _extend(free, PodLog.objects.filter(PodLog.unleased()))
            self._until |= taken
        return list(taken)

    def renew_if_due(self) -> None:
        """One that lapsed and went to another reader is no longer held."""
        if self._until and time.monotonic() - self._renewed > RENEW_SECONDS:
            with self._lock:
                ours = PodLog.objects.filter(leased_until__in=set(self._until.values()))
                self._until, self._renewed = _extend(self.held(), ours), time.monotonic()

    def drop(self, *pod_log_ids: int) -> None:
        with self._lock:
            times = {self._until.pop(each) for each in pod_log_ids if each in self._until}
        if times:
            _lease_until(None, pod_log_ids, PodLog.objects.filter(leased_until__in=times))


def _extend(pod_log_ids: Sequence[int], eligible: QuerySet[PodLog]) -> dict[int, datetime]:
    until = timezone.now() + LENGTH
    return dict.fromkeys(_lease_until(until, pod_log_ids, eligible), until)


@transaction.atomic
def _lease_until(until: datetime | None, pod_log_ids: Sequence[int], eligible: QuerySet[PodLog]) -> list[int]:
    # In the order in which the store locks them, or the two could deadlock.
    locked = eligible.filter(pk__in=pod_log_ids).select_for_update(no_key=True).order_by("pk")
    ours = list(locked.values_list("pk", flat=True))
    PodLog.objects.filter(pk__in=ours).update(leased_until=until)
    return ours
