"""Which files are SkyPilot's, and how the tasks of one follow each other."""

import re
from collections.abc import Iterator

from jobdeck.errors import InputError
from jobs.spec import schema
from jobs.spec.aliases import COMPUTE_KEYS
from jobs.spec.manifests import armada
from jobs.spec.manifests.fields import Object
from jobs.spec.model import KeyMessage
from jobs.spec.skypilot import variables
from jobs.spec.skypilot.task import TASK_RULES, SkyPilotTask
from jobs.spec.steps import StepKeys
from portal.text.yaml import Document

_TELLING_KEYS = {"run", "setup", "resources", "num_nodes", "workdir", "envs", "file_mounts", "service"}
_FOREIGN_KEYS = {*schema.JobFile.model_fields, *COMPUTE_KEYS, "apiVersion", "compute_configs"} - TASK_RULES.keys()
_IN_A_TASK = {
    "env_vars": "envs",
    "working_dir": "workdir",
    "image_uri": "resources.image_id",
    "compute_config": "resources",
    "ports": "resources.ports",
}
_PARALLEL = (
    "Jobdeck cannot run a job group, whose tasks start together and find each other by name. "
    "If these tasks do not need each other, submit them apart."
)


def is_task(document: Document) -> bool:
    keys = document.data.keys() if isinstance(document.data, dict) else set()
    return bool(keys & _TELLING_KEYS) and not (keys & _FOREIGN_KEYS or armada.is_submit_file(document))


def tasks_of(text: str, documents: list[Document]) -> list[SkyPilotTask]:
    """Empty unless the file is SkyPilot's."""
    for document in documents:
        _refuse_mixture(document)
    if not any(map(is_task, documents)):
        return []
    first, header = documents[0], Document({})
    if first.data.keys() == {"name"} or ("execution" in first.data and not is_task(first)):
        header, documents = first, documents[1:]
    if other := next((each for each in documents if not is_task(each)), None):
        message = "This is not a SkyPilot task, as another document of the file is. Submit them apart."
        raise InputError(message, line=other.lines[()])
    if found := _refusals(header.data):
        raise header.errors(found)

    pipeline, lines = header.data.get("name") or "", re.split(r"\r\n?|\n", text)
    if len(documents) == 1:
        return [SkyPilotTask(documents[0], lines, {"name": documents[0].data.get("name") or pipeline})]
    tasks: list[SkyPilotTask] = []
    for document, name in zip(documents, _names(documents, pipeline), strict=True):
        keys: Object = {"name": name, "job_set": document.data.get("job_set") or pipeline}
        tasks.append(SkyPilotTask(document, lines, keys))
    return tasks


def _refuse_mixture(document: Document) -> None:
    """As a job file, it would only be told that it lacks an entrypoint."""
    keys = document.data if isinstance(document.data, dict) else {}
    if "run" not in keys or "entrypoint" in keys or "apiVersion" in keys:
        return
    found: list[KeyMessage] = []
    for key in (key for key in keys if key in _FOREIGN_KEYS):
        how = f"Write {_IN_A_TASK[key]} instead" if key in _IN_A_TASK else "Remove it"
        said = "With run, this is a SkyPilot task, which has no such key."
        found.append(((key,), f"{said} {how}, or write entrypoint in place of run to make it a job file."))
    if found:
        raise document.errors(found)


def step_keys(tasks: list[SkyPilotTask]) -> Iterator[StepKeys]:
    """Each waits for the one before, and gets none of its files. A sweep takes its variables for placeholders."""
    written: Object = {}
    for task in tasks:
        name, used = task.job_keys["name"], [f"${{{each}}}" for each in variables.names_in(task.document)]
        yield StepKeys(Document({"name": name, "envs": used}, task.document.lines), written, {})
        written = {"after": {str(name): "succeeded"}, "inputs": []}


def _refusals(header: Object) -> list[KeyMessage]:
    if header.get("execution") == "parallel":
        return [(("execution",), _PARALLEL)]
    found: list[KeyMessage] = [
        ((key,), "A pipeline's first document has only name and execution.")
        for key in header
        if key not in ("name", "execution")
    ]
    if header.get("execution") not in (None, "serial"):
        found.append((("execution",), "Expected serial here."))
    if not isinstance(header.get("name") or "", str):
        found.append((("name",), "Expected text here."))
    return found


def _names(documents: list[Document], pipeline: str) -> list[str]:
    """SkyPilot lets tasks share a name, or have none. Here each step is known by its own."""
    names: dict[str, str] = {}
    for number, document in enumerate(documents, start=1):
        written = document.data.get("name")
        name = written.strip() if isinstance(written, str) and written.strip() else f"{pipeline or 'task'}-{number}"
        while name.lower() in names:
            name += f"-{number}"
        names[name.lower()] = name
    return list(names.values())
