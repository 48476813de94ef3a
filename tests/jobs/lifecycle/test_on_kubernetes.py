"""Real pods, moved on by the poll alone. Faults come from a stand-in in front of the API server."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import actions, tasks
from jobs.models import Job
from quotas.departments import actions as quota_actions
from quotas.models import Claim, Cluster
from tests.helpers import (
    BUSYBOX,
    api_of,
    at_once,
    browser_of,
    job_file,
    log_of,
    poll_until,
    poll_until_cleared,
    post_json,
    submit,
    wait_for,
)

pytestmark = pytest.mark.usefixtures("api_server")


def creates_job(exchange):
    return exchange.command == "POST" and "/jobs" in exchange.path


def test_values_reach_the_pod_unchanged(developer, kube):
    values = ["a,b=c", "007", "no", 'it\'s "so"', "two\nlines", "$(HOME) $$ $HOME"]
    env = {f"V{n}": value.replace("$H", "${$}H") for n, value in enumerate(values)}
    job = submit(developer, "printf '%s\\n' " + " ".join(f'"${name}"' for name in env) + " '$(V0) $$'", env_vars=env)
    poll_until_cleared(job)
    assert log_of(job) == [*"\n".join(values).split("\n"), "$(V0) $$"]
    wait_for(lambda: not kube.leftovers())


def test_a_pod_has_shared_memory_its_files_and_no_api_token(developer):
    checks = "df -k /dev/shm | tail -n 1; ls /var/run/secrets 2>/dev/null; cat note.txt; touch new && echo writable"
    job = submit(developer, checks, memory="256Mi", files={"note.txt": "$(kept)\n"})
    poll_until(job, "succeeded")
    shared_memory, *rest = log_of(job)
    assert shared_memory.split()[:2] == ["tmpfs", str(256 * 1024)]
    assert rest == ["$(kept)", "writable"]


def test_the_pod_profile_shapes_the_pods(developer, research, operator, kube):
    Cluster.objects.update(default_namespace="default")
    kube.create("serviceaccounts", {"metadata": {"name": "trainer"}})
    profile = {
        "namespace": kube.namespace,
        "service_account": "trainer",
        "pull_secrets": ["registry"],
        "limit_cpu": True,
    }
    profile |= {
        "default_image": BUSYBOX,
        "env": {"SITE": "lab"},
        "labels": {"team": "r"},
        "annotations": {"a.io/b": "c d"},
    }
    quota_actions.change_department(research, pod_profile=profile, actor=operator)
    poll_until(submit(developer, "sleep 600", cpu="200m", image_uri=None), "running")

    [pod] = kube.items("pods")
    container, sidecar = pod["spec"]["containers"]
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["imagePullSecrets"]) == ("trainer", [{"name": "registry"}])
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]["a.io/b"]) == ("r", "c d")
    assert (container["image"], container["resources"]["limits"]) == (BUSYBOX, {"cpu": "175m", "memory": "64Mi"})
    assert (sidecar["image"], sidecar["resources"]["limits"]["cpu"]) == (BUSYBOX, "25m")
    assert {"name": "SITE", "value": "lab"} in container["env"]


def test_cancel_lets_the_users_process_say_its_last_words(developer, kube):
    job = submit(
        developer, "true && sh -c 'trap \"sleep 1; echo saved; exit 1\" TERM; echo ready; sleep 600 & wait'; true"
    )
    poll_until(job, lambda: log_of(job))
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("cancelled", ["ready", "saved"])
    assert job.attempts.get().pods.get().exit_code == 143  # not killed at the end of its grace period
    wait_for(lambda: not kube.leftovers())


def test_one_pod_that_cannot_pull_is_named_and_frees_quota_at_the_deadline(developer, api_server, kube):
    """A job has one image, so the stand-in spoils that of one group."""

    def spoil(exchange):
        if creates_job(exchange) and json.loads(exchange.body)["metadata"]["name"].endswith("-odd"):
            exchange.body = exchange.body.replace(BUSYBOX.encode(), b"test.local/absent:1")

    api_server.fault = spoil
    size = {"CPU": "10m", "memory": "64Mi"}
    groups = [
        {"name": name, "required_resources": size, "max_nodes": count} for name, count in [("main", 3), ("odd", 1)]
    ]
    job = submit(developer, "sleep 600", max_retries=2, compute_config={"worker_nodes": groups})
    poll_until(job, lambda: job.findings and job.started_at)
    assert (job.state, job.reason) == ("starting", f"Pod odd-0 cannot pull the image {BUSYBOX}.")

    job.attempts.update(launched_at=timezone.now() - timedelta(minutes=30))
    poll_until_cleared(job)
    assert (job.state, job.attempt_count, job.findings[0]["code"]) == ("failed", 1, "image-pull")
    assert Claim.objects.get().state == "released"
    assert job.attempts.get().events.filter(is_warning=True, message__contains="test.local/absent:1").exists()
    wait_for(lambda: not kube.leftovers())


def test_an_image_without_ray_is_said_plainly_and_not_retried(developer):
    job = submit(
        developer,
        "pip install ray && python a.py",
        kind="ray",
        max_retries=3,
        compute_config={"head_node": {"required_resources": {"CPU": "10m"}}},
    )
    poll_until_cleared(job)
    assert (job.reason, job.attempt_count) == (f"The image {BUSYBOX} does not have Ray.", 1)
    assert job.findings[0]["code"] == "ray-missing"


def test_a_pod_without_a_node_says_why_and_times_out(developer):
    job = submit(developer, gpu=1, start_timeout="3s")
    poll_until_cleared(job)
    assert job.findings[0]["code"] == "unschedulable"
    assert "within 3 s" in job.reason and "too few free GPUs (2 nodes)" in job.reason
    assert "Insufficient nvidia.com/gpu" in job.findings[0]["evidence"]


def test_a_missing_service_account_is_named_and_the_job_can_be_cancelled(developer, research, operator, kube):
    quota_actions.change_department(research, pod_profile={"service_account": "nobody"}, actor=operator)
    job = submit(developer)
    poll_until(job, lambda: 'serviceaccount "nobody" not found' in job.reason)
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert (job.state, kube.leftovers()) == ("cancelled", [])


def test_a_rejected_manifest_gives_one_attempt_and_the_fields_message(developer, api_server):
    """With the real API server's own 422."""

    def spoil(exchange):
        exchange.body = exchange.body.replace(b'"Never"', b'"Sometimes"')

    api_server.fault = spoil
    job = submit(developer, max_retries=5)
    poll_until_cleared(job)
    assert (job.state, job.attempt_count) == ("failed", 1)
    assert "spec.template.spec.restartPolicy" in job.reason


