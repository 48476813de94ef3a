"""The commands that need no portal. They import the readers only when run, so that the others start quickly."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from portal.cli import common
from portal.cli.logs import say
from portal.text import files
from portal.text.problems import InputError
from portal.text.quantities import cpu_quantity, say_memory

if TYPE_CHECKING:
    from jobs.spec.model import Group
    from jobs.spec.submission import Submission

Catalogue = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(help="Instance types as CSV or from Arvados, in place of the shipped ones."),
]


def check(
    file: common.JobFile,
    name: common.Name = "",
    values: common.Values = None,
    workers: common.Workers = None,
    catalogue: Catalogue = None,
    as_json: common.AsJson = False,
) -> None:
    """Read a job file, template or compute config, and show its pods. It needs no portal."""
    from portal.cli.packing import missing

    with common.reporting():
        jobs = _sized(file, name, values, workers, catalogue, "pods", with_examples=True)
    warnings = []
    for job in jobs:
        findings = job.notes.warnings + [each for each in job.notes.blockers if each[0]]
        warnings += [str(each) for each in job.problems(findings) + missing(job.spec.code, common.folder_of(file))]
    if as_json:
        described = [{"kind": job.spec.kind, "groups": [_describe(group) for group in job.spec.groups]} for job in jobs]
        print(json.dumps({"jobs": described, "warnings": warnings}))
        return
    for job in jobs:
        print(f"{job.spec.kind.capitalize()} job:")
        for group in job.spec.groups:
            count = f"{group.min_count} to {group.count}" if group.min_count < group.count else str(group.count)
            devices = f", {group.pod.gpu} {group.pod.accelerator or 'GPU'}" if group.pod.gpu else ""
            devices += "".join(f", {amount} {resource}" for resource, amount in group.pod.extended.items())
            print(
                f"  {count} × {group.name}: {cpu_quantity(group.pod.cpu)} CPU, {say_memory(group.pod.memory)}{devices}"
            )
    for warning in warnings:
        print(f"Warning: {warning}")


def render(
    file: common.JobFile,
    shape: Annotated[Literal["jobs"], typer.Option("--as", help="The kind of objects.")] = "jobs",
    name: common.Name = "",
    values: common.Values = None,
    workers: common.Workers = None,
    catalogue: Catalogue = None,
    mode: Annotated[Literal["pods", "machines"], typer.Option(help="Free pod shapes, or named machines.")] = "pods",
    namespace: str = "default",
) -> None:
    """Print the Kubernetes objects of a job file at its largest size. It needs no portal."""
    from jobs.kinds import manifests
    from jobs.kinds.base import Run
    from jobs.spec import grants
    from portal.text import yaml
    from quotas.profile import PodProfile

    objects = []
    with common.reporting():
        for number, job in enumerate(_sized(file, name, values, workers, catalogue, mode), start=1):
            if needs_queue := list(grants.errors(job.spec, PodProfile(), local=False)):
                message = "Only a portal knows a queue's volumes, secrets and node pools. Its form shows the objects."
                raise InputError(*job.problems([(path, message) for path, _ in needs_queue]))
            for problem in job.problems(job.notes.blockers + job.notes.warnings):
                say(f"Warning: {problem}")
            spec = job.spec.but(image=job.spec.image or job.template.default_image or "IMAGE")
            run = Run("example", f"example{number:05}", 1, namespace, spec, PodProfile(), token="replace-me")
            objects += manifests.render(run)
    print(yaml.dump_all(objects), end="")


def _sized(
    file: typer.FileBinaryRead,
    name: str,
    values: list[str] | None,
    workers: list[str] | None,
    catalogue: typer.FileBinaryRead | None,
    mode: Literal["pods", "machines"],
    with_examples: bool = False,
) -> list["Submission"]:
    from jobs.sizing import csv_catalogue, formats
    from jobs.sizing.catalogue import Catalogue
    from jobs.sizing.resolve import size_job
    from jobs.sizing.site import Policy, Site
    from jobs.spec import drafts, submission
    from quotas.profile import PodProfile

    types = Catalogue(formats.read_catalogue(files.read_text(catalogue))[0]) if catalogue else csv_catalogue.shipped()
    site = Site(types, Policy(mode=mode), checks_hardware=False)
    text, given = files.read_text(file), common.pairs(values, "--set")
    if with_examples:
        given = drafts.with_examples(text, given)
    jobs = submission.read(text, submission.Inputs(name, given, common.counts(workers)))
    for job in jobs:
        job.spec = size_job(job.spec, site, PodProfile(), job.notes)
        if job.notes.errors:
            raise InputError(*job.problems(job.notes.errors))
    return jobs


def _describe(group: "Group") -> dict[str, Any]:
    pod = group.pod
    shape = {"cpu": pod.cpu / 1000 if pod.cpu % 1000 else pod.cpu // 1000, "memory": pod.memory, "gpu": pod.gpu}
    return {
        "name": group.name,
        "role": group.role,
        "min": group.min_count,
        "max": group.count,
        **shape,
        "accelerator": pod.accelerator or None,
    }
