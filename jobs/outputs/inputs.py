"""What a job finds in its input folder: the outputs of the jobs that it waited for."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from jobs.models import Attempt, Dependency, Dependent, Job, Output, Prerequisite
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
    files = []
    for dependency, folder in folders_of(
        job.waits.select_related("dependency").filter(gives_inputs=True).order_by("pk")
    ).items():
        with_outputs = Prerequisite.objects.filter(dependency=dependency, job__attempts__outputs__is_certain=True)
        for each in with_outputs.distinct().order_by("pk") if dependency.output_size is not None else ():
            keep_alive()
            attempt = Attempt.objects.defer("manifests").get(
                job=each.job_id, number=default_attempt(Job(pk=each.job_id))
            )
            if attempt.outputs.filter(state=Output.State.EXPIRED).exists():
                raise InputsRemoved(each.job.name)
            prefix = "/".join(filter(None, [folder, each.folder]))
            files += [replace(file, path=f"{prefix}/{file.path}") for file in Listing(attempt).files]
    return files
