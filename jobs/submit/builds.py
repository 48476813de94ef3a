"""Image builds. Each is a job of its own in the same queue, which the jobs that need its image wait for."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from jobdeck.uploads.layout import DOCKERFILE
from jobs.kinds.build import KIND
from jobs.models import Job, Upload
from jobs.spec import base_images
from jobs.spec.model import Asked, Build, Code, Group, JobSpec
from quotas.models import Cluster, Department
from quotas.spec.pod_profile import PodProfile

TIMEOUT_S = 2 * 3600
REUSE_S = 24 * 3600


class CannotBuild(Exception):
    pass


def destination(asked: Build, profile: PodProfile, clusters: Sequence[Cluster]) -> tuple[Cluster, str, str]:
    """The cluster that builds, the repository, and the Secret for it. This much is known without the context."""
    settings = profile.builds
    builders = [each for each in clusters if each.builder_image and each.build_namespace]
    lacking = [] if builders else ["a builder image and a namespace for builds, on the cluster's page"]
    lacking += [] if settings.repositories else ["a repository, under builds in the queue's pod profile"]
    if lacking:
        raise CannotBuild(f"Images cannot be built here until an operator sets {'; and '.join(lacking)}.")
    repository = _named("repository", asked.repository, settings.repositories)
    secret = _named("push credentials", asked.credentials, settings.credentials)
    return min(builders, key=lambda each: not each.takes_jobs), repository, secret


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
    cluster, repository, secret = destination(asked, profile, clusters)
    if upload is None:
        raise CannotBuild(
            "Its context is on your machine. Upload the folder, or submit with the command line, which does."
        )
    context, dockerfile = _locate(asked, upload.file_names)

    key = hashlib.sha256(repr((upload.digest, context, dockerfile, repository, secret)).encode()).hexdigest()
    bases, registry = base_images.of(read_member(upload.pk, dockerfile)), base_images.registry_of(repository)
    own_bases = [name for name in bases if "$" not in name and base_images.registry_of(name) == registry]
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
            private_bases=own_bases if secret or settings.service_account else [],
            reuse_s=_reuse_s(bases, own_bases),
        ),
    )


def _reuse_s(bases: Sequence[str], own_bases: Sequence[str]) -> int | None:
    """The portal cannot ask a registry whether a tag has moved, so it goes by how likely that is."""
    tagged = [name for name in bases if not base_images.has_digest(name)]
    if not tagged:
        return None
    return 0 if any(name in own_bases or not base_images.has_version(name) for name in tagged) else REUSE_S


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
    """The start of its tag, which stands for all that the image is made from but its base images."""
    return spec.build.repository.rpartition(":")[2] if spec.build and spec.kind == KIND else ""


def find_same(spec: JobSpec, queue: Department) -> Job | None:
    """One that is about to make this image, or has made it so lately that its base images are taken to be the same."""
    assert spec.build
    succeeded = Q(state=Job.State.SUCCEEDED)
    if spec.build.reuse_s is not None:
        succeeded &= Q(ended_at__gt=timezone.now() - timedelta(seconds=spec.build.reuse_s))
    same = Job.objects.filter(
        ~Q(state__in=Job.FINAL) | succeeded, build_key=key_of(spec), queue=queue, cancelled_by=None
    )
    return same.order_by("created_at").last()


def image_of(build: Job) -> str:
    """By digest, once it has succeeded."""
    pushed = build.attempts.filter(number=build.attempt_count).values_list("pods__message", flat=True)
    digest = next((each for each in pushed if re.fullmatch(r"sha256:[0-9a-f]{64}", each or "")), "")
    return f"{build.spec.build.repository.rpartition(':')[0]}@{digest}" if digest and build.spec.build else ""
