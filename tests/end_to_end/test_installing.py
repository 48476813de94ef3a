import re
import subprocess
import sys
import sysconfig

import httpx
import pytest

from tests.helpers import ROOT, job_file

pytestmark = pytest.mark.full


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_jobdeck_serves_its_pages_and_runs_a_job(start_portal, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    package = next(tmp_path.glob("*.whl"), f"git+file://{ROOT}")
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", package)
    # The dependencies are borrowed, to save minutes. A path added this way does not bring the checkout with it.
    [site_packages] = venv.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    portal = start_portal(is_migrated=False).up(command=[venv / "bin/jobdeck"])
    job_id = portal.submit(job_file("python -c 'import portal; print(portal.__file__)'"))
    portal.wait_for_state(job_id, "succeeded")
    assert portal.log(job_id) == [str(site_packages / "portal/__init__.py")]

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
