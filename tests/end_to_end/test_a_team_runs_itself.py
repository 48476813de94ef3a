"""A team lead and a new colleague, in Chromium and at a terminal. No operator acts after making the lead an owner."""

import subprocess
import sys

import httpx
import pytest
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from tests.helpers import BUSYBOX, job_file
from tests.jobdeck.uploads.test_which_files_are_sent import write
from tests.services.browser import SCREENSHOTS
from tests.services.portal import clean_environment

pytestmark = [pytest.mark.slow, pytest.mark.full]

PASSWORD = "only for this test"
SMALL = "worker_nodes: [{name: small, required_resources: {CPU: 10m, memory: 64Mi}}]"
TEMPLATE = "title: Greeting\nparameters: {who: {default: world}}\nkind: batch\nworking_dir: src\nexcludes: [.env]\n"
TEMPLATE += "entrypoint: sh run.sh ${who}\n"


def shoot(page, name):
    page.screenshot(path=SCREENSHOTS / f"team-{name}.png", full_page=True)


def new_page(chromium, portal):
    return chromium.new_context(base_url=portal.url, viewport={"width": 1360, "height": 860}).new_page()


def join(chromium, portal, link):
    page, sent = new_page(chromium, portal), []
    page.on("request", lambda request: sent.append(request.url.partition("#")[0] + str(request.headers)))
    page.goto(link)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    shoot(page, "join")
    page.get_by_role("button", name="Create account and join").click()
    expect(page.get_by_text("Welcome to default")).to_be_visible()
    assert link.partition("#")[2] not in "".join(sent) + portal.output.read_text()
    return page


def environment_of(page, portal):
    page.goto("/settings/tokens/")
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create token").click()
    token = next(word for word in page.locator("#secret").inner_text().replace("=", " ").split() if "jd_" in word)
    return clean_environment(JOBDECK_URL=portal.url, JOBDECK_TOKEN=token)


