"""SkyPilot's task files, on the local runner, on real pods and in Chromium."""

import ipaddress

import pytest
from playwright.sync_api import expect

from tests.helpers import BUSYBOX, TORCH_IMAGE, wait_for
from tests.services.browser import SCREENSHOTS

SMALL = "resources: {cpus: 0.1, memory: 128MB}\n"
TORCHRUN = f"""
name: sum-of-ranks
num_nodes: 2
workdir: .
resources:
  cpus: 0.25+
  memory: 1+
  image_id: docker:{TORCH_IMAGE}
envs:
  FACTOR:
setup: |
  echo $((SKYPILOT_SETUP_NODE_RANK + 1)) > ~/sky_workdir/share
run: |
  echo "node ${{SKYPILOT_NODE_RANK}} is $(hostname -i) of" $SKYPILOT_NODE_IPS
  torchrun --nnodes $SKYPILOT_NUM_NODES --node-rank $SKYPILOT_NODE_RANK --nproc-per-node 1 \\
    --master-addr $(echo "$SKYPILOT_NODE_IPS" | head -n 1) --master-port 8008 add.py
"""
ADD = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(int(open("share").read()) * int(os.environ["FACTOR"]))
dist.all_reduce(total)
print(f"rank {dist.get_rank()} has {total.item()}")
dist.destroy_process_group()
"""


def printed(portal, job_id):
    return [line["text"] for line in portal.api.get(f"jobs/{job_id}/log/").json()["lines"] if not line["is_note"]]


def run_by_cli(portal, folder, *options):
    done = portal.cli("submit", "task.yaml", *options, cwd=folder)
    assert done.returncode == 0, done.stderr
    portal.wait_for_state(job_id := done.stdout.strip(), "succeeded")
    return printed(portal, job_id)


@pytest.fixture(scope="module")
def cluster_portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


@pytest.fixture
def queue(cluster_portal, kube):
    settings = {"name": kube.namespace, "pod_profile": {"namespace": kube.namespace}}
    cluster_portal.api.post("queues/", json=settings).raise_for_status()
    return kube.namespace


def test_setup_and_run_have_their_own_shells_in_the_workdir(local_portal, tmp_path):
    files = {".gitignore": "kept", ".skyignore": "deep/big", "kept": "", "a/deep/big": "", "a/deep/small": ""}
    files["task.yaml"] = f"""{SMALL}
workdir: .
envs: {{OWN: "$HOME 'as written'"}}
setup: |
  export LOST=1; cd /
  printf '%s\\n' '[[ $- = *i* ]] || return' 'export KEPT=1 OWN=other' >> ~/.bashrc
