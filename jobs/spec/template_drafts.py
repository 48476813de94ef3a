"""Checking a template that someone is writing, and drafting one from any job file."""

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jobdeck.errors import InputError, Problem
from jobs.spec import placeholders, steps, submission, unfilled_placeholders
from jobs.spec.model import JobSpec
from jobs.spec.skypilot import task_file
from jobs.spec.skypilot.task import SkyPilotTask
from jobs.spec.submission import Inputs, ReadContext
from jobs.spec.templates import Template, documents_of, has_steps, is_template, take_template
from jobs.spec.unfilled_placeholders import NAME_PLACEHOLDER
from portal.text import yaml


def check(text: str, read_context: ReadContext) -> list[Problem]:
    """The warnings of a template or compute config, tried with example values. Raises InputError for its errors."""
    document, *_ = documents = documents_of(text)
    template, used = take_template(document), set()
    sweeps = (each.data.get("sweep") for each in documents if isinstance(each.data, dict))
    swept = [name for sweep in sweeps if isinstance(sweep, dict) for name in sweep]
    for each in documents:
        if each is not document and is_template(each):
            raise each.error((), "Only the first step of a pipeline describes the form. Move these parameters there.")
        if task_file.is_task(each):  # it has no placeholders, and gets every parameter as a variable
            used |= set(template.parameters)
            continue
        uses = list(placeholders.occurrences(each.data))
        used |= {use.name for use in uses}
        undeclared = unfilled_placeholders.find(
            each.data, uses, [*template.parameters, *swept, NAME_PLACEHOLDER]
        ).needed
        if undeclared and not submission.is_compute_config(each):
            raise each.errors((use.path, _say_undeclared(use.name, template)) for use in undeclared)

    values = with_examples(text, {})
    by_cluster = document.data.get("compute_configs") if isinstance(document.data, dict) else None
    warnings: list[Problem] = []
    for cluster in [*(by_cluster if isinstance(by_cluster, dict) else []), read_context.cluster]:
        try:
            jobs = submission.File(text).read(Inputs("example", values), replace(read_context, cluster=cluster), 1)
        except InputError as error:
            # A required quantity has no telling example, and the person who fills it in is told if theirs is wrong.
            if real := [each for each in error.problems if each.field not in values]:
                raise InputError.of(*(_on_its_line(each, template, document) for each in real)) from None
        else:
            for job in jobs:
                blockers = [each for each in job.notes.blockers if each[0] not in ((), ("workers",))]
                warnings += job.problems(job.notes.warnings + blockers)

    used |= {other for each in template.parameters.values() for other in each.when}
    warnings += [
        document.problem(("parameters", name), "The job does not use it.")
        for name in template.parameters
        if name not in used
    ]
    return list(dict.fromkeys(warnings))


def example_specs(text: str, read_context: ReadContext) -> list[JobSpec]:
    """Its jobs, with default and example values. Of a sweep, only the first."""
    inputs = Inputs("example", with_examples(text, {}))
    return [job.spec for job in submission.File(text).read(inputs, read_context, 1)]


def names_local_paths(text: str) -> bool:
    try:
        return any(spec.code.needs_upload or spec.build for spec in example_specs(text, ReadContext()))
    except InputError:  # an example may be no value for its parameter
        return False


def _say_undeclared(name: str, template: Template) -> str:
    close = difflib.get_close_matches(name, template.parameters, n=1, cutoff=0.75)
    return f"There is no parameter {name}. Did you mean {close[0]}?" if close else f"Add {name} under parameters."


def with_examples(text: str, given: Mapping[str, str]) -> dict[str, str]:
    """With a value for each required parameter that has none, so that a template can be tried as it is."""
    template = take_template(placeholders.load_all(text)[0])
    examples = {name: each.example for name, each in template.parameters.items() if each.example != each.default}
    hidden = template.hidden(examples | dict(given))
    return {name: value for name, value in examples.items() if name not in hidden} | dict(given)


