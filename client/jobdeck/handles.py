"""A job on the portal, and a list of them."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jobdeck import logs
from jobdeck.errors import JobFailed, OutputsMissing, PortalUnreachable, WaitTimeout
from jobdeck.outputs import OutputDownload
from jobdeck.rest import RestApi, giving_up_at
from jobdeck.text.amounts import say_count
from jobdeck.text.times import parse_time

PAGE_JOBS = 500
MOST_NAMED = 5
LONGEST_PAUSE_S = 2

State = Literal["queued", "starting", "running", "stopping", "succeeded", "failed", "cancelled"]


class PrintedLine(NamedTuple):
    text: str
    pod: str
    time: datetime
    is_note: bool  # Jobdeck's words about the log, and not the job's output

    def __str__(self) -> str:
        return self.text


class MetricPoint(NamedTuple):
    step: float
    value: float | None  # None for nan and inf
    time: datetime


class MetricSummary(NamedTuple):
    last: float | None  # None for nan and inf
    best: float | None  # None where neither more nor less is known to be better
    last_step: float


class JobHandle:
    """Its properties say how the job stood when it was last read. `refresh` and `wait` read it again."""

    def __init__(self, api: RestApi, data: dict[str, Any]) -> None:
        self._api, self.data = api, data  # the job as REST has it
        self.id: str = data["id"]
        self.name: str = data["name"]
        self.url: str = data["url"]
        self.job_set_id: str | None = data["job_set"]["id"] if data["job_set"] else None

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.name!r}: {self.state}>"

    @property
    def state(self) -> State:
        state: State = self.data["state"]
        return state

    @property
    def reason(self) -> str:
        """Why it stands there, and what to do about that."""
        return explanation(self.data)

    @property
    def values(self) -> dict[str, str]:
        """What filled its placeholders, such as a sweep's."""
        return dict((self.data if "values" in self.data else self.refresh().data)["values"])

    @property
    def has_ended(self) -> bool:
        return self.data["ended_at"] is not None

    @property
    def is_skipped(self) -> bool:
        """It was cancelled as a step that was not needed."""
        return bool(self.data["is_skipped"])

    @property
    def has_failed(self) -> bool:
        """It has ended, and was neither successful nor skipped."""
        return self.has_ended and self.state != "succeeded" and not self.is_skipped

    def refresh(self) -> "JobHandle":
        self.data = self._get("")
        return self

    def wait(self, timeout: float | None = None, *, check: bool = True) -> "JobHandle":
        """Until it has ended. Raises `WaitTimeout` after so many seconds and, with `check`, `JobFailed`."""
        JobList([self]).wait(timeout, check=check)
        return self

    def cancel(self) -> "JobHandle":
        """Ask it to stop, without waiting until it has."""
        self.data = self._api.retrying(self._api.post, f"jobs/{self.id}/cancel/")
        return self

    def logs(
        self, *, follow: bool = False, attempt: int | None = None, pod: str | None = None, tail: int | None = None
    ) -> Iterator[PrintedLine]:
        """The lines so far, of the latest attempt. With `follow`, those to come too, through retries and to its end."""
        for page in (logs.follow if follow else logs.read)(self._api, self.id, attempt, pod, tail):
            for line in page["lines"]:
                yield PrintedLine(line["text"], line["pod"], parse_time(line["time"]), line["is_note"])
        if follow:
            self.refresh()

    def metrics(
        self, name: str | None = None, *, attempt: int | None = None, pod: str | None = None
    ) -> dict[str, list[MetricPoint]]:
        """Every point, by its metric's name."""
        found = self._get("metrics/", name=name, attempt=attempt, pod=pod)["metrics"]
        return {
            metric: [MetricPoint(each["step"], each["value"], parse_time(each["time"])) for each in points]
            for metric, points in found.items()
        }

    def results(self) -> dict[str, MetricSummary]:
        """The last and the best value of each metric."""
        found = self._get("results/")["metrics"]
        return {name: MetricSummary(each["last"], each["best"], each["last_step"]) for name, each in found.items()}

    def download(
        self, to: str | os.PathLike[str] | None = None, paths: Iterable[str] = (), *, attempt: int | None = None
    ) -> list[Path]:
        """Fetch its outputs, or only these files and folders, and return the files. `to` defaults to the job's id."""
        download = OutputDownload(self._api, self.id, [paths] if isinstance(paths, str) else list(paths), attempt)
        files = download.fetch(Path(self.id if to is None else to).expanduser())
        if not download.is_whole:
            raise OutputsMissing(" ".join(download.remarks))
        return files

    def _get(self, path: str, **query: Any) -> Any:
        return self._api.retrying(self._api.get, f"jobs/{self.id}/{path}", **query)


