"""The variables that only a pod can set, since they build on its image's own or on its working directory."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from jobs.spec.env_references import as_shell_word
from jobs.spec.model import JobSpec

PYTHON_PATH = "PYTHONPATH"


def around(command: Sequence[str], spec: JobSpec, fixed: Collection[str]) -> list[str]:
    """`fixed` names the variables that the job may not change."""
    lines = [f"export {name}={as_shell_word(value)}" for name, value in spec.expanded_env if name not in fixed]
    if extends_image_path(spec):
        own = as_shell_word(dict(spec.expanded_env).get(PYTHON_PATH, "")) or shlex.quote(spec.env[PYTHON_PATH])
        lines = [each for each in lines if not each.startswith(f"export {PYTHON_PATH}=")] + [_before_python_path(own)]
    lines += _import_lines(spec)
    return ["/bin/sh", "-c", "\n".join([*lines, 'exec "$@"']), "sh", *command] if lines else list(command)


def extends_image_path(spec: JobSpec) -> bool:
    """Beside a working directory, Ray puts a job's PYTHONPATH before the image's, and not in its place."""
    return _has_ray_working_dir(spec) and bool(spec.env.get(PYTHON_PATH) or PYTHON_PATH in dict(spec.expanded_env))


def _has_ray_working_dir(spec: JobSpec) -> bool:
    return spec.kind == "ray" and bool(spec.code.upload or spec.code.image_dir or spec.files)


def _import_lines(spec: JobSpec) -> Iterator[str]:
    """In Ray's order: the modules, the working directory, and then whatever was on Python's path."""
    folders = []
    for path in spec.code.import_dirs:
        folder = ("" if path.startswith("/") else '"$PWD"/') + shlex.quote(path)
        if path.endswith(".whl"):  # from within the archive, it would find neither its data nor its compiled parts
            unpack = f'"$(command -v python3 || echo python)" -I -m zipfile -e {folder} {folder}.d'
            yield f"[ -d {folder}.d ] || {unpack} || exit"
            folder += ".d"
        folders.append(folder)
    if _has_ray_working_dir(spec):
        yield 'export RAY_RUNTIME_ENV_CREATE_WORKING_DIR="$PWD"'  # requirements may name files by it
        folders.append('"$PWD"')
    if folders:
        yield _before_python_path(":".join(folders))


def _before_python_path(word: str) -> str:
    return f'export {PYTHON_PATH}={word}"${{{PYTHON_PATH}:+:${PYTHON_PATH}}}"'
