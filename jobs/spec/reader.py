"""From a parsed job file to the job description, with every problem on its line."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from jobs.spec import ray_nodes, schema
from jobs.spec.model import Group, JobSpec
from portal.text.problems import InputError, Problem
from portal.text.terminal import clean_message
from portal.text.validation import findings
from portal.text.yaml import Document, KeyPath

Finding = tuple[KeyPath, str]

_HEAD: KeyPath = ("compute_config", "head_node")
_WORKERS: KeyPath = ("compute_config", "worker_nodes")
_DEFAULT_GIB = {"head": 4, "worker": 1}

# Running without these would run something other than what the file asks for.
_REFUSED_KEYS = {
    "instance_type": "Instance types are not supported. Give the size: required_resources: {CPU: 4, memory: 8Gi}.",
    "containerfile": "Images are not built here. Build and push it, then name it in image_uri.",
}
_LIKELY_KEYS = {"image": "image_uri", "command": "entrypoint", "env": "env_vars", "retries": "max_retries"}


@dataclass(frozen=True)
class Reading:
    spec: JobSpec
    warnings: list[Problem]


def read_job(document: Document) -> Reading:
    def located(found: list[Finding]) -> list[Problem]:
        return sorted((document.problem(*each) for each in found), key=lambda problem: problem.line or 0)

    if not isinstance(document.data, dict):
        raise InputError(Problem("A job file is a set of keys and values, such as “entrypoint: python main.py”."))
    if "apiVersion" in document.data:
        message = "This is a Kubernetes manifest. Jobdeck reads job files, which have an entrypoint."
        raise InputError(document.problem(("apiVersion",), message))
    try:
        file = schema.JobFile.model_validate(document.data)
    except ValidationError as error:
        misspelt = [(path, hint) for path, hint in _unknown(document.data, schema.JobFile, ()) if hint]
        raise InputError(*located([*findings(error), *misspelt])) from None

    unknown = list(_unknown_keys(file, ()))
    errors = [(path, message) for path, message in unknown if message]
    warnings = [(path, "Jobdeck does not use this key.") for path, message in unknown if not message]
    groups = dict(_groups(file))
    errors += _group_errors(file, groups)
    if errors:
        raise InputError(*located(errors))
    warnings += _range_warnings(file)

    spec = JobSpec(
        name=file.name or clean_message(file.entrypoint, limit=60),
        kind=file.kind,
        queue=file.queue,
        job_set=file.job_set,
        priority=file.priority,
        entrypoint=file.entrypoint,
        image=file.image_uri,
        env=file.env_vars,
        files=file.files,
        max_retries=file.max_retries,
        timeout_s=file.timeout_s,
        start_timeout_s=file.compute_config.flags.workload_starting_timeout,
        groups=[group for group in groups.values() if group.count],
    )
    return Reading(spec, located(warnings))


def _unknown_keys(section: schema.Section, path: KeyPath) -> Iterator[Finding]:
    """Each key that the schema lacks, with an error message where ignoring it would mislead."""
    yield from _unknown(section.model_extra or {}, type(section), path)
    for key, value in section:
        if isinstance(value, schema.Section):
            yield from _unknown_keys(value, (*path, key))
        elif key == "worker_nodes" and isinstance(section, schema.ComputeConfig):
            for index, workers in enumerate(section.worker_nodes):
                yield from _unknown_keys(workers, (*path, key, index))


def _unknown(data: dict[str, object], section: type[schema.Section], path: KeyPath) -> Iterator[Finding]:
    known = {key.lower(): key for key in section.model_fields}
    for key in data.keys() - known.values():
        meant = _LIKELY_KEYS.get(key, key.lower())
        close = difflib.get_close_matches(meant, known, n=1, cutoff=0.8)
        hint = f"There is no such key. Did you mean {known[close[0]]}?" if close else ""
        yield (*path, key), _REFUSED_KEYS.get(key, hint)


def _groups(file: schema.JobFile) -> Iterator[tuple[KeyPath, Group]]:
    config = file.compute_config
    if file.kind == "ray":
        yield _HEAD, _group(config.head_node or schema.Node(), "head", "head", 1)
    all_workers = config.worker_nodes or ([] if file.kind == "ray" else [schema.Workers(name="main")])
    for index, workers in enumerate(all_workers):
        count = next(size for size in (workers.max_nodes, workers.min_nodes, 1) if size is not None)
        name = workers.name or ("worker" if len(all_workers) == 1 else f"worker{index + 1}")
        yield (*_WORKERS, index), _group(workers, name, "worker", count)


def _group(node: schema.Node, name: str, role: Literal["head", "worker"], count: int) -> Group:
    size = node.required_resources
    advertised = {key: amount for key, amount in node.resources.items() if amount is not None}
    memory = node.memory_or(_DEFAULT_GIB[role])
    return Group(name=name, role=role, count=count, cpu=size.CPU, memory=memory, gpu=size.GPU, advertised=advertised)


def _group_errors(file: schema.JobFile, groups: dict[KeyPath, Group]) -> Iterator[Finding]:
    if file.kind != "ray" and file.compute_config.head_node:
        yield _HEAD, f"A {file.kind} job has no head. Describe its pods under worker_nodes."
    for index, workers in enumerate(file.compute_config.worker_nodes):
        if workers.max_nodes is not None and (workers.min_nodes or 0) > workers.max_nodes:
            yield (*_WORKERS, index, "min_nodes"), f"This is more than max_nodes ({workers.max_nodes})."
    names = [group.name for group in groups.values()]
    for position, (path, group) in enumerate(groups.items()):
        if group.name in names[:position]:
            yield (*path, "name"), f"Another group is named {group.name}."
    pods = sum(group.count for group in groups.values())
    if not 1 <= pods <= schema.MAX_PODS:
        yield _WORKERS, f"A job has 1 to {schema.MAX_PODS:,} pods; this one has {pods:,}."
    if file.kind == "ray":
        yield from ray_nodes.errors({path: group for path, group in groups.items() if group.count}, file.env_vars)


def _range_warnings(file: schema.JobFile) -> Iterator[Finding]:
    for index, workers in enumerate(file.compute_config.worker_nodes):
        if workers.min_nodes is not None and workers.min_nodes < (workers.max_nodes or 0):
            yield (*_WORKERS, index, "min_nodes"), f"The group runs at a fixed size of {workers.max_nodes}."
