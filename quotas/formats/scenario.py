"""A scenario file: a tree, and steps that submit and finish jobs. docs/reference/quota-files.md describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from jobdeck.errors import InputError, Problem
from portal.text import yaml
from portal.text.yaml import Document, KeyPath
from quotas.engine import resources
from quotas.engine.admission import decide
from quotas.engine.explain import explain
from quotas.engine.machines import PodSet
from quotas.engine.simulation import Simulation
from quotas.engine.snapshot import ClusterSnapshot, Snapshot
from quotas.engine.tree import QueueingStrategy, Quota, Tree
from quotas.formats.proposal import parse
from quotas.spec import rules
from quotas.spec.departments import DepartmentSpec, TreeSpec


def _amounts(given: Any) -> Any:
    if not isinstance(given, dict):
        return given or {}
    return resources.parse_all({name: str(amount) for name, amount in given.items()})


Amounts = Annotated[dict[str, int], BeforeValidator(_amounts)]


def _order(text: Any) -> Any:
    return str(text).lower().replace("-", "_").replace(" ", "_").replace("besteffort", "best_effort")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Entry(_Strict):
    name: str
    min: Amounts = {}
    max: Amounts = {}
    lending_limit: Amounts = Field({}, validation_alias=AliasChoices("lending_limit", "lendingLimit"))
    order: Annotated[QueueingStrategy, BeforeValidator(_order)] = QueueingStrategy.BEST_EFFORT
    namespaces: list[str] = []  # so that an ElasticQuotaTree's root can be pasted in
    children: list["_Entry"] = []


class _Submit(BaseModel):
    model_config = ConfigDict(extra="allow")  # what one pod asks for

    name: str
    queue: str
    pods: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    priority: int = 0
    borrow: bool = True


class _Step(_Strict):
    submit: _Submit | None = None
    finish: str | None = None
    running: list[str] | None = None  # what its author expects


class _File(_Strict):
    tree: _Entry
    steps: list[_Step]


@dataclass(frozen=True)
class StepResult:
    """Of one step."""

    action: str
    running: list[str]
    expected: list[str] | None
    notes: list[str]

    @property
    def is_as_expected(self) -> bool:
        return self.expected is None or sorted(self.expected) == self.running


def play(text: str) -> list[StepResult]:
    document = yaml.load(text)
    file = parse(_File, document)
    tree = _read_tree(file.tree, document)
    root = tree.root.quota
    capacity = tree.promised_below(tree.root.name) | dict(root.minimum) | dict(root.maximum)
    simulation = Simulation(Snapshot(tree, [ClusterSnapshot("simulated", capacity)]))
    submitted: set[str] = set()
    outcomes = []
    for index, step in enumerate(file.steps):
        path, evictions, notes = ("steps", index), len(simulation.evictions), []
        if step.submit and not step.finish:
            action = f"submit {step.submit.name}"
            notes += _submit(simulation, step.submit, submitted, document, (*path, "submit"))
        elif step.finish in submitted and not step.submit:
            action = f"finish {step.finish}"
            simulation.finish(step.finish)
        elif step.finish and not step.submit:
            raise document.error((*path, "finish"), f"No job {step.finish} was submitted before this.")
        else:
            raise document.error(path, "A step has either submit or finish.")
        simulation.settle()
        notes += [f"{victim} is evicted for {job}." for victim, job in simulation.evictions[evictions:]]
        waiting = sorted(decide(simulation.snapshot(), simulation.now), key=lambda each: each.request.id)
        notes += [f"{simulation.jobs[each.request.id].name} waits. {explain(each)}" for each in waiting]
        outcomes.append(StepResult(action, simulation.running, step.running, notes))
    return outcomes


def _submit(simulation: Simulation, job: _Submit, submitted: set[str], document: Document, path: KeyPath) -> list[str]:
    if job.queue not in simulation.tree or simulation.tree.children(job.queue):
        raise document.error((*path, "queue"), f"The tree has no queue {job.queue}. Queues are its leaves.")
    if any(each.name == job.name for each in simulation.jobs.values()):
        raise document.error((*path, "name"), f"A job named {job.name} has not finished yet.")
    try:
        pod = _amounts(job.model_extra)
    except ValueError as error:
        raise document.error(path, str(error)) from None
    submitted.add(job.name)
    pods = [PodSet(pod | {resources.PODS: 1}, job.pods)]
    refusal = simulation.submit(job.name, job.queue, pods, priority=job.priority, may_borrow=job.borrow)
    return [f"{job.name} is refused. {explain(refusal)}"] if refusal else []


def _read_tree(root: _Entry, document: Document) -> Tree[DepartmentSpec]:
    tree_spec: TreeSpec = {}
    lines = {}
    for entry, parent, path in _walk(root, None, ("tree",)):
        if entry.name in tree_spec:
            raise document.error(path, f"Another department is named {entry.name}.")
        quota = Quota(entry.min, entry.max, entry.lending_limit)
        tree_spec[entry.name] = DepartmentSpec(entry.name, parent, quota, order=entry.order)
        lines[entry.name] = document.lines[path]
    if faults := rules.faults(tree_spec):
        raise InputError.of(*(Problem(fault.message, line=lines.get(fault.department)) for fault in faults))
    return Tree(tree_spec.values())


def _walk(entry: _Entry, parent: str | None, path: KeyPath) -> Iterator[tuple[_Entry, str | None, KeyPath]]:
    yield entry, parent, path
    for index, child in enumerate(entry.children):
        yield from _walk(child, entry.name, (*path, "children", index))
