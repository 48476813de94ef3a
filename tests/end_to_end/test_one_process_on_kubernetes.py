import zipfile
from itertools import zip_longest

import pytest
from playwright.sync_api import expect

from jobs.spec.templates import gallery
from tests.end_to_end.flows import submit_ray_form_and_watch
from tests.helpers import RAY_IMAGE, ROOT, job_file, wait_for

pytestmark = pytest.mark.full


def test_a_ray_job_is_submitted_and_watched_in_the_browser(cluster_portal, sign_in, kube):
    submit_ray_form_and_watch(cluster_portal, sign_in, kube)


def test_a_template_is_written_and_submitted_with_a_folder_in_the_browser(cluster_portal, sign_in, tmp_path):
    deep = tmp_path / "project" / ("long-name-" * 12)
    deep.mkdir(parents=True)
    (deep / "wörd.txt").write_text("from the folder")
    (tmp_path / "project" / "say.sh").write_text('#!/bin/sh\necho "$(cat long*/*.txt): $1 $2"')
    parameters = "title: Say\nparameters:\n  word: {}\n  twice: {type: boolean}\n  other: {when: {twice: true}}\n"
    template = parameters + job_file("./say.sh ${word} ${other}")

    page = sign_in(cluster_portal)
    page.goto("/settings/templates/new/")
    page.get_by_label("YAML").fill(template.replace("boolean", "bool"))
    expect(page.locator(".line-numbers .is-wrong")).to_have_text("4")
    page.get_by_label("YAML").fill(template)
    expect(page.locator("#preview").get_by_label("Word")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("say")
    page.get_by_role("button", name="Save").click()

    page.get_by_label("Word").fill("it's 007")
    expect(page.get_by_label("Other")).to_be_hidden()
    page.get_by_label("Twice").check()
    page.get_by_label("Other").fill("$HOME")
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "project")
    expect(page.locator("#working-dir output")).to_contain_text("project: 2 files")
    page.get_by_text("Kubernetes objects").click()
    expect(page.locator("#manifests")).to_contain_text("initContainers")
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#log .text")).to_have_text(["from the folder: it's 007 $HOME"])
    expect(page.locator("#details")).to_contain_text("say, version 1")


