"""What someone hands in, a job file or a template with its values, read into jobs."""

import contextlib
import copy
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_
from typing import Any

from jobs.spec import groups, placeholders, schedule_file, sweeps, unfilled_placeholders
from jobs.spec.aliases import COMPUTE_KEYS
from jobs.spec.manifests import armada
from jobs.spec.manifests.reader import OtherObjects, is_manifest, read_manifest, type_of
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import Group, JobSpec, KeyMessage
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job
from jobs.spec.sweep_cache import SweepCache
from jobs.spec.templates import Template, take_template
from jobs.spec.unfilled_placeholders import NAME_PLACEHOLDER
from portal.text import yaml
from portal.text.problems import InputError, Problem
from portal.text.terminal import clean_message
from portal.text.yaml import Document, KeyPath

MAX_DOCUMENTS = 100
MAX_STORED_CHARACTERS = 200 * 2**20  # of one request's job files together
# Aliases and repeated placeholders may make them this many times what was written, and this much more.
_MOST_GROWTH, _FREE_GROWTH = 10, 10 * 2**20
BARE_CONFIG = "This is a compute config. A job file has it under compute_config, beside an entrypoint."
_GROWS_TOO_MUCH = (
    f"Aliases or repeated placeholders make these jobs' files more than {_MOST_GROWTH} times as large as written, "
    "which is too much for so many jobs. Put the large parts in an upload."
)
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

    @property
    def overrides(self) -> dict[str, str]:
        """The keys that replace the file's own."""
        given = {"name": self.name, "job_set": self.job_set, "cluster": self.cluster, "priority": self.priority}
        return {key: str(value) for key, value in given.items() if value not in (None, "")}


@dataclass(frozen=True)
class ReadContext:
    """What only a portal knows. The default is for reading without one."""

    cluster: str = ""
    stored_compute_config: Callable[[str], str | None] = lambda name: None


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
    combination: Mapping[str, str] = field(default_factory=dict)  # those of them that a sweep chose

    def swept(self, combination: Mapping[str, str]) -> "Submission":
        if not combination:
            return self
        gang = self.spec.gang and self.spec.gang.but(name=f"{self.spec.gang.name} {combination}")
        spec = self.spec.but(name=f"{self.spec.name[:79]} {_say(combination)}"[:200], gang=gang)
        return replace(self, spec=spec, combination=combination)

    def problems(self, findings: list[KeyMessage]) -> list[Problem]:
        return _located(findings, self.document, self.parameter_places)

    def require_runnable(self) -> None:
        if found := list(dict.fromkeys(self.notes.errors + self.notes.blockers)):
            raise InputError.of(*(_about(self.combination, each) for each in self.problems(found)))


def read(text: str, inputs: Inputs | None = None, read_context: ReadContext | None = None) -> list[Submission]:
    """One job for each document, or for each of an Armada file's; in a sweep, that many for each combination."""
    inputs = inputs or Inputs()
    file = File(text)
    return file.read(inputs, read_context or ReadContext(), file.combinations(inputs))


class File:
    """Parsed once, however many jobs it makes."""

    def __init__(self, text: str) -> None:
        self._length = len(text)
        self._documents = [each for each in placeholders.load_all(text) if not armada.is_test_suites(each)]
        if not (self._documents and all(isinstance(each.data, dict) for each in self._documents)):
            raise InputError("A job file is a set of keys and values, such as “entrypoint: python main.py”.")
        schedule_file.refuse_as_job_file(self._documents)
        self._names = _Names(self._documents)
        others = [each for each in self._documents if is_manifest(each) and type_of(each) not in MANIFEST_KINDS]
        configs = [each for each in self._documents if is_compute_config(each)]
        jobs = [each for each in self._documents if not any(each is other for other in (*others, *configs))]
        self._others = OtherObjects(others)
        if len(jobs) > MAX_DOCUMENTS:
            raise InputError(f"A file holds at most {MAX_DOCUMENTS} jobs.")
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

    @property
    def differs_by_cluster(self) -> bool:
        return any("compute_configs" in job.data for job, _ in self._jobs)

    def combinations(self, inputs: Inputs) -> list[dict[str, str]]:
        """Those of the sweep that differ: a parameter is left out of a combination in which it does not apply."""
        every = sweeps.combinations(inputs.sweep)
        templates = [template for _, template in self._jobs if template.has_conditions_on(inputs.sweep)]
        if not templates:
            return every
        hidden = [reduce(and_, (each.hidden({**inputs.values, **one}) for each in templates)) for one in every]
        sometimes = reduce(or_, hidden) - reduce(and_, hidden)  # one that never applies is refused
        kept = (
            tuple(pair for pair in combination.items() if pair[0] not in names & sometimes)
            for combination, names in zip(every, hidden, strict=True)
        )
        return list(map(dict, dict.fromkeys(kept)))

    def read(self, inputs: Inputs, read_context: ReadContext, combinations: list[dict[str, str]]) -> list[Submission]:
        self._names.refuse_unknown([*inputs.values, *inputs.sweep])
        written = self._length + sum(map(len, inputs.values.values()))
        _check_size(len(combinations) * written)
        allowed, filled = _FREE_GROWTH, 0
        found: list[Submission] = []
        firsts: dict[int, tuple[Submission, SweepCache]] = {}
        for combination, (number, (document, template)) in itertools.product(combinations, enumerate(self._jobs)):
            values = {**inputs.values, **template.with_unswept_pairs(combination, inputs.values)}
            if template.has_conditions_on(combination):  # a value may be for the sweep's other jobs
                hidden = template.hidden(values) - combination.keys()
                values = {name: value for name, value in values.items() if name not in hidden}
            given = replace(inputs, values=values)
            with _naming(combination):
                if not (jobs := _read_alike(*firsts[number], given) if number in firsts else []):
                    own = Document(dict(document.data), dict(document.lines), dict(document.spellings))
                    jobs = _read_one(own, template, given, read_context, self._others)
            if combination and number not in firsts:
                firsts[number] = jobs[0], SweepCache(document.data, template, combination, jobs[0].spec, jobs[0].filled)
            found += [job.swept(combination) for job in jobs]
            if len(found) > sweeps.MAX_JOBS:
                raise InputError(f"One request makes at most {sweeps.MAX_JOBS:,} jobs.")
            filled += sum(len(job.filled) for job in jobs)
            allowed += _MOST_GROWTH * (written + sum(map(len, combination.values()))) // len(self._jobs)
            _check_size(filled)
            if filled > allowed:
                raise InputError(_GROWS_TOO_MUCH)
        found[0].notes.blockers += map(_elsewhere, self._others.refusals)
        found[0].notes.warnings += map(_elsewhere, self._others.unused())
        for job in found if self._is_bare_config else ():
            job.notes.block((), BARE_CONFIG)
        return found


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
        self._declared = [
            name for each in documents if isinstance(names := each.data.get("parameters"), dict) for name in names
        ]

    def refuse_unknown(self, names: list[str]) -> None:
        hint = "The file has no such placeholder."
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
        filled = json.dumps(each.data)
        missing.drop(each)
        spec = read_manifest(each, others, notes) if is_manifest(each) else read_job(each, notes)
        missing.note(notes)
        if spec is None or notes.errors or value_problems:
            raise InputError.of(*value_problems, *_located(notes.errors, each, places))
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
