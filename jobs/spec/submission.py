"""What someone hands in, a job file or a template with its values, read into jobs."""

import contextlib
import copy
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

from jobdeck.errors import InputError, Problem
from jobs.spec import after, groups, placeholders, schedule_file, steps, sweeps, unfilled_placeholders
from jobs.spec.aliases import COMPUTE_KEYS
from jobs.spec.manifests import armada
from jobs.spec.manifests.reader import OtherObjects, is_manifest, read_manifest, type_of
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import AppliedDefaults, Group, JobSpec, KeyMessage
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job
from jobs.spec.skypilot import task_file, variables
from jobs.spec.skypilot.task import DEFAULT_IMAGE, SkyPilotTask
from jobs.spec.sweep_cache import SweepCache
from jobs.spec.templates import Template, has_steps, take_template
from jobs.spec.unfilled_placeholders import NAME_PLACEHOLDER
from portal.text import yaml
from portal.text.terminal import clean_message
from portal.text.yaml import Document, KeyPath

MAX_STORED_CHARACTERS = 200 * 2**20  # of one request's job files together
# Aliases and repeated placeholders may make them this many times what was written, and this much more.
_MOST_GROWTH, _FREE_GROWTH = 10, 10 * 2**20
BARE_CONFIG = "This is a compute config. A job file has it under compute_config, beside an entrypoint."
_GROWS_TOO_MUCH = (
    f"Aliases or repeated placeholders make these jobs' files more than {_MOST_GROWTH} times as large as written, "
    "which is too much for so many jobs. Put the large parts in an upload."
)
_TOO_MANY = f"One request makes at most {sweeps.MAX_JOBS:,} jobs."
_CONFIG: KeyPath = ("compute_config",)


@dataclass(frozen=True)
class Inputs:
    """What comes with the text."""

    name: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    workers: Mapping[str, int] = field(default_factory=dict)  # by group
    sweep: sweeps.Sweep = field(default_factory=dict)
    job_set: str = ""
    cluster: str = ""
    priority: int | None = None
    after: list[str] = field(default_factory=list)  # each as `ID` or `ID:CONDITION`
    resume: str = ""  # the id of the job whose checkpoint it starts from

    @property
    def overrides(self) -> dict[str, str]:
        """The keys that replace the file's own."""
        given = {"name": self.name, "job_set": self.job_set, "cluster": self.cluster, "priority": self.priority}
        return {key: str(value) for key, value in given.items() if value not in (None, "")}


class DefaultConfig(NamedTuple):
    """The compute config for a job that has none, or why it does not get its team's."""

    name: str = ""
    text: str = ""
    warning: str = ""


@dataclass(frozen=True)
class ReadContext:
    """What only a portal knows. The default is for reading without one."""

    cluster: str = ""
    stored_compute_config: Callable[[str], str | None] = lambda name: None
    default_config: Callable[[str, str], DefaultConfig] = lambda queue, kind: DefaultConfig()


@dataclass
class Submission:
    spec: JobSpec
    notes: Notes = field(default_factory=Notes)
    document: Document = field(default_factory=lambda: Document({}))
    filled: str = "{}"  # the job file with its placeholders filled, as JSON
    template: Template = field(default_factory=Template)
    parameter_places: list[placeholders.Occurrence] = field(default_factory=list)
    menu: list[Group] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    stands_for: float = 1  # how many jobs, where only a sample of a sweep was read

    def as_planned(self, step: steps.PlannedStep, combination: dict[str, str], stands_for: float) -> "Submission":
        if not (combination or step.name or step.after):
            return self
        changes: dict[str, Any] = {"step": step.name, "after": step.after, "swept": combination}
        if combination:
            changes["name"] = f"{self.spec.name[:79]} {_say(combination)}"[:200]
        if gang := self.spec.gang:
            changes["gang"] = gang.but(name=f"{gang.name} {step.name} {combination}")
        return replace(self, spec=self.spec.but(**changes), stands_for=stands_for)

    def problems(self, findings: list[KeyMessage]) -> list[Problem]:
        if name := self.spec.defaults.compute_config:  # the file has no such lines
            whose = f"(That comes from {name}, the team's default compute config.)"
            findings = [(_CONFIG, f"{said} {whose}") if at[:1] == _CONFIG else (at, said) for at, said in findings]
        return _located(findings, self.document, self.parameter_places)

    def require_runnable(self) -> None:
        if found := list(dict.fromkeys(self.notes.errors + self.notes.blockers)):
            raise InputError.of(*(_about(self.spec.swept, each) for each in self.problems(found)))


