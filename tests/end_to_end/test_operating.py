"""Single sign-on, monitoring, the doctor and backups, with the real programs on the other side."""

import gzip
import json
import re
import shutil
import subprocess

import httpx
import psycopg
import pytest
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from tests.helpers import ROOT, job_file, wait_for
from tests.services.portal import BIN, clean_environment

pytestmark = pytest.mark.full


MONITORING = ROOT / "deploy/helm/jobdeck/files"


def jobdeck(*arguments, **env):
    return subprocess.run([BIN / "jobdeck", *arguments], env=clean_environment(**env), capture_output=True, text=True)


def test_single_sign_on_maps_groups_at_each_sign_in(start_portal, chromium, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread() as provider:
        issuer = f"http://127.0.0.1:{provider.server_port}"
        settings = {"ISSUER": issuer, "CLIENT_ID": "jobdeck", "CLIENT_SECRET": "s", "OPERATOR_GROUPS": "platform"}
        portal = start_portal().up(**{f"JOBDECK_OIDC_{name}": value for name, value in settings.items()})
        portal.set_queue(members=["group:lab"])
        page = chromium.new_page(base_url=portal.url)
        for groups, is_operator in [(["lab", "platform"], True), (["lab"], False)]:
            claims = {"preferred_username": "analyst", "groups": groups}
            httpx.put(f"{issuer}/users/one", json=claims, trust_env=False).raise_for_status()
            page.goto("/quotas/default/")
            page.get_by_role("link", name="Use single sign-on").click()
            page.locator("input[name=sub]").fill("one")
            page.get_by_role("button", name="Authorize").click()
            expect(page.get_by_role("heading", name="default")).to_be_visible()
            expect(page.get_by_role("link", name="Clusters")).to_have_count(int(is_operator))
            page.get_by_role("button", name="Sign out").click()
        page.goto("/sign-in/oidc/return/?code=made-up&state=made-up")
        expect(page.get_by_text("The sign-in did not succeed")).to_be_visible()
        page.close()


def test_prometheus_scrapes_the_portal_and_takes_the_rules_and_the_dashboards_queries(start_portal, start_prometheus):
    portal = start_portal().up(JOBDECK_METRICS_TOKEN="for-prometheus")
    portal.set_queue(minimum={"cpu": "0.1"}, maximum={"cpu": "0.5"})
    portal.wait_for_state(portal.submit(job_file("sleep 600", cpu="400m")), "running")
    portal.submit(job_file(cpu="400m"))
    target = {"static_configs": [{"targets": [f"127.0.0.1:{portal.port}"]}]}
    url = start_prometheus([str(MONITORING / "alerts.yaml")], authorization={"credentials": "for-prometheus"}, **target)

    def ask(expression):
        answer = httpx.get(f"{url}/api/v1/query", params={"query": expression}, trust_env=False)
        return [float(each["value"][1]) for each in answer.json()["data"]["result"]] if answer.is_success else []

    wait_for(lambda: ask('jobdeck_queue_jobs{queue="default", state="waiting"}') == [1])
    assert ask('jobdeck_quota_borrowed{department="default", resource="cpu"}') == [0.3]
    wait_for(lambda: ask("jobdeck_watcher_lag_seconds < 30") and ask("jobdeck_poll_lag_seconds < 30"))
    [group] = httpx.get(f"{url}/api/v1/rules", trust_env=False).json()["data"]["groups"]
    assert len(group["rules"]) == (MONITORING / "alerts.yaml").read_text().count("- alert:")
    assert all(ask(re.search(r"jobdeck_\w+", rule["query"])[0]) for rule in group["rules"])
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    for expression in (each["expr"] for panel in panels for each in panel["targets"]):
        assert ask(re.sub(r"\$\w+", ".*", expression.replace("$resource", "cpu"))), expression


def test_the_doctor_names_each_fault_and_its_fix(start_portal):
    portal = start_portal().up()
    wait_for(lambda: jobdeck("doctor", "--data", portal.data).returncode == 0)
    with_redis = jobdeck("doctor", "--data", portal.data, JOBDECK_REDIS_URL="redis://127.0.0.1:9")
    assert "Only `jobdeck up` has the local runner" in with_redis.stdout
    nowhere = {"JOBDECK_DATABASE_URL": "postgres://a@127.0.0.1:9/b", "JOBDECK_REDIS_URL": "redis://127.0.0.1:9"}
    result = jobdeck("doctor", **nowhere, JOBDECK_DATA_DIR=str(portal.folder))
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert re.findall(r"Fix: \w+ (JOBDECK_\w+)", result.stdout) == ["JOBDECK_SECRET_KEY", *reversed(nowhere)]


def test_a_backup_moves_a_portal_from_sqlite_to_postgresql(start_portal, postgres_port, tmp_path):
    old = start_portal().up("--demo")
    (tmp_path / "note.txt").write_text("größe\n")
    job = job_file("cat note.txt", working_dir=".", queue="default", job_set="nightly")
    job_id = old.cli("submit", "-", input=job, cwd=tmp_path).stdout.strip()
    wait_for(lambda: old.job(job_id)["attempts"][0]["cleared_at"])
    wait_for(
        lambda: (
            list(old.data.glob("files/logs/*/*")) and "Nothing waits" in jobdeck("doctor", "--data", old.data).stdout
        )
    )
    before, file = old.job(job_id), tmp_path / "backup.gz"
    assert jobdeck("manage", "backup", file, JOBDECK_DATA_DIR=str(old.data)).returncode == 0
    old.processes.close()

    with psycopg.connect(host="127.0.0.1", port=postgres_port, user="postgres", autocommit=True) as database:
        database.execute("CREATE DATABASE restored")
    env = {"JOBDECK_DATABASE_URL": f"postgres://postgres@127.0.0.1:{postgres_port}/restored"}
    (tmp_path / "cut.gz").write_bytes(file.read_bytes()[:-100])
    assert "cannot be read" in jobdeck("manage", "restore", tmp_path / "cut.gz", **env).stderr
    pipe = ["sh", "-c", f"{BIN}/jobdeck manage restore - < {file} && {BIN}/jobdeck manage backup - > again.gz"]
    subprocess.run(pipe, env=clean_environment(**env), cwd=tmp_path, check=True)
    assert "not empty" in jobdeck("manage", "restore", file, **env).stderr
    assert "is empty" in jobdeck("manage", "backup", tmp_path / "none.gz", JOBDECK_DATA_DIR=str(tmp_path)).stderr
    assert not (tmp_path / "none.gz").exists()
    assert rows_of(tmp_path / "again.gz") == rows_of(file)

    (old.data / "jobdeck.sqlite3").unlink()
    shutil.rmtree(old.data / "files")
    old.up(**env)
    assert (old.job(job_id), old.log(job_id)) == (before, ["größe"])
    [again] = old.api.post(f"jobs/{job_id}/run-again/").json()["jobs"]
    old.wait_for_state(again["id"], "succeeded")


def rows_of(backup):
    with gzip.open(backup, "rt") as lines:
        return sorted(json.dumps(json.loads(line), sort_keys=True) for line in lines)
