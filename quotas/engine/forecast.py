"""What admission will do, found by letting it run on a copy of the present."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from quotas.engine.decision import Decision
from quotas.engine.dry_run import DryRun
from quotas.engine.snapshot import HoldingState, Snapshot

MOST_PASSES = 10  # for a verdict; each starts up to 200 jobs
MOST_WORK = 200_000  # for a start time, in jobs looked at; about a second

# From a job's id and the seconds that it has run, the seconds that it has left. None: it never ends.
TimeLeft = Callable[[int, float], float | None]


class TooFarAhead(Exception):
    pass


def next_decisions(snapshot: Snapshot, now: datetime, ids: Collection[int]) -> dict[int, Decision]:
    """For these requests, if no job ends or arrives: the decision that moves each, or else why it waits."""
    dry_run, found = DryRun(snapshot, now), dict[int, Decision]()
    for _ in range(MOST_PASSES):
        decisions = dry_run.run_pass()
        found = {each.request.id: each for each in decisions.moves if each.request.id in ids} | found
        if not decisions.has_changed or len(found) == len(ids):
            break
    queues = {dry_run.requests[key].queue for key in ids if key not in found}
    waits = (each for pending in decisions.pending_queues if pending.queue in queues for each in pending)
    return {each.request.id: each for each in waits if each.request.id in ids} | found


def seconds_until_start(snapshot: Snapshot, now: datetime, request_id: int, time_left: TimeLeft) -> float | None:
    """If nothing new arrives. None when it would wait for ever. Evicted jobs are taken not to return."""
    dry_run, work, ends = DryRun(snapshot, now), 0, dict[int, datetime | None]()
    while (work := work + _size(dry_run)) <= MOST_WORK:
        has_changed = dry_run.run_pass(only_moves=True).has_changed
        if request_id not in dry_run.requests:
            return (dry_run.now - now).total_seconds()
        if has_changed:
            continue
        for key, holding in dry_run.holdings.items():
            if holding.state is not HoldingState.RUNNING:
                ends[key] = dry_run.now if holding.state is HoldingState.LEAVING else None
            elif key not in ends:
                left = time_left(key, (dry_run.now - holding.admitted_at).total_seconds())
                ends[key] = None if left is None else dry_run.now + timedelta(seconds=left)
        if (next_end := min(filter(None, ends.values()), default=None)) is None:
            return None
        dry_run.now = next_end
        for key in [key for key, end in ends.items() if end == next_end]:
            del ends[key], dry_run.holdings[key]
    raise TooFarAhead


def _size(dry_run: DryRun) -> int:
    """What a pass costs. A queue takes it about as long as fifty waiting jobs, and a running job as ten."""
    return 50 * len(list(dry_run.tree)) + 10 * len(dry_run.holdings) + len(dry_run.requests)
