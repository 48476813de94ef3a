"""Secrets as people use them: from the command line, in the browser, and in Ray jobs and workspaces."""

import os
import pty

import pytest
from playwright.sync_api import expect

from jobdeck import Client
from tests.end_to_end.test_workspaces import Laptop
from tests.helpers import BUSYBOX, RAY_IMAGE, job_file, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.portal import BIN, clean_environment
from tests.services.ray_client import RayCommand
from tests.services.servers import running

pytestmark = pytest.mark.slow

VALUE, FROM_FILE = "hf_Zx81nQ77kLm", "pa$$word-of-the-file"
SHOW = 'echo "$HF_TOKEN ${#HF_TOKEN}"'
SHOWN = f"*** {len(VALUE)}"
NAMED = {"HF_TOKEN": "hf-token"}
ON_RAY = """
import os, ray

@ray.remote(num_cpus=0.01)
def work():
    print("worker", os.environ["HF_TOKEN"], len(os.environ["HF_TOKEN"]))
    raise ValueError("refused " + os.environ["HF_TOKEN"])

ray.get(work.remote())
"""


def store(portal, name="HF_TOKEN", value=VALUE):
    Client(portal.url, portal.token).set_secret(name, value)


def test_a_piped_secret_and_an_env_file_reach_a_job_and_no_file_of_the_portal(local_portal, tmp_path):
    assert "Stored hf-token for you." in local_portal.cli("secret", "set", "HF_TOKEN", input=f"{VALUE}\n").stderr
    assert local_portal.cli("secret", "list").stdout.splitlines()[1].split()[:2] == ["hf-token", "you"]
    (tmp_path / ".env").write_text(f"\ufeffexport PASSWORD='{FROM_FILE}'\r\nJOBDECK_TOKEN=mine\r\n")
    script = f'{SHOW}; echo "$PASSWORD ${{#PASSWORD}}"; ls -A'
    (tmp_path / "job.yaml").write_text(job_file(script, secrets=NAMED, working_dir="."))
    done = local_portal.cli("submit", "job.yaml", "--env-file", ".env", "--follow", "--raw", cwd=tmp_path)
    assert done.stdout.splitlines() == [SHOWN, f"*** {len(FROM_FILE)}", "job.yaml"], done.stderr
    assert "Left out: .env" in done.stderr and "does not get JOBDECK_TOKEN" in done.stderr
    wait_for(lambda: not any((local_portal.data / "runs").iterdir()))
    kept = b"".join(each.read_bytes() for each in local_portal.folder.rglob("*") if each.is_file())
    assert VALUE.encode() not in kept and FROM_FILE.encode() not in kept
    assert local_portal.cli("secret", "delete", "hf_token").returncode == 0
    assert "jobdeck secret set" in local_portal.cli("submit", "job.yaml", cwd=tmp_path).stderr


@pytest.mark.full
@pytest.mark.parametrize("arguments", [["KEY", VALUE], [f"KEY={VALUE}"], ["KEY", f"--value={VALUE}"]])
def test_a_value_among_the_arguments_is_refused_and_not_repeated(local_portal, arguments):
    done = local_portal.cli("secret", "set", *arguments, input="")
    assert done.returncode == 2 and "not taken as an argument" in done.stderr and VALUE not in done.stderr


@pytest.mark.full
def test_a_terminal_asks_for_the_value_without_showing_it(local_portal):
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "env": local_portal.client_environment()}
    with running(["setsid", "--ctty", "--wait", BIN / "jobdeck", "secret", "set", "typed"], **options) as process:
        shown = os.read(ours, 1000)
        os.write(ours, f"{VALUE}\n".encode())
        assert process.wait(60) == 0
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert b"(not shown)" in shown and b"Stored typed" in shown and VALUE.encode() not in shown
    [job] = Client(local_portal.url, local_portal.token).submit(text=job_file(SHOW, secrets={"HF_TOKEN": "typed"}))
    local_portal.wait_for_state(job.id, "succeeded")
    assert local_portal.log(job.id) == [SHOWN]


