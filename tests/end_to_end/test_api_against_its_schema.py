import subprocess

import pytest

from tests.helpers import job_file
from tests.services.portal import BIN, clean_environment

pytestmark = pytest.mark.full


CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance,content_type_conformance"


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(start_portal, kubeconfig, tmp_path):
    """On a cluster, so that no made-up job can run on this machine."""
    portal = start_portal().up("--kubeconfig", kubeconfig)
    job = portal.wait_for_state(portal.submit(job_file("echo hello", job_set="nightly")), "succeeded")
    month = portal.api.get("costs/").json()[0]["name"]
    known = {"jobs": ("id", job["id"]), "job-sets": ("id", job["job_set"]["id"]), "costs": ("name", month)}
    known |= {"queues": ("name", "default"), "clusters": ("name", "test"), "templates": ("name", "shell")}
    webhook = {"department": "default", "url": "http://127.0.0.1:9/", "format": "chat", "occasions": ["budget"]}
    known["webhooks"] = ("id", portal.api.post("webhooks/", json=webhook).raise_for_status().json()["id"])
    config = "".join(
        f'[[operations]]\ninclude-path-regex = "/{route}/"\nparameters = {{ "path.{key}" = "{value}" }}\n'
        for route, (key, value) in known.items()
    )
    (tmp_path / "schemathesis.toml").write_text(config)
    options = [f"--checks={CHECKS}", "--max-examples=15", "--seed=0", "--phases=coverage,fuzzing", "--no-color"]
    command = [BIN / "schemathesis", "run", f"{portal.url}/api/v1/schema/", f"-HAuthorization: Bearer {portal.token}"]
    # A made-up path could name a kubeconfig, and a made-up webhook any host.
    unsafe = ["--exclude-operation-id=clusters_create", "--exclude-operation-id=webhooks_create"]
    # Removing things comes last, or other routes would have nothing to show.
    for part in ([*unsafe, "--exclude-method=DELETE"], ["--include-method=DELETE"]):
        run = subprocess.run([*command, *options, *part], cwd=tmp_path, env=clean_environment(), capture_output=True)
        print(run.stdout.decode(), run.stderr.decode())
        assert run.returncode == 0
