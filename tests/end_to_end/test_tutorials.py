"""Follows each tutorial from its own text: saves its files, runs its commands, and opens the pages that it shows.

The pages are saved in test-results/, under the names of the tutorial's pictures.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.helpers import ROOT, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.portal import BIN, clean_environment

pytestmark = pytest.mark.full


STEP = re.compile(
    r"as\s+`(?P<file>[\w.]+)`:\n\n```\w+\n(?P<text>.*?)```|```console\n(?P<session>.*?)```|\]\(\.\./images/(?P<picture>.*?)\)",
    re.DOTALL,
)
JOB_ID = r"\b(?=[a-z]*\d)[0-9a-z]{12}\b"
# What differs from run to run. A column is as wide as its longest cell.
VARYING = [r"\d{4}-\d\d-\d\d \d\d:\d\d", r"\d\d:\d\d:\d\d", r"after \d[^.\n]*", r"127\.0\.0\.1:\d+", r" +"]


class Reader:
    """Someone who does as a tutorial says."""

    def __init__(self, portal, sign_in):
        self.portal, self.sign_in = portal, sign_in
        self.folder = portal.folder / "empty"
        self.folder.mkdir()
        self.ids = {}  # by the tutorial's id of a job, the real one

    def follow(self, tutorial, pictures):
        """`pictures` has, for each, the job or the path that it is of, and what that page must show."""
        for step in STEP.finditer((ROOT / "docs/tutorials" / tutorial).read_text()):
            if step["file"]:
                (self.folder / step["file"]).write_text(step["text"])
            elif step["picture"]:
                self.look(step["picture"], *pictures.pop(step["picture"]))
            else:
                for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", step["session"]):
                    (self.start if command.startswith("jobdeck up") else self.run)(command, shown)
        assert not pictures

    def start(self, command, shown):
        _, _, option, data = shlex.split(command)
        assert option == "--data"
        self.portal.data = self.portal.folder / Path(data).relative_to("~")
        self.portal.up()
        printed = wait_for(lambda: "Ctrl-C" in (text := self.portal.output.read_text()) and text)
        assert self.matches(shown, printed.lstrip()), printed
        self.export = re.search(r"export .*", printed)[0]
        self.page = self.sign_in(self.portal, viewport={"width": 1100, "height": 720})

    def run(self, command, shown):
        script = f"{self.export}; exec 2>&1; {re.sub(JOB_ID, lambda found: self.ids[found[0]], command)}"
        environment = clean_environment(PYTHONUNBUFFERED="1")
        environment["PATH"] = f"{BIN}:{environment['PATH']}"
        printed = []

        def prints_it():
            done = subprocess.run(["bash", "-c", script], cwd=self.folder, env=environment, stdout=subprocess.PIPE)
            printed[:] = [done.stdout.decode()]
            return self.matches(shown, printed[0])

        try:
            # A reader would list the jobs again until they have started or stopped.
            wait_for(prints_it, seconds=60 if command.startswith("jobdeck list") else 0)
        except AssertionError:
            raise AssertionError(f"$ {command}\n{printed[0]}\nThe tutorial shows:\n{shown}") from None

    def matches(self, shown, printed):
        """Line for line, except that `...` is any lines. A job must keep the id that it first had."""
        pattern = ""
        for piece in re.split(rf"(?m)(^\.\.\.\n|{JOB_ID}|{'|'.join(VARYING)})", shown):
            if piece == "...\n":
                pattern += r"(?:.*\n)*"
            elif re.fullmatch(JOB_ID, piece):
                pattern += self.ids.get(piece, rf"(?P<id_{piece}>\w{{12}})")
            else:
                pattern += next((each for each in VARYING if re.fullmatch(each, piece)), re.escape(piece))
        if found := re.fullmatch(pattern, printed):
            self.ids |= {name.removeprefix("id_"): real for name, real in found.groupdict().items()}
        return bool(found)

    def look(self, picture, subject, texts):
        if not subject.startswith("/"):
            [job] = self.portal.api.get("jobs/", params={"search": subject}).json()["results"]
            subject = f"/jobs/{job['id']}/"
        self.page.goto(subject)
        for text in texts:
            expect(self.page.locator("main")).to_contain_text(text)
        self.page.screenshot(path=SCREENSHOTS / picture)


def test_a_developers_first_job(start_portal, sign_in):
    pictures = {
        "first-job-failed.png": ("typo", ["exited with code 1. ModuleNotFoundError: No module named 'nunpy'"]),
        "first-job-ray.png": ("count-primes", ["counter-1", "Primes below 100,000: 9592"]),
    }
    Reader(start_portal(), sign_in).follow("first-job.md", pictures)


def test_an_operators_first_departments(start_portal, sign_in):
    pictures = {
        "first-departments-borrowing.png": ("/quotas/", ["1 borrowed", "1 lent"]),
        "first-departments-evicted.png": ("train-2", ["was evicted for a job of admin in queue analytics"]),
    }
    Reader(start_portal(), sign_in).follow("first-departments.md", pictures)
