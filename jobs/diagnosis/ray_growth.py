"""Why a Ray job that autoscales has fewer workers than its work could use."""

from collections.abc import Sequence

from jobdeck.text.amounts import say_count
from jobs.diagnosis.finding import Finding, sentence
from jobs.diagnosis.queueing import PREEMPTED, Preemptor
from jobs.kinds.ray_demand import Bundle
from jobs.spec.model import Group

NOT_GROWING = "not-growing"


def no_group(bundles: Sequence[Bundle]) -> Finding:
    needs = "; or ".join(list(dict.fromkeys(map(str, bundles)))[:3])
    fix = "It waits for ever. Ask for less in the code, or add a group under worker_nodes that has this."
    return Finding(NOT_GROWING, f"No group's workers have what some of its work needs: {needs}.", fix)


def at_maximum(group: Group) -> Finding:
    most = group.count + group.most_extra
    message = f"Its work could use more workers in group {group.name}, whose max_nodes is {most:,}."
    return Finding(NOT_GROWING, message, "Tasks take turns meanwhile. Actors and placement groups may wait for ever.")


def waits(reason: str, count: int) -> Finding:
    message = f"{say_count(count, 'more worker')} {'is' if count == 1 else 'are'} waiting. {reason}"
    return Finding(NOT_GROWING, message.strip(), "A waiting worker starts by itself once that changes.")


def never(groups: Sequence[Group], reason: str) -> Finding:
    """One of `groups` for each of the workers that are of use only together."""
    names = " and ".join(dict.fromkeys(group.name for group in groups))
    message = f"Its work could use {say_count(len(groups), 'more worker')} of group {names}, but that can never fit."
    fix = "Waiting does not help. Ask for less in the code, use smaller workers, or ask an operator for more room."
    return Finding(NOT_GROWING, f"{message} {reason}", fix)


def refused(label: str, message: str) -> Finding:
    fix = "Jobdeck keeps trying for as long as the work needs it."
    return Finding(NOT_GROWING, f"The cluster refuses worker {label}: {sentence(message)}", fix)


def keeps_failing(group: Group, cause: Finding) -> Finding:
    message = f"A worker of group {group.name} has failed, so the next is added after a pause. {cause.message}"
    return Finding(NOT_GROWING, message, cause.fix)


def no_report(error: str) -> Finding:
    fix = "It keeps its size until the head answers again."
    return Finding(NOT_GROWING, "Its head does not tell what work is waiting.", fix, evidence=error)


def worker_evicted(label: str, preemptor: Preemptor) -> str:
    return f"Worker {label} ran on borrowed capacity, and is making way for {preemptor}. The job runs on."


def failed_after_eviction(cause: Finding) -> Finding:
    message = "It failed after a worker that ran on borrowed capacity was evicted."
    fix = (
        "It keeps its place in the queue and loses no retry. "
        "Raise min_nodes to the workers that it cannot lose, or let Ray restart its actors (max_restarts)."
    )
    return Finding(PREEMPTED, message, fix, evidence=cause.message, is_eviction=True)
