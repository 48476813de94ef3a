"""Where a program begins: submitting jobs, and finding those that exist."""

from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from jobdeck import logins, submitting
from jobdeck.errors import InputError, NotFound
from jobdeck.handles import PAGE_JOBS, JobHandle, JobList, listed_jobs
from jobdeck.rest import RestApi
from jobdeck.submitting import JobSource, SubmitOptions
from jobdeck.text import secret_rules

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client(RestApi):
    """A portal, as one user. `get`, `post` and `call` reach the routes that have no method here."""

    def __init__(self, url: str = "", token: str = "", *, retry_s: float | None = None) -> None:
        """The defaults are JOBDECK_URL and JOBDECK_TOKEN, or else what `jobdeck login` has saved.

        `retry_s` is how long to keep trying while the portal is away: by default 300, once it has answered.
        """
        url = logins.choose_url(url)
        super().__init__(url, logins.choose_token(url, token), retry_s)

    def __repr__(self) -> str:
        return f"<Client of {self.url}>"

    def submit(
        self, job: JobSource | None = None, *, idempotency_key: str | None = None, **options: "Unpack[SubmitOptions]"
    ) -> JobList:
        """Upload the code and submit a file, a dict, a `template` or a `command`. One submit can make many jobs."""
        return submitting.send(self, submitting.request_body(self, job, **options), idempotency_key)

    def resume(self, job: str | JobHandle, *, idempotency_key: str | None = None) -> JobList:
        """Run an ended job again, from its checkpoint. To change it as well, give `submit` the option `resume`."""
        job_id = (job if isinstance(job, JobHandle) else self.job(job)).id
        return submitting.send(self, {}, idempotency_key, f"jobs/{job_id}/resume/")

    def preview(self, job: JobSource | None = None, **options: "Unpack[SubmitOptions]") -> dict[str, Any]:
        """Whether the same submit would start now, and its cost, as `POST jobs/preview/` says."""
        return submitting.SubmitDraft(self, job, is_typed=False, **options).preview()

    def job(self, job_id: str) -> JobHandle:
        if not (job_id.isascii() and job_id.isalnum()):
            raise InputError(f"A job's id has only letters and digits, unlike {job_id!r}.")
        return JobHandle(self, self.retrying(self.get, f"jobs/{job_id.lower()}/"))

    def jobs(
        self,
        *,
        queue: str | None = None,
        state: str | None = None,
        owner: str | None = None,
        job_set: str | None = None,
        limit: int | None = None,
    ) -> JobList:
        """The jobs in your queues, newest first. The state `active` is any that has not ended."""
        set_id = None if job_set is None else self.job_set_id(job_set, queue)
        size = min(limit or PAGE_JOBS, PAGE_JOBS)
        found = listed_jobs(self, size, queue=queue, state=state, owner=owner, job_set=set_id)
        return JobList(JobHandle(self, each) for each in islice(found, limit))

    def compute_configs(self) -> list[dict[str, Any]]:
        """The stored ones that you may use, each with its `groups` and the queues that it is the `default_in`."""
        return list(self.retrying(self.get, "compute-configs/"))

    def secrets(self) -> list[dict[str, Any]]:
        """Those that your jobs can use, without their values."""
        return list(self.retrying(self.get, "secrets/"))

    def set_secret(self, name: str, value: str, *, team: str = "") -> dict[str, Any]:
        """Store a secret of your own or of a team that you own, or replace its value."""
        path = f"secrets/{secret_rules.checked_name(name)}/"
        return dict(self.retrying(self.call, "PUT", path, {"value": value, "team": team}))

    def delete_secret(self, name: str, *, team: str = "") -> None:
        self.call("DELETE", f"secrets/{secret_rules.checked_name(name)}/?{urlencode({'team': team})}")

    def job_set_id(self, name: str, queue: str | None = None) -> str:
        """Of the set that has this name or id."""
        found = self.retrying(self.get, "job-sets/", name=name, queue=queue)["results"] if name.strip() else []
        if not found:
            raise NotFound(f"There is no job set “{name}” in your queues. `jobdeck set list` shows them.")
        if len(found) > 1:
            queues = ", ".join(each["queue"] for each in found)
            raise InputError(f"Several queues have a set of that name: {queues}. Choose one with --queue.")
        return str(found[0]["id"])
