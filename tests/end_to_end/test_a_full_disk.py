"""On a small filesystem of its own."""

import contextlib
import subprocess

import httpx
import pytest

from tests.helpers import job_file, unavailable, wait_for
from tests.services.portal import Portal

pytestmark = [pytest.mark.slow, pytest.mark.full]


@pytest.fixture
def portal(tmp_path):
    portal = Portal(tmp_path)
    portal.token = ""
    portal.data.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", portal.data], capture_output=True).returncode:
        unavailable("Only root can mount a filesystem.")
    try:
        with portal.processes:
            yield portal
    finally:
        subprocess.run(["umount", "--lazy", portal.data], check=True)


@contextlib.contextmanager
def full(folder, but=0):
    with (folder / "filler").open("wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(4096))
        file.truncate(file.tell() - but)
    yield
    (folder / "filler").unlink()


def test_a_full_disk_is_called_that_and_leaves_nothing_half_written(portal):
    up = ["up", "--port", "0", "--data", portal.data]
    with full(portal.data):
        result = portal.cli(*up)
    assert (result.returncode, result.stderr) == (2, f"Cannot use {portal.data}: No space left on device.\n")
    assert not (portal.data / "secret-key").exists()
    with full(portal.data, but=100_000):
        result = portal.cli(*up)
    assert result.returncode == 2 and result.stderr.startswith("The database's disk is full"), result.stderr

    (portal.data / "secret-key").write_text("")  # as an earlier release left it
    portal.up()
    with full(portal.data), httpx.Client(base_url=portal.url, trust_env=False) as browser:
        # SQLite first uses up the room in its journal.
        body = {"text": job_file("true " + "x" * 10_000)}
        refusal = wait_for(lambda: (answer := portal.api.post("jobs/", json=body)).is_error and [answer])[0]
        assert refusal.status_code == 503
        assert refusal.json()["detail"] == "The database's disk is full. An operator has to make room."
        ready, doctor = browser.get("/readyz"), portal.cli("doctor", "--data", portal.data)
        assert (ready.status_code, ready.text) == (503, "The database's disk is full\n")
        assert doctor.returncode == 1 and "Database: Its disk is full." in doctor.stdout

        def sign_in():
            form = {"csrfmiddlewaretoken": browser.get("/sign-in/").cookies["jobdeck_csrf"], "username": "admin"}
            page = browser.post("/sign-in/", data=form | {"password": portal.password("admin")})
            browser.cookies.clear()
            return page.is_error and [page]

        [page] = wait_for(sign_in)
        assert page.status_code == 503 and "disk is full" in page.text
    portal.wait_for_state(portal.submit(job_file()), "succeeded")
