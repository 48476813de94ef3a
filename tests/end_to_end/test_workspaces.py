"""Workspaces on real pods, with the real JupyterLab, OpenSSH and rsync, and on the local runner."""

import json
import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.end_to_end.inside import execute, forwarded
from tests.helpers import BUSYBOX, ROOT_BUSYBOX, WORKSPACE_IMAGE, wait_for

pytestmark = pytest.mark.slow

ON_RAY = """
import socket, ray

@ray.remote
def ask():
    import helper
    return helper.ANSWER, socket.gethostname().split("-", 3)[-1]

print("answered", *ray.get(ask.remote()))
"""


class Laptop:
    """A developer's machine, with a home and a project of its own."""

    def __init__(self, portal, folder):
        self.portal, self.home, self.project = portal, folder / "my home", folder / "project"
        for each in (self.home, self.project):
            each.mkdir()

    def jobdeck(self, *arguments, check=True, **options):
        env = self.portal.client_environment() | {"HOME": str(self.home)}
        done = self.portal.cli(*arguments, **{"env": env, "cwd": self.project, "input": ""} | options)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def create(self, name, image, *options, memory="512Mi"):
        return self.jobdeck("workspace", "create", name, "--image", image, "--cpu", "50m", "--memory", memory, *options)

    def run(self, name, script, *options, **more):
        return self.jobdeck("workspace", "run", name, *options, "--", "sh", "-c", script, **more)

    def workspace(self, name):
        return self.portal.api.get(f"workspaces/{name}/").raise_for_status().json()

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(exist_ok=True)
            (self.project / name).write_text(text)


def laptop_of(portal, tmp_path):
    yield Laptop(portal, tmp_path)
    for each in portal.api.get("workspaces/").json():
        portal.api.delete(f"workspaces/{each['id']}/")
    portal.set_queue(pod_profile={"namespace": None, "workspaces": None})


@pytest.fixture
def laptop(cluster_portal, tmp_path):
    yield from laptop_of(cluster_portal, tmp_path)


@pytest.fixture(params=["local_portal", "cluster_portal"])
def any_laptop(request, tmp_path):
    yield from laptop_of(request.getfixturevalue(request.param), tmp_path)


def test_run_sends_what_changed_and_loses_no_edit_and_a_folder_runs_as_a_job(any_laptop):
    laptop = any_laptop
    laptop.create("dev", BUSYBOX)
    laptop.write({"a.txt": "1", "lib/-größe b.txt": "2", "gone.txt": "3", ".gitignore": "*.log", "big.log": "4"})
    first = laptop.run("dev", "cat a.txt lib/*; ls; exit 3", check=False)
    assert (first.returncode, first.stdout) == (3, "12a.txt\ngone.txt\nlib\n")
    assert first.stderr == "Sent 4 files to ~/project.\nLeft out: big.log (.gitignore).\n"
    assert (
        laptop.run("dev", "printf there >a.txt; echo made >made.log; mkdir lib/__pycache__; echo key >~/.netrc").stderr
        == ""
    )

    (laptop.project / "gone.txt").unlink()
    laptop.write({"lib/-größe b.txt": "5"})
    second = laptop.run("dev", "cat a.txt lib/*; ls")
    assert "__pycache__" not in laptop.run("dev", "ls lib").stdout
    assert second.stdout == "there5a.txt\nlib\nmade.log\n"
    assert (
        second.stderr == "Sent 1 file to ~/project, and removed gone.txt.\nKept the workspace's own changes to a.txt.\n"
    )
    laptop.write({"a.txt": "here"})
    assert "other changes to a.txt" in laptop.run("dev", "true", check=False).stderr
    assert laptop.run("dev", "cat a.txt", "--overwrite").stdout == "here"

    # Neither ignoring a file nor sending another folder of the same name removes anything.
    laptop.write({".gitignore": "*.log\na.txt"})
    assert laptop.run("dev", "cat a.txt").stdout == "here"
    laptop.write({".gitignore": "*.log"})
    (namesake := laptop.home / "project").mkdir()
    (namesake / "other.txt").touch()
    assert f"holds the files of {laptop.project}" in laptop.run("dev", "true", cwd=namesake, check=False).stderr
    assert laptop.run("dev", "cat a.txt").stdout == "here"

    listing = ["--", "sh", "-c", "find . -type f | sort"]
    files = [".gitignore", "a.txt", "lib/-größe b.txt"]
    for folder, prefix in [("/jobdeck/home/project", "./"), ("", "./project/")]:
        job_id = laptop.jobdeck("workspace", "submit", "dev", "--folder", folder, *listing).stdout.strip()
        assert laptop.portal.wait_for_state(job_id, "succeeded")["image"] == BUSYBOX
        assert laptop.portal.log(job_id) == [prefix + name for name in files]
    assert (
        "no folder none" in laptop.jobdeck("workspace", "submit", "dev", "--folder", "none", "true", check=False).stderr
    )


