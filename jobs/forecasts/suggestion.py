"""The smallest change that would start a job now."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import ceil

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobs.forecasts.verdict import Forecaster
from jobs.spec import file_edits
from jobs.spec.model import Group
from jobs.spec.submission import Submission
from jobs.submit.prepare import Prepared
from jobs.submit.request import SubmitRequest
from portal.text.quantities import GIB, MIB
from quotas.engine import resources

MOST_GROUPS = 3  # the largest ones are tried
MOST_SHRINKING = 4  # a pod that is smaller still would hardly do the same work
MOST_WAITING = 2000  # every size that is tried takes a pass over them


@dataclass(frozen=True)
class Suggestion:
    """With neither values nor a text, the user has to make the change by hand."""

    message: str
    values: dict[str, str] = field(default_factory=dict)  # in place of those that were given
    workers: dict[str, int] = field(default_factory=dict)
    text: str = ""  # in place of the job file

    @property
    def can_be_applied(self) -> bool:
        return bool(self.values or self.workers or self.text)


def suggest(job: Prepared, written: Submission, forecaster: Forecaster) -> Suggestion | None:
    if forecaster.waiting > MOST_WAITING or job.is_sized_by_cluster:
        return None
    groups = [group for group in written.spec.groups if group.role == "worker" and group.min_count]
    for group in sorted(groups, key=lambda each: -each.min_count)[:MOST_GROUPS]:
        search = _Search(job, written, group, forecaster)
        for smaller in filter(search.starts, search.candidates()):
            return _as_suggestion(search, smaller)
    return None


@dataclass(frozen=True)
class _Search:
    job: Prepared
    written: Submission
    group: Group  # as it is written, before sizing
    forecaster: Forecaster

    def starts(self, changed: Group) -> bool:
        spec = self.job.spec.but(groups=[changed if each is self.group else each for each in self.written.spec.groups])
        preparer = self.forecaster.preparer
        route = preparer.router.route(lambda _: spec, self.job.queue, preparer.actor.username, is_new=True)
        return bool(route.options) and self.forecaster.verdict([replace(self.job, route=route)]).starts_now

    def candidates(self) -> Iterator[Group]:
        """The best first."""
        group, asked = self.group, self.group.asked
        has_free_shape = not (self.job.spec.manifest or asked.instance_types)
        if count := self._most(range(1, group.min_count), self._with_count):
            factor = ceil(group.count / count)
            if has_free_shape and group.count == group.min_count and group.count // factor * factor > count:
                larger = asked.but(cpu=asked.cpu * factor, memory=asked.memory * factor, gpu=asked.gpu * factor)
                yield self._with_count(group.count // factor).but(asked=larger)
            yield self._with_count(count)
        steps = {
            "cpu": 500 if asked.cpu > 2000 else 50,
            "memory": GIB if asked.memory > 4 * GIB else 64 * MIB,
            "gpu": 1,
        }
        for name, step in steps.items() if has_free_shape else ():

            def with_amount(amount: int, name: str = name) -> Group:
                return group.but(asked=asked.but(**{name: amount}))

            least = max(1, ceil(getattr(asked, name) / MOST_SHRINKING / step)) * step
            if amount := self._most(range(least, getattr(asked, name), step), with_amount):
                yield with_amount(amount)

    def _with_count(self, count: int) -> Group:
        """An elastic group keeps its maximum."""
        is_elastic = self.group.min_count < self.group.count
        return self.group.but(min_count=count, count=self.group.count if is_elastic else count)

    def _most(self, amounts: range, changed: Callable[[int], Group]) -> int | None:
        if not (amounts and self.starts(changed(amounts[0]))):
            return None
        return amounts[bisect_left(amounts, True, lo=1, key=lambda amount: not self.starts(changed(amount))) - 1]


def _as_suggestion(search: _Search, changed: Group) -> Suggestion:
    advice = Suggestion(_say(search.group, changed, search.written))
    # An edit is offered only if reading it gives that very group, and the whole job then starts.
    if suggestion := _with_edit(advice, search, changed):
        with contextlib.suppress(InputError):
            [job] = search.forecaster.preparer.prepare(applied(suggestion, search.job.request))
            is_as_meant = any(_size(each) == _size(changed) for each in job.spec.groups)
            if is_as_meant and search.forecaster.verdict([job]).starts_now:
                return suggestion
    return advice


def _with_edit(advice: Suggestion, search: _Search, changed: Group) -> Suggestion | None:
    request, group = search.job.request, search.group
    if group.name in request.inputs.workers:  # chosen from a menu, which sets only the count
        return replace(advice, workers={group.name: changed.count}) if changed.asked == group.asked else None
    edit = file_edits.resize(request.text, search.written.document, group, changed)
    if edit is None or (request.template and edit.text != request.text):
        return None
    return replace(advice, values=edit.values, text=edit.text if edit.text != request.text else "")


def applied(suggestion: Suggestion, request: SubmitRequest) -> SubmitRequest:
    values = {**request.inputs.values, **suggestion.values}
    workers = {**request.inputs.workers, **suggestion.workers}
    return replace(
        request,
        text=suggestion.text or request.text,
        inputs=replace(request.inputs, values=values, workers=workers),
    )


def _size(group: Group) -> tuple[object, ...]:
    return group.min_count, group.count, group.asked


def _say(group: Group, changed: Group, written: Submission) -> str:
    noun = "worker" if written.spec.kind == "ray" else "pod"
    which = f" in group {group.name}" if sum(each.role == "worker" for each in written.spec.groups) > 1 else ""
    before, after = (
        {name: getattr(each.asked, name) for name in ("cpu", "memory", "gpu")} for each in (group, changed)
    )
    differing = [name for name in before if before[name] != after[name]]
    size, old_size = (" and ".join(resources.say(name, each[name]) for name in differing) for each in (after, before))
    if changed.min_count == group.min_count:
        return f"{size} for each {noun}{which} instead of {old_size}"
    fewer = say_count(changed.min_count, noun)
    if differing:
        return f"{fewer}{which} of {size}{' each' * (changed.count > 1)} instead of {group.count:,} smaller ones"
    return f"{'a minimum of ' * (changed.min_count < changed.count)}{fewer}{which} instead of {group.min_count:,}"
