import hashlib
import random
import re

import pytest
from playwright.sync_api import expect

from tests.helpers import job_file
from tests.jobdeck.uploads.test_which_files_are_sent import git, write

pytestmark = pytest.mark.full


def test_a_folder_is_uploaded_as_by_the_command_line_and_survives_errors_and_back(local_portal, sign_in, tmp_path):
    project = tmp_path / "project"
    files = dict.fromkeys(["src/.env", "src/data/rows", "src/data/loader.py", "src/main.py", "notes.md"], "")
    write(project, files | {"src/.gitignore": "data/"})
    git(project, "init")
    git(project, "add", "-f", "src/data/loader.py")
    first = job_file("find . -type f | sort", working_dir="./src")
    text = f"{first}excludes: [.env]\n"
    by_cli = local_portal.cli("submit", "-", "--follow", "--raw", input=text, cwd=project)
    left_out = "Left out: data/rows (.gitignore); .env (excludes)."
    assert by_cli.stdout.split() == ["./.gitignore", "./data/loader.py", "./main.py"] and left_out in by_cli.stderr

    page = sign_in(local_portal)
    page.goto("/new/file/")
    editor, chosen = page.get_by_label("YAML or JSON"), page.locator("#working-dir")
    editor.fill("entrypoint: [")
    page.get_by_label("Choose a folder").set_input_files(project)
    expect(chosen).to_contain_text("project waits until this is mended")
    editor.fill(first)
    expect(chosen).to_contain_text("src of project: 4 files")
    editor.fill(text)
    expect(chosen).to_contain_text(left_out)
    editor.fill(f"{text}max_retries: many\n".replace("max_retries: 0\n", ""))
    expect(page.locator("#preview")).to_contain_text("It cannot be submitted yet")
    with page.expect_navigation():
        page.get_by_role("button", name="Submit job").click()
    expect(chosen).to_contain_text("src of project: 3 files")
    editor.fill(text)
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#log .text")).to_have_text(by_cli.stdout.split())

    page.go_back()
    expect(chosen).to_contain_text("src of project: 3 files")
    editor.fill(text.replace("find . -type f | sort", "ls data"))
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#log .text")).to_have_text(["loader.py"])


def test_a_folder_that_is_chosen_again_sends_only_what_changed(local_portal, sign_in, tmp_path):
    weights = random.Random(0).randbytes(9 * 2**20)
    write(tmp_path / "model", {"note": "first"})
    (tmp_path / "model/weights").write_bytes(weights)
    page, sent = sign_in(local_portal), []
    page.on("requestfinished", lambda request: sent.append(int(request.all_headers().get("content-length", 0))))

    def submit(note):
        (tmp_path / "model/note").write_text(note)
        sent.clear()
        page.goto("/new/file/")
        page.get_by_label("YAML or JSON").fill(job_file("sha256sum weights; cat note", working_dir="."))
        page.get_by_label("Choose a folder").set_input_files(tmp_path / "model")
        expect(page.locator("#working-dir output")).to_contain_text("model: 2 files, 9 MiB")
        page.get_by_role("button", name="Submit job").click()
        expect(page.locator("#log .text")).to_have_text([f"{hashlib.sha256(weights).hexdigest()}  weights", note])
        return sum(sent)

    assert len(weights) < submit("first") < 1.1 * len(weights)
    assert submit("second") < 100_000


def test_a_double_click_on_add_user_shows_the_password_and_each_button_says_what_it_does(local_portal, sign_in):
    page, questions = sign_in(local_portal), []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    page.goto("/settings/users/")
    page.get_by_label("Username").fill("newcomer")
    page.get_by_role("button", name="Add user").dblclick(delay=60)
    expect(page.locator("#secret")).to_have_text(re.compile(r"\w{5}-"))
    page.get_by_role("link", name="newcomer").click()
    page.get_by_role("button", name="Disable").click()
    expect(page.get_by_text("newcomer is disabled and signed out everywhere")).to_be_visible()
    assert "waiting and running jobs are cancelled" in questions[0]
