"""Places for the boxes of a graph that runs from left to right, and paths for its arrows."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

WIDTH, HEIGHT = 184, 56  # of a box
COLUMN_GAP, ROW_GAP, MARGIN = 72, 16, 2
_LANE_HEIGHT = 4  # of the room that an arrow takes where it passes a column


@dataclass(frozen=True)
class GraphLayout:
    width: int
    height: int
    boxes: dict[str, tuple[int, int]]  # the top left corner of each
    arrows: dict[tuple[str, str], list[tuple[int, int]]]  # by source and target: the points that it goes through


def lay_out(sources: Mapping[str, Collection[str]]) -> GraphLayout:
    """By each box's name, where its arrows come from. Those are listed before it."""
    column, before, routes = dict[Hashable, int](), defaultdict[Hashable, list[Hashable]](list), {}
    for name, own in sources.items():
        column[name] = max((column[each] + 1 for each in own), default=0)
        for source in own:
            # Arrows from one box share their lane, or a step that many wait for would fill the picture.
            lanes = {(source, number): number for number in range(column[source] + 1, column[name])}
            column |= lanes
            routes[source, name] = route = [source, *lanes, name]
            for first, second in pairwise(route):
                before[second].append(first)

    def height(key: Hashable) -> int:
        return HEIGHT if key in sources else _LANE_HEIGHT

    middle: dict[Hashable, float] = {}
    for number in range(max(column.values()) + 1):
        wanted = {key: fmean([middle[each] for each in before[key]] or [0]) for key in column if column[key] == number}
        end, placed = -float("inf"), {}
        for key in sorted(wanted, key=wanted.__getitem__):
            placed[key] = max(wanted[key], end + ROW_GAP + height(key) / 2)
            end = placed[key] + height(key) / 2
        shift = fmean(placed[key] - wanted[key] for key in placed)
        middle |= {key: place - shift for key, place in placed.items()}

    top = min(place - height(key) / 2 for key, place in middle.items()) - MARGIN
    left = {key: MARGIN + number * (WIDTH + COLUMN_GAP) for key, number in column.items()}
    y = {key: round(place - top) for key, place in middle.items()}
    return GraphLayout(
        max(left.values()) + WIDTH + MARGIN,
        max(place + height(key) // 2 for key, place in y.items()) + MARGIN,
        {name: (left[name], y[name] - HEIGHT // 2) for name in sources},
        {
            ends: [(left[key] + side, y[key]) for key in route for side in (0, WIDTH)][1:-1]
            for ends, route in routes.items()
        },
    )


def svg_path(points: list[tuple[int, int]]) -> str:
    """It leaves and reaches each point level."""
    curves = (f"C{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y2} {x2} {y2}" for (x1, y1), (x2, y2) in pairwise(points))
    return "M{} {}".format(*points[0]) + "".join(curves)
