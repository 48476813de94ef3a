"""The commands that need no portal. They import the readers only when run, so that the others start quickly."""

import json
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from jobdeck.cli import common, completion
from jobdeck.cli.common import say
from jobdeck.errors import InputError
from jobdeck.text import files

if TYPE_CHECKING:
    from jobs.spec.model import Group, JobSpec
    from jobs.spec.submission import Submission

Catalogue = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(
        autocompletion=completion.files, help="Instance types as CSV or from Arvados, in place of the shipped ones."
    ),
]


class _Report(NamedTuple):
    jobs: list["JobSpec"]
    warnings: list[str]
    blockers: Collection[str] = ()  # those of the warnings for which a portal would refuse it
    changes: list[str] | None = None  # of a quota file


def check(
    file: common.JobFile,
    name: common.Name = "",
    values: common.Values = None,
    workers: common.Workers = None,
    catalogue: Catalogue = None,
    as_json: common.AsJson = False,
) -> None:
    """Say what a job file, template, compute config, manifest, Armada, SkyPilot or quota file means, offline."""
    text = files.read_text(file, files.MAX_QUOTA_BYTES)
    report = _check_quotas(text)
    if report is None:
        if len(text.encode()) > files.MAX_BYTES:
            raise InputError(files.TOO_LARGE)
        jobs = _sized(text, name, values, workers, catalogue, "pods", with_examples=True)
        blockers = {str(each) for job in jobs for each in job.problems(job.notes.blockers)}
        report = _Report([job.spec for job in jobs], _warnings(jobs, common.folder_of(file)), blockers)
    if as_json:
        described = [_describe_job(spec) for spec in report.jobs]
        changes = {"changes": report.changes} if report.changes is not None else {}
        print(json.dumps({"jobs": described, **changes, "warnings": report.warnings}))
        return
    for spec, count in _without_repeats(report.jobs):
        print(f"{_say_job(spec, count)}:")
        for group in spec.groups:
            pods = f"{group.min_count} to {group.count}" if group.min_count < group.count else str(group.count)
            requests = f" (each pod requests {', '.join(group.pod.in_words[:2])})" if group.machine else ""
            print(f"  {pods} × {group.name}: {', '.join(group.shape.in_words)}{requests}")
    if report.changes is not None:
        print("A quota file. In an empty tree it would change:" if report.changes else "A quota file with no queues.")
        print("".join(f"  {change}\n" for change in report.changes), end="")
    for warning in report.warnings:
        print(f"{'Refused at submit' if warning in report.blockers else 'Warning'}: {warning}")


def _without_repeats(specs: list["JobSpec"]) -> Iterator[tuple["JobSpec", int]]:
    """Each with how many it stands for, since the jobs of a sweep are mostly of one size."""
    for _, alike in groupby(specs, lambda spec: (spec.step, spec.kind, spec.groups) if spec.swept else id(spec)):
        first, *rest = alike
        yield first, 1 + len(rest)


def _say_job(spec: "JobSpec", count: int) -> str:
    from jobs.kinds import KINDS

    what = f"{KINDS[spec.kind].label} job" if spec.kind in KINDS else spec.kind
    waits = " and ".join(f"{each.name} has {each.condition}" for each in spec.after)
    parts = [spec.step and f"Step {spec.step}", what, f"run {count:,} times" * (count > 1), waits and f"once {waits}"]
    return ", ".join(filter(None, parts))


def _describe_job(spec: "JobSpec") -> dict[str, Any]:
    after = [{"name": each.name, "condition": each.condition} for each in spec.after]
    known = {"step": spec.step, "after": after, "swept": spec.swept}
    return {"kind": spec.kind, "groups": list(map(_describe, spec.groups))} | {
        key: value for key, value in known.items() if value
    }


def _warnings(jobs: list["Submission"], folder: Path) -> list[str]:
    from jobdeck.uploads.packing import command_bases, missing, missing_context
    from jobs.spec.submission import BARE_CONFIG

    warnings = []
    for job in jobs:
        findings = job.notes.warnings + [each for each in job.notes.blockers if each[1] != BARE_CONFIG]
        absent = missing(job.spec.code.local, command_bases(folder))
        absent += missing_context(job.spec.build.local, command_bases(folder)) if job.spec.build else []
        warnings += [str(each) for each in job.problems(findings) + absent]
    return list(dict.fromkeys(warnings))


