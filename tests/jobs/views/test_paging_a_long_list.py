import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs.models import Job
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core.web import paging
from tests.helpers import browser_of, job_file


@pytest.fixture(autouse=True)
def jobs(developer, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 3)
    monkeypatch.setattr(paging, "PAGES_AHEAD", 2)
    submitting.submit(SubmitRequest(job_file("echo ${n}"), Inputs(sweep={"n": "1..20"})), actor=developer)
    every = list(Job.objects.order_by("created_at").values_list("pk", flat=True))
    Job.objects.filter(pk__in=every[::2]).update(name="twin")
    Job.objects.filter(pk__in=every[4:15]).update(created_at=timezone.now())


def walk(browser, address, link):
    """The ids on each page, for as long as there is such a link."""
    while address:
        text = browser.get(address).text
        yield re.findall(r'<tr id="job-(\w+)"', text)
        address = (found := re.search(rf'href="([^"]*)">{link}<', text)) and f"/{html.unescape(found[1])}"


@pytest.mark.parametrize("sort", ["", "name", "-name", "submitted", "owner"])
def test_next_and_previous_show_every_job_in_one_order(developer, sort):
    browser = browser_of(developer)
    forwards = [each for page in walk(browser, f"/?sort={sort}", "Next") for each in page]
    numbered = [each for number in range(1, 8) for each in next(walk(browser, f"/?sort={sort}&page={number}", ""))]
    assert forwards == numbered and len(set(forwards)) == len(forwards) == 20
    *backwards, first = walk(browser, f"/?sort={sort}&page=last", "Previous")
    assert [each for page in reversed(backwards) for each in page] == forwards[2:]
    assert first == forwards[:3]


def test_a_far_page_skips_no_rows(developer):
    with CaptureQueriesContext(connection) as queries:
        pages = list(walk(browser_of(developer), "/?page=last", "Previous"))
    assert len(pages) == 7 and not any("OFFSET" in each["sql"] for each in queries)


@pytest.mark.parametrize("page", ["after-nonesuch", "before-", "after-a%00", "after-%C2%B2", "last-1", "sideways-1"])
def test_an_address_that_leads_nowhere_still_shows_a_page(developer, operator, page):
    assert len(next(walk(browser_of(developer), f"/?page={page}", ""))) == 3
    for path in ("/settings/audit/", "/settings/users/", "/schedules/", "/job-sets/"):
        assert browser_of(operator).get(f"{path}?page={page}").status_code == 200