@pytest.mark.full
def test_a_live_progress_bar_that_pauses_inside_a_value_shows_none_of_it(cluster_portal):
    store(cluster_portal)
    script = """printf '\\r50%% %s' "${HF_TOKEN:0:9}"; sleep 3; echo "${HF_TOKEN:9} done"; echo end"""
    job_id, seen = cluster_portal.submit(job_file(script, secrets=NAMED, image_uri=RAY_IMAGE)), ""
    with cluster_portal.open_socket(f"jobs/{job_id}/log/") as socket:
        while '"end"' not in seen:
            seen += socket.recv(120)
    assert '"50%"' in seen and VALUE[:3] not in seen and VALUE[9:] not in seen
    assert cluster_portal.log(job_id) == ["50% *** done", "end"]


@pytest.mark.full
def test_a_ray_job_of_rays_own_client_has_it_on_its_workers_and_in_no_report(cluster_portal, tmp_path):
    store(cluster_portal)
    (project := tmp_path / "project").mkdir()
    (project / "main.py").write_text(ON_RAY)
    ray = RayCommand("newest", f"{cluster_portal.url}/ray/default", cluster_portal.token, project)
    env = '{"working_dir": ".", "secrets": {"HF_TOKEN": "hf-token"}}'
    cluster_portal.set_queue(pod_profile={"default_image": RAY_IMAGE})
    size = ["--entrypoint-num-cpus", "0.2"]
    printed = ray.job("submit", *size, "--runtime-env-json", env, "--", "python", "main.py", exits=1)
    assert "refused ***" in printed, printed
    [listed] = cluster_portal.api.get("jobs/?limit=1").json()["results"]
    job = cluster_portal.wait_for_state(listed["id"], "failed")
    saved = cluster_portal.api.get(f"jobs/{job['id']}/log/ray/").text
    assert f"worker {SHOWN}" in saved and "refused ***" in job["reason"]
    assert VALUE not in f"{printed}{saved}{job}"


@pytest.mark.full
@pytest.mark.parametrize("runner", ["local_portal", "cluster_portal"])
def test_a_workspace_has_it_in_its_commands_and_in_its_jobs(request, runner, tmp_path):
    portal = request.getfixturevalue(runner)
    store(portal)
    laptop = Laptop(portal, tmp_path)
    (keys := tmp_path / "keys.yaml").write_text("secrets: {HF_TOKEN: HF_TOKEN}")
    laptop.create("keys", BUSYBOX, "--keys", keys)
    assert laptop.run("keys", "echo $HF_TOKEN; mkdir ~/work; touch ~/work/a").stdout.strip() == VALUE
    job = portal.api.post("workspaces/keys/run-as-job/", json={"folder": "work", "command": SHOW}).json()
    portal.wait_for_state(job["id"], "succeeded")
    assert portal.log(job["id"]) == [SHOWN]
    own_job = laptop.workspace("keys")["job"]
    portal.api.delete("workspaces/keys/").raise_for_status()
    wait_for(lambda: portal.job(own_job)["attempts"][0]["cleared_at"])


@pytest.mark.full
def test_a_portal_that_was_killed_still_masks_the_log_and_removes_the_secret(start_portal, kubeconfig, kube):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    portal.set_queue(pod_profile={"namespace": kube.namespace})
    store(portal)
    job_id = portal.submit(job_file(f"{SHOW}; until [ -e /tmp/go ]; do sleep 0.1; done; {SHOW}", secrets=NAMED))
    wait_for(lambda: portal.log(job_id))
    store(portal, value="a later value")
    portal.process.kill()
    portal.process.wait()
    assert f"jd-{job_id}-1" in kube.leftovers()
    kube.execute(kube.items("pods")[0]["metadata"]["name"], "touch", "/tmp/go")
    portal.up("--kubeconfig", kubeconfig).wait_for_state(job_id, "succeeded")
    assert portal.log(job_id) == [SHOWN, SHOWN]
    wait_for(lambda: not kube.leftovers())


