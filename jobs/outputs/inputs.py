"""What a job finds in its input folder: the outputs of the jobs that it waited for."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from jobs.models import Dependency, Dependent, Job, Output
from jobs.outputs.listing import ListedFile, Listing, default_attempt

MAX_FOLDER_BYTES = 200


class InputsRemoved(Exception):
    """Its argument is the name of the job that had left them."""


def folder_name(text: str) -> str:
    name = text.replace("/", "_").encode()[:MAX_FOLDER_BYTES].decode(errors="ignore")
    return f"_{name}" if name.startswith(".") else name


def folders_of(waits: Iterable[Dependent]) -> dict[Dependency, str]:
    """Jobs that are named by their ids may have the same name. They are then numbered in the order given."""
    seen, folders = Counter[str](), {}
    for wait in waits:
        name = folder_name(wait.dependency.name)
        while seen[numbered := f"{name}-{seen[name] + 1}" if seen[name] else name]:
            seen[name] += 1
        seen[numbered] += 1
        folders[wait.dependency] = numbered
    return folders


def files_of(job: Job, keep_alive: Callable[[], object]) -> list[ListedFile]:
    waits, files = job.waits.filter(gives_inputs=True).select_related("dependency").order_by("pk"), []
    for dependency, folder in folders_of(waits).items():
        with_outputs = dependency.prerequisites.filter(job__attempts__outputs__is_certain=True).distinct()
        for each in with_outputs.order_by("pk") if dependency.output_size is not None else ():
            keep_alive()
            prefix = "/".join(filter(None, [folder, each.folder]))
            files += [replace(file, path=f"{prefix}/{file.path}") for file in _outputs_of(each.job_id)]
    return files


def _outputs_of(job_id: str) -> list[ListedFile]:
    job = Job.objects.only("name", "spec").get(pk=job_id)
    attempt = job.attempts.defer("manifests").get(number=default_attempt(job) or 1)
    if attempt.outputs.filter(state=Output.State.EXPIRED).exists():
        raise InputsRemoved(job.name)
    return Listing(attempt, is_for_program=True).files
