import contextlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.helpers import ROOT, job_file, unavailable, wait_for
from tests.services.cluster import SCRIPT
from tests.services.portal import Portal
from tests.services.servers import accepts_connections, program, running

pytestmark = pytest.mark.full


CHART = ROOT / "deploy/helm/jobdeck"
NODE_IP = re.search(r"NODE_IP=([\d.]+)", SCRIPT.read_text())[1]
PASSWORD = "only for this test"
WORK = "cat note.txt; until [ -e /tmp/upgraded ]; do sleep 1; done; echo still running; sleep 600"


@pytest.fixture
def databases(testcluster):
    """PostgreSQL and Redis on the node's address, in the cluster's own network. Returns their settings."""
    if testcluster is None:
        unavailable("The image is loaded by the test cluster's script.")
    binaries = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        script = f"""cd {folder}; chown nobody .
            redis-server --bind {NODE_IP} --protected-mode no --save '' --daemonize yes --pidfile {folder}/redis.pid
            runuser -u nobody -- {binaries}/initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync
            echo 'host all all all trust' >> data/pg_hba.conf
            runuser -u nobody -- {binaries}/pg_ctl start -D data -l log -o '-h {NODE_IP} -k {folder} -F'"""
        testcluster("inside", "sh", "-ec", script)
        yield {
            "JOBDECK_DATABASE_URL": f"postgres://postgres@{NODE_IP}/postgres",
            "JOBDECK_REDIS_URL": f"redis://{NODE_IP}/0",
        }
        stop = f"cd {folder}; kill $(cat redis.pid); runuser -u nobody -- {binaries}/pg_ctl stop -D data -m immediate"
        testcluster("inside", "sh", "-c", stop)


@pytest.mark.timeout(900)
def test_the_chart_installs_a_portal_that_runs_a_job_with_its_own_rights(testcluster, databases, sign_in, tmp_path):
    def call(*command, **options):
        command = [*command[:1], "--kubeconfig", testcluster.kubeconfig, "-n", "portal", *command[1:]]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    kubectl, helm, portal = "/var/tmp/testcluster-tools/bin/kubectl", program("helm"), Portal(tmp_path)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    testcluster("portal-image", next(tmp_path.glob("*.whl")), ROOT / "requirements/run.txt")
    call(kubectl, "create", "namespace", "portal")
    call(kubectl, "label", "namespace", "portal", "pod-security.kubernetes.io/enforce=restricted")
    secrets = databases | {"JOBDECK_SECRET_KEY": PASSWORD * 2, "JOBDECK_ADMIN_PASSWORD": PASSWORD}
    call(kubectl, "create", "secret", "generic", "jobdeck", *(f"--from-literal={k}={v}" for k, v in secrets.items()))
    small = {"resources": {"requests": {"cpu": "50m"}}}
    values = {"image": {"repository": "test.local/jobdeck", "tag": "1"}, "publicUrl": f"http://localhost:{portal.port}"}
    values |= dict.fromkeys(("web", "sockets", "worker"), small | {"replicas": 1}) | {"watcher": small}

    with contextlib.ExitStack() as stack:
        stack.callback(call, helm, "uninstall", "jobdeck", "--wait", "--ignore-not-found")
        logs = ["logs", "--selector=!none", "--prefix", "--tail=30", "--ignore-errors", "--max-log-requests=20"]
        stack.callback(lambda: print(call(kubectl, *logs)))  # pytest shows it after a failure
        call(helm, "install", "jobdeck", CHART, "--wait", "--timeout=6m", "-f", "-", input=json.dumps(values))
        forward = ["--kubeconfig", testcluster.kubeconfig, "-n", "portal", "port-forward", "--address=127.0.0.1"]
        forwarding = stack.enter_context(contextlib.ExitStack())

        def forward_port(service="jobdeck", port=portal.port):
            forwarding.enter_context(running([kubectl, *forward, f"service/{service}", f"{port}:80"]))
            wait_for(lambda: accepts_connections(port))

        forward_port()
        page = sign_in(portal, password=PASSWORD)
        page.goto("/settings/tokens/")
        page.get_by_label("Name").fill("test")
        page.get_by_role("button", name="Create token").click()
        portal.token = page.locator("#secret").text_content().rpartition("=")[2].strip()
        (tmp_path / "work").mkdir()
        (tmp_path / "work/note.txt").write_text("uploaded\n")
        job = job_file(WORK, working_dir=".")
        job_id = portal.cli("submit", "-", input=job, cwd=tmp_path / "work").stdout.strip()
        page.goto(f"/jobs/{job_id}/")
        expect(page.locator("#log")).to_contain_text("uploaded")
        sockets = Portal(tmp_path)  # where the Ingress sends /ws/
        sockets.token = portal.token
        forward_port("jobdeck-sockets", sockets.port)
        with sockets.open_socket(f"jobs/{job_id}/log/") as log:
            assert json.loads(log.recv(30))["lines"][0]["text"] == "uploaded"

        [pod] = json.loads(call(kubectl, "get", "pods", "-n", "jobdeck-jobs", "-o", "json"))["items"]
        assert pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
        assert "FAILED" not in call(kubectl, "exec", "deploy/jobdeck-web", "--", "jobdeck", "doctor")
        rights = call(kubectl, "auth", "can-i", "--list", "--as=system:serviceaccount:portal:jobdeck")
        assert "secrets" not in rights and "jobs.batch" not in rights

        call(helm, "upgrade", "jobdeck", CHART, "--wait", "--reuse-values", "--set", "env.JOBDECK_KEEP_LOGS_DAYS=30")
        wait_for(lambda: len(call(kubectl, "get", "pods", "-o", "name").split()) == 5)
        forwarding.close()  # it led to the old pod
        forward_port()
        call(kubectl, "exec", "-n", "jobdeck-jobs", pod["metadata"]["name"], "--", "touch", "/tmp/upgraded")
        expect(page.locator("#log")).to_contain_text("still running")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#reason")).to_have_text("Cancelled by admin.")
        wait_for(lambda: not call(kubectl, "get", "jobs,pods", "-n", "jobdeck-jobs", "-o", "name"))


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("beat.replicas=2", "replicas"),
        ("sockets.replicas=none", "replicas"),
        ("publicUrl=jobs.example.com", "publicUrl"),
        ("jobs.admission=other", "admission"),
    ],
)
@pytest.mark.slow
def test_a_wrong_value_is_refused_by_name(setting, named, tmp_path):
    command = [program("helm"), "--kubeconfig", tmp_path / "none", "template", CHART, "--set", setting]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "schema" in result.stderr
    assert named in result.stderr
