"""Real buildah, and a real registry that wants a password."""

import base64
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.helpers import job_file, wait_for

REGISTRY = "10.250.0.1:5000"
LOGIN = base64.b64encode(b"builder:builder-password").decode()
DOCKERFILE = f"""\
FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "/bin"]
COPY word /word
COPY . /context
RUN echo copied: $(ls -A /context)
RUN echo "a step sees $(grep -rls {LOGIN[:-1]}[{LOGIN[-1]}] /jobdeck /run /var /root /proc/1/environ | wc -l) secrets"
"""


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig, provide):
    provide("builder-image"), provide("registry")
    return start_portal().up("--kubeconfig", kubeconfig)


@pytest.fixture
def context(tmp_path):
    (tmp_path / "busybox").write_bytes(Path("/bin/busybox").read_bytes())
    (tmp_path / "busybox").chmod(0o755)
    (tmp_path / "word").write_text("first\n")
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    macro = "${arnold_docker_build:words,.,Dockerfile,push}"
    (tmp_path / "job.yaml").write_text(job_file("cat /word", image_uri=macro))
    return tmp_path


def allow_builds(portal, kube):
    config = json.dumps({"auths": {REGISTRY: {"auth": LOGIN}}})
    secret = {"metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson"}
    secret["stringData"] = {".dockerconfigjson": config}
    kube.create("secrets", secret)
    assert kube.request("POST", "/api/v1/namespaces/default/secrets", secret).status in (201, 409)
    builder = {"builder_image": "test.local/builder:1", "build_namespace": kube.namespace, "build_cpu": 0.1}
    portal.api.patch("clusters/test/", json=builder).raise_for_status()
    builds = {"repositories": {"words": f"{REGISTRY}/team/words"}, "credentials": {"push": "login"}}
    portal.set_queue(pod_profile={"builds": builds, "pull_secrets": ["login"]})


def test_an_image_is_built_once_pushed_pulled_and_run_by_digest(portal, kube, context, sign_in):
    def run():
        job_id = portal.cli("submit", "job.yaml", cwd=context).stdout.strip()
        return portal.wait_for_state(job_id, "succeeded")

    refused = portal.cli("submit", "job.yaml", cwd=context)
    assert refused.returncode == 2 and "a builder image and a namespace for builds" in refused.stderr
    allow_builds(portal, kube)
    first, again = run(), run()
    assert (portal.log(first["id"]), again["build"]) == (["first"], first["build"])
    assert first["image"].startswith(f"{REGISTRY}/team/words@sha256:") and again["image"] == first["image"]
    assert "a step sees 0 secrets" in portal.log(first["build"])
    assert "copied: Dockerfile busybox job.yaml word" in portal.log(first["build"])
    assert portal.job(first["build"])["attempts"][0]["namespace"] == kube.namespace

    # The changed file builds on the private image, and its step is seen while it runs.
    (context / "Dockerfile").write_text(f"FROM {first['image']}\nRUN echo working on $(cat /word); sleep 600")
    (context / "job.yaml").write_text(job_file(image_uri=None, containerfile="Dockerfile"))
    page = sign_in(portal)
    page.goto(f"/jobs/{portal.cli('submit', 'job.yaml', cwd=context).stdout.strip()}/")
    expect(page.locator("#build")).to_contain_text("working on first")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#build .state")).to_have_text("Cancelled")
    wait_for(lambda: not kube.leftovers())

    (context / "Dockerfile").write_text("FROM scratch\nCOPY absent /")
    failed = portal.wait_for_state(portal.cli("submit", "job.yaml", cwd=context).stdout.strip(), "failed")
    assert failed["findings"][0]["code"] == "build-failed" and "absent" in portal.log(failed["build"])[-1]
