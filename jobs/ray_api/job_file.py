"""Ray's request, written as the job file that the job's page shows and that Clone starts from."""

import re
from typing import Any

from jobdeck.errors import InputError
from jobs.ray_api import driver_size, packages
from jobs.ray_api.request import JobSubmitRequest, RuntimeEnv
from jobs.spec import placeholders, unfilled_placeholders
from jobs.spec.reader import name_of
from jobs.spec.submission import Inputs
from jobs.submit.request import SubmitRequest
from portal.core.models import User
from portal.text import yaml

# What may begin a placeholder, and the few characters that do not come back from a job file as they were written.
_CHANGED_BY_READING = re.compile(r"\$\{|\{\{|[\x85\ufdd0-\ufdd5]")


def write(request: JobSubmitRequest, queue: str, compute_config: str, *, actor: User) -> SubmitRequest:
    """It also stores the job's code as one upload."""
    env = request.runtime_env
    for_ray = dict(env.model_extra or {})
    secrets = for_ray.pop("secrets", None)  # Ray's client passes on the keys that it does not know
    if for_ray.get("container"):
        raise InputError("A pod cannot start containers. Name the job's image as image_uri.", "runtime_env.container")
    upload, code = _code(env, actor)
    lone_head = {"head_node": driver_size.lone_head(request)} if driver_size.is_asked_for(request) else None
    keys = {
        "name": request.chosen_id,
        "entrypoint": request.entrypoint,
        "image_uri": env.image_uri,
        **code,
        "env_vars": env.env_vars,
        "secrets": secrets,
        "runtime_env": for_ray,
        "compute_config": compute_config or lone_head,
    }
    # Ray runs a job once. An eviction or a lost node still gives it another attempt.
    file, values = _as_literal({key: value for key, value in keys.items() if value} | {"max_retries": 0})
    return SubmitRequest(yaml.dump(file), Inputs(values=values), queue, upload)


def _code(env: RuntimeEnv, actor: User) -> tuple[str, dict[str, Any]]:
    """What the client has uploaded becomes the job's upload. Any other address is left for Ray to fetch."""
    for path in filter(None, [env.working_dir, *env.py_modules]):
        if "://" not in path:
            raise InputError(f"{path} is not an address. Ray's client uploads a folder, and sends its address.")
    uploaded_dir = env.working_dir if env.working_dir.startswith(packages.SCHEME) else ""
    uploaded = [uri for uri in env.py_modules if uri.startswith(packages.SCHEME)]
    upload, modules = packages.combine(uploaded_dir, uploaded, actor=actor)
    return upload, {
        "working_dir": (upload and ".") if uploaded_dir else env.working_dir,
        "py_modules": modules + [uri for uri in env.py_modules if uri not in uploaded],
    }


def _as_literal(file: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The file and its values. Text that would be taken for a placeholder is given as a value, which is never read.

    Changing the job after its file was read would do too, but its clone would then be refused.
    """
    values = {}
    if _CHANGED_BY_READING.search(file.get("entrypoint", "")):
        values["entrypoint"] = file["entrypoint"]
        file = {"name": name_of("", file["entrypoint"])} | file
        file |= {"entrypoint": "${entrypoint}", "parameters": {"entrypoint": {"type": "command"}}}
    uses = [use for use in placeholders.occurrences(file) if use.path != ("entrypoint",)]
    mistaken = unfilled_placeholders.find(file, uses, ()).needed + [use for use in uses if use.name in values]
    names = {written: f"text_{number}" for number, written in enumerate({use.written: 0 for use in mistaken}, 1)}

    def rewritten(data: Any) -> Any:
        if isinstance(data, dict):
            return {rewritten(key): rewritten(value) for key, value in data.items()}
        if isinstance(data, list):
            return [rewritten(each) for each in data]
        if not isinstance(data, str):
            return data
        return placeholders.PLACEHOLDER.sub(lambda it: f"${{{names[it[0]]}}}" if it[0] in names else it[0], data)

    file = {key: value if key == "entrypoint" else rewritten(value) for key, value in file.items()}
    return file, values | {name: written for written, name in names.items()}
