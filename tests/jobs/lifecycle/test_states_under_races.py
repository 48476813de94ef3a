"""No task runs here: each test says what the cluster showed, and when."""

from datetime import timedelta
from itertools import permutations

import pytest
from django.utils import timezone

from jobs import actions
from jobs.backends.base import Observation
from jobs.backends.kubernetes.objects import read_event
from jobs.kinds.base import PodStatus
from jobs.lifecycle import admission, pod_sync, ray_sync, retries, transitions
from jobs.lifecycle.admission import admit_waiting
from jobs.lifecycle.missing_pods import Owners
from jobs.lifecycle.pod_sync import record_changes, record_events
from jobs.models import Attempt, Event, Job
from quotas.departments import actions as quota_actions
from quotas.engine.machines import Machine
from quotas.engine.tree import Quota
from quotas.models import Claim, Cluster, Inventory
from tests.helpers import admit, at_once, job_manifest, pod_spec, submit, submit_objects


@pytest.fixture(autouse=True)
def cluster(db, monkeypatch):
    monkeypatch.setattr(Owners, "ended_indexes", lambda *_: [])  # its Jobs remember nothing
    return Cluster.objects.create(name="test", backend="kubernetes", serves=["batch/v1/Job"])


def admitted(user, **keys):
    job = submit(user, **keys)
    admit_waiting()
    return job


def show(job, phase, attempt=1, **fields):
    started_at = None if phase == "pending" else timezone.now()
    status = PodStatus("pod", "run", "main", 0, phase, started_at=started_at, **fields)
    record_changes(job.attempts.get(number=attempt).pk, Observation([status], timezone.now()))
    job.refresh_from_db()


def finish_stopping(job, attempt=1):
    with transitions.locked(job=job, number=attempt) as locked:
        transitions.end(locked)
        transitions.clear(locked)
    job.refresh_from_db()


def test_admission_counts_a_pod_on_the_node_that_kubernetes_chose(developer, cluster):
    nodes = [Machine(name, {"cpu": 1000, "memory": 2**30, "pods": 9}, {"name": name}) for name in "ab"]
    Inventory.objects.create(cluster=cluster, machines=nodes)
    show(admitted(developer, cpu="1"), "running", node="b")  # admission expected it on a

    def state_on(node):
        pod = pod_spec(cpu="1", nodeSelector={"name": node})
        return admit(submit_objects(developer, job_manifest(pod))).state

    assert (state_on("b"), state_on("a")) == ("queued", "starting")


@pytest.mark.parametrize("order", list(permutations(["pending", "running", "cancel"])), ids="-".join)
def test_a_cancelled_job_stays_cancelled_and_releases_once(developer, order):
    job = admitted(developer)
    released = set()
    for happening in order:
        if happening == "cancel":
            actions.cancel(job, actor=developer)
        else:
            show(job, happening)
        finish_stopping(job)
        released.add(Claim.objects.get().released_at)
    assert (job.state, job.reason) == ("cancelled", "Cancelled by developer.")
    assert len(released - {None}) == 1


def test_an_exit_code_that_follows_the_ending_is_kept_and_never_replaced(developer):
    job = admitted(developer)
    for exit_code in (None, 143, 137, None):
        show(job, "failed", reason="Evicted", exit_code=exit_code)
    assert job.attempts.get().pods.get().exit_code == 143


def test_requests_during_an_admission_pass_share_the_next(monkeypatch):
    passes = []

    def one_pass():
        passes.append(None)
        if len(passes) == 1:
            at_once(5, admission.admit_soon)

    monkeypatch.setattr(admission, "admit_waiting", one_pass)
    admission.admit_soon()
    assert len(passes) == 2


def test_news_of_an_earlier_attempt_does_not_touch_the_next(developer):
    job = admitted(developer, max_retries=1)
    show(job, "failed", exit_code=1)
    finish_stopping(job)
    admit_waiting()
    show(job, "succeeded", attempt=1, exit_code=0)
    assert (job.state, job.attempt_count) == ("starting", 2)


def test_a_listing_from_before_a_pod_existed_does_not_lose_it(developer, cluster):
    job, before = admitted(developer), timezone.now() - timedelta(seconds=1)
    show(job, "running")
    pod_sync.record_namespace(cluster, "default", Observation([], before, whole=True))
    assert Job.objects.get().state == "running"
    pod_sync.record_namespace(cluster, "default", Observation([], timezone.now(), whole=True))
    assert job.attempts.get().cause.code == "node-lost"