run: |
  echo "${{PWD#$HOME}} lost=${{LOST}} kept=${{KEPT}} $OWN $# $SKYPILOT_NODE_IPS"
  echo kept a/deep/*; ls kept
"""
    (tmp_path / "a/deep").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    lines = run_by_cli(local_portal, tmp_path)
    assert lines == ["/sky_workdir lost= kept=1 $HOME 'as written' 0 127.0.0.1", "kept a/deep/small", "kept"]


def test_no_node_runs_until_every_setup_has_ended(local_portal, tmp_path):
    job_id = local_portal.submit(f"""{SMALL}
num_nodes: 3
setup: |
  cd {tmp_path}
  [ $SKYPILOT_SETUP_NODE_RANK = 1 ] && until [ -e 0 -a -e 2 ]; do sleep 0.5; done
  touch $SKYPILOT_SETUP_NODE_RANK
run: echo $SKYPILOT_NODE_RANK $(ls {tmp_path}) $(echo "$SKYPILOT_NODE_IPS" | wc -l) $SKYPILOT_TASK_ID
""")
    local_portal.wait_for_state(job_id, "succeeded")
    assert sorted(printed(local_portal, job_id)) == [f"{rank} 0 1 2 3 {job_id}" for rank in range(3)]


def test_a_setup_that_fails_on_one_node_fails_the_job_before_any_runs(local_portal):
    job_id = local_portal.submit(f"{SMALL}num_nodes: 2\nsetup: exit $((SKYPILOT_SETUP_NODE_RANK * 7))\nrun: echo ran")
    job = local_portal.wait_for_state(job_id, "failed")
    assert "Node 1 failed first. Pod node-1 exited with code 7. Its setup failed" in job["reason"]
    assert "ran" not in printed(local_portal, job_id)


def test_any_nodes_failure_ends_the_others(local_portal):
    job_id = local_portal.submit(f"{SMALL}num_nodes: 2\nrun: test $SKYPILOT_NODE_RANK = 0 && sleep 600")
    assert "Pod node-1 exited with code 1" in local_portal.wait_for_state(job_id, "failed")["reason"]


@pytest.mark.full
def test_torchrun_spans_two_pods(cluster_portal, queue, provide, tmp_path):
    provide("torch-image")
    (tmp_path / "task.yaml").write_text(TORCHRUN)
    (tmp_path / "add.py").write_text(ADD)
    lines = run_by_cli(cluster_portal, tmp_path, "--queue", queue, "--set", "FACTOR=10")
    assert {"rank 0 has 30", "rank 1 has 30"} <= set(lines)
    first, second = sorted(line.split() for line in lines if line.startswith("node "))
    assert first[5:] == second[5:] == [first[3], second[3]]
    assert ipaddress.ip_address(first[3]) != ipaddress.ip_address(second[3])


@pytest.mark.full
def test_one_node_needs_only_a_shell_and_several_need_perl(cluster_portal, queue):
    task = f"resources: {{cpus: 0.1, memory: 64MB, image_id: 'docker:{BUSYBOX}'}}\n"
    task += "setup: echo made > file\nrun: cat ~/sky_workdir/file; test $SKYPILOT_NODE_IPS = $(hostname -i)\n"
    one, two = (cluster_portal.submit(f"{task}num_nodes: {count}", queue=queue) for count in (1, 2))
    cluster_portal.wait_for_state(one, "succeeded")
    assert printed(cluster_portal, one) == ["made"]
    assert "does not have Perl" in cluster_portal.wait_for_state(two, "failed")["reason"]


@pytest.mark.full
def test_a_pipeline_runs_in_order_and_ends_at_a_failure(cluster_portal, queue, tmp_path, sign_in):
    resources = f"resources: {{cpus: 0.1, memory: 64MB, image_id: 'docker:{BUSYBOX}'}}"
    tasks = {"prepare": "workdir: .\nrun: ls task.yaml", "train": "run: exit $CODE", "evaluate": "run: 'true'"}
    documents = ["name: nightly", *(f"name: {name}\n{resources}\n{keys}" for name, keys in tasks.items())]
    (tmp_path / "task.yaml").write_text("\n---\n".join(documents))
    done = cluster_portal.cli("submit", "task.yaml", "--queue", queue, "--set", "CODE=3", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    first, second, third = done.stdout.split()
    prepared = cluster_portal.wait_for_state(first, "succeeded")
    trained = cluster_portal.wait_for_state(second, "failed")
    assert prepared["ended_at"] <= trained["started_at"] and "code 3" in trained["reason"]
    assert cluster_portal.wait_for_state(third, "cancelled")["started_at"] is None
    assert prepared["job_set"]["name"].startswith("nightly-")
    page = sign_in(cluster_portal)
    page.goto(prepared["job_set"]["url"])
    expect(page.locator("#graph [data-step]")).to_contain_text(list(tasks))


def test_a_cancel_gives_a_script_time_to_save_its_work(local_portal):
    script = "trap 'sleep 0.5; echo saved; exit' TERM; echo ready; sleep 600 & wait"
    jobs = [local_portal.submit(f"{SMALL}{keys}: {script}") for keys in ("run", "run: x\nsetup")]
    for job_id in jobs:
        wait_for(lambda job_id=job_id: printed(local_portal, job_id))
        local_portal.api.post(f"jobs/{job_id}/cancel/").raise_for_status()
        local_portal.wait_for_state(job_id, "cancelled")
        assert printed(local_portal, job_id) == ["ready", "saved"]


@pytest.mark.full
def test_a_pasted_task_says_what_it_lacks_and_then_runs(local_portal, sign_in):
    page = sign_in(local_portal)
    page.goto("/new/file/")
    task = "name: greet\nnum_nodes: 2\nresources:\n  infra: aws\n  cpus: 0.1+\n  memory: 128MB\nenvs:\n  WHO:\n"
    page.get_by_label("YAML or JSON").fill(f"{task}run: |\n  echo hello ${{WHO}} from $SKYPILOT_NODE_RANK\n")
    expect(page.locator("#preview")).to_contain_text("envs.WHO: This has no value")
    page.screenshot(path=SCREENSHOTS / "skypilot-refused.png", full_page=True)
    page.get_by_label("Placeholders").fill("WHO=<b>you</b>")
    expect(page.locator("#preview")).to_contain_text("line 4: resources.infra: Not used")
    expect(page.locator("#preview")).to_contain_text("2 × node")
    page.screenshot(path=SCREENSHOTS / "skypilot-preview.png", full_page=True)
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#status .state")).to_have_text("Succeeded")
    expect(page.locator("#log")).to_contain_text("hello <b>you</b> from 1")
