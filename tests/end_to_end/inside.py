"""What the tests of terminals, ports and workspaces share."""

import contextlib
import json
import subprocess

from tests.helpers import RAY_IMAGE, job_file, wait_for
from tests.services.portal import BIN, clean_environment
from tests.services.servers import running

_ADD_MEMBER = """
from portal.core.auth import tokens
user = User.objects.create_user("{name}", password="only for this test")
Membership.objects.create(department=Department.objects.get(name="default"), user=user, role="member")
print(tokens.create_token(actor=user, name="test", lifetime=None))
"""
PASSWORD = "only for this test"


def add_member(portal, name):
    """Returns their token."""
    command = [BIN / "jobdeck", "manage", "shell", "-v0", "-c", _ADD_MEMBER.format(name=name)]
    return subprocess.check_output(command, env=clean_environment(JOBDECK_DATA_DIR=str(portal.data)), text=True).strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextlib.contextmanager
def running_job(portal, entrypoint="sleep 600", token=None, **keys):
    """Its id, once it runs. The image has Python and bash."""
    keys = {"image_uri": RAY_IMAGE, "memory": "256Mi"} | keys
    body = {"text": job_file(entrypoint, **keys)}
    answer = portal.api.post("jobs/", json=body, headers=bearer(token or portal.token)).raise_for_status()
    job_id = answer.json()["jobs"][0]["id"]
    try:
        portal.wait_for_state(job_id, "running")
        yield job_id
    finally:
        portal.api.post(f"jobs/{job_id}/cancel/")


def execute(portal, job_id, script, *options, stdin=b""):
    command = [BIN / "jobdeck", "exec", job_id, *options, "--", "sh", "-c", script]
    return subprocess.run(command, input=stdin, capture_output=True, env=portal.client_environment(), timeout=120)


@contextlib.contextmanager
def forwarded(portal, job_id, port):
    """The address that `jobdeck port-forward` prints, and its process."""
    command = [BIN / "jobdeck", "port-forward", job_id, port, "--local", "0"]
    with running(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=portal.client_environment(), text=True
    ) as process:
        yield process.stdout.readline().strip(), process


def status_of(socket):
    """The last message of a socket for a command or a port."""
    return json.loads(next(each for each in socket if each[0] == 3)[1:])


def open_app(page, name):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name, exact=True).click()
    return opened.value


def wait_for_line(portal, job_id, line):
    wait_for(lambda: any(line in each for each in portal.log(job_id)))