@pytest.mark.parametrize(
    ("phase", "retries", "final"), [("failed", 1, "cancelled"), ("failed", 0, "failed"), ("succeeded", 1, "succeeded")]
)
def test_a_cancel_while_stopping_prevents_a_retry_but_keeps_an_outcome(developer, phase, retries, final):
    job = admitted(developer, max_retries=retries)
    show(job, phase, exit_code=int(phase == "failed"))
    assert job.state == "stopping"
    actions.cancel(job, actor=developer)
    finish_stopping(job)
    assert (job.state, job.attempt_count) == (final, 1)


def test_a_cancelled_waiting_job_is_never_admitted(developer):
    job = submit(developer)
    actions.cancel(job, actor=developer)
    admit_waiting()
    assert (Job.objects.get().state, Claim.objects.get().admitted_at) == ("cancelled", None)


def test_racing_passes_admit_each_job_once_and_within_quota(transactional_db, developer, research, operator):
    quota_actions.change_department(research, quota=Quota(maximum={"pods": 3}), actor=operator)
    at_once(8, lambda: admitted(developer))
    assert Job.objects.filter(state="starting").count() == Event.objects.filter(reason="Admitted").count() == 3
    assert Claim.objects.filter(state="reserved").count() == 3


def test_lost_pods_cost_no_retry_up_to_a_bound(developer):
    job = admitted(developer, max_retries=1)
    for attempt in range(1, retries.FREE_LOSSES + 3):
        admit_waiting()
        show(job, "failed", attempt, reason="Evicted", disrupted_at=timezone.now())
        finish_stopping(job, attempt)
    assert (job.state, job.attempt_count) == ("failed", retries.FREE_LOSSES + 2)


def test_kubernetes_own_races_and_its_tearing_down_are_no_warnings(cluster, developer):
    job = admitted(developer)
    attempt = job.attempts.get()

    def is_warning(reason, message):
        about = {"metadata": {"uid": message[:60]}, "involvedObject": {"name": attempt.name}}
        event = read_event(about | {"type": "Warning", "reason": reason, "message": message})
        record_events(cluster, attempt.namespace, Observation([event], event.at))
        return attempt.events.get(message=message).is_warning

    assert is_warning("FailedMount", 'secret "absent" not found')
    assert not is_warning("FailedMount", "failed to sync configmap cache: timed out waiting for the condition")
    assert not is_warning("FailedToUpdateEndpointSlices", "Error updating Endpoint Slices for Service a/b")
    actions.cancel(job, actor=developer)
    assert not is_warning("FailedKillPod", "error killing pod")


def test_a_look_at_many_jobs_skips_none_that_changed_or_ran_out_of_time(developer, cluster, monkeypatch):
    monkeypatch.setattr(pod_sync, "MOST_REJUDGED", 0)
    jobs = [admitted(developer), admitted(developer), admitted(developer, timeout_s=60), admitted(developer)]
    attempts = [job.attempts.get() for job in jobs]
    Attempt.objects.update(launched_at=timezone.now())

    def look(*phases):
        pods = [
            PodStatus(f"pod-{each.pk}", each.name, "main", 0, phase, started_at=timezone.now())
            for each, phase in zip(attempts, phases, strict=False)
        ]
        pod_sync.record_namespace(cluster, attempts[0].namespace, Observation(pods, timezone.now(), whole=True))
        return [Attempt.objects.get(pk=each.pk).stopping_at is not None for each in attempts]

    assert look("running", "running", "running", "running") == [False] * 4
    Attempt.objects.filter(job=jobs[2]).update(started_at=timezone.now() - timedelta(minutes=2))
    assert look("running", "succeeded", "running") == [False, True, True, True]


def test_the_reason_follows_rays_answer_without_waiting_for_a_poll(developer, monkeypatch):
    head = {"required_resources": {"CPU": 1, "memory": "2Gi"}}
    job = admitted(developer, kind="ray", compute_config={"head_node": head, "worker_nodes": []})
    attempt, now = job.attempts.get(), timezone.now()
    head_pod = PodStatus("pod", "run", "head", 0, "running", ready=True, started_at=now)
    record_changes(attempt.pk, Observation([head_pod], now))
    status = {"job_state": "RUNNING", "workers": 0, "cpu": {"used": 1, "total": 1}, "gpu": None, "pending": []}
    monkeypatch.setattr(ray_sync, "connect", lambda attempt: (None, None))
    monkeypatch.setattr(ray_sync, "read_status", lambda ask: status)
    ray_sync.ask(attempt.pk)
    job.refresh_from_db()
    assert job.reason == "Running in 1 pod. Ray is up, and runs tasks."
