"""Other spellings of the job file's keys, chiefly Anyscale's legacy ones, rewritten in place to today's.

Files carry no version and often mix generations, so each key is taken by itself.
"""

import re
from collections.abc import Iterator
from typing import Any

from jobs.spec.model import KeyMessage
from portal.text.yaml import Document, KeyPath

COMPUTE_KEYS = {
    "head_node",
    "worker_nodes",
    "head_node_type",
    "worker_node_types",
    "auto_select_worker_config",
    "configs",
}
_CONFIG: KeyPath = ("compute_config",)
_POD_SHAPE = re.compile(r"(\d+)CPU-(\d+)GB(?:-(\d+)x([-\w]+))?", re.IGNORECASE)  # Anyscale on Kubernetes
_TRUE = ("true", "yes", "on", "1")


def modernise(document: Document) -> list[KeyMessage]:
    """Returns warnings."""
    editor = _Editor(document)
    if isinstance(document.data.get("docker"), str):
        editor.rename((), "docker", "image_uri")
    _lift_runtime_env(editor)
    for name, value in list(editor.mapping(("env_vars",)).items()):
        if isinstance(value, dict) and value.keys() == {"secret"}:
            editor.move(("env_vars", name), ("secrets", name), value["secret"])

    warnings = list(_first_of_several_configs(editor))
    editor.rename(_CONFIG, "head_node_type", "head_node")
    editor.rename(_CONFIG, "worker_node_types", "worker_nodes")
    workers = editor.mapping(_CONFIG).get("worker_nodes")
    positions = range(len(workers) if isinstance(workers, list) else 0)
    for path in [(*_CONFIG, "head_node"), *((*_CONFIG, "worker_nodes", position) for position in positions)]:
        warnings += _modernise_node(editor, path)
    return warnings


def _lift_runtime_env(editor: "_Editor") -> None:
    """What Jobdeck itself has to act on moves up; the rest goes to Ray as it is."""
    path: KeyPath = ("runtime_env",)
    runtime_env, top = editor.mapping(path), editor.mapping(())
    for name in list(editor.mapping((*path, "env_vars"))):
        editor.move((*path, "env_vars", name), ("env_vars", name))
    if not runtime_env.get("env_vars"):
        runtime_env.pop("env_vars", None)
    for key in ("working_dir", "excludes", "py_modules"):
        editor.move((*path, key), (key,))
    if not isinstance(runtime_env.get("pip"), dict) or top.get("requirements"):
        editor.move((*path, "pip"), ("requirements",))


def _first_of_several_configs(editor: "_Editor") -> Iterator[KeyMessage]:
    configs = editor.mapping(_CONFIG).get("configs")
    if isinstance(configs, list) and configs and isinstance(configs[0], dict):
        for key in list(configs[0]):
            editor.move((*_CONFIG, "configs", 0, key), (*_CONFIG, key))
        del editor.mapping(_CONFIG)["configs"]
        if len(configs) > 1:
            yield (*_CONFIG, "configs"), f"Only the first of these {len(configs)} is used."


def _modernise_node(editor: "_Editor", path: KeyPath) -> Iterator[KeyMessage]:
    node = editor.mapping(path)
    for old, new in [("min_workers", "min_nodes"), ("max_workers", "max_nodes"), ("instance_types", "instance_type")]:
        editor.rename(path, old, new)
    is_spot, may_fall_back = (str(node.pop(key, "")).lower() in _TRUE for key in ("use_spot", "fallback_to_ondemand"))
    if is_spot:
        node["market_type"] = node.get("market_type") or ("PREFER_SPOT" if may_fall_back else "SPOT")

    logical, size = (*path, "resources"), (*path, "required_resources")
    if shape := _POD_SHAPE.fullmatch(str(node.get("instance_type"))):
        spelt_out = {"CPU": shape[1], "memory": f"{shape[2]}Gi", "GPU": shape[3], "accelerator": shape[4]}
        node["name"] = node.get("name") or node["instance_type"]
        node["required_resources"] = spelt_out | editor.mapping(size)
        del node["instance_type"]
    editor.rename(logical, "cpu", "CPU")
    editor.rename(logical, "gpu", "GPU")
    for name in list(editor.mapping((*logical, "custom_resources"))):
        editor.move((*logical, "custom_resources", name), (*logical, name))
    # In Kubernetes' style these give the pod's size, and a lone limit is the request.
    requests, limits = editor.mapping((*logical, "requests")), editor.mapping((*logical, "limits"))
    for name in list(requests | limits):
        if name in requests and limits.get(name, requests[name]) != requests[name]:
            yield (*logical, "limits", name), "The request is used, not this limit."
        editor.move((*logical, "requests" if name in requests else "limits", name), (*size, name))
    for key in list(editor.mapping(logical)):
        if key.startswith("system_reserved_") and editor.mapping(logical).pop(key):
            yield (*logical, key), "Jobdeck does not use this key."
        elif key in ("custom_resources", "requests", "limits"):
            del editor.mapping(logical)[key]

    for old, new in [("cpu", "CPU"), ("gpu", "GPU"), ("nvidia.com/gpu", "GPU"), ("ephemeral-storage", "scratch")]:
        editor.rename(size, old, new)
    for name in [name for name in editor.mapping(size) if "/" in name]:
        editor.move((*size, name), (*size, "extended", name))


class _Editor:
    def __init__(self, document: Document) -> None:
        self._document = document

    def mapping(self, path: KeyPath) -> dict[str, Any]:
        """Empty where the file has anything else; the schema then says what is wrong with it."""
        data = self._document.data
        for key in path:
            data = data.get(key) if isinstance(data, dict) else data[key] if isinstance(key, int) else None
        return data if isinstance(data, dict) else {}

    def rename(self, path: KeyPath, old: str, new: str) -> None:
        if self.move((*path, old), (*path, new)):
            self._document.spellings[*path, new] = old

    def move(self, old: KeyPath, new: KeyPath, replacement: Any = None) -> bool:
        value = self.mapping(old[:-1]).pop(str(old[-1]), None)
        if value is None:
            return False
        value = replacement or value
        parent = self.mapping(new[:-2])
        if len(new) > 1 and parent.get(str(new[-2])) is None and not isinstance(new[-2], int):
            parent[str(new[-2])] = {}
        target = self.mapping(new[:-1])
        if target.get(str(new[-1])) not in (None, [], value):
            line = self._document.lines.get(new)
            message = f"This conflicts with {new[-1]}{f' on line {line}' if line else ''}. Keep one of them."
            raise self._document.error(old, message)
        target[str(new[-1])] = value
        self._document.move_lines(old, new)
        return True
