"""Pages at a million jobs against the same at ten thousand, and a very long log against a short one."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import httpx

from benchmarks.portal.figures import bounded, milliseconds, p95, ratio
from benchmarks.portal.rig import Rig, Site
from tests.helpers import job_file, wait_for

FEW, MANY, RUNS = 10_000, int(os.environ.get("JOBDECK_TEST_JOBS", 1_000_000)), 100
RUNNING, WAITING = 10, 1000
SHORT, LONG = 1000, 10_000_000
# By who asks. The operator sees every job, and the developer those of one queue in thirty.
PAGES = {
    "Job list": ("admin", "/"),
    "Job list of a developer": ("user-0", "/"),
    "List by state and department": ("admin", "/?state=failed&queue=dept-1"),
    "List by a part of the name": ("admin", "/?search=ate-4711"),
    "List by a name that no job has": ("admin", "/?search=nonesuch"),
    "List sorted by name, page 20": ("admin", "/?sort=name&page=20"),
    "List sorted by state": ("admin", "/?sort=state"),
    "List sorted by queue": ("admin", "/?sort=queue"),
    "List sorted by owner, last page": ("admin", "/?sort=owner&page=last"),
    "Failed jobs, sorted by owner": ("admin", "/?state=failed&sort=owner"),
    "A developer's list, sorted by state": ("user-0", "/?sort=state"),
    "A developer's list, sorted by owner": ("user-0", "/?sort=owner"),
    "Job page": ("user-0", "/jobs/{job}/"),
    "Quota page": ("admin", "/quotas/"),
    "A department's page": ("admin", "/quotas/dept-1/"),
    "Year chart": ("admin", "/quotas/?span=1y"),
    "A department's year": ("admin", "/quotas/dept-1/?span=1y"),
}
# With how many times as long as the list's first page each may take.
BESIDE_THE_LIST = {
    "The last page of the job list": ("/?page=last", 1.5),
    "Costs of the last 30 days": ("/costs/?range=last-30-days", 3),
    "Waste of the last 30 days": ("/costs/waste/?range=last-30-days", 3),
}


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as few, rig.site() as many:
        for site, count in [(few, FEW), (many, MANY)]:
            fill(site, count)
        yield from compare(few, many)
        yield from _big_log(few)


def fill(site: Site, count: int) -> None:
    site.portal.submit(job_file())
    wait_for(lambda: site.count("jobs_attempt WHERE cleared_at IS NOT NULL"))
    site.kill("worker")
    site.shell(f"from benchmarks.portal import past; past.add_jobs({count})")
    site.shell("user = User.objects.get(username='user-0'); user.set_password('bench'); user.save()")
    (site.portal.data / "user-0-password").write_text("bench")
    site.start("worker")
    site.portal.api.patch("queues/team-1-0/", json={"maximum": {"pods": RUNNING}}).raise_for_status()
    endless = job_file("sleep 9999 # ${n}", queue="team-1-0", grace_period_s=1)
    body = {"text": endless, "sweep": {"n": f"1..{RUNNING + WAITING}"}}
    site.portal.api.post("jobs/", json=body).raise_for_status()
    wait_for(lambda: site.count("jobs_job WHERE state = 'running'") == RUNNING)


def compare(few: Site, many: Site) -> Iterator[str]:
    own = "SELECT job.id FROM jobs_job job JOIN core_user u ON u.id = owner_id WHERE username = 'user-0' LIMIT 30"
    jobs = {site: [job_id for (job_id,) in site.ask(own)] for site in (few, many)}
    for name, (user, path) in PAGES.items():
        with browser_of(few.portal, user) as small, browser_of(many.portal, user) as large:
            base, ours = _in_turn(
                lambda: small.get(path.format(job=random.choice(jobs[few]))).raise_for_status(),  # noqa: B023
                lambda: large.get(path.format(job=random.choice(jobs[many]))).raise_for_status(),  # noqa: B023
            )
        yield ratio(f"{name} at {MANY:,} jobs, p95; at {FEW:,}", ours, base, "ms", most=1.5, under=150)
    with browser_of(many.portal, "admin") as browser:
        yield bounded("Size of the job list", len(browser.get("/").content) / 1000, "KB", under=100)
        for name, (path, most) in BESIDE_THE_LIST.items():
            base, ours = _in_turn(
                lambda: browser.get("/").raise_for_status(),
                lambda: browser.get(path).raise_for_status(),  # noqa: B023
            )
            yield ratio(f"{name}, p95; the first page of the job list", ours, base, "ms", most=most)


def _in_turn(first: Callable[[], object], second: Callable[[], object]) -> list[float]:
    """So that both meet the same noise. The first few warm the caches."""
    pairs = [(milliseconds(first), milliseconds(second)) for _ in range(RUNS + 3)]
    return [p95(each) for each in zip(*pairs[3:], strict=True)]


def page_times(portal: Any, path: str, until: Callable[[], bool] = lambda: False) -> list[float]:
    with browser_of(portal, "admin") as browser:
        runs = takewhile(lambda _: not until(), range(2 * RUNS + 3))
        return [milliseconds(lambda: browser.get(path).raise_for_status()) for _ in runs][3:]


@contextlib.contextmanager
def browser_of(portal: Any, username: str) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=portal.url, timeout=600, trust_env=False) as client:
        client.get("/sign-in/")
        form = {"username": username, "password": portal.password(username)}
        client.post("/sign-in/", data=form | {"csrfmiddlewaretoken": client.cookies["jobdeck_csrf"]})
        yield client


def _big_log(site: Site) -> Iterator[str]:
    portal, jobs = site.portal, {}
    for count in (SHORT, LONG):
        jobs[count] = portal.wait_for_state(portal.submit(job_file(queue="default")), "succeeded")["id"]
        site.shell(f"from benchmarks.portal import past; past.add_lines({jobs[count]!r}, {count})")

    def open_tail(count: int) -> None:
        with portal.open_socket(f"jobs/{jobs[count]}/log/?tail=300") as socket:
            assert f"{count:099}" in str(socket.recv())

    def jump(count: int) -> None:
        after = random.randrange(count - 300)
        [line, *_] = portal.api.get(f"jobs/{jobs[count]}/log/?after={after}&limit=300").json()["lines"]
        assert int(line["text"]) == after + 1

    for name, work in {"Opening the tail of": open_tail, "Jumping into": jump}.items():
        base, ours = _in_turn(lambda: work(SHORT), lambda: work(LONG))  # noqa: B023
        yield ratio(f"{name} {LONG:,} lines, p95; {SHORT:,} lines", ours, base, "ms", most=1.5)
