"""What someone hands in, a job file or a template with its values, read into jobs."""

import contextlib
import copy
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jobs.spec import groups, placeholders, sweeps
from jobs.spec.dialects import COMPUTE_KEYS
from jobs.spec.model import Finding, Group, JobSpec
from jobs.spec.native import armada
from jobs.spec.native.fields import at
from jobs.spec.native.kinds import NATIVE_KINDS
from jobs.spec.native.reader import Companions, is_manifest, read_manifest, type_of
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job
from jobs.spec.templates import Template, take_template
from jobs.spec.variants import Variants
from portal.text import yaml
from portal.text.problems import InputError, Problem
from portal.text.terminal import clean_message
from portal.text.yaml import Document, KeyPath

NAME_PLACEHOLDER = "arnold_job_name"
MAX_DOCUMENTS = 100
BARE_CONFIG = "This is a compute config. A job file has it under compute_config, beside an entrypoint."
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
class Surroundings:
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
    parameter_places: list[placeholders.Use] = field(default_factory=list)
    menu: list[Group] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    combination: Mapping[str, str] = field(default_factory=dict)  # those of them that a sweep chose

    def swept(self, combination: Mapping[str, str]) -> "Submission":
        if not combination:
            return self
        gang = self.spec.gang and self.spec.gang.but(name=f"{self.spec.gang.name} {combination}")
        spec = self.spec.but(name=f"{self.spec.name[:79]} {_say(combination)}"[:200], gang=gang)
        return replace(self, spec=spec, combination=combination)

    def problems(self, findings: list[Finding]) -> list[Problem]:
        return _located(findings, self.document, self.parameter_places)

    def require_runnable(self) -> None:
        if found := list(dict.fromkeys(self.notes.errors + self.notes.blockers)):
            raise InputError(*(_about(self.combination, each) for each in self.problems(found)))


def read(text: str, inputs: Inputs | None = None, surroundings: Surroundings | None = None) -> list[Submission]:
    """One job for each document, or for each of an Armada file's; in a sweep, that many for each combination."""
    inputs = inputs or Inputs()
    return File(text).read(inputs, surroundings or Surroundings(), sweeps.combinations(inputs.sweep))


class File:
    """Parsed once, however many jobs it makes."""

    def __init__(self, text: str) -> None:
        self._documents = [each for each in placeholders.load_all(text) if not armada.is_test_suites(each)]
        if not (self._documents and all(isinstance(each.data, dict) for each in self._documents)):
            raise InputError(Problem("A job file is a set of keys and values, such as “entrypoint: python main.py”."))
        self._names = _Names(self._documents)
        others = [each for each in self._documents if is_manifest(each) and type_of(each) not in NATIVE_KINDS]
        configs = [each for each in self._documents if is_compute_config(each)]
        jobs = [each for each in self._documents if not any(each is other for other in (*others, *configs))]
        self._companions = Companions(others)
        if len(jobs) > MAX_DOCUMENTS:
            raise InputError(Problem(f"A file holds at most {MAX_DOCUMENTS} jobs."))
        if not (jobs or configs):
            raise InputError(
                *self._companions.refusals or [others[0].problem(("kind",), "There is no job in the file.")]
            )
        self._is_bare_config = not jobs
        if not jobs:
            jobs = [_with_config(Document({"entrypoint": "true"}), each) for each in configs]
        elif configs:  # it serves the jobs that have none
            lacking = [job for job in jobs if job.data.get("compute_config") is None and "entrypoint" in job.data]
            if not lacking:
                raise InputError(Problem("No job in the file uses this compute config.", line=configs[0].lines[()]))
            for job in lacking:
                _with_config(job, yaml.only(configs))
        self._jobs = [(job, take_template(job)) for job in jobs]

    @property
    def differs_by_cluster(self) -> bool:
        return any("compute_configs" in job.data for job, _ in self._jobs)

    def read(self, inputs: Inputs, surroundings: Surroundings, combinations: list[dict[str, str]]) -> list[Submission]:
        self._names.refuse_unknown([*inputs.values, *inputs.sweep])
        found: list[Submission] = []
        firsts: dict[int, tuple[Submission, Variants]] = {}
        for combination, (number, (document, template)) in itertools.product(combinations, enumerate(self._jobs)):
            given = replace(inputs, values={**inputs.values, **combination})
            with _naming(combination):
                if not (jobs := _read_alike(*firsts[number], given) if number in firsts else []):
                    own = Document(dict(document.data), dict(document.lines), dict(document.spellings))
                    jobs = _read_one(own, template, given, surroundings, self._companions)
            if combination and number not in firsts:
                firsts[number] = jobs[0], Variants(document.data, template, combination, jobs[0].spec, jobs[0].filled)
            found += [job.swept(combination) for job in jobs]
            if len(found) > sweeps.MAX_JOBS:
                raise InputError(Problem(f"One request makes at most {sweeps.MAX_JOBS:,} jobs."))
        found[0].notes.blockers += map(_elsewhere, self._companions.refusals)
        found[0].notes.warnings += map(_elsewhere, self._companions.unused())
        for job in found if self._is_bare_config else ():
            job.notes.blockers.append(((), BARE_CONFIG))
        return found


def _elsewhere(problem: Problem) -> Finding:
    """It is about another document than the job's own."""
    return (), f"line {problem.line}: {problem.message}"


