"""Why a job waits, or waits again."""

from collections.abc import Sequence
from typing import NamedTuple

from jobs.diagnosis.finding import Finding, sentence
from portal.text.durations import say_duration


def quota_wait(reason: str, *, can_never_run: bool) -> Finding:
    if can_never_run:
        return Finding("quota-wait", reason, "Submit a smaller job, or ask an operator for more quota.")
    return Finding("quota-wait", reason, "It starts by itself when there is room.")


def paused(reason: str) -> Finding:
    return Finding("quota-wait", reason, "It can start once an operator or the department's owner resumes it.")


class Preemptor(NamedTuple):
    queue: str
    user: str  # blank for a workload from outside Jobdeck

    def __str__(self) -> str:
        return f"a job of {self.user} in queue {self.queue}" if self.user else f"a workload in queue {self.queue}"


PREEMPTED = "preempted"
_NO_HARM = "It keeps its place in the queue and loses no retry. With a checkpoint it also loses little work."


def preempted(preemptor: Preemptor) -> Finding:
    return Finding(PREEMPTED, f"It ran on borrowed capacity, and was evicted for {preemptor}.", _NO_HARM)


def evicted_by_kueue(reason: str, preemptor: Preemptor | None) -> Finding:
    why = f" for {preemptor}" if preemptor else f" ({reason})" if reason else ""
    return Finding(PREEMPTED, f"Kueue evicted it{why}.", _NO_HARM)


def workload_deleted() -> Finding:
    return Finding(PREEMPTED, "Its Workload was deleted, so it has to be admitted again.", "It loses no retry.")


def kueue_wait(reason: str) -> Finding:
    said = f"Waiting in Kueue: {sentence(reason)}" if reason else "Waiting in Kueue."
    return Finding("quota-wait", said, "It starts when Kueue admits it.")


def deactivated() -> Finding:
    fix = "It will not start until an operator sets the Workload's spec.active to true. Or cancel it and run it again."
    return Finding("quota-wait", "Its Workload was deactivated in Kueue.", fix)


def no_workload() -> Finding:
    fix = "If this lasts, ask an operator whether Kueue is running and manages this namespace and kind of object."
    return Finding("quota-wait", "Kueue has no Workload for it yet.", fix)


def cluster_trouble(cluster: str, error: str, *, is_denied: bool) -> Finding:
    if is_denied:
        fix = "This is not the job's doing. It goes on by itself once an operator has mended that."
        return Finding("cluster-auth", f"Cluster {cluster} turns the portal away: {sentence(error)}", fix)
    said = f"Cluster {cluster} is not working: {sentence(error)}"
    return Finding("cluster-unreachable", said, "Jobdeck keeps trying.")


def budget_spent(reason: str) -> Finding:
    return Finding("budget-spent", reason, "It starts next month, or when an operator or an owner raises the budget.")


def drained(clusters: Sequence[str]) -> Finding:
    said = f"Cluster {' and cluster '.join(clusters)} {'takes' if len(clusters) == 1 else 'take'} no new jobs now."
    return Finding("no-cluster", said, "It starts when an operator opens a cluster that its queue may use.")


def no_clusters(named: Sequence[str]) -> Finding:
    """`named` are those of its queue's pod profile."""
    if not named:
        return Finding("no-cluster", "There is no cluster yet.", "It starts when an operator adds one.")
    said = f"Its queue may use only cluster {' and cluster '.join(named)}, which the portal no longer has."
    return Finding("no-cluster", said, "It starts when an operator gives the queue another, in its pod profile.")


def nowhere(why: str) -> Finding:
    fix = "It waits for that to change. Or cancel it, and submit it as it can run now."
    return Finding("no-cluster", f"No cluster can take it now. {why}".strip(), fix)


def overflowed(pool: str, seconds: int) -> Finding:
    return Finding("moved", f"Pool {pool} had no node for it within {say_duration(seconds)}, so it moves on.")


def resized(namespace: str) -> Finding:
    return Finding("moved", f"A LimitRange of namespace {namespace} changes its size, so it is counted again.")


def left_cluster(cluster: str, why: str) -> Finding:
    return Finding("moved", f"Cluster {cluster} {why}, so it queues again.")


def replaced(schedule: str, run: str) -> Finding:
    return Finding("replaced", f"Replaced by the run of {run} of schedule {schedule}.", permanent=True)