def test_a_lead_sets_up_the_team_and_a_new_colleague_runs_its_template(start_portal, kubeconfig, chromium, tmp_path):
    portal = start_portal().up("--kubeconfig", kubeconfig, JOBDECK_LOG_LEVEL="info")
    invited = portal.api.post("queues/default/people/", json={"person": "lead", "role": "owner"}).json()
    lead = join(chromium, portal, invited["invitation"]["link"])

    lead.goto("/settings/defaults/")
    lead.get_by_role("link", name="store a new one").click()
    lead.get_by_label("YAML").fill(SMALL)
    lead.get_by_label("Name", exact=True).fill("small")
    lead.get_by_role("button", name="Save").click()
    lead.get_by_role("link", name="Team defaults").click()
    lead.get_by_label("Image", exact=True).fill(BUSYBOX)
    lead.get_by_label("Variables").fill("GREETING=hello")
    lead.get_by_label("Compute config").select_option("small")
    lead.get_by_role("button", name="Save defaults").click()
    expect(lead.get_by_text("from now on get these defaults")).to_be_visible()
    shoot(lead, "defaults")

    write(tmp_path / "project", {"src/run.sh": 'echo "$GREETING $1"; ls -A', "src/.env": "private", "notes.md": ""})
    lead.goto("/settings/templates/new/")
    lead.get_by_label("YAML").fill(TEMPLATE)
    lead.get_by_label("Name", exact=True).first.fill("greeting")
    lead.get_by_label("Choose a folder").set_input_files(tmp_path / "project")
    expect(lead.locator("#working-dir")).to_contain_text("src of project: 1 file")
    lead.get_by_role("button", name="Save").click()
    expect(lead.get_by_text("greeting was saved as version 1")).to_be_visible()
    lead.goto("/settings/templates/greeting/edit/")
    lead.get_by_text("Its files").click()
    shoot(lead, "editor")

    lead.goto("/quotas/default/")
    shoot(lead, "department")
    lead.get_by_role("link", name="Add a person").click()
    lead.get_by_label("Who").fill("colleague@example.com")
    lead.get_by_role("button", name="Add person").dblclick(delay=60)
    link = lead.locator("#secret").inner_text()
    shoot(lead, "people")
    lead.set_viewport_size({"width": 390, "height": 800})
    shoot(lead, "people-on-a-phone")
    lead.set_viewport_size({"width": 1360, "height": 860})
    lead.goto("/settings/departments/default/edit/")
    shoot(lead, "owners-form")

    colleague = join(chromium, portal, link)
    shoot(colleague, "landing")
    colleague.get_by_role("link", name="Compute configs").click()
    expect(colleague.get_by_text("Default in default")).to_be_visible()
    shoot(colleague, "compute-configs")
    colleague.goto("/new/template/greeting/")
    colleague.get_by_text("The template's code:").click()
    expect(colleague.locator(".template-code pre")).to_have_text("src/run.sh")
    expect(colleague.locator("#preview")).to_contain_text("Compute config: small:1")
    shoot(colleague, "form")
    colleague.get_by_role("button", name="Submit job").click()
    expect(colleague.locator("#log .text")).to_have_text(["hello world", "run.sh"])
    expect(colleague.locator("#details")).to_contain_text(f"Image: {BUSYBOX}")
    shoot(colleague, "job")

    write(tmp_path / "own", {"src/run.sh": "echo own"})
    terminal = {"env": environment_of(colleague, portal), "cwd": tmp_path / "own"}
    assert portal.cli("compute-config", "list", **terminal).stdout.splitlines() == [
        "small:1  (the default in default)",
        "  1 × small: 0.01 CPU, 64 MiB",
    ]
    assert "Variables: GREETING" in portal.cli("submit", "--template", "greeting", "--dry-run", **terminal).stdout
    ran = portal.cli("submit", "--template", "greeting", "--set", "who=team", "--follow", "--raw", **terminal)
    assert ran.stdout == "hello team\nrun.sh\n" and "Uploaded" not in ran.stderr

    assert portal.cli("team", "remove", "default", "Colleague").returncode == 0
    assert portal.cli("team", "members", "default").stdout.split() == [
        "NAME",
        "ROLE",
        "lead",
        "owner",
        "admin",
        "member",
    ]
    assert "no such department that you may see" in portal.cli("team", "defaults", "default", **terminal).stderr

    colleague.goto(link)
    expect(colleague.get_by_text("This invitation has been used")).to_be_visible()
    shoot(colleague, "used-link")

    lead.goto("/settings/templates/greeting/edit/")
    lead.get_by_role("button", name="Remove").click()
    lead.get_by_role("button", name="Save as version 2").click()
    expect(lead.get_by_text("carries no code")).to_be_visible()
    lead.goto("/settings/templates/greeting/edit/")
    lead.on("dialog", lambda dialog: dialog.accept())
    lead.get_by_role("button", name="Delete earlier code").click()
    expect(lead.get_by_text("Its code was deleted")).to_be_visible()
    shoot(lead, "deleted-code")


def test_a_template_gets_its_code_from_a_terminal_and_runs_from_an_empty_folder(local_portal, tmp_path):
    project, empty = tmp_path / "project", tmp_path / "empty"
    steps = [job_file("cat name", name="one", working_dir="a"), job_file("cat name", name="two", working_dir="b")]
    files = {"tool.yaml": job_file("cat name", working_dir="a"), "steps.yaml": "---\n".join(steps) + "after: [one]\n"}
    write(project, files | {"plain.yaml": job_file("cat a/name"), "a/name": "in a", "b/name": "in b", "b/more": ""})
    empty.mkdir()

    def jobdeck(*arguments):
        done = local_portal.cli(*arguments, cwd=empty)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(name, *options):
        return jobdeck("submit", "--template", name, "--follow", "--raw", *options).splitlines()

    for name in ("tool", "steps", "plain"):
        assert jobdeck("template", "import", project / f"{name}.yaml", "--code", project) == f"{name}:1\n"
    assert (run("tool"), run("steps"), run("plain")) == (["in a"], ["in a", "in b"], ["in a"])
    assert run("tool", "--working-dir", project / "b") == ["in b"]
    assert jobdeck("template", "show", "steps").endswith("#   more\n#   name\n")

    program = "import jobdeck; [job] = jobdeck.Client().submit(template='tool').wait(); print(job.id)"
    job_id = subprocess.check_output([sys.executable, "-c", program], env=local_portal.client_environment(), cwd=empty)
    assert local_portal.log(job_id.decode().strip()) == ["in a"]

    assert jobdeck("template", "import", project / "tool.yaml", "--no-code") == "tool:2\n"
    assert "a is not on this machine" in local_portal.cli("submit", "--template", "tool", cwd=empty).stderr


