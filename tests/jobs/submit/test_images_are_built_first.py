"""Which builds are reused, and what their pods ask for. tests/end_to_end runs them."""

import pytest

from jobdeck.uploads.members import Member
from jobs.kinds import build
from jobs.kinds.base import LaunchSpec
from jobs.spec import base_images
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from quotas.departments import actions
from quotas.spec.pod_profile import PodProfile
from tests.helpers import admit, api_of, finish, job_file, post_json, submit_request

JOB = job_file(image_uri=None, containerfile="Dockerfile")
DIGEST = f"sha256:{'0' * 64}"


@pytest.fixture
def allow_builds(cluster, research, operator):
    def allow(**settings):
        cluster.builder_image, cluster.build_namespace = "builder:1", "builds"
        cluster.save()
        settings = {"repositories": {"default": "registry.test/team/images"}} | settings
        actions.change_department(research, pod_profile={"builds": settings}, actor=operator)
        return PodProfile(builds=settings)

    return allow


def build_for(user, dockerfile):
    upload = store.save([Member.of("Dockerfile", dockerfile.encode())], "context", actor=user)
    return submit_request(user, SubmitRequest(JOB, build_upload=upload.pk)).build


@pytest.mark.parametrize(
    ("base", "is_reused_soon", "is_reused_later"),
    [
        ("scratch", True, True),
        (f"registry.test/team/base@{DIGEST}", True, True),
        ("rayproject/ray:2.52.0", True, False),
        ("rayproject/ray", False, False),
        ("rayproject/ray:nightly", False, False),
        ("elsewhere.test:5000/base", False, False),
        ("python:${VERSION_3}", False, False),
        ("registry.test/team/base:1", False, False),
    ],
)
def test_a_build_is_reused_while_its_base_can_be_taken_to_be_the_same(
    allow_builds, developer, clock, base, is_reused_soon, is_reused_later
):
    allow_builds()
    first = build_for(developer, f"FROM {base}")
    assert build_for(developer, f"FROM {base}") == first  # it has not even begun
    finish(admit(first))
    assert first.state == "succeeded"
    clock.advance(minutes=1)
    assert (build_for(developer, f"FROM {base}") == first) == is_reused_soon
    clock.advance(days=1)
    assert (build_for(developer, f"FROM {base}") == first) == is_reused_later


def test_every_image_that_a_dockerfile_reads_is_found():
    dockerfile = """# FROM comment
        from --platform=linux/amd64 golang:1.24 as Tools
        FROM \\
          python
        COPY --from=tools /a /a
        COPY --from=0 /b /b
        COPY --chown=1 --from=someone/uv:latest /uv /uv
        RUN --mount=type=bind,from=data:1,target=/data echo from=nowhere
        RUN python <<END
        from os import path
        END
        FROM tools"""
    assert base_images.of(dockerfile) == ["golang:1.24", "python", "someone/uv:latest", "data:1"]


def test_a_short_name_is_pulled_with_the_credentials_for_docker_hub(allow_builds, developer):
    allow_builds(repositories={"default": "docker.io/team/images"}, credentials={"default": "login"})
    dockerfile = "FROM team/base AS first\nFROM first\nFROM registry.test/other"
    assert build_for(developer, dockerfile).spec.build.private_bases == ["team/base"]


def pod_of(job, profile, number=1, **fields):
    return build.template(LaunchSpec("here", job.pk, number, "builds", job.spec, profile, "", **fields))


@pytest.mark.parametrize(
    ("given", "kueue_labels", "requested"),
    [({}, None, "10Gi"), ({"scratch": "80Gi"}, None, "80Gi"), ({}, {}, None), ({"scratch": "80Gi"}, {}, "80Gi")],
)
def test_a_build_requests_disk(allow_builds, developer, given, kueue_labels, requested):
    profile = allow_builds(**given)
    [push] = pod_of(build_for(developer, "FROM scratch"), profile, kueue_labels=kueue_labels)["spec"]["containers"]
    assert push["resources"]["requests"].get("ephemeral-storage") == requested


def test_a_service_account_pulls_and_pushes_and_is_kept_from_the_steps(allow_builds, developer):
    profile = allow_builds(service_account="pusher")
    pod = pod_of(build_for(developer, "FROM registry.test/team/base"), profile)
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["automountServiceAccountToken"]) == ("pusher", False)
    skipped = pod["metadata"]["annotations"]["eks.amazonaws.com/skip-containers"].split(",")
    assert [each["name"] for each in pod["spec"]["initContainers"] if each["name"] not in skipped] == ["pull"]


def test_no_two_builds_push_one_tag(allow_builds, developer):
    profile, first = allow_builds(), build_for(developer, "FROM python")
    finish(admit(first))
    pods = [pod_of(first, profile), pod_of(first, profile, 2), pod_of(build_for(developer, "FROM python"), profile)]
    assert len({pod["spec"]["containers"][0]["command"][-2] for pod in pods}) == 3


def test_a_preview_says_what_is_lacking_before_there_is_a_context(allow_builds, developer):
    def preview():
        return post_json(api_of(developer), "jobs/preview/", {"text": JOB, "will_upload": True})

    assert "a builder image and a namespace for builds" in preview().json()["detail"]
    allow_builds()
    assert preview().status_code == 200
