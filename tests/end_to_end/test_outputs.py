"""Outputs from a real pod to the command line and the browser."""

import hashlib
import re
import shutil
import signal
import tarfile
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.helpers import RAY_IMAGE, job_file, wait_for
from tests.services.browser import SCREENSHOTS

GIB = 2**30
RESULTS = r"""cd "$JOBDECK_OUTPUT_DIR"
mkdir -p checkpoints/step-900 checkpoints/step-1000
for each in checkpoints/*; do head -c 3000000 /dev/urandom >$each/model.pt; done
printf 'epoch,train_loss,val_loss,note\n1,0.91,0.95,warm-up\n2,0.54,0.61,<b>best</b>\n3,0.32,0.66,\n' >history.csv
printf '{\n  "accuracy": 0.913\n}\n' >summary.json
echo '<svg xmlns="http://www.w3.org/2000/svg" width="360" height="160"><script>alert(1)</script>
<path d="M10 10 Q60 140 350 150" stroke="teal" stroke-width="3" fill="none"/></svg>' >loss.svg
sha256sum checkpoints/step-900/model.pt
"""


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


def add_queue(portal, kube):
    settings = {"name": kube.namespace, "pod_profile": {"namespace": kube.namespace}}
    portal.api.post("queues/", json=settings).raise_for_status()
    return kube.namespace


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def test_outputs_are_listed_previewed_and_downloaded(portal, kube, sign_in, tmp_path):
    page = sign_in(portal)
    script = f"until [ -e /tmp/go ]; do sleep 0.1; done\n{RESULTS}"
    job_id = portal.submit(job_file(script, name="train", queue=add_queue(portal, kube)))
    page.goto(f"/jobs/{job_id}/")
    page.get_by_role("tab", name="Outputs").click()
    panel = page.locator("#outputs-panel")
    expect(panel).to_contain_text("appear here when their pod ends")
    portal.wait_for_state(job_id, "running")
    kube.execute(kube.items("pods")[0]["metadata"]["name"], "touch", "/tmp/go")
    expect(page.locator("#status")).to_contain_text("Succeeded after")
    expect(panel).to_contain_text("5 files, 5.7 MiB")
    page.screenshot(path=SCREENSHOTS / "outputs.png")

    panel.get_by_role("link", name="history.csv", exact=True).click()
    expect(panel.get_by_role("cell", name="<b>best</b>")).to_be_visible()
    page.screenshot(path=SCREENSHOTS / "outputs-table.png")
    panel.get_by_role("link", name="Outputs").click()
    panel.get_by_role("link", name="loss.svg", exact=True).click()
    expect(panel.get_by_role("img", name="loss.svg")).to_have_js_property("naturalWidth", 360)
    page.screenshot(path=SCREENSHOTS / "outputs-image.png")
    panel.get_by_role("link", name="Outputs").click()
    with page.expect_download() as everything:
        panel.get_by_role("link", name="Download all").click()
    with tarfile.open(everything.value.path()) as tar:
        assert tar.extractfile(f"{job_id}/summary.json").read() == b'{\n  "accuracy": 0.913\n}\n'
    panel.get_by_role("link", name="checkpoints/").click()
    panel.get_by_role("link", name="step-900/").click()
    with page.expect_download() as one:
        panel.get_by_role("link", name="Download model.pt").click()
    checksum = portal.log(job_id)[0].split()[0]
    assert (one.value.suggested_filename, sha256(one.value.path())) == ("model.pt", checksum)

    model = tmp_path / job_id / "checkpoints/step-900/model.pt"
    model.parent.mkdir(parents=True)
    model.with_name(f"model.pt.{checksum[:8]}.part").write_bytes(one.value.path().read_bytes()[: 2**20])
    done = portal.cli("download", job_id, cwd=tmp_path)
    assert done.stderr == f"Downloaded 5 files, 5.7 MiB, to {job_id}. 1 MiB of that was there already.\n"
    assert (done.returncode, sha256(model), list(tmp_path.rglob("*.part"))) == (0, checksum, [])

    assert portal.cli("download", job_id, "checkpoints/step-900", "--to", tmp_path / "some").returncode == 0
    assert [each.name for each in (tmp_path / "some").rglob("*") if each.is_file()] == ["model.pt"]
    assert portal.cli("download", job_id, "nothing").returncode == 1
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/checkpoints").symlink_to(tmp_path / "some")
    assert "would be written outside" in portal.cli("download", job_id, "--to", tmp_path / "linked").stderr


