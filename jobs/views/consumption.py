"""Used against requested, for a job's page and a cluster's."""

from functools import partial
from typing import Any

from jobdeck.text.amounts import say_memory
from jobs.clusters import sampling
from jobs.clusters.prices import Pricer, Quote
from jobs.diagnosis.consumption import ResourceUse
from jobs.kinds.base import keyed_groups
from jobs.models import Attempt, Consumption
from jobs.waste import smaller_size
from quotas.engine import resources
from quotas.models import Cluster

MOST_IDLE = 50
TIGHT = 0.9  # of its memory


def card(attempt: Attempt) -> dict[str, Any] | None:
    if not attempt.uses:
        return None
    is_live, groups = not (attempt.stopping_at or attempt.consumption.is_stale), []
    for key, group in keyed_groups(attempt.spec).items():
        uses = attempt.uses.get(key, {})
        gauges = [
            _gauge(name, uses[name], group.pod_demand[name], is_live) for name in resources.LABELS if name in uses
        ]
        groups += [(group.name, gauges)] if gauges else []
    return {"is_live": is_live, "groups": groups, "size": smaller_size.of_success(attempt)}


def say_used(resource: str, amount: float) -> str:
    if resource == resources.MEMORY:
        return say_memory(amount)
    return f"{round(amount / (1000 if resource == resources.CPU else 1), 2):g}"


def _gauge(resource: str, use: ResourceUse, asked: int, is_live: bool) -> dict[str, Any]:
    say = partial(say_used, resource)
    used = use.latest if is_live else use.mean
    return {
        "label": resources.label(resource),
        "words": f"{say(used)} of {say(asked)}" if asked else say(used),
        "share": used / asked if asked else 0,
        "peak": say(use.peak),
        "is_tight": resource == resources.MEMORY and 0 < TIGHT * asked < use.peak,
    }


def idle_allocations(cluster: Cluster) -> list[tuple[Consumption, Quote]]:
    """The dearest first."""
    pricer, idle = Pricer(), sampling.idle_on(cluster).select_related("attempt__job__queue", "attempt__job__owner")
    found = [(each, pricer.quote(each.attempt.spec, cluster)) for each in idle.defer("attempt__manifests")]
    return sorted(found, key=lambda pair: (-(pair[1].price or 0), -pair[0].attempt.spec.demand["cpu"]))[:MOST_IDLE]
