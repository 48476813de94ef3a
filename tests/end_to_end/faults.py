"""The faults that real jobs are sent through, and what has to hold afterwards."""

import contextlib
import json
import os
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import accumulate

import httpx

from tests.helpers import job_file, wait_for

IS_LONG = os.environ.get("JOBDECK_TEST_CHAOS") == "all"
CUT_S = 60 if IS_LONG else 8
SEED = int(os.environ.get("JOBDECK_TEST_CHAOS_SEED", 0))
MOST_PODS, LINES = 6, 30
PORTAL = ("web", "beat", "worker", "watcher", "second watcher")
# The volume keeps the truth: which attempts ran, and how far each got. Like a trainer, it exits with 0 on SIGTERM.
WORK = f"""run=$JOBDECK_JOB_ID-$JOBDECK_ATTEMPT; trap 'exit 0' TERM
for n in $(seq {LINES}); do echo $n; echo $run $n >> /mnt/data/printed; sleep 0.1; done"""
SLOW_AT_FIRST = "trap 'exit 0' TERM; [ $JOBDECK_ATTEMPT != 1 ] || { sleep 600 & wait; }; "


def submit_patiently(portal, number, work=WORK, **keys):
    """As a careful script would: the same key again, until there is an answer."""

    def accepted():
        with contextlib.suppress(httpx.TransportError):
            body = {"text": job_file(work, name=f"job-{number}", volumes=["data"], grace_period_s=1, **keys)}
            response = portal.api.post("jobs/", json=body, headers={"Idempotency-Key": str(number)})
            assert response.status_code < 400 or response.status_code >= 500, response.text
            return response.is_success and response.json()["jobs"][0]["id"]

    return wait_for(accepted, 300)


def live_pods(kube):
    """A pod's phase lags a second or two behind the end of its container."""
    unfinished = [each for each in kube.items("pods") if each["status"]["phase"] in ("Pending", "Running")]
    return [each for each in unfinished if "deletionTimestamp" not in each["metadata"] and not ending_of(each)]


def ending_of(pod):
    states = {each["name"]: each["state"] for each in pod["status"].get("containerStatuses", [])}
    return states.get("main", {}).get("terminated", {})


class PodRecord:
    """The test's own record of every pod, by its attempt, and of what the faults did to it."""

    def __init__(self, kube):
        self.kube, self.pods, self.hit_at, self.collected_at = kube, {}, {}, {}

    def follow(self, is_over):
        version = self.kube.get(self.kube.path("pods"))["metadata"]["resourceVersion"]
        while not is_over.is_set():
            path = self.kube.path(f"pods?watch=true&timeoutSeconds=3&resourceVersion={version}")
            for event in map(json.loads, self.kube.request("GET", path).data.splitlines()):
                version = event["object"]["metadata"]["resourceVersion"]
                self.pods[run_of(event["object"])] = event["object"]

    def placed_on(self, node):
        return {run: pod for run, pod in self.pods.copy().items() if pod["spec"].get("nodeName") == node.name}

    def note(self, pods, times):
        times |= dict.fromkeys(map(run_of, pods), datetime.now(UTC))


def run_of(pod):
    return pod["metadata"]["labels"]["jobdeck.io/run"].removeprefix("jd-")


def faults_of(site, restart_database, kube, nodes, record, victims):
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

    def on_node_2(hit):
        """With a job there that is sure to be caught before its end."""
        nodes[0].cordon()
        job_id = submit_patiently(site.portal, f"victim-{len(victims)}", SLOW_AT_FIRST + WORK)
        victims.append(job_id)
        [pod] = wait_for(
            lambda: [it for it in live_pods(kube) if job_id in run_of(it) and it["status"]["phase"] == "Running"], 300
        )
        nodes[0].uncordon()
        earlier = record.placed_on(nodes[1]).keys() - set(map(run_of, nodes[1].pods()))
        hit(pod["metadata"]["name"])
        hit_at = datetime.now(UTC)
        wait_for(lambda: site.count(f"jobs_attempt WHERE job_id = '{job_id}' AND number = 2"), 300)
        # Until it finds that a node is dead, Kubernetes goes on placing pods there.
        record.hit_at |= dict.fromkeys(record.placed_on(nodes[1]).keys() - earlier, hit_at)

    def delete_a_pod():
        on_node_2(lambda name: kube.request("DELETE", kube.path(f"pods/{name}"), {"gracePeriodSeconds": 0}))

    def drain_a_node():
        on_node_2(lambda _: nodes[1].drain())
        nodes[1].uncordon()

    def kill_a_node():
        on_node_2(lambda _: nodes[1].kill())
        nodes[1].bring_back()

    def stop_the_portal():
        """Meanwhile its jobs end, and some of their pods are collected."""
        wait_for(lambda: live_pods(kube), 300)
        names = [each for each in PORTAL if each in site.processes]
        site.kill(*names)
        wait_for(lambda: not live_pods(kube) and not any(it["metadata"].get("finalizers") for it in kube.items("pods")))
        collected = kube.items("pods")[::2]
        for pod in collected:
            kube.request("DELETE", kube.path(f"pods/{pod['metadata']['name']}")).drain_conn()
        record.note(collected, record.collected_at)
        time.sleep(CUT_S)  # the fault's length
        site.start(*names)

    restarts = [lambda name=name: site.restart(name) for name in ("web", "beat", "redis")]
    return [
        kill_worker_in_mid_launch,
        kill_watcher_in_mid_log,
        cut_off_the_api_server,
        delete_a_pod,
        drain_a_node,
        kill_a_node,
        stop_the_portal,
        restart_database,
        *restarts,
    ]


