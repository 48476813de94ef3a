"""What someone hands in, a job file or a template with its values, read into jobs."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jobs.spec import groups, placeholders
from jobs.spec.dialects import COMPUTE_KEYS
from jobs.spec.model import Finding, Group, JobSpec
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job
from jobs.spec.templates import Template, take_template
from portal.text import yaml
from portal.text.problems import InputError, Problem
from portal.text.yaml import Document, KeyPath

NAME_PLACEHOLDER = "arnold_job_name"
MAX_JOBS = 100
_CONFIG: KeyPath = ("compute_config",)


@dataclass(frozen=True)
class Inputs:
    """What comes with the text."""

    name: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    workers: Mapping[str, int] = field(default_factory=dict)  # by group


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
    filled_text: str = ""  # the job file with its placeholders filled
    template: Template = field(default_factory=Template)
    parameter_places: list[placeholders.Use] = field(default_factory=list)
    menu: list[Group] = field(default_factory=list)

    def problems(self, findings: list[Finding]) -> list[Problem]:
        return _located(findings, self.document, self.parameter_places)

    def require_runnable(self) -> None:
        if found := self.notes.errors or self.notes.blockers:
            raise InputError(*self.problems(found))


def read(text: str, inputs: Inputs | None = None, surroundings: Surroundings | None = None) -> list[Submission]:
    """One job for each document. A compute config among them serves the jobs that have none."""
    inputs, surroundings = inputs or Inputs(), surroundings or Surroundings()
    documents = placeholders.load_all(text)
    for document in documents:
        if not isinstance(document.data, dict):
            raise InputError(Problem("A job file is a set of keys and values, such as “entrypoint: python main.py”."))
        if "apiVersion" in document.data:
            message = "This is a Kubernetes manifest. Jobdeck reads job files, which have an entrypoint."
            raise InputError(document.problem(("apiVersion",), message))
    _refuse_unused_values(documents, inputs.values)

    configs = [document for document in documents if is_compute_config(document)]
    jobs = [document for document in documents if not is_compute_config(document)]
    if len(jobs) > MAX_JOBS:
        raise InputError(Problem(f"A file holds at most {MAX_JOBS} jobs."))
    if not jobs:
        blocker = "This is a compute config. A job file has it under compute_config, beside an entrypoint."
        bare = [
            _read_one(_with_config(Document({"entrypoint": "true"}), each), inputs, surroundings) for each in configs
        ]
        for submission in bare:
            submission.notes.blockers.append(((), blocker))
        return bare
    if configs:
        lacking = [job for job in jobs if job.data.get("compute_config") is None]
        if not lacking:
            raise InputError(Problem("No job in the file uses this compute config.", line=configs[0].lines[()]))
        for job in lacking:
            _with_config(job, yaml.only(configs))
    return [_read_one(job, inputs, surroundings) for job in jobs]


def is_compute_config(document: Document) -> bool:
    return (
        isinstance(document.data, dict)
        and "entrypoint" not in document.data
        and bool(COMPUTE_KEYS & document.data.keys())
    )


def _with_config(job: Document, config: Document) -> Document:
    job.data["compute_config"] = copy.deepcopy(config.data)
    job.lines |= {(*_CONFIG, *path): line for path, line in config.lines.items()}
    job.spellings[_CONFIG] = ""
    return job


def _refuse_unused_values(documents: list[Document], values: Mapping[str, str]) -> None:
    if any(isinstance(document.data.get("compute_config"), str) for document in documents):
        return  # a stored compute config may have placeholders of its own
    known = {
        use.name for document in documents for use in placeholders.uses(document.data) if use.path[0] != "parameters"
    }
    declared = [
        name for document in documents if isinstance(names := document.data.get("parameters"), dict) for name in names
    ]
    hint = (
        f"There is no such parameter. There are: {', '.join(declared)}."
        if declared
        else "The file has no such placeholder."
    )
    if unused := sorted(values.keys() - known - set(declared)):
        raise InputError(*(Problem(hint, name) for name in unused))


def _read_one(document: Document, inputs: Inputs, surroundings: Surroundings) -> Submission:
    notes = Notes()
    template = take_template(document)
    parsed, value_problems = template.parse(inputs.values)
    values = ({NAME_PLACEHOLDER: inputs.name} if inputs.name else {}) | dict(inputs.values) | parsed

    _choose_compute_config(document, values, surroundings, notes)
    uses = list(placeholders.uses(document.data))
    if inputs.name:
        uses = [use for use in uses if use.path != ("name",)]
    places = [use for use in uses if use.name in template.parameters]
    document.data = placeholders.fill(document.data, values, template.commands)
    if inputs.name:
        document.data["name"] = inputs.name
    if template.parameters:
        document.data = _without_nulls(document.data) or {}
    filled_text = yaml.dump(document.data)
    unfilled = [use for use in uses if use.name not in values and not use.may_be_the_shells]
    _drop_unfilled(document, unfilled)

    spec = read_job(document, notes)
    _note_unfilled(unfilled, notes)
    if spec is None or notes.errors or value_problems:
        raise InputError(*value_problems, *_located(notes.errors, document, places))
    menu = groups.menu(spec.groups)
    spec = spec.but(groups=groups.with_choices(spec.groups, inputs.workers, notes))
    return Submission(spec, notes, document, filled_text, template, places, menu)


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
        parent = document.data
        for key in use.path[:-1]:
            parent = parent[key]
        if isinstance(parent, dict) and use.path[-1] in _NOT_TEXT:
            parent[use.path[-1]] = None


_NOT_TEXT = {
    *("name", "kind", "priority", "max_retries", "timeout_s", "image_uri", "workload_starting_timeout"),
    *("borrow", "grace_period_s"),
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
    if isinstance(data, dict):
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