@pytest.mark.full
def test_a_ray_jobs_driver_and_tasks_leave_outputs(portal, kube, provide, tmp_path):
    provide("ray-image")
    program = """
import os, pathlib, ray
def write(name): pathlib.Path(os.environ["JOBDECK_OUTPUT_DIR"], name).write_text(name)
ray.get(ray.remote(write).remote("task"))
write("driver")
"""
    keys = {"kind": "ray", "image_uri": RAY_IMAGE, "files": {"main.py": program}, "queue": add_queue(portal, kube)}
    size = {"required_resources": {"CPU": "200m", "memory": "2Gi"}}
    config = {"head_node": size, "worker_nodes": [size | {"name": "cpu", "min_nodes": 1, "max_nodes": 1}]}
    job_id = portal.submit(job_file("python main.py", compute_config=config, **keys))
    portal.wait_for_state(job_id, "succeeded")
    assert portal.cli("download", job_id, "--list").stdout.split()[2::3] == ["cpu-0/task", "head/driver"]


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_five_gib_pass_with_flat_memory_though_the_portal_is_killed_halfway(start_portal, kubeconfig, kube, tmp_path):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    script = """cd "$JOBDECK_OUTPUT_DIR"; head -c 1048573 /dev/urandom >/tmp/block
    while cat /tmp/block; do :; done | head -c 5368709120 >model.bin; sha256sum model.bin"""
    job_id = portal.submit(job_file(script, memory="256Mi", queue=add_queue(portal, kube)))
    wait_for(lambda: sum(each.stat().st_size for each in portal.data.glob("files/outputs/*/*")) > GIB, 600, every=0.5)
    first = {each: each.stat().st_mtime_ns for each in portal.data.glob("files/outputs/*/*.0")}
    portal.process.send_signal(signal.SIGKILL)
    portal.process.wait()

    portal.up("--kubeconfig", kubeconfig)
    at_start = psutil.Process(portal.process.pid).memory_info().rss
    wait_for(lambda: portal.job(job_id)["ended_at"], 600, every=0.5)
    assert portal.job(job_id)["state"] == "succeeded"
    assert first == {each: each.stat().st_mtime_ns for each in portal.data.glob("files/outputs/*/*.0")}
    assert portal.cli("download", job_id, "--to", tmp_path).returncode == 0
    assert sha256(tmp_path / "model.bin") == portal.log(job_id)[0].split()[0]
    peak = 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{portal.process.pid}/status").read_text())[1])
    print(f"Memory: {at_start >> 20} MiB at the start, and {peak >> 20} MiB at most")
    assert peak - at_start < 200 * 2**20
    (tmp_path / "model.bin").unlink()
    shutil.rmtree(portal.data / "files")


def test_the_command_fetches_a_set_and_tells_of_earlier_attempts_and_damage(local_portal, tmp_path):
    portal = local_portal
    script = '[ $JOBDECK_ATTEMPT = 1 ] && echo ${n} >"$JOBDECK_OUTPUT_DIR/n"; [ ${n} = 1 ]'
    (tmp_path / "job.yaml").write_text(job_file(script, max_retries=1))
    sweep = portal.cli("submit", "job.yaml", "--sweep", "n=1,2", "--job-set", "both", "-y", cwd=tmp_path)
    good, bad = sweep.stdout.split()
    portal.wait_for_state(good, "succeeded")
    assert len(portal.wait_for_state(bad, "failed")["findings"]) == 1  # for two attempts that failed alike

    done = portal.cli("download", "both", "--to", tmp_path)
    assert (done.returncode, (tmp_path / good / "n").read_text()) == (1, "1\n")
    assert f"{bad}: Attempt 2 has no files, but attempt 1 has. Get them with --attempt 1." in done.stderr

    [part] = portal.data.glob(f"files/outputs/*/jd-{bad}-*")
    portal.process.terminate()  # it would still have the part in its memory
    portal.process.wait()
    part.write_text("3\n")
    damaged = portal.up().cli("download", bad, "--attempt", "1", "--to", tmp_path)
    assert (damaged.returncode, damaged.stderr.partition(" has changed")[0]) == (
        1,
        "n cannot be fetched. A part of the file",
    )
