"""How a file's documents depend on each other, and which of them are swept.

A file is a pipeline when one of its documents waits for another. Each document is then a step.
"""

import difflib
import graphlib
import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jobdeck.errors import InputError
from jobs.spec import after, placeholders, sweeps
from jobs.spec.model import After
from portal.text.yaml import Document, KeyPath

KEYS = ("after", "inputs", "sweep")
MOST_NAMED = 10

Axes = dict[str, list[str]]


@dataclass(frozen=True)
class PlannedStep:
    number: int  # of its document, among the file's jobs
    name: str = ""  # blank unless the file is a pipeline
    after: list[After] = field(default_factory=list)
    axes: Axes = field(default_factory=dict)


@dataclass(frozen=True)
class StepKeys:
    """Those of one document, which the readers of jobs do not see."""

    document: Document
    written: dict[str, Any]
    defaults: Mapping[str, str]  # of its parameters

    @classmethod
    def take(cls, document: Document, defaults: Mapping[str, str]) -> "StepKeys":
        return cls(document, {key: document.data.pop(key) for key in KEYS if key in document.data}, defaults)


def plan(
    keys: Sequence[StepKeys], values: Mapping[str, str], sweep: sweeps.Sweep, ids: Sequence[str]
) -> list[PlannedStep]:
    """Each step follows those that it waits for. `values`, `sweep` and `ids` come beside the file."""
    documents, given, outside = [each.document for each in keys], sweeps.axes(sweep), after.parse_ids(ids)
    for each in keys:
        _refuse_swept_parameters(each)
    filled = [placeholders.fill(each.written, {**each.defaults, **values}) for each in keys]
    steps = [
        PlannedStep(number, "", after.read(document, own.get("after"), own.get("inputs")), _axes(document, own))
        for number, (document, own) in enumerate(zip(documents, filled, strict=True))
    ]
    names = {name.lower(): name for document in documents if (name := _written_name(document)[1])}
    is_pipeline = any(each.name.lower() in names for step in steps for each in step.after)
    shared = {name: axis for step in reversed(steps) for name, axis in step.axes.items()}
    for step, document in zip(steps, documents, strict=True):
        used = _placeholders_in(document) if is_pipeline and (shared or given) else None
        axes = step.axes | given if used is None else _among(shared | step.axes | given, used | step.axes.keys())
        # In a pipeline, one value is still a sweep, so that later steps find its outputs in the same place.
        fixed = {name: [values[name]] for name in axes if name in values and name not in given}
        axes = axes | fixed if is_pipeline else _among(axes, axes.keys() - fixed.keys())
        waits = [_resolved(each, document, names) for each in step.after]
        if not any(each.is_step for each in waits):
            waits = list({each.name: each for each in (*waits, *outside)}.values())
        if sum(not each.is_step for each in waits) > after.MAX_IDS:
            raise document.error(("after",), f"A job waits for at most {after.MAX_IDS} ids. Name their set instead.")
        steps[step.number] = replace(step, after=waits, axes=axes)
    return _in_order(_linked(_named(steps, documents)), documents) if is_pipeline else steps


def _refuse_swept_parameters(keys: StepKeys) -> None:
    """A form sends a value for every parameter, which would replace the sweep."""
    sweep = keys.written.get("sweep")
    for name in sweep.keys() & keys.defaults.keys() if isinstance(sweep, dict) else ():
        how = f"To let a form choose the values, give the parameter another name, as in {name}: ${{{name}_values}}."
        raise keys.document.error(("sweep", name), f"{name} is a parameter, so it has one value. {how}")


def _axes(document: Document, own: Mapping[str, Any]) -> Axes:
    sweep = own.get("sweep")
    if not sweep:
        return {}
    if not (isinstance(sweep, dict) and all(map(_is_axis, sweep.values()))):
        raise document.error(("sweep",), "Give the values of each placeholder, as in {lr: [0.1, 0.01], seed: 1..5}.")
    used = _placeholders_in(document)
    for name in (name for name in sweep if name not in used):
        raise document.error(("sweep", name), f"Nothing in this job has ${{{name}}}, so its jobs would all be alike.")
    try:
        return sweeps.axes(sweep)
    except InputError as error:
        raise document.error(("sweep",), error.problems[0].message) from None