def test_two_unavailable_answers_then_success_give_one_running_job(developer, api_server, kube):
    refusals = iter([True, True])
    api_server.fault = lambda exchange: creates_job(exchange) and next(refusals, False) and exchange.refuse(503)
    job = submit(developer, "sleep 600")
    assert job.findings[0]["code"] == "cluster-unreachable"
    poll_until(job, "running")
    assert (job.attempt_count, len(kube.items("jobs")), job.findings) == (1, 1, [])


def test_ten_posts_and_a_lost_reply_give_one_job_and_one_object(developer, api_server, kube):
    losses = iter([True])
    api_server.fault = lambda exchange: creates_job(exchange) and next(losses, False) and exchange.forward().status
    api = api_of(developer)
    at_once(10, lambda: post_json(api, "jobs/", {"text": job_file("sleep 600")}, **{"Idempotency-Key": "once"}))
    job = Job.objects.get()
    poll_until(job, lambda: job.state == "running" and job.attempts.get().launched_at)
    assert sum(request.startswith("POST") for request in api_server.requests) == 2
    assert (job.attempt_count, len(kube.items("jobs")), len(kube.items("pods"))) == (1, 1, 1)


def test_a_refusal_among_jobs_launched_together_fails_only_its_own(developer, api_server, kube):
    api_server.fault = lambda exchange: creates_job(exchange) and b"sleep 602" in exchange.body and exchange.refuse(422)
    body = {"text": job_file("sleep ${seconds}", grace_period_s=1), "sweep": {"seconds": "601..603"}}
    jobs = [Job.objects.get(pk=each["id"]) for each in post_json(api_of(developer), "jobs/", body).json()["jobs"]]
    for job, state in zip(jobs, ["running", "failed", "running"], strict=True):
        poll_until(job, state)
    assert len(kube.items("jobs")) == 2


