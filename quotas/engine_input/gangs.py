"""Claims that are admitted and evicted together. The engine sees each gang as one job, with its first claim's id."""

from collections.abc import Sequence

from quotas.engine.resources import total
from quotas.engine.snapshot import Holding, Option, Request


def together(members: Sequence[Sequence[Option]]) -> list[Option]:
    """The places that all of them may go to."""
    by_place = [{(option.cluster, option.pool): option for option in options} for options in members]
    shared = [[each[place] for each in by_place] for place in by_place[0] if all(place in each for each in by_place)]
    return [
        parts[0]._replace(
            demand=total(each.demand for each in parts), pods=[pods for each in parts for pods in each.pods]
        )
        for parts in shared
    ]


def as_one_request(members: Sequence[Request]) -> Request:
    return min(members, key=lambda each: each.id)._replace(
        demand=total(each.demand for each in members),
        priority=max(each.priority for each in members),
        is_first=any(each.is_first for each in members),
        options=together([each.options for each in members]),
    )


def as_one_holding(members: Sequence[Holding]) -> Holding:
    return min(members, key=lambda each: each.id)._replace(
        resources=total(each.resources for each in members),
        priority=max(each.priority for each in members),
        pods=[pods for each in members for pods in each.pods],
    )
