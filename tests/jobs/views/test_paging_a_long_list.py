import html
import re
from itertools import islice

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs.models import Job, JobSet
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core.web import paging
from quotas.departments import actions
from tests.helpers import api_of, browser_of, job_file, submit
from tests.jobs.schedules.conftest import make

ORDERS = {
    "": [],
    "name": ["name"],
    "-name": ["-name"],
    "submitted": ["created_at", "pk"],
    "state": ["state"],
    "owner": ["owner__username"],
    "-queue": ["-queue__name"],
    "queue,-state,owner": ["queue__name", "-state", "owner__username"],
}


@pytest.fixture(autouse=True)
def jobs(developer, colleague, operator, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 3)
    monkeypatch.setattr(paging, "PAGES_AHEAD", 2)
    submitting.submit(SubmitRequest(job_file("echo ${n}"), Inputs(sweep={"n": "1..20"})), actor=developer)
    every = list(Job.objects.order_by("created_at").values_list("pk", flat=True))
    Job.objects.filter(pk__in=every[::2]).update(name="twin")
    Job.objects.filter(pk__in=every[4:15]).update(created_at=timezone.now())
    Job.objects.filter(pk__in=every[::3]).update(owner=colleague)
    Job.objects.filter(pk__in=every[::4]).update(state="failed")
    Job.objects.filter(pk__in=every[7:9]).update(state="cancelled")
    other = actions.create_department("another", members={"developer": "member"}, actor=operator)
    Job.objects.filter(pk__in=every[::5]).update(queue=other)


def walk(browser, address, link):
    """The ids on each page, for as long as there is such a link."""
    while address:
        text = browser.get(address).text
        yield re.findall(r'<tr id="job-(\w+)"', text)
        address = (found := re.search(rf'href="([^"]*)">{link}<', text)) and f"/{html.unescape(found[1])}"


@pytest.mark.parametrize("sort", ORDERS)
def test_next_and_previous_show_every_job_in_one_order(operator, sort):
    browser = browser_of(operator)
    forwards = [each for page in walk(browser, f"/?sort={sort}", "Next") for each in page]
    numbered = [each for number in range(1, 8) for each in next(walk(browser, f"/?sort={sort}&page={number}", ""))]
    assert (
        forwards == numbered == list(Job.objects.order_by(*ORDERS[sort], "-created_at", "-pk").values_list(flat=True))
    )
    *backwards, first = walk(browser, f"/?sort={sort}&page=last", "Previous")
    assert [each for page in reversed(backwards) for each in page] == forwards[2:]
    assert first == forwards[:3]


@pytest.mark.parametrize("sort", ORDERS)
@pytest.mark.parametrize("who", ["operator", "developer"])
def test_rest_gives_every_job_in_that_order_too(request, who, sort):
    api, listed = api_of(request.getfixturevalue(who)), []
    for offset in range(0, 24, 3):
        listed += [
            each["id"] for each in api.get(f"/api/v1/jobs/?sort={sort}&limit=3&offset={offset}").json()["results"]
        ]
    assert listed == list(Job.objects.order_by(*ORDERS[sort], "-created_at", "-pk").values_list(flat=True))


@pytest.mark.parametrize("sort", ["state", "owner", "-queue", "name"])
@pytest.mark.parametrize(
    ("query", "lookups"),
    [
        ("state=queued", {"state": "queued"}),
        ("queue=research", {"queue__name": "research"}),
        ("owner=developer&state=queued", {"owner__username": "developer", "state": "queued"}),
        ("since=2001-01-01", {}),
        ("search=twin", {"name": "twin"}),
        ("state=failed", {"state": "failed"}),  # so few that all are counted
    ],
)
def test_a_filter_leaves_that_order_as_it_is(developer, sort, query, lookups):
    listed = [each for page in walk(browser_of(developer), f"/?sort={sort}&{query}", "Next") for each in page]
    assert len(listed) > 3
    assert listed == list(
        Job.objects.filter(**lookups).order_by(*ORDERS[sort], "-created_at", "-pk").values_list(flat=True)
    )


