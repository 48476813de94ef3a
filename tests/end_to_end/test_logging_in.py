"""`jobdeck login` in a terminal, with Chromium as the browser."""

import contextlib
import re
import subprocess

import httpx
import pytest
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from tests.helpers import WORKSPACE_IMAGE, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.portal import BIN, clean_environment
from tests.services.servers import running

pytestmark = pytest.mark.full


class Terminal:
    """As over SSH: it has no screen, and neither of the two variables."""

    def __init__(self, portal, home):
        unset = ("JOBDECK_URL", "JOBDECK_TOKEN", "DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
        self.env = {name: value for name, value in clean_environment(HOME=str(home)).items() if name not in unset}
        self.portal, self.home = portal, home

    def jobdeck(self, *arguments, **variables):
        return self.portal.cli(*arguments, env=self.env | variables, input="")

    @contextlib.contextmanager
    def logging_in(self, **variables):
        """Gives the page and the code that it shows, and then waits for it to succeed."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": self.env | variables}
        with running([BIN / "jobdeck", "login", self.portal.url], **options) as process:
            shown = "".join(process.stderr.readline() for _ in range(3))
            yield re.search(r"Open (\S+)", shown)[1], shown.split()[-1]
            self.said, errors = process.communicate(timeout=90)
            assert process.returncode == 0, errors

    def token(self):
        return re.search(r"jd_[-\w]+", (self.home / ".jobdeck/logins.json").read_text())[0]


def enter(page, code):
    page.get_by_label("Code from your terminal").fill(code)
    page.get_by_role("button", name="Sign in my terminal").click()


def test_a_login_with_a_password_serves_one_portal_until_the_logout(local_portal, chromium, stand_in, tmp_path):
    terminal, page = Terminal(local_portal, tmp_path), chromium.new_page()
    with terminal.logging_in() as (address, code):
        page.goto(address)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(local_portal.password("admin"))
        page.get_by_role("button", name="Sign in").click()
        enter(page, code[:-1])
        expect(page.get_by_text("That is not the code")).to_be_visible()
        page.screenshot(path=SCREENSHOTS / "login-code.png")
        enter(page, code)
        expect(page.get_by_role("heading", name="Go back to your terminal")).to_be_visible()
        page.screenshot(path=SCREENSHOTS / "login-done.png")
    assert f"Signed in to {local_portal.url} as admin" in terminal.said
    assert terminal.jobdeck("submit", "--follow", "--raw", "--", "echo", "hello").stdout == "hello\n"
    assert "unknown, expired or revoked" in terminal.jobdeck("list", JOBDECK_TOKEN="jd_wrong").stderr
    elsewhere = terminal.jobdeck("list", JOBDECK_URL=f"http://127.0.0.1:{stand_in.server_port}")
    assert (elsewhere.returncode, stand_in.requests) == (2, [])

    first, opened = terminal.token(), tmp_path / "opened"
    with terminal.logging_in(BROWSER=f"sh -c 'echo %s >{opened}'") as (address, code):
        page.goto(wait_for(lambda: opened.exists() and opened.read_text().strip()))
        enter(page, code)
    second = terminal.token()
    assert [terminal.jobdeck("list", JOBDECK_TOKEN=each).returncode for each in (first, second)] == [1, 0]

    assert terminal.jobdeck("logout").stdout == f"Signed out of {local_portal.url}.\n"
    assert "There is no token" in terminal.jobdeck("list", JOBDECK_URL=local_portal.url).stderr
    assert "revoked" in terminal.jobdeck("list", JOBDECK_URL=local_portal.url, JOBDECK_TOKEN=second).stderr
    page.goto(f"{local_portal.url}/settings/tokens/")
    page.screenshot(path=SCREENSHOTS / "login-tokens.png")
    page.close()


def test_a_login_goes_through_single_sign_on(start_portal, chromium, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread() as provider:
        issuer = f"http://127.0.0.1:{provider.server_port}"
        settings = {"ISSUER": issuer, "CLIENT_ID": "jobdeck", "CLIENT_SECRET": "s"}
        portal = start_portal().up(**{f"JOBDECK_OIDC_{name}": value for name, value in settings.items()})
        portal.set_queue(members=["group:lab"])
        claims = {"preferred_username": "analyst", "groups": ["lab"]}
        httpx.put(f"{issuer}/users/one", json=claims, trust_env=False).raise_for_status()
        terminal, page = Terminal(portal, tmp_path), chromium.new_page()
        with terminal.logging_in() as (address, code):
            page.goto(address)
            page.get_by_role("link", name="Use single sign-on").click()
            page.locator("input[name=sub]").fill("one")
            page.get_by_role("button", name="Authorize").click()
            enter(page, code)
        page.close()
    assert portal.job(terminal.jobdeck("submit", "--", "true").stdout.strip())["owner"] == "analyst"


def test_ssh_follows_each_login_and_the_logout(cluster_portal, sign_in, provide, tmp_path):
    provide("workspace-image")
    terminal, page = Terminal(cluster_portal, tmp_path), sign_in(cluster_portal)

    def log_in():
        with terminal.logging_in() as (address, code):
            page.goto(address)
            enter(page, code)

    def ssh():
        command = ["ssh", "-F", tmp_path / ".ssh/config", "dev", "echo inside"]
        return subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, input="", capture_output=True, text=True)

    log_in()
    try:
        assert terminal.jobdeck("ssh-config").returncode == 0
        terminal.jobdeck("workspace", "create", "dev", "--image", WORKSPACE_IMAGE, "--cpu=50m", "--memory=512Mi")
        assert ssh().stdout == terminal.jobdeck("exec", "dev", "--", "echo", "inside").stdout == "inside\n"
        log_in()
        assert ssh().stdout == "inside\n"
        terminal.jobdeck("logout")
        assert f"jobdeck login {cluster_portal.url}" in ssh().stderr
    finally:
        cluster_portal.api.delete("workspaces/dev/")
