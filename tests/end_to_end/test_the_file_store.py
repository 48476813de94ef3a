"""Real portals with their files in the data folder and in S3: viewers, outages, backups and restores."""

import gzip
import json
import shutil
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.helpers import ROOT, free_port, job_file, wait_for
from tests.services.portal import BIN, clean_environment

pytestmark = pytest.mark.full

LINES = [str(number) for number in range(1, 5001)]
KEEP = """
import os, datetime
from portal.core.files import store
store.write("outputs/kept", (os.urandom(2**20) for _ in range({mib})))
store.write("outputs/expired", [b"expired"], lifetime=datetime.timedelta(microseconds=1))
"""
VERIFY = "from portal.core.files import store; store.verify('outputs/kept'); print(store.size_of('outputs/kept'))"
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def jobdeck(data, *arguments, s3_url="", through=()):
    env = clean_environment(JOBDECK_DATA_DIR=str(data), JOBDECK_S3_URL=s3_url, JOBDECK_SECRET_KEY="for this test" * 3)
    return subprocess.run([*through, BIN / "jobdeck", *arguments], env=env, capture_output=True, text=True)


def kept_size(data, s3_url=""):
    result = jobdeck(data, "manage", "shell", "-v0", "-c", VERIFY, s3_url=s3_url)
    assert result.returncode == 0, result.stderr
    return int(result.stdout)


def parts_in(backup):
    with gzip.open(backup, "rt") as lines:
        return [row for label, row in map(json.loads, list(lines)[1:]) if label == "core.filepart"]


@pytest.fixture
def data(migrated_data, tmp_path):
    return shutil.copytree(migrated_data(), tmp_path / "old")


def test_a_log_moves_to_the_folder_and_on_to_s3_and_its_viewer_outlasts_an_outage(start_portal, s3, sign_in):
    portal, url = start_portal().up(), s3.new_url()
    job_id = portal.submit(job_file("seq 5000"))
    portal.wait_for_state(job_id, "succeeded")
    wait_for(
        lambda: "Nothing waits" in jobdeck(portal.data, "doctor").stdout and list(portal.data.glob("files/logs/*"))
    )
    assert portal.log(job_id) == LINES
    portal.processes.close()

    portal.up(JOBDECK_S3_URL=url)
    wait_for(lambda: "Nothing waits" in jobdeck(portal.data, "doctor", s3_url=url).stdout, every=2)
    portal.processes.close()
    shutil.rmtree(portal.data / "files")

    portal.up(JOBDECK_S3_URL=url)
    page = sign_in(portal)
    s3.process.send_signal(signal.SIGSTOP)
    try:
        page.goto(f"/jobs/{job_id}/")
        expect(page.locator("#log-state")).to_contain_text("The file store, which is S3, does not work", timeout=90_000)
        page.screenshot(path=ROOT / "test-results/file-store-down.png")
        refused = portal.cli("logs", job_id)
        assert refused.returncode == 1 and "The file store" in refused.stderr
    finally:
        s3.process.send_signal(signal.SIGCONT)
    expect(page.locator("#log-state")).to_have_text("5,000 lines · complete", timeout=60_000)
    page.goto(f"/jobs/{job_id}/#L1234")
    expect(page.locator("#log .is-marked .text")).to_have_text("1234")
    page.get_by_role("searchbox", name="Search the log").fill("4321")
    page.keyboard.press("Enter")
    expect(page.locator("#log .is-marked .text")).to_have_text("4321")
    page.route("**/api/v1/jobs/*/log/?*", lambda route: route.fulfill(status=503, json={"detail": "It is down again."}))
    page.get_by_role("button", name="Go to the start").click()
    expect(page.locator("#log-state")).to_contain_text("It is down again.")
    assert portal.log(job_id) == LINES and s3.secret not in portal.output.read_text()


def test_one_backup_carries_files_from_the_folder_to_s3_in_flat_memory(data, s3, tmp_path):
    url, measured = s3.new_url(), (sys.executable, "-c", MEASURE)
    least_mib = int(jobdeck(data, "manage", "backup", tmp_path / "empty.gz", through=measured).stdout)
    jobdeck(data, "manage", "shell", "-c", KEEP.format(mib=200))
    for place, command, s3_url in [(data, "backup", ""), (tmp_path / "new", "restore", url)]:
        result = jobdeck(place, "manage", command, tmp_path / "large.gz", s3_url=s3_url, through=measured)
        assert result.returncode == 0 and int(result.stdout) < least_mib + 180, result.stderr
    assert kept_size(tmp_path / "new", url) == 200 * 2**20
    assert (tmp_path / "new/jobdeck.sqlite3").stat().st_size < 2**22


def test_a_backup_without_files_finds_them_in_the_same_bucket(data, s3, tmp_path):
    url, whole, small = s3.new_url(), tmp_path / "whole.gz", tmp_path / "small.gz"
    unreachable = url.replace(s3.endpoint, f"http://127.0.0.1:{free_port()}")
    jobdeck(data, "manage", "shell", "-c", KEEP.format(mib=1), s3_url=url)
    failed = jobdeck(data, "manage", "backup", whole, s3_url=unreachable)
    assert failed.returncode == 1 and "--without-files" in failed.stderr and not whole.exists()
    assert jobdeck(data, "manage", "backup", "--without-files", small, s3_url=unreachable).returncode == 0
    assert [(each["name"], each["data"]) for each in parts_in(small)] == [("outputs/kept", None)]
    assert jobdeck(tmp_path / "same", "manage", "restore", small, s3_url=url).returncode == 0
    assert jobdeck(tmp_path / "same", "manage", "backup", whole, s3_url=url).returncode == 0

    assert "does not work" in jobdeck(tmp_path / "new", "manage", "restore", whole, s3_url=unreachable).stderr
    assert jobdeck(tmp_path / "new", "manage", "restore", whole).returncode == 0  # that had left the database empty
    assert kept_size(tmp_path / "new") == 2**20