@pytest.mark.full
def test_a_backup_needs_the_key_and_a_rotation_frees_it_from_that(start_portal, tmp_path):
    def manage(portal, *arguments, **env):
        return first.cli(*arguments, env=clean_environment(JOBDECK_DATA_DIR=str(portal.data), **env))

    first, second = start_portal().up(), start_portal(is_migrated=False)
    store(first)
    assert manage(first, "manage", "backup", tmp_path / "backup.gz").returncode == 0
    assert manage(second, "manage", "restore", tmp_path / "backup.gz").returncode == 0
    (second.data / "admin-token").write_text(first.token)
    second.up()
    assert "1 stored value cannot be read" in second.output.read_text()
    assert "FAILED  Stored secrets" in manage(second, "doctor").stdout
    key = (first.data / "secret-key").read_text()
    assert "Moved 1 value" in manage(second, "manage", "rotate_secrets", JOBDECK_OLD_ENCRYPTION_KEY=key).stdout
    assert "ok      Stored secrets" in manage(second, "doctor").stdout
    second.wait_for_state(job_id := second.submit(job_file(SHOW, secrets=NAMED)), "succeeded")
    assert second.log(job_id) == [SHOWN]


@pytest.mark.full
def test_secrets_are_stored_used_and_deleted_in_the_browser(start_portal, sign_in):
    portal = start_portal().up()
    page = sign_in(portal)
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Secrets").click()
    page.screenshot(path=SCREENSHOTS / "secrets-none.png")
    for name, whose in [("HF_TOKEN", "Team default"), ("wandb", "Team default"), ("hf-token", "Only me")]:
        page.get_by_label("Name").fill(name)
        page.get_by_label("For", exact=True).select_option(label=whose)
        page.get_by_label("Value").fill(f"{VALUE}\n")
        page.get_by_role("button", name="Store secret").click()
        expect(page.get_by_role("status").first).to_contain_text(f"Stored {name.lower().replace('_', '-')}")
    expect(page.locator("#secrets")).to_contain_text("In place of the secret of team default")
    assert VALUE not in page.content()
    page.screenshot(path=SCREENSHOTS / "secrets-stored.png", full_page=True)

    page.get_by_role("row", name="wandb").get_by_role("link", name="Replace").click()
    expect(page.get_by_label("Value")).to_be_focused()
    page.keyboard.type("another value")
    page.get_by_role("button", name="Store secret").click()
    expect(page.get_by_role("status")).to_have_text("Replaced wandb for team default.")

    page.goto("/new/template/shell/")
    page.locator("[name$=secrets]").evaluate("field => field.closest('details')?.setAttribute('open', '')")
    page.locator("[name$=secrets]").fill("HF_TOKEN=hf-token\nWANDB_API_KEY=wandb")
    expect(page.locator("#preview")).to_contain_text("wandb, the secret of team default")
    page.screenshot(path=SCREENSHOTS / "secrets-form.png", full_page=True)

    text = job_file(SHOW, secrets=NAMED | {"WANDB_API_KEY": "wandb"})
    page.goto(f"/jobs/{portal.submit(text, secret_env={'DB_USER': 'a', 'DB_PASSWORD': FROM_FILE})}/")
    expect(page.locator("#log-panel")).to_contain_text(SHOWN)
    expect(page.locator("#details")).to_contain_text("hf-token, the personal secret of admin, in place of the secret")
    page.screenshot(path=SCREENSHOTS / "secrets-job.png", full_page=True)

    page.goto("/quotas/default/")
    page.screenshot(path=SCREENSHOTS / "secrets-queue.png", full_page=True)
    page.get_by_role("link", name="Stored ones").click()
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("row", name="wandb").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("status")).to_have_text("Deleted wandb.")
