"""From a parsed job file to the job description."""

import posixpath

from pydantic import ValidationError

from jobs.spec import aliases, env_references, schema, unknown_keys
from jobs.spec.gpus import VISIBLE_GPUS
from jobs.spec.groups import read_groups
from jobs.spec.model import Build, JobSpec, Mount
from jobs.spec.notes import Notes
from jobs.spec.runtime_env import read_code
from portal.text.names import check_image
from portal.text.terminal import clean_message
from portal.text.validation import findings
from portal.text.yaml import Document

BUILD_MACRO = "${arnold_docker_build:"


def read_job(document: Document, notes: Notes) -> JobSpec | None:
    """None when the file is too wrong to describe a job; `notes` then has the errors."""
    notes.warnings += aliases.modernise(document)
    try:
        file = schema.JobFile.model_validate(document.data)
    except ValidationError as error:
        refused = [
            (path, hint) for path, hint, is_error in unknown_keys.among(document.data, schema.JobFile) if is_error
        ]
        notes.errors += [*findings(error), *refused]
        return None
    for path, message, is_error in unknown_keys.in_section(file):
        (notes.errors if is_error else notes.warnings).append((path, message))
    if VISIBLE_GPUS in file.env_vars:
        notes.warn(("env_vars", VISIBLE_GPUS), "Not used: a pod sees the GPUs that it asks for.")
    if file.spark_conf and file.kind != "spark":
        notes.error(("spark_conf",), "Only a job with kind: spark has these settings.")
    if "\xa0" in file.entrypoint:
        notes.warn(("entrypoint",), "It has a no-break space, which the shell reads as part of a word.")
    variables = {name: value for name, value in file.env_vars.items() if name not in file.secrets}
    env, expanded_env = env_references.split(variables)
    image, build = _read_image(file, notes)
    code, runtime_env = read_code(file, notes)
    return JobSpec(
        name=name_of(file.name, file.entrypoint),
        kind=file.kind,
        queue=file.queue,
        cluster=file.cluster,
        job_set=file.job_set,
        priority=file.priority,
        may_borrow=file.borrow,
        entrypoint=file.entrypoint,
        image=image,
        build=build,
        env=env,
        expanded_env=expanded_env,
        secrets=file.secrets,
        files=file.files,
        code=code,
        runtime_env=runtime_env,
        spark_conf=file.spark_conf,
        mounts=[Mount(name=each.name, mount_path=each.mount_path, read_only=each.read_only) for each in file.volumes],
        checkpoint_volume=file.checkpoint_volume,
        max_retries=file.max_retries,
        timeout_s=file.timeout_s,
        start_timeout_s=file.compute_config.flags.workload_starting_timeout,
        idle_timeout_s=file.compute_config.flags.idle_termination_seconds,
        grace_period_s=file.grace_period_s,
        keep_failed_s=file.keep_failed_s or 0,
        ports=file.ports,
        reads_metrics=file.metrics is not False,
        metrics=file.metrics if isinstance(file.metrics, dict) else {},
        stall_timeout_s=file.stall_timeout_s,
        groups=read_groups(file, notes),
    )


def name_of(given: str, entrypoint: str) -> str:
    return given or clean_message(entrypoint, limit=60)


def _read_image(file: schema.JobFile, notes: Notes) -> tuple[str, Build | None]:
    image = file.image_uri.strip()
    if file.containerfile:
        if image:
            notes.error(("containerfile",), "Give either image_uri or containerfile, not both.")
        folder, name = posixpath.split(file.containerfile)
        return "", Build(context=folder or ".", dockerfile=name)
    if image.startswith(BUILD_MACRO):
        arguments = [word.strip() for word in image.removeprefix(BUILD_MACRO).removesuffix("}").split(",")]
        if not image.endswith("}") or len(arguments) > 4:
            notes.error(("image_uri",), f"Write it as {BUILD_MACRO}repository,context,dockerfile,credentials}}.")
        repository, context, dockerfile, credentials, *_ = [*arguments, "", "", ""]
        paths = {"context": context or ".", "dockerfile": dockerfile or "Dockerfile"}
        return "", Build(repository=repository, credentials=credentials, **paths)
    try:
        return image and check_image(image), None
    except ValueError as error:
        notes.block(("image_uri",), str(error))
        return image, None
