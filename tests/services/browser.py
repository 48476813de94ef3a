import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import ROOT, unavailable

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # This also shows that no page needs a CDN.
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SCREENSHOTS = ROOT / "test-results"


@pytest.fixture(scope="module")
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        unavailable("Chromium is not installed.")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def sign_in(chromium, request):
    """Opens a signed-in page, and keeps a last screenshot. A script error or a blocked resource fails the test."""
    pages, errors = [], []

    def open_page(portal, username="admin", password=None, **options):
        options = {"base_url": portal.url, "viewport": {"width": 1360, "height": 860}} | options
        page = chromium.new_context(**options).new_page()
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/")
        page.get_by_label("Username").fill(username)
        page.get_by_label("Password").fill(password or portal.password(username))
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
        return page

    yield open_page
    for number, page in enumerate(pages):
        page.screenshot(path=SCREENSHOTS / f"{request.node.name}-{number}.png", full_page=True)
        page.context.close()
    assert not errors