@contextlib.contextmanager
def _naming(combination: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(*(_about(combination, each) for each in error.problems)) from None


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
        uses = (use for document in documents for use in placeholders.uses(document.data))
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
            raise InputError(*(Problem(hint, name) for name in unknown))


def _values(template: Template, inputs: Inputs) -> tuple[dict[str, Any], list[Problem]]:
    parsed, problems = template.parse(inputs.values)
    return ({NAME_PLACEHOLDER: inputs.name} if inputs.name else {}) | dict(inputs.values) | parsed, problems


def _read_alike(first: Submission, variants: Variants, inputs: Inputs) -> list[Submission]:
    values, problems = _values(first.template, inputs)
    if problems or not (variant := variants.read(values)):
        return []
    return [replace(first, spec=variant[0], filled=variant[1], notes=first.notes.copy(), values=dict(inputs.values))]


def _read_one(
    document: Document, template: Template, inputs: Inputs, surroundings: Surroundings, companions: Companions
) -> list[Submission]:
    notes = Notes()
    values, value_problems = _values(template, inputs)
    _choose_compute_config(document, values, surroundings, notes)
    uses = [use for use in placeholders.uses(document.data) if not (inputs.name and use.path == ("name",))]
    places = [use for use in uses if use.name in template.parameters]
    document.data = placeholders.fill(document.data, values, template.commands)
    if template.parameters:
        document.data = _without_nulls(document.data) or {}
    unfilled = [use for use in uses if use.name not in values and not use.may_be_the_shells]

    def read_document(each: Document, notes: Notes) -> Submission:
        each.data |= inputs.overrides
        filled = json.dumps(each.data)
        _drop_unfilled(each, unfilled)
        spec = read_manifest(each, companions, notes) if is_manifest(each) else read_job(each, notes)
        _note_unfilled(unfilled, notes)
        if spec is None or notes.errors or value_problems:
            raise InputError(*value_problems, *_located(notes.errors, each, places))
        menu = groups.menu(spec.groups)
        spec = spec.but(groups=groups.with_choices(spec.groups, inputs.workers, notes))
        return Submission(spec, notes, each, filled, template, places, menu, dict(inputs.values))

    if not armada.is_submit_file(document):
        return [read_document(document, notes)]
    jobs = []
    for entry in armada.entries(document, sweeps.MAX_JOBS):
        jobs.append(read_document(entry.document, entry.notes))
        jobs[-1].spec = entry.finish(jobs[-1].spec, keeps_priority=inputs.priority is not None)
    return jobs


def _choose_compute_config(
    document: Document, values: Mapping[str, Any], surroundings: Surroundings, notes: Notes
) -> None:
    by_cluster = document.data.pop("compute_configs", None) or {}
    if not isinstance(by_cluster, dict):
        raise InputError(document.problem(("compute_configs",), "Expected a compute config for each cluster's name."))
    cluster = surroundings.cluster
    if by_cluster and cluster not in by_cluster and document.data.get("compute_config") is None:
        notes.blockers.append(
            (("compute_configs",), f"There is none for cluster {cluster or '(unknown without a portal)'}.")
        )
        cluster = next(iter(by_cluster))
    if cluster in by_cluster:
        document.data["compute_config"] = by_cluster[cluster]
        document.lines = {path: line for path, line in document.lines.items() if path[:1] != _CONFIG}
        document.move_lines(("compute_configs", cluster), _CONFIG)

    if isinstance(document.data.get("compute_config"), str):
        name = placeholders.fill(document.data["compute_config"], values)
        stored = surroundings.stored_compute_config(name) if name else None
        document.data["compute_config"] = stored and placeholders.load_all(stored)[0].data
        if name and not stored:
            notes.blockers.append((_CONFIG, f"No compute config “{name}” is stored where you can use it."))


def _drop_unfilled(document: Document, unfilled: list[placeholders.Use]) -> None:
    """So that the rest of the file can still be read. Text is harmless, and an unknown key should still be named."""
    for use in unfilled:
        parent = None
        with contextlib.suppress(LookupError, TypeError):  # an empty parameter took it along
            parent = at(document.data, use.path[:-1])
        if isinstance(parent, dict) and use.path[-1] in _NOT_TEXT:
            parent[use.path[-1]] = None


_NOT_TEXT = {
    *("name", "kind", "priority", "max_retries", "timeout_s", "image_uri", "workload_starting_timeout"),
    *("borrow", "grace_period_s", "keep_failed_s"),
    *("instance_type", "market_type", "min_nodes", "max_nodes", "min_workers", "max_workers", "CPU", "GPU", "memory"),
}


def _note_unfilled(unfilled: list[placeholders.Use], notes: Notes) -> None:
    ignored = [path for path, _ in notes.warnings]
    for use in unfilled:
        how = "Give the job a name" if use.name == NAME_PLACEHOLDER else f"Give {use.name} a value"
        if any(use.path[: len(path)] == path for path in ignored):
            notes.warnings.append((use.path, f"{use.written} is not filled, which does no harm here."))
        else:
            notes.blockers.append((use.path, f"{use.written} is not filled. {how}."))


def _without_nulls(data: Any) -> Any:
    """A parameter without a value takes its key with it."""
    if isinstance(data, dict) and data:
        kept = {key: _without_nulls(value) for key, value in data.items()}
        return {key: value for key, value in kept.items() if value is not None} or None
    return [_without_nulls(value) for value in data if value is not None] if isinstance(data, list) else data


def _located(findings: list[Finding], document: Document, places: list[placeholders.Use]) -> list[Problem]:
    """Each on its line or, where a parameter filled the place, at that parameter."""
    problems = []
    for path, message in findings:
        within = [use for use in places if use.path == path[: len(use.path)] or (path == ("files",) == use.path[:1])]
        problem = document.problem(path, message)
        problems.append(
            replace(problem, field=max(within, key=lambda use: len(use.path)).name, line=None) if within else problem
        )
    return sorted(problems, key=lambda problem: problem.line or 0)
