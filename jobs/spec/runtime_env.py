"""`working_dir`, `py_modules`, `requirements` and `runtime_env`: what is uploaded, and what Ray fetches."""

import posixpath
import re
from collections.abc import Callable, Collection
from typing import Any

from jobdeck.uploads.layout import CONSTRAINTS_FILE, IN_IMAGE, INCLUDE, MODULES_DIR, REQUIREMENTS_FILE
from jobs.spec import schema
from jobs.spec.model import Code, JobSpec
from jobs.spec.notes import Notes

WORK_DIR_VARIABLE = "RAY_RUNTIME_ENV_CREATE_WORKING_DIR"  # pip expands it

_REQUIREMENTS_PATH = re.compile(r"[^\s=<>@]*(\.(txt|lock|in)|/[^\s=<>@]*(?<!\.whl)(?<!\.gz))")
_TYPED_KEYS = ("setup_timeout_seconds", "eager_install", "pip_check", "uv_check")


def read_code(file: schema.JobFile, notes: Notes) -> tuple[Code, dict[str, Any]]:
    """The job's code, and Ray's runtime environment."""
    runtime_env = {key: _typed(value) for key, value in file.runtime_env.items() if value is not None}
    working_dir, image_dir = file.working_dir, ""
    if working_dir.startswith(IN_IMAGE):
        working_dir, image_dir = "", working_dir.removeprefix(IN_IMAGE)
        if file.files:
            notes.error(("files",), "Files cannot be added to a working directory in the image.")
    elif "://" in working_dir:
        runtime_env["working_dir"], working_dir = working_dir, ""

    in_image = [path.removeprefix(IN_IMAGE).rstrip("/") for path in file.py_modules if path.startswith(IN_IMAGE)]
    if remote := [path for path in file.py_modules if "://" in path and not path.startswith(IN_IMAGE)]:
        runtime_env["py_modules"] = remote

    requirements_file = ""
    if (
        len(file.requirements) == 1
        and "://" not in file.requirements[0]
        and _REQUIREMENTS_PATH.fullmatch(file.requirements[0])
    ):
        requirements_file = file.requirements[0]
    elif file.requirements:
        is_local = "working_dir" not in runtime_env
        runtime_env["pip"] = [_from_folder(line, ".") if is_local else line for line in file.requirements]

    if file.kind != "ray" and (runtime_env or requirements_file):
        key = "requirements" if file.requirements else "runtime_env" if file.runtime_env else "working_dir"
        notes.error((key,), f"Only Ray installs or fetches this. For a {file.kind} job, put it in the image.")
    code = Code(
        working_dir=working_dir,
        excludes=file.excludes,
        modules=[path for path in file.py_modules if "://" not in path],
        requirements_file=requirements_file,
        image_dir=image_dir,
        import_dirs=[posixpath.dirname(path) for path in in_image],
    )
    return code, runtime_env


def _from_folder(line: str, folder: str) -> str:
    """Ray runs pip in a folder of its own, where a relative -r or -c would find nothing."""
    include = INCLUDE.fullmatch(line)
    if not include or include["path"].startswith("/"):
        return line
    path = posixpath.normpath(posixpath.join(folder, include["path"]))
    return f'{include["option"]} "${{{WORK_DIR_VARIABLE}}}/{path}"'


def _typed(value: Any, key: str = "") -> Any:
    """Our YAML keeps every scalar as text, and Ray checks the type of a few."""
    if isinstance(value, dict):
        return {inner_key: _typed(inner, inner_key) for inner_key, inner in value.items()}
    if key in _TYPED_KEYS and isinstance(value, str):
        return int(value) if re.fullmatch(r"-?\d{1,9}", value) else value.lower() == "true"
    return value


def with_upload(
    spec: JobSpec, upload_id: str, names: Collection[str], read: Callable[[str], str], notes: Notes
) -> JobSpec:
    """Find the file's local paths among the names in an uploaded archive."""
    code, runtime_env, import_dirs = spec.code, dict(spec.runtime_env), list(spec.code.import_dirs)

    def find(path: str, packed_as: str) -> str | None:
        places = [packed_as, posixpath.relpath(path, code.working_dir or "."), posixpath.normpath(path)]
        return next((place for place in places if any(f"{name}/".startswith(f"{place}/") for name in names)), None)

    for name in spec.files.keys() & set(names):
        notes.error(("files", name), f"The upload has a {name} too. Empty this one to use that.")
    for module in code.modules:
        if found := find(module, f"{MODULES_DIR}/{posixpath.basename(module.rstrip('/'))}"):
            import_dirs.append(found if found.endswith((".whl", ".zip")) else posixpath.dirname(found) or ".")
        else:
            notes.error(("py_modules",), f"{module} is not in the upload.")
    if code.requirements_file:
        found = find(code.requirements_file, REQUIREMENTS_FILE)
        if found and found in names:
            lines = (line.strip() for line in read(found).replace("\r", "").replace("\\\n", " ").split("\n"))
            runtime_env["pip"] = [_from_folder(line, posixpath.dirname(found)) for line in lines if line[:1] not in "#"]
            if CONSTRAINTS_FILE in names and "working_dir" in runtime_env:
                notes.error(("requirements",), "With a working_dir that Ray fetches, give -c a URL.")
        else:
            notes.error(("requirements",), f"{code.requirements_file} is not in the upload.")
    return spec.but(code=code.but(upload=upload_id, import_dirs=import_dirs), runtime_env=runtime_env)
