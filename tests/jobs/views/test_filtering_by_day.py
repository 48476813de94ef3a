from datetime import UTC, datetime

import pytest

from jobs.models import Job
from tests.helpers import api_of, browser_of, submit


@pytest.fixture(autouse=True)
def jobs(developer):
    for day in (9, 10, 11):
        job = submit(developer, name=str(day))
        Job.objects.filter(pk=job.pk).update(created_at=datetime(2031, 1, day, 23, 30, tzinfo=UTC))


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("since=2031-01-10", ["11", "10"]),
        ("since=2031-01-10&until=2031-01-10", ["10"]),
        ("since=0001-01-01&until=9999-12-31", ["11", "10", "9"]),
        ("until=0001-01-01", []),
    ],
)
def test_both_days_are_included(developer, query, names):
    assert [job["name"] for job in api_of(developer).get(f"/api/v1/jobs/?{query}").json()["results"]] == names


def test_the_page_counts_days_where_its_viewer_is(developer):
    browser = browser_of(developer)
    browser.cookies["jobdeck_zone"] = "Asia/Tokyo"
    assert [job.name for job in browser.get("/?since=2031-01-10&until=2031-01-10").context["page"]] == ["9"]


def test_a_date_that_cannot_be_read_is_named(developer):
    assert "The filter “since” is left out" in browser_of(developer).get("/?since=yesterday").text
    assert api_of(developer).get("/api/v1/jobs/?since=yesterday").status_code == 400
