import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import httpx
import pytest

from tests.helpers import ROOT, job_file, unavailable

pytestmark = pytest.mark.full


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("source", ["folder", "wheel", "git"])
def test_an_installed_jobdeck_serves_its_pages_and_runs_a_job(start_portal, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    elif source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    package = next(tmp_path.glob("*.whl"), f"git+file://{ROOT}" if source == "git" else ROOT)
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", package)
    # The dependencies are borrowed, to save minutes. A path added this way does not bring the checkout with it.
    [site_packages] = venv.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    assert (site_packages / "jobdeck/py.typed").exists()
    [installed] = distributions(name="jobdeck", path=[str(site_packages)])
    assert [each for each in installed.requires if each.startswith("jobdeck")] == []

    portal = start_portal(is_migrated=False).up(command=[venv / "bin/jobdeck"])
    job_id = portal.submit(job_file("python -c 'import portal, jobdeck; print(portal.__file__, jobdeck.__file__)'"))
    portal.wait_for_state(job_id, "succeeded")
    assert portal.log(job_id) == [f"{site_packages}/portal/__init__.py {site_packages}/jobdeck/__init__.py"]

    with httpx.Client(base_url=portal.url, follow_redirects=True, trust_env=False) as browser:
        browser.get("/sign-in/")
        credentials = {"username": "admin", "password": portal.password("admin")}
        browser.post("/sign-in/", data=credentials | {"csrfmiddlewaretoken": browser.cookies["jobdeck_csrf"]})
        pages = "".join(browser.get(path).text for path in ["/quotas/", "/new/template/ray/", f"/jobs/{job_id}/"])
        assets = set(re.findall(r'"(/static/[^"#]+)', pages))
        assert {"/static/plotly.min.js", "/static/vendor/tabler/tabler.min.css"} <= assets
        assert {browser.get(asset).status_code for asset in assets} == {200}
        assert 'id="out-of-memory"' in browser.get("/manual/reference/findings.md").text
        assert browser.get("/manual/images/job.png").headers["Content-Type"] == "image/png"


def oldest_python():
    found = [shutil.which("python3.10"), *Path.home().glob(".pyenv/versions/3.10*/bin/python")]
    works = (each for each in found if each and subprocess.run([each, "-V"], capture_output=True).returncode == 0)
    return next(works, None) or unavailable("Python 3.10 is not installed.")


def install(venv, *arguments):
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", *arguments)


USE_THE_CLIENT = """
from jobdeck import Client
[job] = Client().submit(command="cat note && echo loss=0.5 && cp note $JOBDECK_OUTPUT_DIR", working_dir="../code.zip")
print(*job.logs(follow=True), job.wait().metrics()["loss"][0].value, job.download()[0].read_text())
"""


@pytest.mark.parametrize("versions", ["oldest", "beside pydantic 1", "newest"])
def test_the_client_alone_works_in_a_bare_environment(local_portal, tmp_path, versions):
    python = sys.executable if versions == "newest" else oldest_python()
    run(python, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    ranges = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]["dependencies"]
    pins = {"oldest": [each.replace(">=", "==") for each in ranges], "beside pydantic 1": ["pydantic<2"], "newest": []}
    install(venv, ROOT / "client", *pins[versions])
    [site_packages] = venv.glob("lib/*/site-packages")
    top = {path.name for path in site_packages.iterdir()}
    assert not top & {"jobs", "portal", "quotas", "django", "celery", "kubernetes"}
    assert (site_packages / "jobdeck/py.typed").exists()

    (project := tmp_path / "project").mkdir()
    files = {"note": "kept\n", ".gitignore": "*.env", "a.env": "", "job.yaml": job_file("echo *", working_dir=".")}
    for name, text in files.items():
        (project / name).write_text(text)
    shutil.make_archive(tmp_path / "code", "zip", project)

    def output(program, *arguments):
        env = local_portal.client_environment() | {"HOME": str(tmp_path)}
        return subprocess.check_output([venv / "bin" / program, *arguments], cwd=project, env=env, text=True)

    assert output("jobdeck", "submit", "job.yaml", "--follow").endswith("[main-0] job.yaml note\n")
    assert output("jobdeck", "submit", "--working-dir", ".", "-f", "--raw", "--", "cat", "note") == "kept\n"
    assert output("python", "-c", USE_THE_CLIENT) == "kept loss=0.5 0.5 kept\n\n"
    assert "succeeded" in output("jobdeck", "list") and "not signed in" in output("jobdeck", "logout")
    assert "login" in output("jobdeck", "--help") and "--after" in output("jobdeck", "submit", "--help")
    assert output("jobdeck", "--version") == local_portal.cli("--version").stdout


def test_the_client_installed_over_the_whole_keeps_its_commands_or_says_what_is_wrong(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    install(venv, "--no-deps", ROOT)
    install(venv, "--no-deps", ROOT / "client")
    next(venv.glob("lib/*/site-packages")).joinpath("dependencies.pth").write_text(sysconfig.get_path("purelib"))
    check = [venv / "bin/jobdeck", "check", ROOT / "examples/batch-job.yaml"]
    assert "Batch job" in subprocess.check_output(check, text=True)

    project = shutil.copytree(ROOT / "client", tmp_path / "later") / "pyproject.toml"
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99"', project.read_text()))
    install(venv, "--no-deps", project.parent)
    assert "Uninstall both" in subprocess.run(check, capture_output=True, text=True).stderr