@pytest.mark.full
def test_the_home_is_kept_across_a_stop_and_goes_with_the_workspace(any_laptop):
    laptop = any_laptop
    laptop.create("dev", BUSYBOX)
    laptop.run("dev", "echo kept >~/note")
    assert laptop.jobdeck("workspace", "stop", "dev").stdout == "dev is stopped.\n"
    assert "jobdeck workspace start dev" in laptop.run("dev", "true", check=False).stderr
    laptop.jobdeck("workspace", "start", "dev")
    assert laptop.run("dev", "cat ~/note").stdout == "kept\n"

    asked = laptop.jobdeck("workspace", "delete", "dev", input="\n", check=False)
    assert "it held note, project/" in asked.stderr and "Nothing was deleted." in asked.stderr
    laptop.jobdeck("workspace", "delete", "dev", input="y\n")
    assert json.loads(laptop.jobdeck("workspace", "list", "--json").stdout) == {"workspaces": []}
    wait_for(lambda: not list(laptop.portal.data.glob("homes/*")))


@pytest.mark.full
@pytest.mark.parametrize("level, image", [("restricted", ROOT_BUSYBOX), ("baseline", BUSYBOX)])
def test_the_home_follows_it_to_another_node_and_its_volume_is_removed_at_the_end(laptop, kube, nodes, level, image):
    kube.enforce(level)
    laptop.portal.set_queue(pod_profile={"namespace": kube.namespace})
    nodes[0].cordon()
    created = laptop.create("dev", image)
    assert "JupyterLab is not installed" in created.stderr and "openssh-server" in created.stderr
    laptop.run("dev", "echo kept >~/note")
    nodes[0].uncordon()
    nodes[1].drain()
    job_id = laptop.workspace("dev")["job"]
    wait_for(lambda: [pod["node"] for pod in laptop.portal.job(job_id)["attempts"][-1]["pods"]] == ["node-1"])
    assert laptop.run("dev", "cat ~/note").stdout == "kept\n"
    laptop.jobdeck("workspace", "stop", "dev")
    wait_for(lambda: not kube.leftovers())
    assert len(kube.items("persistentvolumeclaims")) == 1
    laptop.jobdeck("workspace", "delete", "dev", "--yes")
    wait_for(lambda: not kube.items("persistentvolumeclaims"))


@pytest.mark.full
def test_ssh_rsync_scp_and_a_tunnel_work_with_no_open_port(laptop, provide, tmp_path):
    provide("workspace-image")
    (laptop.home / ".ssh").mkdir()
    (config := laptop.home / ".ssh/config").write_text("Host taken\n  HostName 127.0.0.1\n")
    assert "no workspace yet" in laptop.jobdeck("ssh-config").stderr
    (keys := tmp_path / "keys.yaml").write_text("env_vars: {GREETING: it's $(here)}")
    laptop.create("dev", WORKSPACE_IMAGE, "--keys", keys)

    def call(*command, **options):
        """Without the portal's variables, as an editor would."""
        env = {"PATH": "/usr/bin:/bin"}
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60, **options)

    ssh = ["ssh", "-F", config]
    assert (
        call(*ssh, "dev", 'echo "$PWD $GREETING"; cat; exit 6', input="typed").stdout
        == "/jobdeck/home it's $(here)\ntyped"
    )
    assert call(*ssh, "-tt", "dev", input="tty; exit\n").stdout.count("/dev/pts/") == 1
    laptop.write({"a.txt": "copied"})
    call("rsync", "-a", "-e", f"ssh -F '{config}'", "project/", "dev:copy", check=True)
    call("scp", "-F", config, "dev:copy/a.txt", "back.txt", check=True)
    assert (tmp_path / "back.txt").read_text() == "copied"
    # VS Code reaches its server in the pod this way.
    wait_for(lambda: '"version"' in call(*ssh, "-W", "127.0.0.1:8888", "dev", input="GET /api HTTP/1.0\r\n\r\n").stdout)
    sockets = call(*ssh, "dev", "cat /proc/net/tcp /proc/net/tcp6").stdout.splitlines()
    assert [line.split()[1] for line in sockets if line.split()[3] == "0A"] == ["0100007F:22B8"]

    laptop.create("taken", WORKSPACE_IMAGE)
    assert laptop.jobdeck("ssh-config").stdout == "ssh dev\nssh taken.jobdeck\n"
    assert config.read_text().count("Include") == 1 and config.read_text().endswith("HostName 127.0.0.1\n")
    assert laptop.jobdeck("exec", "dev", "--", "cat", "copy/a.txt").stdout == "copied"
    laptop.jobdeck("workspace", "stop", "dev")
    assert "jobdeck workspace start dev" in call(*ssh, "dev", "true").stderr