def read(text: str, inputs: Inputs | None = None, read_context: ReadContext | None = None) -> list[Submission]:
    """One job for each document, or for each of an Armada file's; in a sweep, that many for each combination."""
    return File(text).read(inputs or Inputs(), read_context or ReadContext())


class _PlannedJob(NamedTuple):
    step: steps.PlannedStep
    combination: dict[str, str]
    stands_for: float


class File:
    """Parsed once, however many jobs it makes."""

    def __init__(self, text: str) -> None:
        self._length = len(text)
        self._documents = [each for each in placeholders.load_all(text) if not armada.is_test_suites(each)]
        if not (self._documents and all(isinstance(each.data, dict) for each in self._documents)):
            how = " Put a line with --- between two jobs." * any(
                isinstance(each.data, list) for each in self._documents
            )
            raise InputError(f"A job file is a set of keys and values, such as “entrypoint: python main.py”.{how}")
        schedule_file.refuse_as_job_file(self._documents)
        self._tasks = task_file.tasks_of(text, self._documents)
        self._documents = [task.document for task in self._tasks] or self._documents
        self._names = _Names(self._documents)
        others = [each for each in self._documents if is_manifest(each) and type_of(each) not in MANIFEST_KINDS]
        configs = [each for each in self._documents if is_compute_config(each)]
        not_jobs = {id(each) for each in (*others, *configs)}
        jobs = [each for each in self._documents if id(each) not in not_jobs]
        self._others = OtherObjects(others)
        if len(jobs) > sweeps.MAX_JOBS:
            raise InputError(_TOO_MANY)
        if not (jobs or configs):
            raise InputError.of(
                *self._others.refusals or [others[0].problem(("kind",), "There is no job in the file.")]
            )
        self._is_bare_config = not jobs
        if not jobs:
            jobs = [_with_config(Document({"entrypoint": "true"}), each) for each in configs]
        elif configs:  # it serves the jobs that have none
            lacking = [job for job in jobs if job.data.get("compute_config") is None and "entrypoint" in job.data]
            if not lacking:
                raise InputError("No job in the file uses this compute config.", line=configs[0].lines[()])
            for job in lacking:
                _with_config(job, yaml.only(configs))
        self._jobs = [(job, take_template(job)) for job in jobs]
        if has_steps(jobs):  # they share the first one's parameters
            self._jobs = [(job, own if own != Template() else self._jobs[0][1]) for job, own in self._jobs]
        self._step_keys = list(task_file.step_keys(self._tasks)) or [
            steps.StepKeys.take(job, template.defaults) for job, template in self._jobs
        ]

    @property
    def differs_by_cluster(self) -> bool:
        return any("compute_configs" in job.data for job, _ in self._jobs)

    def read(self, inputs: Inputs, read_context: ReadContext, most: int = sweeps.MAX_JOBS) -> list[Submission]:
        """Of a sweep with more than `most` combinations, it reads an even sample."""
        planned = self._plan(inputs, most)
        self._names.refuse_unknown([*inputs.values, *inputs.sweep])
        if planned[0].step.name:  # the name is the pipeline's
            inputs = replace(inputs, name="")
        written = self._length + sum(map(len, inputs.values.values()))
        swept_documents = len({each.step.number for each in planned if each.combination})
        _check_size(len(planned) * written // len(self._jobs))
        allowed, filled = _FREE_GROWTH, 0
        found: list[Submission] = []
        firsts: dict[int, tuple[Submission, SweepCache]] = {}
        for step, combination, stands_for in planned:
            document, template = self._jobs[number := step.number]
            values = {**inputs.values, **template.with_unswept_pairs(combination, inputs.values)}
            if template.has_conditions_on(combination):  # a value may be for the sweep's other jobs
                hidden = template.hidden(values) - combination.keys()
                values = {name: value for name, value in values.items() if name not in hidden}
            given = replace(inputs, values=values)
            with _naming(combination):
                if self._tasks:
                    jobs = [_read_task(self._tasks[number], template, given)]
                elif not (jobs := _read_alike(*firsts[number], given) if number in firsts else []):
                    own = Document(dict(document.data), dict(document.lines), dict(document.spellings))
                    jobs = _read_one(own, template, given, read_context, self._others)
            if combination and number not in firsts:
                firsts[number] = jobs[0], SweepCache(document.data, template, combination, jobs[0].spec, jobs[0].filled)
            found += [job.as_planned(step, combination, stands_for) for job in jobs]
            if len(found) > sweeps.MAX_JOBS:
                raise InputError(_TOO_MANY)
            filled += sum(len(job.filled) for job in jobs)
            sharing = swept_documents if combination else len(self._jobs)
            allowed += _MOST_GROWTH * (written + sum(map(len, combination.values()))) // sharing
            _check_size(filled)
            if filled > allowed:
                raise InputError(_GROWS_TOO_MUCH)
        for job in {job.document.lines.get(()): job for job in found}.values():
            job.notes.warnings += after.unknown_inputs(job.spec)
        found[0].notes.blockers += map(_elsewhere, self._others.refusals)
        found[0].notes.warnings += map(_elsewhere, self._others.unused())
        for job in found if self._is_bare_config else ():
            job.notes.block((), BARE_CONFIG)
        return found

    def _plan(self, inputs: Inputs, most: int) -> list[_PlannedJob]:
        planned, count = list[_PlannedJob](), 0
        every_step = steps.plan(self._step_keys, inputs.values, inputs.sweep, inputs.after)
        is_one_sweep = not any(step.name or step.axes != every_step[0].axes for step in every_step)
        for together in [every_step] if is_one_sweep else ([step] for step in every_step):
            templates = [self._jobs[step.number][1] for step in together]
            every = _combinations(together[0].axes, templates, inputs.values)
            if (count := count + len(every) * len(together)) > sweeps.MAX_JOBS:
                raise InputError(_TOO_MANY)
            size = min(len(every), most)
            # The stride is seldom whole, so the sample does not fall into step with one of the parameters.
            sample = [every[index * (len(every) - 1) // max(1, size - 1)] for index in range(size)]
            planned += [_PlannedJob(step, each, len(every) / size) for each in sample for step in together]
        return planned


def _combinations(sweep: sweeps.Sweep, templates: list[Template], values: Mapping[str, str]) -> list[dict[str, str]]:
    """Those that differ: a parameter is left out of a combination in which it does not apply."""
    every = sweeps.combinations(sweep)
    templates = [template for template in templates if template.has_conditions_on(sweep)]
    if not templates:
        return every
    hidden = [reduce(and_, (each.hidden({**values, **one}) for each in templates)) for one in every]
    sometimes = reduce(or_, hidden) - reduce(and_, hidden)  # one that never applies is refused
    kept = (
        tuple(pair for pair in combination.items() if pair[0] not in names & sometimes)
        for combination, names in zip(every, hidden, strict=True)
    )
    return list(map(dict, dict.fromkeys(kept)))


def _check_size(characters: int) -> None:
    if characters > MAX_STORED_CHARACTERS:
        raise InputError("Together these jobs' files exceed 200 MiB. Put the large parts in an upload.")


def _elsewhere(problem: Problem) -> KeyMessage:
    """It is about another document than the job's own."""
    return (), f"line {problem.line}: {problem.message}"


@contextlib.contextmanager
def _naming(combination: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError.of(*(_about(combination, each) for each in error.problems)) from None


def _about(combination: Mapping[str, str], problem: Problem) -> Problem:
    return replace(problem, message=f"{problem.message} (With {_say(combination)}.)") if combination else problem


def _say(combination: Mapping[str, str]) -> str:
    return clean_message(" ".join(f"{name}={value}" for name, value in combination.items()), limit=120)


def is_compute_config(document: Document) -> bool:
    return (
        isinstance(document.data, dict)
        and not {"entrypoint", "apiVersion"} & document.data.keys()
        and bool(COMPUTE_KEYS & document.data.keys())
    )


def _with_config(job: Document, config: Document) -> Document:
    job.data["compute_config"] = copy.deepcopy(config.data)
    job.lines |= {(*_CONFIG, *path): line for path, line in config.lines.items()}
    job.spellings[_CONFIG] = ""
    return job


class _Names:
    """What a file's values may be called."""

    def __init__(self, documents: list[Document]) -> None:
        # A stored compute config may have placeholders of its own.
        self._is_open = any(isinstance(document.data.get("compute_config"), str) for document in documents)
        uses = (use for document in documents for use in placeholders.occurrences(document.data))
        self._used = {use.name for use in uses if use.path[0] != "parameters"}
        self._hint = "The file has no such placeholder."
        if any(map(task_file.is_task, documents)):
            self._used = {name for document in documents for name in variables.names_in(document)}
            self._hint = "The file uses no such variable. If a program reads it, list it under envs."
        self._declared = [
            name for each in documents if isinstance(names := each.data.get("parameters"), dict) for name in names
        ]

    def refuse_unknown(self, names: list[str]) -> None:
        hint = self._hint
        if self._declared:
            hint = f"There is no such parameter. There are: {', '.join(self._declared)}."
            hint += " A job file can have placeholders of your own."
        if not self._is_open and (unknown := sorted(set(names) - self._used - set(self._declared))):
            raise InputError.of(*(Problem(hint, name) for name in unknown))


def _values(template: Template, inputs: Inputs) -> tuple[dict[str, Any], list[Problem]]:
    parsed, problems = template.parse(inputs.values)
    return ({NAME_PLACEHOLDER: inputs.name} if inputs.name else {}) | dict(inputs.values) | parsed, problems


def _read_alike(first: Submission, variants: SweepCache, inputs: Inputs) -> list[Submission]:
    values, problems = _values(first.template, inputs)
    if problems or not (variant := variants.read(values)):
        return []
    return [replace(first, spec=variant[0], filled=variant[1], notes=first.notes.copy(), values=dict(inputs.values))]


def _read_one(
    document: Document, template: Template, inputs: Inputs, read_context: ReadContext, others: OtherObjects
) -> list[Submission]:
    notes = Notes()
    values, value_problems = _values(template, inputs)
    _choose_compute_config(document, values, read_context, notes)
    uses = [use for use in placeholders.occurrences(document.data) if not (inputs.name and use.path == ("name",))]
    places = [use for use in uses if use.name in template.parameters]
    missing = unfilled_placeholders.find(document.data, uses, values)
    document.data = placeholders.fill(document.data, values, template.commands)
    if template.parameters:
        document.data = _without_nulls(document.data) or {}

    def read_document(each: Document, notes: Notes) -> Submission:
        each.data |= inputs.overrides
        default = _take_default_config(each, read_context, notes)
        filled = json.dumps(each.data)
        missing.drop(each)
        spec = read_manifest(each, others, notes) if is_manifest(each) else read_job(each, notes)
        missing.note(notes)
        if spec is None or notes.errors or value_problems:
            raise InputError.of(*value_problems, *_located(notes.errors, each, places))
        spec = spec.but(defaults=AppliedDefaults(compute_config=default)) if default else spec
        menu = groups.menu(spec.groups)
        spec = spec.but(groups=groups.with_choices(spec.groups, inputs.workers, notes))
        if spec.kind != "ray":  # whether a Ray job has to choose depends on its cluster
            groups.require_choice(spec.groups, notes)
        return Submission(spec, notes, each, filled, template, places, menu, dict(inputs.values))

    if not armada.is_submit_file(document):
        return [read_document(document, notes)]
    jobs = []
    for entry in armada.entries(document, sweeps.MAX_JOBS):
        jobs.append(read_document(entry.document, entry.notes))
        jobs[-1].spec = entry.finish(jobs[-1].spec, keeps_priority=inputs.priority is not None)
    return jobs


def _read_task(task: SkyPilotTask, template: Template, inputs: Inputs) -> Submission:
    """Its values are variables, and so are the parameters of one that is a template."""
    parsed, problems = template.parse(inputs.values)
    values = {**inputs.values, **{name: placeholders.as_text(value) for name, value in parsed.items()}}
    job = task.read(values, inputs.overrides)
    if job.spec:
        groups.with_choices(job.spec.groups, inputs.workers, job.notes)
    if job.spec is None or job.notes.errors or problems:
        raise InputError.of(*problems, *_located(job.notes.errors, job.document, []))
    template = template.model_copy(update={"default_image": template.default_image or DEFAULT_IMAGE})
    return Submission(job.spec, job.notes, job.document, json.dumps(job.filled), template, values=dict(inputs.values))


def _choose_compute_config(
    document: Document, values: Mapping[str, Any], read_context: ReadContext, notes: Notes
) -> None:
    by_cluster = document.data.pop("compute_configs", None) or {}
    if not isinstance(by_cluster, dict):
        raise document.error(("compute_configs",), "Expected a compute config for each cluster's name.")
    cluster = read_context.cluster
    if by_cluster and cluster not in by_cluster and document.data.get("compute_config") is None:
        notes.block(("compute_configs",), f"There is none for cluster {cluster or '(unknown without a portal)'}.")
        cluster = next(iter(by_cluster))
    if cluster in by_cluster:
        document.data["compute_config"] = by_cluster[cluster]
        document.lines = {path: line for path, line in document.lines.items() if path[:1] != _CONFIG}
        document.move_lines(("compute_configs", cluster), _CONFIG)

    if isinstance(document.data.get("compute_config"), str):
        name = placeholders.fill(document.data["compute_config"], values)
        stored = read_context.stored_compute_config(name) if name else None
        document.data["compute_config"] = stored and placeholders.load_all(stored)[0].data
        if name and not stored:
            notes.block(_CONFIG, f"No compute config “{name}” is stored where you can use it.")


def _take_default_config(document: Document, read_context: ReadContext, notes: Notes) -> str:
    """Its name, if the job has no compute config and gets its team's."""
    data = document.data
    if data.get("compute_config") or is_manifest(document) or any(path == _CONFIG for path, _ in notes.blockers):
        return ""
    default = read_context.default_config(str(data.get("queue") or ""), str(data.get("kind") or "ray").lower())
    if default.warning:
        notes.warn(_CONFIG, default.warning)
    if default.name:
        data["compute_config"] = placeholders.fill(placeholders.load_all(default.text)[0].data, {})
    return default.name


def _without_nulls(data: Any) -> Any:
    """A parameter without a value takes its key with it."""
    if isinstance(data, dict) and data:
        kept = {key: _without_nulls(value) for key, value in data.items()}
        return {key: value for key, value in kept.items() if value is not None} or None
    return [_without_nulls(value) for value in data if value is not None] if isinstance(data, list) else data


def _located(findings: list[KeyMessage], document: Document, places: list[placeholders.Occurrence]) -> list[Problem]:
    """Each on its line or, where a parameter filled the place, at that parameter."""
    problems = []
    for path, message in findings:
        within = [use for use in places if use.path == path[: len(use.path)] or (path == ("files",) == use.path[:1])]
        problem = document.problem(path, message)
        problems.append(
            replace(problem, field=max(within, key=lambda use: len(use.path)).name, line=None) if within else problem
        )
    return sorted(problems, key=lambda problem: problem.line or 0)
