"""When a running job counts as stalled: it neither prints nor works, and has not for unusually long."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from jobs.diagnosis.consumption import IDLE_SHARE, Reading
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import keyed_groups
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration
from quotas.engine.resources import CPU, GPU

STALLED = "stalled"
STEADY_SAMPLES = 3  # a job whose output grew in so many has shown its rhythm
STEADY_PATIENCE_S, PATIENCE_S = 120, 600
TIMES_LONGER = 5  # than its longest silence so far
WORKING_MILLICORES = 50
SERVICE_MILLICORES = {"ray": 250, "spark": 100}  # what their own processes use while there is nothing to do

_FIX = "The Stacks tab, or jobdeck stacks, shows where it waits."


class Pace(NamedTuple):
    """Of an attempt's output and work, as far as samples show it."""

    printed_at: datetime | None = None
    prints: int = 0  # the samples at which there was new output
    longest_silence_s: float = 0  # of those that have ended
    resting_since: datetime | None = None  # it has done no work since

    def with_sample(self, printed_at: datetime | None, is_working: bool, now: datetime) -> "Pace":
        pace = self._replace(resting_since=None if is_working else self.resting_since or now)
        if printed_at is None or (self.printed_at and printed_at <= self.printed_at):
            return pace
        silence_s = (printed_at - (self.printed_at or printed_at)).total_seconds()
        return pace._replace(
            printed_at=printed_at, prints=self.prints + 1, longest_silence_s=max(self.longest_silence_s, silence_s)
        )

    def quiet_s(self, now: datetime) -> float:
        """For how long it has neither printed nor worked."""
        if self.resting_since is None:
            return 0
        return (now - max(self.resting_since, self.printed_at or self.resting_since)).total_seconds()


def is_working(spec: JobSpec, readings: Mapping[str, Sequence[Reading]]) -> bool:
    """One busy core or GPU is enough, however many it asked for."""
    groups, services = keyed_groups(spec), SERVICE_MILLICORES.get(spec.kind.lower().removesuffix("job"), 0)
    return any(
        CPU not in pod
        or pod.get(GPU, 0) >= IDLE_SHARE
        or pod[CPU] >= services + min(WORKING_MILLICORES, groups[key].pod.cpu / 2 or WORKING_MILLICORES)
        for key, pods in readings.items()
        for pod in pods
    )


def finding(pace: Pace, now: datetime, timeout_s: int | None) -> Finding | None:
    is_steady = pace.prints >= STEADY_SAMPLES
    patience_s = max(STEADY_PATIENCE_S if is_steady else PATIENCE_S, TIMES_LONGER * pace.longest_silence_s)
    if (quiet_s := pace.quiet_s(now)) < patience_s:
        return None
    message = f"It seems to hang. For {say_duration(quiet_s, parts=1)} it has printed nothing and done no work."
    if is_steady:
        message += f" Until then it was never silent for more than {say_duration(pace.longest_silence_s + 1)}."
    then = f"It will be stopped after {say_duration(timeout_s)}." if timeout_s else ""
    return Finding(STALLED, message, f"{_FIX} {then or 'With stall_timeout_s, such a job is retried.'}")


def timed_out(timeout_s: int) -> Finding:
    message = f"It was stopped, because it printed nothing and did no work for {say_duration(timeout_s)}."
    return Finding(STALLED, message, "If it was only waiting for something slow, raise stall_timeout_s.")
