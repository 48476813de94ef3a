"""Jobs keep coming for an hour, while nodes are drained and processes killed. It runs only with `make soak`."""

import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import psutil
import pytest
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.end_to_end import faults
from tests.helpers import free_port, job_file, wait_for
from tests.services.installation import Installation
from tests.services.portal import Portal
from tests.services.servers import postgres

MINUTES = float(os.environ.get("JOBDECK_TEST_SOAK_MINUTES", 0))
SPARED = ("second web", "second worker", "second watcher")  # a process that is killed cannot show a leak
MOST_GROWTH = 1.1  # from the second quarter of the run to the last
JOBS_FOR_EACH_FAULT = 8
SECRET = "a value that no log may show"
WORK = 'echo "token $TOKEN"; echo loss=0.5; echo done > $JOBDECK_OUTPUT_DIR/result; ' + faults.WORK

pytestmark = [pytest.mark.full, pytest.mark.skipif(not MINUTES, reason="It takes an hour: run `make soak`.")]


def switch_everything_on(portal, kube, claim):
    profile = {"namespace": kube.namespace, "volumes": {"data": {"claim": claim}}}
    portal.set_queue(pod_profile=profile, maximum={"pods": faults.MOST_PODS}, budget=10**6, budget_holds_jobs=True)
    portal.api.patch("clusters/test/", json={"rates": {"cpu": "900", "memory": "100"}}).raise_for_status()
    portal.api.put("secrets/token/", json={"value": SECRET}).raise_for_status()
    job = job_file(WORK, volumes=["data"], grace_period_s=1, secrets={"TOKEN": "token"})
    schedule = {"name": "soak", "cron_expression": "* * * * *", "timezone": "UTC", "job": {"text": job}}
    portal.api.post("schedules/", json=schedule).raise_for_status()


def keep_viewing(site, port, is_over):
    """The newest job's page and log, again and again."""
    portal, count = site.portal, 0
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as browser:
        browser.get("/sign-in/")
        form = {"username": "admin", "password": portal.password("admin")}
        browser.post("/sign-in/", data=form | {"csrfmiddlewaretoken": browser.cookies["jobdeck_csrf"]})
        while not is_over.wait(3):
            with contextlib.suppress(httpx.HTTPError, WebSocketException, OSError):  # the database may be away
                for job in browser.get("/api/v1/jobs/?limit=1").raise_for_status().json()["results"]:
                    for path in ("/", f"/jobs/{job['id']}/", "/quotas/", "/costs/"):
                        browser.get(path).raise_for_status()
                    address = f"ws://127.0.0.1:{port}/ws/jobs/{job['id']}/log/"
                    headers = {"Authorization": f"Bearer {portal.token}"}
                    with connect(address, additional_headers=headers, proxy=None) as log:
                        count += bool(log.recv(30))
    return count


def keep_measuring(processes, is_over):
    samples = []
    while not is_over.wait(5):
        samples.append({name: (each.memory_info().rss / 2**20, each.num_fds()) for name, each in processes.items()})
    return samples


def grown_too_much(samples):
    quarter = len(samples) // 4
    early, late = (
        {name: [round(median(each[name][column] for each in part)) for column in (0, 1)] for name in SPARED}
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(*(f"{name}: MiB and open files went from {early[name]} to {late[name]}" for name in SPARED), sep="\n")
    return [name for name in SPARED if late[name][0] > MOST_GROWTH * early[name][0]]


@pytest.mark.timeout(60 * MINUTES + 1800)
def test_memory_stays_flat_and_nothing_is_lost_or_doubled(tmp_path, kubeconfig, kube, nodes, claim):
    dice, portal, is_over, port = random.Random(faults.SEED), Portal(tmp_path), threading.Event(), free_port()
    with postgres() as (database_port, restart_database), ThreadPoolExecutor(4) as pool, portal.processes as stack:
        site = Installation(portal, database_port, kubeconfig, is_forwarded=True)
        stack.callback(lambda: (is_over.set(), site.kill(*site.processes)))
        site.env |= {"JOBDECK_NODE_LOST_SECONDS": "5", "JOBDECK_KEEP_JOBS_DAYS": "90"}
        site.commands["second worker"] = [*site.commands["worker"], "--hostname", "second"]
        site.commands["second web"], site.ports["second web"] = [*site.commands["web"], "--port", port], port
        site.set_up()
        site.start(*SPARED)
        switch_everything_on(portal, kube, claim)
        record, victims = faults.PodRecord(kube), []
        recording, viewing = pool.submit(record.follow, is_over), pool.submit(keep_viewing, site, port, is_over)
        spared = {name: psutil.Process(site.processes[name].pid) for name in SPARED}
        measuring = pool.submit(keep_measuring, spared, is_over)

        def submit_some():
            batch = itertools.islice(numbers, JOBS_FOR_EACH_FAULT)
            return [faults.submit_patiently(portal, each, WORK, secrets={"TOKEN": "token"}) for each in batch]

        every = faults.faults_of(site, restart_database, kube, nodes, record, victims)
        every = [each for each in every if each.__name__ != "stop_the_portal"]
        turns = (each for _ in itertools.count() for each in dice.sample(every, len(every)))
        ids, numbers, deadline = [], itertools.count(), time.monotonic() + 60 * MINUTES
        for fault in itertools.takewhile(lambda _: time.monotonic() < deadline, turns):
            batch = pool.submit(submit_some)
            fault()
            ids += batch.result()
            wait_for(lambda: site.count("jobs_job WHERE ended_at IS NULL") <= faults.MOST_PODS, 600, 1)
            assert site.ask("SELECT id, reason FROM jobs_job WHERE state = 'failed'") == [], fault.__name__
        portal.api.post("schedules/soak/pause/").raise_for_status()
        wait_for(lambda: not site.count("jobs_attempt WHERE cleared_at IS NULL"), 900)
        is_over.set()
        recording.result()

        scheduled = [key for (key,) in site.ask("SELECT job_id FROM jobs_schedulerun_jobs")]
        print(f"\n{len(ids) // JOBS_FOR_EACH_FAULT} faults, {len(ids + scheduled)} jobs, {viewing.result()} views")
        grown = grown_too_much(measuring.result())
        assert viewing.result() and scheduled
        assert [(len(scheduled),)] == site.ask(
            "SELECT count(DISTINCT scheduled_at) FROM jobs_schedulerun WHERE state = 'succeeded'"
        )
        faults.assert_nothing_was_lost_or_doubled(site, kube, record, ids + victims + scheduled)
        assert not [job_id for job_id in ids if SECRET in "".join(portal.log(job_id))]
        saved = "jobs_output JOIN jobs_attempt a ON a.id = attempt_id WHERE outcome = 'succeeded' AND file_count = 1"
        assert site.count(saved) == len(ids + scheduled)
        assert not grown