def address_of_page(browser, address, number):
    for _ in range(number - 1):
        address = "/" + html.unescape(re.search(r'href="([^"]*)">Next<', browser.get(address).text)[1])
    return address


@pytest.mark.parametrize("query", ["state=queued", "sort=state", "sort=-owner&state=queued"])
def test_a_far_page_keeps_its_place_when_the_job_before_it_changes(operator, query):
    browser = browser_of(operator)
    address = address_of_page(browser, f"/?{query}", 4)
    *_, before, shown = islice(walk(browser, f"/?{query}", "Next"), 4)
    assert Job.objects.filter(pk=before[-1], state="queued").update(state="cancelled")
    assert next(walk(browser, address, "")) == shown


def test_a_far_page_whose_jobs_have_all_left_the_list_shows_the_last_page(operator):
    browser, (*earlier, last) = browser_of(operator), walk(browser_of(operator), "/?state=queued", "Next")
    address = address_of_page(browser, "/?state=queued", len(earlier) + 1)
    Job.objects.filter(pk__in=last).update(state="cancelled")
    assert next(walk(browser, address, "")) == earlier[-1]


def test_the_cursor_of_another_order_leads_to_the_first_page(operator):
    browser = browser_of(operator)
    address = address_of_page(browser, "/?sort=name", 3).replace("sort=name", "sort=owner")
    assert next(walk(browser, address, "")) == next(walk(browser, "/?sort=owner", ""))


@pytest.mark.parametrize("path", ["/settings/audit/", "/settings/users/", "/schedules/", "/job-sets/", "a set"])
def test_the_other_lists_lead_to_their_end_too(operator, colleague, monkeypatch, path):
    monkeypatch.setattr(paging, "PAGE_SIZE", 1)
    monkeypatch.setattr(paging, "PAGES_AHEAD", 1)
    for number in range(3):
        make(colleague, name=f"nightly-{number}")
        submit(colleague, job_set=f"set-{number}")
    path = JobSet.objects.earliest("created_at").get_absolute_url() if path == "a set" else path
    browser, queries = browser_of(operator), [""]
    while found := re.search(r'href="([^"]*)">Next<', text := browser.get(path + queries[-1]).text):
        assert html.unescape(found[1]) not in queries
        queries.append(html.unescape(found[1]))
    assert len(queries) > 2 and "The end of the list" in text


def test_a_search_with_few_matches_reads_the_names_once(developer):
    Job.objects.filter(state="failed").update(name="rare")
    with CaptureQueriesContext(connection) as queries:
        assert len(next(walk(browser_of(developer), "/?search=rare", ""))) == 3
    searches = [each["sql"] for each in queries if "%rare%" in each["sql"]]
    assert ['"jobs_job"."id" IN (' in each for each in searches] == [False, True]


def test_a_page_number_far_past_the_end_shows_the_last_page(developer):
    assert len(next(walk(browser_of(developer), "/?page=999999999", ""))) == 2


def test_a_far_page_skips_no_rows(developer):
    with CaptureQueriesContext(connection) as queries:
        pages = list(walk(browser_of(developer), "/?page=last", "Previous"))
    assert len(pages) == 7 and not any("OFFSET" in each["sql"] for each in queries)


@pytest.mark.parametrize("page", ["after-nonesuch", "before-", "after-a%00", "after-%C2%B2", "last-1", "sideways-1"])
def test_an_address_that_leads_nowhere_still_shows_a_page(developer, operator, page):
    assert len(next(walk(browser_of(developer), f"/?page={page}", ""))) == 3
    for path in ("/settings/audit/", "/settings/users/", "/schedules/", "/job-sets/"):
        assert browser_of(operator).get(f"{path}?page={page}").status_code == 200