def assert_nothing_was_lost_or_doubled(site, kube, record, ids):
    assert site.ask("SELECT id, state, reason FROM jobs_job WHERE state != 'succeeded'") == []
    assert sorted(site.ask("SELECT id, state FROM jobs_job")) == [(each, "succeeded") for each in sorted(ids)]
    assert site.count("jobs_event WHERE subject = '' AND job_state IN ('succeeded', 'failed', 'cancelled')") == len(ids)
    assert site.count("quotas_claim WHERE state != 'released'") == site.count("quotas_charge WHERE until IS NULL") == 0
    held = site.ask("SELECT admitted_at, released_at FROM quotas_claim WHERE admitted_at IS NOT NULL")
    changes = sorted(change for since, until in held for change in [(since, 1), (until, -1)])
    assert max(accumulate(step for _, step in changes)) <= MOST_PODS
    wait_for(lambda: not kube.leftovers())

    attempts = site.ask("SELECT job_id, number, cause, outcome FROM jobs_attempt")
    printed = (site.portal.folder / "volume/printed").read_text().splitlines()
    assert {"evicted", "failed", "succeeded"} == {outcome for *_, outcome in attempts}
    assert len(printed) == len(set(printed)), "An attempt ran twice."
    counts = Counter(each.split()[0] for each in printed)
    for job_id, number, cause, outcome in attempts:
        run = f"{job_id}-{number}"
        lines = site.portal.api.get(f"jobs/{job_id}/log/", params={"attempt": number}).json()["lines"]
        stored = [int(each["text"]) for each in lines if each["text"].isdigit()]
        assert stored == list(range(1, 1 + len(stored))), (run, lines)
        if outcome == "succeeded":
            assert counts[run] == LINES, f"{run} did not run to its end."
            assert len(stored) == LINES or run in record.collected_at or run in record.hit_at, (run, lines)
        else:
            assert run in record.hit_at, f"{run} ran again, though no fault had hit it: {cause}"
        if len(stored) < counts[run]:
            assert "may be missing" in lines[-1]["text"], (run, lines)
    assert_the_bill_is_the_pods_time(site, record)


def assert_the_bill_is_the_pods_time(site, record):
    charges = site.ask(
        "SELECT job_id || '-' || number, min(since), max(until) "
        "FROM jobs_attempt JOIN quotas_charge USING (claim_id) GROUP BY 1"
    )
    assert {run for run, *_ in charges} == {run for run, pod in record.pods.items() if "startTime" in pod["status"]}
    for run, since, until in charges:
        placed_at, ending = datetime.fromisoformat(record.pods[run]["status"]["startTime"]), ending_of(record.pods[run])
        if run in record.collected_at:  # its Job's times may have had to stand in
            assert since - placed_at < timedelta(seconds=1)
            assert datetime.fromisoformat(ending["finishedAt"]) <= until <= record.collected_at[run], run
            continue
        assert timedelta() <= since - placed_at < timedelta(seconds=1), run
        if ending.get("exitCode") == 0 and run not in record.hit_at:
            assert until == datetime.fromisoformat(ending["finishedAt"]), run
        else:  # Kubernetes takes 20 s to find that a node is dead
            assert until <= max(since, record.hit_at[run] + timedelta(seconds=40)), run