def _is_axis(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(each, str) for each in value))


def _placeholders_in(document: Document) -> set[str]:
    return {use.name for use in placeholders.occurrences(document.data)}


def _among(axes: Axes, names: Collection[str]) -> Axes:
    return {name: axis for name, axis in axes.items() if name in names}


def step_name(document: Document, number: int) -> str:
    return _written_name(document)[1] or f"step {number + 1}"


def _written_name(document: Document) -> tuple[KeyPath, str]:
    name, metadata = document.data.get("name"), document.data.get("metadata")
    if name is None and isinstance(metadata, dict) and isinstance(metadata.get("name"), str):
        return ("metadata", "name"), metadata["name"][:200]
    return ("name",), name.strip() if isinstance(name, str) else ""


def _resolved(entry: After, document: Document, names: Mapping[str, str]) -> After:
    if name := names.get(entry.name.lower()):
        return entry.but(name=name, is_step=True)
    if after.is_id(entry.name):
        return entry.but(name=entry.name.lower())
    if placeholders.PLACEHOLDER.search(entry.name):
        raise document.error(entry.path, f"{entry.name} is not filled. Give it the id of a job or a set.")
    others = [name for name in names.values() if name != _written_name(document)[1]]
    hint = "Name another document of the file, or give the id of a job or a set."
    if close := difflib.get_close_matches(entry.name, others, n=1):
        hint = f"Did you mean {close[0]}?"
    elif others:
        hint += f" The file has: {', '.join(others[:MOST_NAMED])}{' and more' * (len(others) > MOST_NAMED)}."
    raise document.error(entry.path, f"No job in the file is named “{entry.name}”. {hint}")


def _named(steps: Sequence[PlannedStep], documents: Sequence[Document]) -> list[PlannedStep]:
    named: dict[str, PlannedStep] = {}
    for step, document in zip(steps, documents, strict=True):
        path, name = _written_name(document)[0], step_name(document, step.number)
        if placeholders.PLACEHOLDER.search(name):
            raise document.error(path, "A step's name cannot have a placeholder. A sweep adds its values by itself.")
        if name.lower() in named:
            line = documents[named[name.lower()].number].lines.get(())
            raise document.error(path, f"The step on line {line} has this name too. Each step needs its own.")
        named[name.lower()] = replace(step, name=name)
    return list(named.values())


def _linked(steps: Sequence[PlannedStep]) -> list[PlannedStep]:
    """Where two steps have the same sweep, a job waits only for those that have its value."""
    axes = {step.name: step.axes for step in steps}

    def matched(step: PlannedStep, entry: After) -> After:
        theirs = axes[entry.name] if entry.is_step else {}
        return entry.but(matching=[name for name, axis in step.axes.items() if theirs.get(name) == axis])

    return [replace(step, after=[matched(step, each) for each in step.after]) for step in steps]


def _in_order(steps: Sequence[PlannedStep], documents: Sequence[Document]) -> list[PlannedStep]:
    """That of the file, as far as the dependencies allow."""
    numbers = {step.name: step.number for step in steps}
    sorter = graphlib.TopologicalSorter(
        {step.number: [numbers[each.name] for each in step.after if each.is_step] for step in steps}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise _cycle_error([steps[number] for number in reversed(error.args[1])], documents) from None
    ready, ordered = list[int](), []
    while sorter.is_active():
        for number in sorter.get_ready():
            heapq.heappush(ready, number)
        ordered.append(steps[heapq.heappop(ready)])
        sorter.done(ordered[-1].number)
    return ordered


def _cycle_error(cycle: Sequence[PlannedStep], documents: Sequence[Document]) -> InputError:
    """Each of them waits for the next, and the last is the first again."""
    first, *rest = [step.name for step in cycle]
    chain = ", which waits for ".join(rest[:MOST_NAMED]) + f", and so on back to {first}" * (len(rest) > MOST_NAMED)
    path = next(each.path for each in cycle[0].after if each.name == cycle[1].name)
    said = f"{first} waits for {'itself' if len(cycle) == 2 else chain}, so it could never start."
    return documents[cycle[0].number].error(path, said)