@pytest.mark.full
def test_jupyterlab_runs_a_cell_and_keeps_it_running_until_it_is_idle(laptop, sign_in, provide):
    provide("workspace-image")
    portal, page = laptop.portal, sign_in(laptop.portal)
    page.get_by_role("link", name="Workspaces").click()
    page.get_by_role("link", name="New workspace").click()
    for label, text in {"Name": "notebook", "Image": WORKSPACE_IMAGE, "CPUs": "0.1", "Memory": "1Gi"}.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Create and start").click()
    expect(page.locator("#terminal-state")).to_have_text("Connected.")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="JupyterLab").click()
    lab = opened.value
    lab.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    expect(lab.get_by_text("| Idle")).to_be_visible()
    lab.locator(".jp-Cell .cm-content").fill(
        "import os, time\nprint(6 * 7)\nwhile not os.path.exists('done'): time.sleep(1)"
    )
    lab.keyboard.press("Shift+Enter")
    expect(lab.locator(".jp-OutputArea-output")).to_have_text("42")

    job_id = laptop.workspace("notebook")["job"]
    with forwarded(portal, job_id, "jupyter") as (address, _):
        kernels = address.replace("/?", "/api/kernels?")
        assert [httpx.get(each, trust_env=False).status_code for each in (kernels, kernels.partition("?")[0])] == [
            200,
            403,
        ]
    assert address.partition("=")[2] not in "".join(portal.log(job_id))

    portal.set_queue(pod_profile={"workspaces": {"idle_s": 30}})
    first = laptop.workspace("notebook")["stops_at"]
    seen = {first}
    wait_for(lambda: seen.add(laptop.workspace("notebook")["stops_at"]) or len(seen) > 6)
    assert None not in seen
    execute(portal, job_id, "touch done")
    expect(page.locator("#idle-warning")).to_be_visible()
    due = laptop.workspace("notebook")["stops_at"]
    page.reload()  # looking at it is not using it
    expect(page.locator("#terminal-state")).to_have_text("Connected.")
    assert laptop.workspace("notebook")["stops_at"] == due
    expect(page.locator("#notices")).to_contain_text("notebook was found idle")
    expect(page.locator("#reason")).to_have_text("Stopped after it had been idle for 30 s.")


@pytest.mark.full
def test_on_a_ray_cluster_each_run_reaches_the_workers_and_rays_own_work_is_not_use(any_laptop, request):
    laptop = any_laptop
    if "cluster" in request.node.name.rpartition("[")[2]:
        request.getfixturevalue("provide")("workspace-image")
    laptop.create("big", WORKSPACE_IMAGE, "--ray-workers", "1", memory="2Gi")
    laptop.run("big", "truncate -s 2G checkpoint")  # more than Ray would send
    for answer in (1, 2):
        laptop.write({"main.py": ON_RAY, "helper.py": f"ANSWER = {answer}"})
        assert re.match(rf"answered {answer} ", laptop.run("big", "python main.py").stdout)
    laptop.portal.set_queue(pod_profile={"workspaces": {"idle_s": 30}})
    job_id, ends = laptop.workspace("big")["job"], set()
    execute(laptop.portal, job_id, "(until [ -e done ]; do :; done) >/dev/null 2>&1 &")
    wait_for(lambda: ends.add(laptop.workspace("big")["stops_at"]) or len(ends) > 3)
    execute(laptop.portal, job_id, "touch done")
    wait_for(lambda: laptop.workspace("big")["state"] == "stopped")
    assert [each["code"] for each in laptop.workspace("big")["findings"]] == ["workspace-idle"]
