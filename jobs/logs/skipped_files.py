"""A follow that falls two rotations behind goes on with the newest file, and nothing tells of the one between."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

LEAST_JUMP = timedelta(seconds=9)  # the kubelet rotates no more often than every ten
LEAST_BYTES = 2**20  # a stream that has brought less has met no two rotations


class SkipFinder:
    """For one stream. A skipped file shows as a jump in time, after a line that came as much too late."""

    def __init__(self) -> None:
        self._size = 0
        self._least_delay = timedelta.max  # it stands for no delay, since the node's clock may differ from ours
        self._last: tuple[datetime, datetime] | None = None  # when a line was printed, and when it came

    def positions(self, stamps: Sequence[bytes], size: int, now: datetime) -> list[int]:
        """Of those among the next lines that may follow a skipped file."""
        self._size += size
        if not stamps:
            return []
        before, least_delay, end = self._last, self._least_delay, _moment(stamps[-1])
        self._last, self._least_delay = (end, now), min(least_delay, now - end)
        if before is None or self._size < LEAST_BYTES or end - before[0] < LEAST_JUMP:
            return []
        lines = pairwise([before, *((_moment(each), now) for each in stamps)])
        return [
            position
            for position, ((printed, came), (next_printed, _)) in enumerate(lines)
            if next_printed - printed >= LEAST_JUMP and came - printed - least_delay >= LEAST_JUMP
        ]


def _moment(stamp: bytes) -> datetime:
    return datetime.fromisoformat(stamp.decode())
