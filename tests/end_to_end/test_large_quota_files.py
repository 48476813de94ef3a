"""Files past the usual limit of a request, through a real server."""

import pytest
from playwright.sync_api import expect

from quotas.formats import files
from quotas.formats.proposal import Target
from quotas.spec import rules
from tests.quotas.formats.test_round_trips import random_tree

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def portal(start_portal):
    portal = start_portal().up()
    text, _ = files.write("kueue", random_tree(5, size=5000, depth=rules.MAX_DEPTH), Target())
    assert len(text) > 4 * 2**20
    (portal.folder / "tree.yaml").write_text(text)
    assert portal.cli("check", portal.folder / "tree.yaml").returncode == 0
    imported = portal.cli("quota", "import", "--yes", portal.folder / "tree.yaml")
    assert imported.returncode == 0, imported.stderr
    return portal


@pytest.mark.parametrize("name", files.WRITERS)
def test_the_command_imports_its_own_export(portal, name):
    exported = portal.cli("quota", "export", "--as", name).stdout
    assert "Department-4900" in exported
    assert portal.cli("quota", "import", "-", input=exported).stdout.endswith("Nothing changes.\n")


def test_the_page_imports_its_own_export(portal, sign_in):
    page, path = sign_in(portal), portal.folder / "downloaded.yaml"
    page.set_default_timeout(120_000)
    portal.set_queue("Department-4900", priority_factor=8)
    page.goto("/settings/departments/import/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Kueue objects").click()
    download.value.save_as(path)
    portal.set_queue("Department-4900", priority_factor=9)
    page.get_by_label("Choose a file").set_input_files(path)
    page.wait_for_function("() => document.querySelector('textarea').value.length > 0")
    page.get_by_role("button", name="Show the changes").click()
    page.get_by_role("button", name="Apply 1 change").click()
    expect(page.get_by_text("1 change applied.")).to_be_visible()
    assert portal.api.get("queues/Department-4900/").json()["priority_factor"] == 8
    page.goto("/")  # a picture of the whole tree would be too tall
