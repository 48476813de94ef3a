"""Real jobs go through while each part of the portal is killed in turn. `make chaos` runs the long form."""

import contextlib
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers import job_file, wait_for
from tests.services.installation import Installation
from tests.services.portal import Portal
from tests.services.servers import postgres

IS_LONG = os.environ.get("JOBDECK_TEST_CHAOS") == "all"
JOBS, ROUNDS, CUT_S = (200, 2, 60) if IS_LONG else (36, 1, 8)
SEED = int(os.environ.get("JOBDECK_TEST_CHAOS_SEED", 0))
MOST_PODS, LINES = 6, 30
# The volume keeps the truth: which attempts ran, and how far each got.
WORK = f"""run=$JOBDECK_JOB_ID-$JOBDECK_ATTEMPT
for n in $(seq {LINES}); do echo $n; echo $run $n >> /mnt/data/printed; sleep 0.1; done"""


def submit_patiently(portal, number):
    """As a careful script would: the same key again, until there is an answer."""

    def accepted():
        with contextlib.suppress(httpx.TransportError):
            body = {"text": job_file(WORK, name=f"job-{number}", volumes=["data"], grace_period_s=1)}
            response = portal.api.post("jobs/", json=body, headers={"Idempotency-Key": str(number)})
            assert response.status_code < 400 or response.status_code >= 500, response.text
            return response.is_success and response.json()["jobs"][0]["id"]

    return wait_for(accepted, 300)


def live_pods(kube):
    """A pod's phase lags a second or two behind the end of its container."""
    unfinished = [each for each in kube.items("pods") if each["status"]["phase"] in ("Pending", "Running")]
    return [
        each
        for each in unfinished
        if "terminated" not in each["status"].get("containerStatuses", [{"state": {}}])[0]["state"]
    ]


def faults_of(site, restart_database, kube):
    def kill_worker_in_mid_launch():
        wait_for(lambda: site.count("jobs_attempt WHERE launched_at IS NULL AND leased_until > now()"), 300)
        site.restart("worker")

    def kill_watcher_in_mid_log():
        wait_for(lambda: site.count("jobs_podlog WHERE line_count > 0 AND leased_until > now()"), 300)
        site.restart("watcher")

    def cut_off_the_api_server():
        site.kill("api")
        time.sleep(CUT_S)  # the fault's length
        site.start("api")

    def delete_a_pod():
        """Until one was caught before its end."""
        lost = site.count("jobs_attempt WHERE outcome = 'failed'")
        while site.count("jobs_attempt WHERE outcome = 'failed'") == lost:
            name = delete_one()
            wait_for(lambda name=name: site.count(f"jobs_attempt WHERE job_id = '{name[3:15]}' AND outcome != ''"), 300)

    def delete_one():
        [pod, *_] = wait_for(lambda: [each for each in live_pods(kube) if each["status"]["phase"] == "Running"], 300)
        kube.request("DELETE", kube.path(f"pods/{pod['metadata']['name']}"), {"gracePeriodSeconds": 0})
        return pod["metadata"]["name"]

    restarts = [lambda name=name: site.restart(name) for name in ("web", "beat", "redis")]
    return [
        kill_worker_in_mid_launch,
        kill_watcher_in_mid_log,
        cut_off_the_api_server,
        delete_a_pod,
        restart_database,
        *restarts,
    ]


@pytest.mark.timeout(3000 if IS_LONG else 900)
def test_every_job_ends_once_with_its_log_whatever_is_killed(tmp_path, kubeconfig, kube, claim, sign_in):
    dice, portal, pod_counts, is_over = random.Random(SEED), Portal(tmp_path), [], threading.Event()

    def count_pods():
        while not is_over.wait(0.2):
            pod_counts.append(len(live_pods(kube)))

    with postgres() as (port, restart_database), ThreadPoolExecutor(2) as pool, portal.processes as stack:
        site = Installation(portal, port, kubeconfig, is_forwarded=True)
        stack.callback(lambda: (is_over.set(), site.kill(*site.processes)))
        site.set_up()
        profile = {"namespace": kube.namespace, "volumes": {"data": {"claim": claim}}}
        portal.set_queue(pod_profile=profile, maximum={"pods": MOST_PODS})
        page = sign_in(portal)
        page.evaluate("window.neverReloaded = true")
        counting = pool.submit(count_pods)

        faults = faults_of(site, restart_database, kube)
        schedule, batches = [each for _ in range(ROUNDS) for each in dice.sample(faults, len(faults))], []
        for turn, fault in enumerate(schedule):
            numbers = range(turn, JOBS, len(schedule))
            batches.append(pool.submit(lambda numbers=numbers: [submit_patiently(portal, each) for each in numbers]))
            ended = site.count("jobs_job WHERE ended_at IS NOT NULL")
            fault()
            if turn == len(schedule) // 2:
                site.start("second watcher")  # as in a rolling update
            batches[-1].result()
            wait_for(lambda ended=ended: site.count("jobs_job WHERE ended_at IS NOT NULL") > ended, 300)
        ids = [job_id for batch in batches for job_id in batch.result()]
        wait_for(lambda: not site.count("jobs_attempt WHERE cleared_at IS NULL"), 900)
        is_over.set()
        counting.result()

        assert sorted(site.ask("SELECT id, state FROM jobs_job")) == [(each, "succeeded") for each in sorted(ids)]
        assert site.count("jobs_event WHERE subject = '' AND job_state IN ('succeeded', 'failed', 'cancelled')") == JOBS
        assert (
            site.count("quotas_claim WHERE state != 'released'") == site.count("quotas_charge WHERE until IS NULL") == 0
        )
        held = site.ask("SELECT admitted_at, released_at FROM quotas_claim WHERE admitted_at IS NOT NULL")
        changes = sorted(change for since, until in held for change in [(since, 1), (until, -1)])
        assert max(accumulate(step for _, step in changes)) <= MOST_PODS and 0 < max(pod_counts) <= MOST_PODS
        wait_for(lambda: not kube.leftovers())
        expect(page.locator("#jobs .state")).to_have_text(["Succeeded"] * min(JOBS, 50))
        assert page.evaluate("window.neverReloaded")

        attempts = site.ask("SELECT job_id, number, outcome FROM jobs_attempt")
        # It stays, because a busy containerd drops the end of a burst that a container prints as it exits.
        reader = portal.submit(job_file("cat /mnt/data/printed; echo end; sleep 600", volumes=["data"]))
        printed = wait_for(lambda: (lines := portal.log(reader))[-1:] == ["end"] and lines[:-1], 180)
        assert any(outcome == "failed" for *_, outcome in attempts)
        assert len(printed) == len(set(printed)), "An attempt ran twice."
        counts = Counter(each.split()[0] for each in printed)
        for job_id, number, outcome in attempts:
            lines = portal.api.get(f"jobs/{job_id}/log/", params={"attempt": number}).json()["lines"]
            stored, count = [int(each["text"]) for each in lines if not each["is_note"]], counts[f"{job_id}-{number}"]
            assert stored == list(range(1, 1 + len(stored))), (job_id, lines)
            if outcome == "succeeded":
                assert len(stored) == count == LINES, (job_id, lines)
            elif len(stored) < count:
                assert "may be missing" in lines[-1]["text"], (job_id, lines)