def test_people_and_defaults_are_managed_from_a_terminal(local_portal):
    def team(*arguments):
        return local_portal.cli("team", *arguments).stdout

    assert team("add", "default", "newcomer").startswith(f"{local_portal.url}/join/#")
    assert local_portal.cli("team", "revoke", team("invitations").split()[0]).returncode == 0
    assert team("invitations").split()[1:] == ["revoked", "default", "member", "newcomer"]

    team("defaults", "default", "--env", "A=1", "--env", "B=$A", "--image", "team:1")
    assert team("defaults", "default", "--unset", "A", "--image", "").splitlines()[::3] == ["Image: none", "B=$A"]
    assert local_portal.cli("submit", "-", "--follow", "--raw", input=job_file("printenv B")).stdout == "$A\n"


def test_a_new_person_joins_through_single_sign_on(start_portal, chromium, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread() as provider:
        issuer = f"http://127.0.0.1:{provider.server_port}"
        settings = {"ISSUER": issuer, "CLIENT_ID": "jobdeck", "CLIENT_SECRET": "s"}
        portal = start_portal().up(**{f"JOBDECK_OIDC_{name}": value for name, value in settings.items()})
        httpx.put(f"{issuer}/users/one", json={"preferred_username": "analyst"}, trust_env=False).raise_for_status()
        page = new_page(chromium, portal)
        page.goto(portal.api.post("queues/default/people/", json={"person": "analyst"}).json()["invitation"]["link"])
        expect(page.get_by_role("heading", name="Join default")).to_be_visible()
        shoot(page, "single-sign-on")
        page.get_by_role("link", name="Use single sign-on").click()
        page.locator("input[name=sub]").fill("one")
        page.get_by_role("button", name="Authorize").click()
        page.get_by_role("button", name="Join as analyst").click()
        expect(page.get_by_text("Welcome to default")).to_be_visible()
    assert "analyst" in portal.api.get("queues/default/").json()["members"]


def test_advanced_opens_at_the_field_that_is_wrong(local_portal, sign_in):
    page = sign_in(local_portal)
    page.goto("/settings/departments/new/")
    expect(page.get_by_label("Priority factor")).to_be_hidden()
    shoot(page, "new-department")
    page.get_by_label("Name", exact=True).fill("vision")
    page.get_by_text("Advanced").click()
    page.get_by_label("Priority factor").fill("0")
    page.get_by_label("Give each member a personal queue").check()
    page.get_by_text("Advanced").click()
    page.get_by_role("button", name="Save, then test it").click()
    expect(page.get_by_label("Priority factor")).to_be_focused()
    shoot(page, "advanced")
    page.goto("/settings/departments/")
    page.get_by_text("Advanced").click()
    expect(page.get_by_label("Half-life of fair share")).to_be_visible()


def test_a_clusters_form_keeps_its_rare_settings_under_advanced(start_portal, kubeconfig, sign_in):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    page = sign_in(portal)
    page.goto(f"/clusters/{portal.api.get('clusters/').json()[0]['name']}/settings/")
    page.get_by_text("Advanced").click()
    page.get_by_label("Prometheus").fill("nowhere")
    page.get_by_label("Oversell ratio").fill("0")
    page.get_by_role("button", name="Save cluster").click()
    expect(page.locator(".invalid-feedback:visible")).to_have_count(2)