def _on_its_line(problem: Problem, template: Template, document: yaml.Document) -> Problem:
    is_parameter = problem.line is None and problem.field in template.parameters
    return document.problem(("parameters", problem.field), problem.message) if is_parameter else problem


def draft(text: str, title: str, values: Mapping[str, str], position: int = 0, step: str = "") -> str:
    """A template that gives this job by default. A job file gets parameters for what is most often changed."""
    documents = placeholders.load_all(text)
    tasks = task_file.tasks_of(text, documents)
    if tasks and not is_template(tasks[0].document):
        chosen = [task for task in tasks if len(tasks) == 1 or task.job_keys["name"] == step]
        return _of_task(chosen[0], title, values) if chosen else text
    if has_steps(documents) and not step:  # all of a pipeline stays
        return text
    jobs = [each for each in documents if not submission.is_compute_config(each)]
    document = next(iter(jobs[position:] or jobs), None)
    if step:
        document = next((each for number, each in enumerate(jobs) if steps.step_name(each, number) == step), document)
    if document is None or not isinstance(document.data, dict):
        return text
    if step and is_template(documents[0]):
        return text
    data = document.data
    if step or (not is_template(document) and "sweep" in data):  # the template is of this one job
        steps.StepKeys.take(document, {})
    if is_template(document):
        if not (values or step):
            return text
        for name in values.keys() & (data.get("parameters") or {}).keys():
            data["parameters"][name] = (data["parameters"][name] or {}) | {"default": values[name]}
        return yaml.dump(data | {"title": title})

    for apart in filter(submission.is_compute_config, documents):
        data["compute_config"] = data.get("compute_config") or apart.data
    parameters: dict[str, dict[str, Any]] = {}
    uses = [use for use in placeholders.occurrences(data) if use.name != NAME_PLACEHOLDER]
    needed = {use.name for use in unfilled_placeholders.find(data, uses, values).needed}
    for name in (use.name for use in uses if use.name in values or use.name in needed):
        parameters[name] = {"default": values[name]} if name in values else {}

    def offer(mapping: dict[str, Any], key: str, name: str, **parameter: Any) -> None:
        if (
            isinstance(value := mapping.get(key), str)
            and name not in parameters
            and not placeholders.PLACEHOLDER.search(value)
        ):
            parameters[name], mapping[key] = parameter | {"default": value}, f"${{{name}}}"

    offer(data, "entrypoint", "entrypoint", type="command", required=True)
    offer(data, "image_uri", "image")
    config = data.get("compute_config")
    groups = (config.get("worker_nodes") or config.get("worker_node_types")) if isinstance(config, dict) else None
    for number, group in enumerate(groups if isinstance(groups, list) else [], start=1):
        if isinstance(group, dict):
            suffix, section = f"_{number}" if len(groups or []) > 1 else "", f"Group {group.get('name') or number}"
            least, most = ("min_workers", "max_workers") if "max_workers" in group else ("min_nodes", "max_nodes")
            is_fixed = group.get(least) in (None, group.get(most))
            offer(
                group, most, f"workers{suffix}", type="integer", label="Workers", min=0, required=True, section=section
            )
            if is_fixed and least in group:
                group[least] = group.get(most)
            offer(
                group,
                "instance_type",
                f"machine{suffix}",
                type="instance_type",
                label="Instance type",
                required=True,
                section=section,
            )
    description = {"description": data.pop("description")} if isinstance(data.get("description"), str) else {}
    return yaml.dump({"title": title, **description, "parameters": parameters} | data)


def _of_task(task: SkyPilotTask, title: str, values: Mapping[str, str]) -> str:
    """Its variables become the parameters."""
    parameters = {
        name: {"label": name} | ({"required": True} if value is None else {"default": value})
        for name, value in {**task.envs, **values}.items()
    }
    rest = {key: value for key, value in task.document.data.items() if key != "envs"}
    return yaml.dump({"title": title, "parameters": parameters} | rest)
