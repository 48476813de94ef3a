"""A decision's reason, in words."""

from quotas.engine.admission import Decision, Shortfall, Why
from quotas.engine.resources import MEMORY, label, say, say_amount


def explain(decision: Decision) -> str:
    if not decision.shortfalls:
        return "No cluster is taking jobs."
    worst = max(decision.shortfalls, key=lambda each: (each.why is Why.TOO_LARGE, each.why is Why.IN_USE))
    alike = [each for each in decision.shortfalls if (each.why, each.ceiling) == (worst.why, worst.ceiling)]
    needs = " and ".join(say(each.resource, each.needed) for each in alike)
    queue = worst.ceiling.queue
    place = f"queue {queue}" if queue else f"cluster {worst.ceiling.cluster}"
    if worst.why is Why.TOO_LARGE:
        limits = " and ".join(say(each.resource, each.limit) for each in alike)
        return f"The job needs {needs}, but {place} {'may use at most' if queue else 'has'} {limits}."
    if worst.why is Why.IN_USE:
        return f"The job needs {needs}, and {place} has {' and '.join(map(_free, alike))} free."
    kept = " and ".join(MEMORY if each.resource == MEMORY else label(each.resource) for each in alike)
    return f"The free {kept} of {place} is kept for a job that has waited longer."


def _free(shortfall: Shortfall) -> str:
    return f"{say_amount(shortfall.resource, shortfall.free)} of its {say(shortfall.resource, shortfall.limit)}"
