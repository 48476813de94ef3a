"""A relay in front of a real portal loses answers, as a load balancer does."""

import os
import socket
import time

import httpx
import pytest

import jobdeck
from jobdeck import Client
from tests.helpers import free_port, job_file


@pytest.fixture
def relay(stand_in, local_portal):
    """`fates` says what becomes of the next answers of a route: "lost", "cut" in half, or a status in their place."""
    stand_in.url, stand_in.fates = f"http://127.0.0.1:{stand_in.server_port}", {}

    def pass_on(exchange):
        address, headers = local_portal.url + exchange.path, dict(exchange.headers) | {"Accept-Encoding": "identity"}
        answer = httpx.request(exchange.command, address, headers=headers, content=exchange.body, trust_env=False)
        fates = stand_in.fates.get(f"{exchange.command} {exchange.path.partition('?')[0].removeprefix('/api/v1/')}")
        if (fate := fates.pop(0) if fates else None) == "lost":
            return True
        if isinstance(fate, int):
            return exchange.answer([b"Bad gateway"], fate)
        exchange.send_response(answer.status_code)
        for name in {"content-type", "etag"} & set(answer.headers):
            exchange.send_header(name, answer.headers[name])
        exchange.send_header("Content-Length", len(answer.content))
        exchange.end_headers()
        exchange.wfile.write(answer.content[: len(answer.content) // 2] if fate == "cut" else answer.content)
        return True

    stand_in.fault = pass_on
    return stand_in


def jobs_named(portal, name):
    return [job["id"] for job in portal.api.get("jobs/", params={"search": name}).json()["results"]]


def test_lost_answers_make_one_job_and_interrupt_no_wait_or_download(relay, local_portal, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(2**21))
    relay.fates |= {"POST jobs/": ["lost", 502, "cut"], "POST uploads/": [504, "lost"], "POST jobs/needs/": ["lost"]}
    client = Client(relay.url, local_portal.token, retry_s=60)
    local_portal.set_queue(is_paused=True)  # or it could end before there is anything to wait for
    [job] = client.submit(text=job_file("cp data $JOBDECK_OUTPUT_DIR", name="once"), working_dir=tmp_path)
    relay.fates |= {f"GET jobs/{job.id}/": [503, "lost"], f"GET jobs/{job.id}/outputs/archive/": ["cut", 429]}
    local_portal.set_queue(is_paused=False)
    assert job.wait().download(tmp_path / "out")[0].read_bytes() == data
    assert jobs_named(local_portal, "once") == [job.id] and not any(relay.fates.values())


def test_a_submit_that_is_never_answered_gives_the_key_that_finds_its_job(relay, local_portal, tmp_path):
    (tmp_path / "main.py").touch()
    relay.fates["POST jobs/"] = ["lost"]
    client, options = Client(relay.url, local_portal.token, retry_s=0), {"working_dir": tmp_path, "name": "unsure"}
    with pytest.raises(jobdeck.SubmitUnconfirmed) as unsure:
        client.submit(text=job_file(), **options)
    [made] = jobs_named(local_portal, "unsure")
    [job] = client.submit(text=job_file(), idempotency_key=unsure.value.idempotency_key, **options)
    assert jobs_named(local_portal, "unsure") == [job.id] == [made]


def test_a_wrong_address_is_not_waited_for():
    with pytest.raises(jobdeck.PortalUnreachable, match="Cannot reach Jobdeck"):
        Client(f"http://127.0.0.1:{free_port()}", "jd_token").submit(template="shell")


def test_an_accepted_request_needs_no_body(stand_in):
    def accept(exchange):
        exchange.send_response(202)
        exchange.send_header("Content-Length", 0)
        exchange.end_headers()
        return True

    stand_in.fault = accept
    assert Client(f"http://127.0.0.1:{stand_in.server_port}", "jd_token").post("notices/test/") is None


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_wait_keeps_its_timeout_while_the_portal_is_away(is_silent):
    data = {"id": "a", "name": "", "url": "", "job_set": None, "state": "running", "ended_at": None}
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        client, start = Client(f"http://127.0.0.1:{port.getsockname()[1]}", "jd_token", retry_s=30), time.monotonic()
        with pytest.raises(jobdeck.WaitTimeout, match=r"after 0\.5 seconds\. Cannot reach Jobdeck"):
            jobdeck.JobHandle(client, data | {"reason": "", "findings": []}).wait(0.5)
    assert 0.5 <= time.monotonic() - start < 10