def _check_quotas(text: str) -> _Report | None:
    """None unless the text is a quota file."""
    from jobs.spec.manifests.reader import is_manifest, type_of
    from jobs.spec.manifests.supported import MANIFEST_KINDS
    from quotas.formats import files as quota_files
    from quotas.formats.proposal import Target
    from quotas.spec import changes
    from quotas.spec.departments import DepartmentSpec

    try:
        documents = quota_files.load(text)
    except InputError:  # a job file may need its placeholders filled first, and its reader reports any real error
        if len(text) > files.MAX_BYTES and ("kueue.x-k8s.io/" in text or "ElasticQuotaTree" in text):
            raise
        return None
    has_a_job = any(is_manifest(each) and type_of(each) in MANIFEST_KINDS for each in documents)
    if has_a_job or not any(map(quota_files.format_of, documents)):
        return None
    empty = {"root": DepartmentSpec("root")}
    proposal = quota_files.read(documents, empty, Target())
    return _Report([], proposal.warnings, changes=[str(each) for each in changes.between(empty, proposal.tree_spec)])


def render(
    file: common.JobFile,
    shape: Annotated[
        Literal["jobs", "jobset", "rayjob"],
        typer.Option("--as", help="What a job file becomes. A manifest stays its own kind."),
    ] = "jobs",
    name: common.Name = "",
    values: common.Values = None,
    workers: common.Workers = None,
    catalogue: Catalogue = None,
    mode: Annotated[Literal["pods", "machines"], typer.Option(help="Free pod shapes, or named machines.")] = "pods",
    namespace: str = "default",
) -> None:
    """Print the Kubernetes objects of a job file at its largest size. It needs no portal."""
    from jobs.kinds import rendering
    from jobs.kinds.base import LaunchSpec
    from jobs.spec import profile_limits
    from portal.text import yaml
    from quotas.spec.pod_profile import PodProfile

    objects, kind = [], {"jobset": "JobSet", "rayjob": "RayJob"}.get(shape)
    why_fixed = f"A {kind} cannot autoscale." if kind else ""
    jobs = _sized(files.read_text(file), name, values, workers, catalogue, mode, why_fixed=why_fixed)
    for number, job in enumerate(jobs, start=1):
        if shape == "rayjob" and job.spec.kind != "ray" and not job.spec.manifest:
            raise InputError(f"Only a Ray job can be a RayJob, and this is a {job.spec.kind} job.")
        if needs_queue := [] if job.spec.manifest else list(profile_limits.errors(job.spec, PodProfile(), local=False)):
            message = "Only a portal knows a queue's volumes, secrets and node pools. Its form shows the objects."
            raise InputError.of(*job.problems([(path, message) for path, _ in needs_queue]))
        for problem in job.problems(job.notes.blockers + job.notes.warnings):
            say(f"Warning: {problem}")
        # Without the portal nothing would add its workers.
        spec = job.spec.but(autoscales=False, image=job.spec.image or job.template.default_image or "IMAGE")
        launch_spec = LaunchSpec(
            "example", f"example{number:05}", 1, namespace, spec, PodProfile(), token="replace-me", shape=shape
        )
        objects += rendering.render(launch_spec)
    print(yaml.dump_all(objects), end="")


def _sized(
    text: str,
    name: str,
    values: list[str] | None,
    workers: list[str] | None,
    catalogue: typer.FileBinaryRead | None,
    mode: Literal["pods", "machines"],
    with_examples: bool = False,
    why_fixed: str = "",
) -> list["Submission"]:
    from jobs.sizing import catalogue_files, csv_catalogue
    from jobs.sizing.catalogue import Catalogue
    from jobs.sizing.hardware import ClusterHardware, Policy
    from jobs.sizing.job_size import size_job
    from jobs.spec import submission, template_drafts
    from quotas.spec.pod_profile import PodProfile

    types = (
        Catalogue(catalogue_files.read_catalogue(files.read_text(catalogue))[0])
        if catalogue
        else csv_catalogue.shipped()
    )
    hardware = ClusterHardware(types, Policy(mode=mode), checks_hardware=False)
    given = common.pairs(values, "--set")
    if with_examples:
        given = template_drafts.with_examples(text, given)
    jobs = submission.read(text, submission.Inputs(name, given, common.counts(workers)))
    for job in jobs:
        job.spec = size_job(job.spec, hardware, PodProfile(), job.notes, why_fixed)
        if job.notes.errors:
            raise InputError.of(*job.problems(job.notes.errors))
    return jobs


def _describe(group: "Group") -> dict[str, Any]:
    pod = group.shape
    shape = {"cpu": pod.cpu / 1000 if pod.cpu % 1000 else pod.cpu // 1000, "memory": pod.memory, "gpu": pod.gpu}
    return {
        "name": group.name,
        "role": group.role,
        "min": group.min_count,
        "max": group.count,
        **shape,
        "accelerator": pod.accelerator or None,
    }
