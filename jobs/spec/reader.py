"""From a parsed job file to the job description."""

from pydantic import ValidationError

from jobs.spec import dialects, schema, unknown_keys
from jobs.spec.code import read_code
from jobs.spec.groups import read_groups
from jobs.spec.model import JobSpec, Mount
from jobs.spec.notes import Notes
from portal.text.names import check_image
from portal.text.terminal import clean_message
from portal.text.validation import findings
from portal.text.yaml import Document

_NO_BUILDS = "Images are not built here. Build and push it, then name it in image_uri."


def read_job(document: Document, notes: Notes) -> JobSpec | None:
    """None when the file is too wrong to describe a job; `notes` then has the errors."""
    notes.warnings += dialects.modernise(document)
    try:
        file = schema.JobFile.model_validate(document.data)
    except ValidationError as error:
        misspelt = [
            (path, hint) for path, hint, is_misspelt in unknown_keys.among(document.data, schema.JobFile) if is_misspelt
        ]
        notes.errors += [*findings(error), *misspelt]
        return None
    for path, message, is_misspelt in unknown_keys.in_section(file):
        (notes.errors if is_misspelt else notes.warnings).append((path, message))
    _check_image(file, notes)
    code, runtime_env = read_code(file, notes)
    return JobSpec(
        name=file.name or clean_message(file.entrypoint, limit=60),
        kind=file.kind,
        queue=file.queue,
        job_set=file.job_set,
        priority=file.priority,
        may_borrow=file.borrow,
        entrypoint=file.entrypoint,
        image=file.image_uri.strip(),
        env={name: value for name, value in file.env_vars.items() if name not in file.secrets},
        secrets=file.secrets,
        files=file.files,
        code=code,
        runtime_env=runtime_env,
        mounts=[Mount(name=each.name, mount_path=each.mount_path, read_only=each.read_only) for each in file.volumes],
        checkpoint_volume=file.checkpoint_volume,
        max_retries=file.max_retries,
        timeout_s=file.timeout_s,
        start_timeout_s=file.compute_config.flags.workload_starting_timeout,
        grace_period_s=file.grace_period_s,
        groups=read_groups(file, notes),
    )


def _check_image(file: schema.JobFile, notes: Notes) -> None:
    if file.containerfile:
        notes.blockers.append((("containerfile",), _NO_BUILDS))
    if file.image_uri.startswith("${arnold_docker_build"):
        notes.blockers.append((("image_uri",), _NO_BUILDS))
    elif file.image_uri:
        try:
            check_image(file.image_uri.strip())
        except ValueError as error:
            notes.blockers.append((("image_uri",), str(error)))
