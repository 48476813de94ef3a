import json

import pytest
import typer

from jobdeck import Client
from jobdeck.cli import sets, submit
from tests.helpers import job_file


def test_after_is_repeatable_and_goes_only_with_the_preview_and_the_submit(local_portal, stand_in):
    sent = {}

    def record(exchange):
        body = json.loads(exchange.body)
        sent[path := exchange.path.removeprefix("/api/v1/")] = body.pop("after", None)
        answer = local_portal.api.post(path, json=body)
        exchange.send_response(answer.status_code)
        exchange.send_header("Content-Type", "application/json")
        exchange.end_headers()
        return exchange.wfile.write(answer.content)

    stand_in.fault = record
    env = local_portal.client_environment() | {"JOBDECK_URL": f"http://127.0.0.1:{stand_in.server_port}"}
    options = ["--template=shell", "--sweep=cpu=10m", "--yes", "--after", "a", "--after", "b:failed"]
    local_portal.cli("submit", *options, env=env, check=True)
    assert sent == {"jobs/needs/": None, "jobs/preview/": ["a", "b:failed"], "jobs/": ["a", "b:failed"]}


def test_following_takes_a_cancelled_job_for_a_failure_unless_it_was_skipped(local_portal, monkeypatch):
    client = Client(local_portal.url, local_portal.token)
    jobs = client.submit(text=job_file("exec sleep 600"), job_set="steps").cancel().wait(check=False)
    followers = [lambda: submit._follow(client, jobs, raw=True), lambda: sets.follow(client, jobs[0].job_set_id)]
    for follow in followers:
        with pytest.raises(typer.Exit):
            follow()
    get, skipped = client.get, {"is_skipped": True, "has_succeeded": True}
    monkeypatch.setattr(client, "get", lambda *arguments, **query: get(*arguments, **query) | skipped)
    assert [follow() for follow in followers] == [None, None]
