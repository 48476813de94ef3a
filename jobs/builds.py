"""Image builds. Each is a job of its own in the same queue, which the jobs that need its image wait for."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from jobs.kinds.build import KIND
from jobs.models import Job, Upload
from jobs.spec.code import DOCKERFILE
from jobs.spec.model import Asked, Build, Code, Group, JobSpec
from quotas.models import Cluster, Tenant
from quotas.profile import PodProfile

TIMEOUT_S = 2 * 3600
_BASE_IMAGE = re.compile(r"^\s*FROM\s+(?:--\S+\s+)*([^\s$]+)(?:\s|$)", re.IGNORECASE | re.MULTILINE)


class CannotBuild(Exception):
    pass


def plan(
    spec: JobSpec,
    profile: PodProfile,
    clusters: Sequence[Cluster],
    upload: Upload | None,
    read_member: Callable[[str, str], str],
) -> JobSpec:
    """The job that builds this one's image."""
    asked, settings = spec.build, profile.builds
    assert asked
    builders = [each for each in clusters if each.builder_image and each.build_namespace]
    lacking = [] if builders else ["a builder image and a namespace for builds, on the cluster's page"]
    lacking += [] if settings.repositories else ["a repository, under builds in the queue's pod profile"]
    if lacking:
        raise CannotBuild(f"Images cannot be built here until an operator sets {'; and '.join(lacking)}.")
    repository = _named("repository", asked.repository, settings.repositories)
    secret = _named("push credentials", asked.credentials, settings.credentials)
    if upload is None:
        raise CannotBuild(
            "Its context is on your machine. Upload the folder, or submit with the command line, which does."
        )
    context, dockerfile = _locate(asked, upload.file_names)

    key = hashlib.sha256(repr((upload.digest, context, dockerfile, repository, secret)).encode()).hexdigest()
    registry = f"{repository.partition('/')[0]}/"
    bases = [name for name in _BASE_IMAGE.findall(read_member(upload.pk, dockerfile)) if name.startswith(registry)]
    cluster = min(builders, key=lambda each: not each.takes_jobs)
    return JobSpec(
        name=f"Image for {spec.name}"[:200],
        kind=KIND,
        queue=spec.queue,
        cluster=cluster.name,
        namespace=cluster.build_namespace,
        priority=spec.priority,
        entrypoint="",
        image=cluster.builder_image,
        code=Code(upload=upload.pk),
        max_retries=0,
        timeout_s=TIMEOUT_S,
        grace_period_s=5,
        groups=[
            Group(
                name=KIND,
                role="worker",
                count=1,
                min_count=1,
                asked=Asked(cpu=cluster.build_cpu, memory=cluster.build_memory),
            )
        ],
        build=Build(
            repository=f"{repository}:jobdeck-{key[:32]}",
            credentials=secret,
            context=context,
            dockerfile=dockerfile,
            cache_claim=settings.cache_claim or "",
            private_bases=list(dict.fromkeys(bases)) if secret else [],
        ),
    )


def _named(what: str, name: str, known: Mapping[str, str]) -> str:
    if name in known or (not name and len(known) <= 1):
        return known.get(name) or next(iter(known.values()), "")
    if not name and "default" in known:
        return known["default"]
    trouble = f"The queue has no {what} “{name}”." if name else f"The queue has no default {what}."
    raise CannotBuild(f"{trouble} It has: {', '.join(known) or 'none'}.")


def _locate(asked: Build, names: Sequence[str]) -> tuple[str, str]:
    """The context and the Dockerfile within the upload. The command line sends the context alone."""
    if DOCKERFILE in names:
        return ".", DOCKERFILE
    context = posixpath.normpath(asked.context)
    context = context if any(name.startswith(f"{context}/") for name in names) else "."
    for path in (posixpath.join(context, asked.dockerfile), asked.dockerfile):
        if posixpath.normpath(path) in names:
            return context, posixpath.normpath(path)
    raise CannotBuild(f"{asked.dockerfile} is not in the upload.")


def key_of(spec: JobSpec) -> str:
    """Its tag, which stands for all that the image is made from."""
    return spec.build.repository.rpartition(":")[2] if spec.build and spec.kind == KIND else ""


def find_same(spec: JobSpec, queue: Tenant) -> Job | None:
    """One that has made this image, or is about to."""
    usable = [Job.State.QUEUED, Job.State.STARTING, Job.State.RUNNING, Job.State.STOPPING, Job.State.SUCCEEDED]
    same = Job.objects.filter(build_key=key_of(spec), queue=queue, state__in=usable, cancelled_by=None)
    return same.order_by("created_at").last()


def image_of(build: Job) -> str:
    """By digest, once it has succeeded."""
    pushed = build.attempts.filter(number=build.attempt_count).values_list("pods__message", flat=True)
    digest = next((each for each in pushed if re.fullmatch(r"sha256:[0-9a-f]{64}", each or "")), "")
    return f"{build.spec.build.repository.rpartition(':')[0]}@{digest}" if digest and build.spec.build else ""
