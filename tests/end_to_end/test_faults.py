"""Real jobs go through while the portal's parts and the cluster's nodes fail in turn. `make chaos` is the long form."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.end_to_end.faults import (
    IS_LONG,
    MOST_PODS,
    SEED,
    PodRecord,
    assert_nothing_was_lost_or_doubled,
    faults_of,
    live_pods,
    submit_patiently,
)
from tests.helpers import wait_for
from tests.services.installation import Installation
from tests.services.portal import Portal
from tests.services.servers import postgres

pytestmark = pytest.mark.full

JOBS, ROUNDS = (200, 2) if IS_LONG else (36, 1)


@pytest.mark.timeout(4000 if IS_LONG else 1200)
def test_every_job_ends_once_with_its_log_whatever_is_killed(tmp_path, kubeconfig, kube, nodes, claim, sign_in):
    dice, portal, pod_counts, is_over = random.Random(SEED), Portal(tmp_path), [], threading.Event()

    def count_pods():
        while not is_over.wait(0.2):
            pod_counts.append(len(live_pods(kube)))

    with postgres() as (port, restart_database), ThreadPoolExecutor(3) as pool, portal.processes as stack:
        site = Installation(portal, port, kubeconfig, is_forwarded=True)
        stack.callback(lambda: (is_over.set(), site.kill(*site.processes)))
        site.env["JOBDECK_NODE_LOST_SECONDS"] = "5"
        site.set_up()
        profile = {"namespace": kube.namespace, "volumes": {"data": {"claim": claim}}}
        portal.set_queue(pod_profile=profile, maximum={"pods": MOST_PODS})
        page = sign_in(portal)
        page.evaluate("window.neverReloaded = true")
        record, victims = PodRecord(kube), []
        counting, recording = pool.submit(count_pods), pool.submit(record.follow, is_over)

        faults = faults_of(site, restart_database, kube, nodes, record, victims)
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
        ids = [job_id for batch in batches for job_id in batch.result()] + victims
        wait_for(lambda: not site.count("jobs_attempt WHERE cleared_at IS NULL"), 900)
        is_over.set()
        counting.result(), recording.result()

        assert record.collected_at and 0 < max(pod_counts) <= MOST_PODS
        assert_nothing_was_lost_or_doubled(site, kube, record, ids)
        expect(page.locator("#jobs .state")).to_have_text(["Succeeded"] * min(len(ids), 50))
        assert page.evaluate("window.neverReloaded")