def test_requirements_and_modules_reach_the_workers_of_the_ray_cpu_template(cluster_portal, tmp_path):
    for version, word in [(1, "installed"), (2, "unconstrained")]:
        with zipfile.ZipFile(tmp_path / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
            info = f"tiny-{version}.dist-info"
            wheel.writestr("tiny.py", f"WORD = '{word}'")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    (tmp_path / "requirements.txt").write_text("# offline\n--no-index\n--find-links /jobdeck/work\n-r base.txt\n")
    (tmp_path / "base.txt").write_text("tiny\n-c pins.txt\n")
    (tmp_path / "pins.txt").write_text("tiny<2\n")
    (tmp_path / "libs").mkdir()
    (tmp_path / "libs/helper.py").write_text("WORD = 'imported'")
    task = "lambda: __import__('tiny').WORD + ' ' + __import__('helper').WORD"
    (tmp_path / "probe.py").write_text(f"import ray\nprint(ray.get(ray.remote({task}).remote()))")
    extras = "working_dir: .\nrequirements: requirements.txt\npy_modules: [libs/helper.py]\n"
    (tmp_path / "job.yaml").write_text(gallery()["ray-cpu"] + extras)

    values = [
        "image=test.local/ray:1",
        "workers=1",
        "task_memory_mib=50",
        "entrypoint=python main.py && python probe.py",
    ]
    result = cluster_portal.cli(
        "submit", "job.yaml", "--follow", "--raw", *(f"--set={each}" for each in values), cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert {"batch 40 done, window 2", "installed imported"} <= set(result.stdout.splitlines())


def test_the_batch_example_succeeds(cluster_portal):
    result = cluster_portal.cli("submit", ROOT / "examples/batch-job.yaml", "--follow", "--raw")
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == [f"pod {pod} counts {n}" for pod in (0, 1) for n in (1, 2, 3)]


def test_the_ray_example_succeeds(cluster_portal):
    result = cluster_portal.cli("submit", ROOT / "examples/ray-small-job.yaml", "--follow", "--raw")
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert (lines[0], lines[-1]) == ("starting", "workers: 2")


def test_the_whole_entrypoint_runs_inside_the_ray_job_behind_its_token(cluster_portal):
    """Ray sets this variable only within a job."""
    inside = '[ -n "$RAY_JOB_CONFIG_JSON_ENV_VAR" ] && echo inside'
    without_token = "wget -S -O- http://127.0.0.1:8265/api/jobs/ 2>&1 | grep -m1 -o 401"
    entrypoint = f"{inside} && {inside} && {without_token}; exit 7"
    text = job_file(
        entrypoint,
        kind="ray",
        image_uri="test.local/ray:1",
        compute_config={"head_node": {"required_resources": {"CPU": "200m"}}},
    )
    result = cluster_portal.cli("submit", "-", "--follow", "--raw", input=text)
    assert (result.returncode, result.stdout.splitlines()) == (1, ["inside", "inside", "401"])
    assert "Pod head exited with code 7." in result.stderr


SAVING_DRIVER = """\
import signal, sys, time
import ray

ray.init(logging_level="ERROR")
on_a_worker = ray.remote(lambda word: word)
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(4), print(ray.get(on_a_worker.remote("saved"))), sys.exit()))
print(ray.get(on_a_worker.remote("ready")))
time.sleep(600)
"""


def test_a_ray_driver_that_is_told_to_stop_still_has_its_workers(cluster_portal):
    size = {"required_resources": {"CPU": "200m"}}
    keys = {"files": {"main.py": SAVING_DRIVER}, "compute_config": {"head_node": size, "worker_nodes": [size]}}
    job_id = cluster_portal.submit(job_file("true && python main.py; true", kind="ray", image_uri=RAY_IMAGE, **keys))
    wait_for(lambda: "ready" in cluster_portal.log(job_id), 180)
    cluster_portal.cli("cancel", job_id)
    pods = cluster_portal.wait_for_state(job_id, "cancelled")["attempts"][0]["pods"]
    assert cluster_portal.log(job_id)[-2:] == ["ready", "saved"]
    assert [(pod["phase"], pod["exit_code"]) for pod in pods] == [("stopped", 143)] * 2  # neither had to be killed


def test_400_000_lines_survive_a_log_rotation(cluster_portal, kube):
    cluster_portal.set_queue(pod_profile={"namespace": kube.namespace})
    padding = "x" * 92
    # A first burst past the kubelet's 10 MiB, then a steady flow for longer than it takes to look at the size.
    lines = f"awk -v a=$1 -v b=$2 'BEGIN {{ for (n = a; n < b; n++) printf \"%06d {padding}\\n\", n }}'"
    flow = "for n in $(seq 100000 10000 390000); do say $n $((n + 10000)); sleep 0.5; done"
    # What is rotated away before the first read is lost to any reader, so the burst waits for that.
    first = "say 0 1; until [ -e /tmp/go ]; do sleep 0.1; done"
    job_id = cluster_portal.submit(job_file(f"say() {{ {lines}; }}; {first}; say 1 100000; {flow}; sleep 600"))
    wait_for(lambda: cluster_portal.log(job_id))
    cluster_portal.set_queue(pod_profile={"namespace": None})
    pod = kube.items("pods")[0]["metadata"]["name"]
    kube.execute(pod, "touch", "/tmp/go")
    wait_for(lambda: cluster_portal.api.get(f"jobs/{job_id}/log/?limit=1").json()["total"] >= 400_000, 120)

    start = kube.request("GET", kube.path(f"pods/{pod}/log?container=main&limitBytes=9"))
    assert start.status == 200 and start.data != b"[jobdeck:", "It was not rotated."
    cluster_portal.cli("cancel", job_id)
    cluster_portal.wait_for_state(job_id, "cancelled")
    stored = cluster_portal.cli("logs", job_id, "--raw")
    assert stored.stderr == ""
    assert first_difference(stored.stdout.splitlines(), [f"{n:06d} {padding}" for n in range(400_000)]) is None


def first_difference(lines, expected):
    return next((pair for pair in zip_longest(lines, expected) if pair[0] != pair[1]), None)


def test_a_job_outlives_a_killed_portal(start_portal, kubeconfig):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    job_id = portal.submit(job_file("for n in $(seq 40); do echo $n; sleep 0.25; done"))
    wait_for(lambda: portal.log(job_id))
    portal.process.kill()
    portal.process.wait()
    portal.up("--kubeconfig", kubeconfig).wait_for_state(job_id, "succeeded")
    assert portal.log(job_id) == [str(n) for n in range(1, 41)]
