import re
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.helpers import ROOT, job_file, unavailable, wait_for
from tests.services.portal import BIN

pytestmark = pytest.mark.full

GROWS_AND_SHRINKS = """
import time, ray
ray.init(logging_level="ERROR")
ray.get(ray.remote(lambda: None).remote())
while "CPU" in ray.cluster_resources():
    time.sleep(0.1)
"""


def test_the_batch_example_succeeds(local_portal):
    result = local_portal.cli("submit", ROOT / "examples/batch-job.yaml", "--follow", "--raw")
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == [f"pod {pod} counts {n}" for pod in (0, 1) for n in (1, 2, 3)]


def test_the_ray_example_and_a_job_that_autoscales_succeed_and_address_only_loopback(start_portal):
    if not shutil.which("strace"):
        unavailable("strace is not installed.")
    portal = start_portal(is_migrated=False)
    trace = portal.folder / "trace"
    traced = [
        "strace",
        "-D",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        trace,
        BIN / "jobdeck",
    ]
    result = portal.up(command=traced).cli("submit", ROOT / "examples/ray-small-job.yaml", "--follow", "--raw")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "workers: 2"), result.stderr
    size = {"required_resources": {"CPU": "100m", "memory": "2Gi"}}
    config = {"head_node": size, "worker_nodes": [size | {"min_nodes": 0, "max_nodes": 2}]}
    config["flags"] = {"idle_termination_seconds": 2}
    text = job_file("python main.py", kind="ray", files={"main.py": GROWS_AND_SHRINKS}, compute_config=config)
    [attempt] = portal.wait_for_state(portal.submit(text), "succeeded")["attempts"]
    assert [pod["phase"] for pod in attempt["pods"]] == ["succeeded", "succeeded"]

    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text(errors="replace")))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert psutil.Process(portal.process.pid).children() == []


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_restart_keeps_the_data_and_leaves_no_job_running(start_portal, ending):
    portal = start_portal().up()
    token = portal.token
    lost = portal.submit(job_file("echo $$; sleep 600"))
    retried = portal.submit(job_file('echo up; [ "$JOBDECK_ATTEMPT" = 2 ] || sleep 600', max_retries=1))
    [pid] = wait_for(lambda: portal.log(retried) and portal.log(lost))
    portal.process.send_signal(ending)
    portal.process.wait()
    wait_for(lambda: not psutil.pid_exists(int(pid)))

    portal.up()
    assert portal.token == token
    assert sorted(path.name for path in portal.folder.iterdir()) == ["data", "portal.log"]
    assert "The portal stopped" in portal.wait_for_state(lost, "failed")["reason"]
    assert portal.log(lost)[0] == pid
    portal.wait_for_state(retried, "succeeded")


def test_a_follower_goes_on_across_a_restart(start_portal):
    portal = start_portal().up()
    job_id = portal.submit(
        job_file('echo "attempt $JOBDECK_ATTEMPT"; [ "$JOBDECK_ATTEMPT" = 2 ] || exec sleep 600', max_retries=1)
    )
    command = [BIN / "jobdeck", "logs", job_id, "--follow", "--raw"]
    with subprocess.Popen(command, env=portal.client_environment(), stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "attempt 1\n"  # flushed while the job runs
        portal.process.terminate()
        portal.process.wait()
        portal.up()
        assert (follower.stdout.read(), follower.wait()) == ("attempt 2\n", 0)


def test_the_demo_runs_real_jobs_once_with_its_own_passwords(start_portal, local_portal):
    portal = start_portal().up("--demo")
    jobs = {job["name"]: job["id"] for job in portal.api.get("jobs/").json()["results"]}
    assert "The job needs" in wait_for(lambda: (job := portal.job(jobs["estimate-pi"]))["findings"] and job["reason"])
    wait_for(lambda: portal.log(jobs["checksum-shards"]))
    portal.api.post(f"jobs/{jobs['checksum-shards']}/cancel/")
    portal.wait_for_state(jobs["estimate-pi"], "succeeded")
    portal.wait_for_state(jobs["broken-script"], "failed")
    wait_for(lambda: any(line.startswith("result") for line in portal.log(jobs["squares-on-ray"])))
    assert "pi is about 3.1" in portal.log(jobs["estimate-pi"])[-1]

    portal.process.terminate()
    portal.process.wait()
    portal.up("--demo")
    assert portal.api.get("jobs/").json()["count"] == len(jobs) == 4
    assert portal.output.read_text().count(portal.password("research-developer")) == 2
    assert portal.password("admin") != local_portal.password("admin")
    assert (portal.data / "admin-token").stat().st_mode & 0o777 == 0o600


def test_up_refuses_what_would_be_unsafe_or_broken(local_portal, tmp_path):
    (tmp_path / "kubeconfig").write_text("not a kubeconfig")
    for options, words in [
        (["--host", "0.0.0.0"], "gives every user a shell"),
        (["--data", local_portal.data], "Another portal is using"),
        (["--port", str(local_portal.port)], "Choose another with --port"),
        (["--kubeconfig", tmp_path / "kubeconfig"], "not a usable kubeconfig"),
    ]:
        result = local_portal.cli("up", "--port", "0", "--data", tmp_path / "data", *options)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
