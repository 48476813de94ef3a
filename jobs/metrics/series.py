"""How points are kept: as doubles, three for each point, which are its step, its time and its value."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence

from jobs.models import Series, SeriesBlock
from portal.core.db import bulk

RUN = 256  # of so many points, the extremes are kept apart
_BLOCK = 32 * RUN
_BLOCKS_AT_ONCE = 50
_SUMMARY = ["count", "nan_count", "last_step", "last", "lowest", "highest", "tail"]

Points = Sequence[float]


def append(job_id: str, pod_log_id: int, points_by_name: Mapping[str, Points]) -> None:
    """In the transaction that moves the log's cursor for metrics."""
    known = {each.name: each for each in Series.objects.filter(pod_log=pod_log_id, name__in=points_by_name)}
    new = [Series(job_id=job_id, pod_log_id=pod_log_id, name=name) for name in points_by_name if name not in known]
    changed, blocks = [*known.values(), *Series.objects.bulk_create(new)], []
    for series in changed:
        points = points_by_name[series.name]
        _summarise(series, points)
        waiting = unpack(series.tail) + array("d", points)
        whole = len(waiting) - len(waiting) % (3 * RUN)
        for start in range(0, whole, 3 * _BLOCK):
            block = waiting[start : min(whole, start + 3 * _BLOCK)]
            packed = {"points": block.tobytes(), "extremes": extremes(block, RUN).tobytes()}
            blocks.append(SeriesBlock(series=series, count=len(block) // 3, **packed))
        series.tail = waiting[whole:].tobytes()
    SeriesBlock.objects.bulk_create(blocks)
    bulk.update(changed, _SUMMARY)


def _summarise(series: Series, points: Points) -> None:
    values = points[2::3]
    finite = list(filter(math.isfinite, values))
    series.count, series.nan_count = series.count + len(values), series.nan_count + len(values) - len(finite)
    series.last_step, series.last = points[-3], values[-1] if math.isfinite(values[-1]) else None
    finite += [each for each in (series.lowest, series.highest) if each is not None]
    series.lowest, series.highest = min(finite, default=None), max(finite, default=None)


def unpack(data: bytes | memoryview) -> "array[float]":
    return array("d", bytes(data))


def extremes(points: "array[float]", run: int) -> "array[float]":
    """Of each run of points the lowest, the highest and the first nan, so that no spike is lost. The ends stay too."""
    values, kept = points[2::3].tolist(), set[int]()
    for start in range(0, len(values), run):
        some = values[start : start + run]
        if math.isfinite(sum(some)):
            kept |= {start + some.index(min(some)), start + some.index(max(some))}
            continue
        finite = [place for place, value in enumerate(some, start) if math.isfinite(value)]
        kept.update([place for place, value in enumerate(some, start) if not math.isfinite(value)][:1])
        kept.update(choose(finite, key=values.__getitem__) for choose in (min, max) if finite)
    kept |= {0, len(values) - 1} if values else set()
    return array("d", [number for place in sorted(kept) for number in points[3 * place : 3 * place + 3]])


def thinned(series: Series, most: int) -> "array[float]":
    """About `most` points. Those of a short series are all there."""
    is_long = series.count > most * RUN // 8
    points = array("d")
    for data in _blocks(series, "extremes" if is_long else "points"):
        points.frombytes(data)
    points.frombytes(series.tail)
    count = len(points) // 3
    return points if count <= most else extremes(points, math.ceil(2 * count / most))


def every_point(series: Series) -> Iterator["array[float]"]:
    yield from map(unpack, _blocks(series, "points"))
    yield unpack(series.tail)


def _blocks(series: Series, column: str) -> Iterator[bytes]:
    """As they were when `series` was read. A later block would repeat its tail."""
    left, after = series.count - len(series.tail) // 24, 0
    at_once = _BLOCKS_AT_ONCE * (100 if column == "extremes" else 1)
    while left > 0:
        rows = series.blocks.filter(pk__gt=after).order_by("pk").values_list("pk", "count", column)[:at_once]
        for key, count, data in rows:
            if left > 0:
                yield data
            left, after = left - count, key
        if not rows:
            return