class JobList(list[JobHandle]):
    """Such as the jobs of one submit."""

    def wait(self, timeout: float | None = None, *, check: bool = True) -> "JobList":
        """Until all have ended. Raises `WaitTimeout` after so many seconds and, with `check`, `JobFailed`."""
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        while going := JobList(job for job in self if not job.has_ended):
            try:
                with giving_up_at(deadline):
                    # The last tends to end last, so the others need not be asked about meanwhile.
                    has_time = _poll(going[-1], deadline)
                    JobList(going[:-1]).refresh()
            except PortalUnreachable as error:
                if time.monotonic() < deadline:
                    raise
                said = f"had not been seen to end after {timeout:g} seconds. {error} Nothing was cancelled."
                raise WaitTimeout(_describe(going, said)) from None
            if not has_time and (late := [job for job in going if not job.has_ended]):
                raise WaitTimeout(_describe(late, f"had not ended after {timeout:g} seconds. Nothing was cancelled."))
        if check and (failed := [job for job in self if job.has_failed]):
            raise JobFailed(_describe(failed, "did not succeed."), [job.id for job in failed])
        return self

    def refresh(self) -> "JobList":
        by_set: dict[str | None, list[JobHandle]] = defaultdict(list)
        for job in self:
            by_set[job.job_set_id].append(job)
        for set_id, jobs in by_set.items():
            listed = _find_in_set(jobs[0]._api, set_id, jobs) if set_id and len(jobs) > MOST_NAMED else {}
            for job in jobs:
                job.data = listed.get(job.id) or job.refresh().data
        return self

    def cancel(self) -> "JobList":
        """Ask them all to stop."""
        for job in reversed(self):  # or the end of one step could start the next
            if not job.has_ended:
                job.cancel()
        return self


def listed_jobs(api: RestApi, page_size: int = PAGE_JOBS, **filters: Any) -> Iterator[dict[str, Any]]:
    """Newest first. A job that is submitted meanwhile moves the pages, and makes none appear twice."""
    seen, offset = set(), 0
    while True:
        page = api.retrying(api.get, "jobs/", **filters, limit=page_size, offset=offset)["results"]
        yield from (job for job in page if job["id"] not in seen)
        if len(page) < page_size:
            return
        seen |= {job["id"] for job in page}
        offset += page_size


def explanation(job: dict[str, Any]) -> str:
    words = [f"Number {job['position']} in queue {job['queue']}."] if job.get("position") else []
    words.append(job["reason"])
    for finding in job["findings"]:
        is_untold = finding["code"] == "preempted" and finding["message"] not in job["reason"]
        words += [finding["message"]] * is_untold + [finding["fix"]]
    return " ".join(dict.fromkeys(words)).strip()


def _poll(job: JobHandle, deadline: float) -> bool:
    """Whether it ended in time."""
    pause_s = 0.1
    while not job.refresh().has_ended:
        if (left_s := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(pause_s, left_s))
        pause_s = min(1.25 * pause_s, LONGEST_PAUSE_S)
    return True


def _find_in_set(api: RestApi, set_id: str, jobs: list[JobHandle]) -> dict[str, dict[str, Any]]:
    """One request serves hundreds. The set may also have older jobs, which are not read."""
    wanted, found = {job.id for job in jobs}, {}
    for data in listed_jobs(api, job_set=set_id):
        if data["id"] in wanted:
            found[data["id"]] = data
        if len(found) == len(wanted):
            break
    return found


def _describe(jobs: list[JobHandle], what: str) -> str:
    lines = [f"{job.name} ({job.id}): {job.state}. {job.reason} {job.url}" for job in jobs[:MOST_NAMED]]
    return "\n".join([f"{say_count(len(jobs), 'job')} {what}", *lines])
