"""Real buildah, and a real registry that wants a password."""

import base64
import json
import secrets
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jobs.kinds import build
from tests.helpers import BUSYBOX, job_file, wait_for

pytestmark = pytest.mark.full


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


def allow_builds(portal, kube, env=None, **settings):
    config = json.dumps({"auths": {REGISTRY: {"auth": LOGIN}}})
    secret = {"metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson"}
    secret["stringData"] = {".dockerconfigjson": config}
    kube.enforce("privileged")  # as the namespace for builds has to be
    kube.create("secrets", secret)
    assert kube.request("POST", "/api/v1/namespaces/default/secrets", secret).status in (201, 409)
    builder = {"builder_image": "test.local/builder:1", "build_namespace": kube.namespace, "build_cpu": 0.1}
    portal.api.patch("clusters/test/", json=builder).raise_for_status()
    builds = {"repositories": {"words": f"{REGISTRY}/team/words"}, "credentials": {"push": "login"}}
    portal.set_queue(pod_profile={"builds": builds | settings, "pull_secrets": ["login"], "env": env or {}})


def test_an_image_is_built_once_pushed_pulled_and_run_by_digest(portal, kube, context, sign_in):
    def run():
        job_id = portal.cli("submit", "job.yaml", cwd=context).stdout.strip()
        return portal.wait_for_state(job_id, "succeeded")

    refused = portal.cli("submit", "job.yaml", cwd=context)
    assert refused.returncode == 2 and "a builder image and a namespace for builds" in refused.stderr
    assert "Uploaded" not in refused.stderr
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


def push_base(kube, name, word):
    """As someone outside the portal would: an image with a shell, and the word in /word."""
    script = f"""mkdir /tmp/base; cd /tmp/base; cp /shared/busybox .; echo {word} >word
        printf 'FROM scratch\\nCOPY busybox /bin/sh\\nCOPY busybox /bin/cat\\nCOPY word /word' >Dockerfile
        buildah --root /shared/storage --storage-driver vfs build --isolation chroot --tag base .
        buildah --root /shared/storage --storage-driver vfs push --creds builder:builder-password \
            base docker://{REGISTRY}/{name}"""
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    copy = {"name": "copy", "image": BUSYBOX, "command": ["cp", "/bin/busybox", "/shared"], **shared}
    push = {"name": "push", "image": "test.local/builder:1", "command": ["sh", "-ec", script], **shared}
    push |= {"securityContext": build._SECURITY}
    pod = {"restartPolicy": "Never", "initContainers": [copy], "containers": [push]}
    pod_name = f"push-{secrets.token_hex(4)}"
    kube.create(
        "pods", {"metadata": {"name": pod_name}, "spec": pod | {"volumes": [{"name": "shared", "emptyDir": {}}]}}
    )
    wait_for(lambda: kube.get(kube.path(f"pods/{pod_name}"))["status"]["phase"] in ("Succeeded", "Failed"))
    log = kube.request("GET", kube.path(f"pods/{pod_name}/log")).data.decode()
    assert kube.get(kube.path(f"pods/{pod_name}"))["status"]["phase"] == "Succeeded", log


def word_in_image(portal, folder):
    (folder / "job.yaml").write_text(job_file("cat /word", image_uri=None, containerfile="Dockerfile"))
    job_id = portal.cli("submit", "job.yaml", cwd=folder).stdout.strip()
    job = wait_for(lambda: (job := portal.job(job_id))["ended_at"] and job, 180)
    assert job["state"] == "succeeded", portal.log(job["build"])
    return portal.log(job_id)


def test_a_private_base_image_that_has_changed_is_pulled_again(portal, kube, claim, tmp_path):
    kube.create("serviceaccounts", {"metadata": {"name": "pusher"}})
    allow_builds(portal, kube, cache_claim=claim, service_account="pusher", scratch="1Gi")
    (tmp_path / "Dockerfile").write_text(f"FROM {REGISTRY}/team/base:1\nRUN cat /word")
    for word in ("old", "new"):
        push_base(kube, "team/base:1", word)
        assert word_in_image(portal, tmp_path) == [word]


def test_a_short_name_means_docker_hub_and_is_pulled_again(portal, kube, claim, tmp_path):
    """The test's registry stands in for Docker Hub, through settings in the home folder."""
    allow_builds(portal, kube, env={"HOME": "/jobdeck/work"}, cache_claim=claim)
    files = {
        ".config/containers/registries.conf.d/hub.conf": (
            f'[[registry]]\nprefix = "docker.io"\nlocation = "{REGISTRY}/hub"\ninsecure = true\n'
        ),
        ".docker/config.json": json.dumps({"auths": {REGISTRY: {"auth": LOGIN}}}),
        "Dockerfile": "FROM someone/base\nRUN cat /word",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for word in ("old", "new"):
        push_base(kube, "hub/someone/base", word)
        assert word_in_image(portal, tmp_path) == [word]
