import subprocess

from tests.helpers import job_file
from tests.services.portal import BIN, clean_environment

CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(start_portal, kubeconfig, tmp_path):
    """On a cluster, so that no made-up job can run on this machine."""
    portal = start_portal().up("--kubeconfig", kubeconfig)
    job = portal.wait_for_state(portal.submit(job_file("echo hello", job_set="nightly")), "succeeded")
    month = portal.api.get("costs/").json()[0]["name"]
    known = {"jobs": ("id", job["id"]), "job-sets": ("id", job["job_set"]["id"]), "costs": ("name", month)}
    known |= {"queues": ("name", "default"), "clusters": ("name", "test"), "templates": ("name", "shell")}
    config = "".join(
        f'[[operations]]\ninclude-path-regex = "/{route}/"\nparameters = {{ "path.{key}" = "{value}" }}\n'
        for route, (key, value) in known.items()
    )
    (tmp_path / "schemathesis.toml").write_text(config)
    options = [f"--checks={CHECKS}", "--max-examples=15", "--seed=0", "--phases=coverage,fuzzing", "--no-color"]
    # A made-up path could name a kubeconfig, and removing things would leave the other routes nothing to answer with.
    options += ["--exclude-operation-id=clusters_create", "--exclude-method=DELETE"]
    command = [BIN / "schemathesis", "run", f"{portal.url}/api/v1/schema/", f"-HAuthorization: Bearer {portal.token}"]
    result = subprocess.run([*command, *options], cwd=tmp_path, env=clean_environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