def test_someone_elses_object_is_neither_adopted_nor_deleted(developer, api_server, kube):
    api_server.fault = lambda exchange: exchange.refuse(503)
    job = submit(developer, files={"a": "b"})
    kube.create("configmaps", {"metadata": {"name": f"jd-{job.pk}-1-files"}})
    api_server.fault = lambda exchange: False
    poll_until_cleared(job)
    assert "is not this job's" in job.reason
    assert kube.leftovers() == [f"jd-{job.pk}-1-files"]


def test_an_outage_fails_nothing_and_shows_the_datas_age(developer, api_server):
    job = submit(developer, "sleep 3; echo done", timeout_s=60)
    poll_until(job, "running")
    api_server.fault = lambda exchange: True  # hangs up
    long_ago = timezone.now() - timedelta(minutes=5)
    job.attempts.update(started_at=long_ago)
    Cluster.objects.update(seen_at=long_ago)
    tasks.poll()
    assert Job.objects.get().state == "running"
    assert "5 min ago" in browser_of(developer).get(job.get_absolute_url()).text

    job.attempts.update(started_at=timezone.now())
    api_server.fault = lambda exchange: False
    poll_until(job, "succeeded")
    assert (log_of(job), Cluster.objects.get().error) == (["done"], "")


def test_a_cancel_during_an_outage_ends_a_job_that_never_arrived_and_explains_one_that_did(developer, api_server, kube):
    running = submit(developer, "sleep 600")
    poll_until(running, "running")
    api_server.fault = lambda exchange: exchange.refuse(503)
    unsent = submit(developer)
    for job in (running, unsent):
        actions.cancel(job, actor=developer)
        job.refresh_from_db()
    assert (unsent.state, unsent.attempts.get().claim.state) == ("cancelled", "released")
    assert (running.state, running.findings[0]["code"]) == ("stopping", "cluster-unreachable")
    api_server.fault = lambda exchange: False
    poll_until_cleared(running)
    poll_until_cleared(unsent)


def test_a_deleted_pod_ends_the_attempt_and_costs_no_retry(developer, kube):
    job = submit(developer, '[ "$JOBDECK_ATTEMPT" = 2 ] || sleep 600', max_retries=0)
    poll_until(job, "running")
    kube.delete("pods", kube.items("pods")[0]["metadata"]["name"])
    poll_until(job, "succeeded")
    assert job.attempts.get(number=1).cause.code == "node-lost"


def test_running_out_of_memory_is_named(developer):
    job = submit(developer, "tail /dev/zero", memory="32Mi")
    poll_until(job, "failed")
    assert job.findings[0]["code"] == "out-of-memory"


def test_a_command_that_is_not_found_is_named(developer):
    job = submit(developer, "echo first; pyhton main.py")
    poll_until(job, "failed")
    assert job.reason == "Pod main-0 exited with code 127. The command pyhton was not found."


def test_standard_output_and_standard_error_keep_their_order(developer):
    job = submit(developer, "for n in $(seq 200); do echo out $n; echo error $n >&2; done")
    poll_until_cleared(job)
    assert log_of(job) == [f"{stream} {n}" for n in range(1, 201) for stream in ("out", "error")]
