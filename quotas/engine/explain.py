"""A decision's reason, in words."""

from collections.abc import Iterable, Mapping

from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.quota_usage import CLUSTER, Bound, exceeds
from quotas.engine.resources import CPU, MEMORY, PODS, Resources, is_subtotal, label, say, say_amount

_FIXED = {
    Why.RECLAIMING: "It fits a guarantee, and starts when the jobs that are making way have stopped.",
    Why.BEHIND: "The queue is strict, so it waits for the jobs ahead of it.",
    Why.JOB_GOES_FIRST: "Another job is waiting for the same guarantee, and goes first.",
    Why.NEXT_PASS: "Waiting its turn.",
    Why.NO_CLUSTER: "No cluster is taking jobs.",
}


def explain(decision: Decision) -> str:
    return _obstacle(decision) + _partial_guarantee(decision)


def _partial_guarantee(decision: Decision) -> str:
    """Whoever sees their guaranteed GPUs unused expects the job to start."""
    wait, demand = decision.wait, decision.request.demand
    assert wait
    short = exceeds(demand, wait.bounds) if wait.why is Why.IN_USE else (CPU, MEMORY)
    for department, left in wait.guarantors[:1]:
        wanted = [name for name, amount in demand.items() if amount and (name in left or name in short)]
        fits = _listed(say(name, demand[name]) for name in wanted if demand[name] <= left.get(name, 0))
        lacks = _listed(say(name, demand[name]) for name in wanted if demand[name] > left.get(name, 0))
        if fits and lacks:
            return f" The guarantee of {_place(decision, department)} has room for its {fits}, but not for its {lacks}."
    return ""


def _obstacle(decision: Decision) -> str:
    wait, demand = decision.wait, decision.request.demand
    assert wait
    if wait.why in _FIXED:
        return _FIXED[wait.why]
    if wait.why is Why.PAUSED:
        place = _place(decision, wait.department)
        return f"{place[0].upper()}{place[1:]} is paused."
    if wait.why is Why.BUDGET_SPENT:
        return f"This month's budget of {_place(decision, wait.department)} is spent."
    if wait.why in (Why.NO_MACHINE, Why.NO_MACHINE_TO_RECLAIM, Why.NO_SUCH_MACHINES):
        return _machines(decision, wait)

    is_kept = wait.why is Why.IN_USE and not exceeds(demand, wait.idle)
    short = _at_one_department(demand, wait.idle if wait.why is Why.IN_USE and not is_kept else wait.bounds)
    department = next(iter(short.values())).department
    needs, place = _listed(say(name, demand[name]) for name in short), _place(decision, department)
    most = _listed(say(name, bound.free) for name, bound in short.items())
    needs += " more" * bool(decision.request.part_of)
    if wait.why is Why.TOO_LARGE:
        if any(bound.unlent for bound in short.values()):
            return f"The job needs {needs}, but only {most} of {place} is not kept back by lending limits."
        return f"The job needs {needs}, but {place} {'has' if department == CLUSTER else 'may use at most'} {most}."
    if wait.why is Why.ABOVE_GUARANTEE:
        return f"The job may not borrow and needs {needs}, but {place} is guaranteed {most}."
    if is_kept:
        kept = _listed(MEMORY if name == MEMORY else label(name) for name in short)
        return f"The free {kept} of {place} is kept for a job that has waited longer or has reclaimed it."
    free = _listed(
        f"{say_amount(name, max(0, bound.free))} of its {say(name, bound.limit)}" for name, bound in short.items()
    )
    if wait.why is Why.WOULD_BORROW:
        return f"The job may not borrow and needs {needs}, and the guarantee of {place} has {free} free."
    unlent = _listed(say(name, bound.unlent) for name, bound in short.items() if bound.unlent)
    return f"The job needs {needs}, and {place} has {free} free." + f" Lending limits keep back {unlent}." * bool(
        unlent
    )


def _at_one_department(demand: Resources, bounds: Mapping[str, Bound]) -> dict[str, Bound]:
    names = exceeds(demand, bounds)
    return {name: bounds[name] for name in names if bounds[name].department == bounds[names[0]].department}


def _machines(decision: Decision, wait: Wait) -> str:
    shapes = []
    for pods in decision.request.pods:
        amounts = [(name, each) for name, each in pods.resources.items() if each and name != PODS]
        size = ", ".join(say(name, amount) for name, amount in amounts if not is_subtotal(name))
        shapes += [f"{pods.size:,} × {size}{', each on its own node' * pods.needs.is_alone}"] if pods.size else []
    cluster, its_pods = f"cluster {wait.cluster}", f"its pods ({'; '.join(shapes)})"
    if wait.why is Why.NO_SUCH_MACHINES:
        return f"Even when empty, the nodes of {cluster} cannot hold {its_pods}."
    if wait.why is Why.NO_MACHINE_TO_RECLAIM:
        return f"It fits a guarantee, but evicting borrowers would leave no node of {cluster} with room for {its_pods}."
    return f"The quota has room, but the nodes of {cluster} have none for {its_pods}."


def _place(decision: Decision, department: str) -> str:
    assert decision.wait
    if department == CLUSTER:
        return f"cluster {decision.wait.cluster}"
    if department == decision.wait.root:
        return "the organisation"
    return f"queue {department}" if department == decision.request.queue else f"department {department}"


def _listed(parts: Iterable[str]) -> str:
    return " and ".join(parts)
