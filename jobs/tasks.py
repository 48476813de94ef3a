"""Celery tasks. A message only says "look again": each task reads from the database what there is to do."""

from celery import shared_task

from jobs.clusters import sampling
from jobs.clusters.connections import clusters_in_use
from jobs.lifecycle import (
    admission,
    concurrency,
    output_transfer,
    polling,
    ray_sync,
    reconcile,
    stall_checks,
    upload_transfer,
)
from jobs.metrics import catching_up
from jobs.models import Attempt
from jobs.notices import outbox
from jobs.notices.delivery import send_due
from jobs.ops import log_moving, retention
from jobs.replays import actions as replays
from jobs.schedules import upkeep as schedule_upkeep
from jobs.waste import itemising, weekly
from jobs.workspaces import upkeep
from portal.core.auth import oidc
from portal.core.files import upkeep as file_upkeep
from portal.core.workers import heartbeats
from quotas.accounting import ledger, summaries
from quotas.billing import budgets, statement, tally
from quotas.models import Cluster


@shared_task
def admit() -> None:
    admission.admit_soon()


@shared_task
def admit_on(cluster_id: int) -> None:
    admission.admit_soon_on(cluster_id)


@shared_task
def step(attempt_id: int) -> None:
    concurrency.run(Attempt.objects.filter(pk=attempt_id), reconcile.step, attempt_id)


@shared_task
def launch(*attempt_ids: int) -> None:
    concurrency.run(Attempt.objects.filter(pk=attempt_ids[0]), reconcile.launch, attempt_ids)


@shared_task
def ask_ray(attempt_id: int) -> None:
    concurrency.run(Attempt.objects.filter(pk=attempt_id), ray_sync.ask, attempt_id)


@shared_task
def send_upload(pod_id: int) -> None:
    attempt = Attempt.objects.filter(pods=pod_id)
    if attempt.filter(upload_transfer.IS_LARGE).exists():
        concurrency.run_transfer(concurrency.LARGE_UPLOADS, attempt, upload_transfer.send_upload, pod_id)
    else:
        concurrency.run(attempt, upload_transfer.send_upload, pod_id)


@shared_task
def collect_output(output_id: int) -> None:
    attempt = Attempt.objects.filter(outputs=output_id)
    concurrency.run_transfer(concurrency.OUTPUTS, attempt, output_transfer.collect, output_id)


@shared_task
def poll_cluster(cluster_id: int) -> None:
    polling.poll_cluster(Cluster.objects.get(pk=cluster_id))


@shared_task
def sample_cluster(cluster_id: int) -> None:
    cluster = Cluster.objects.get(pk=cluster_id)
    sampling.sample(cluster)
    stall_checks.check(cluster)


@shared_task
def sample() -> None:
    for cluster_id in sampling.take_due():
        sample_cluster.delay(cluster_id)


@shared_task
def workspaces() -> None:
    for job_id in upkeep.take_due():
        look_at_workspace.delay(job_id)
    upkeep.remove_deleted()


@shared_task
def look_at_workspace(job_id: str) -> None:
    concurrency.run_slow(upkeep.look_at, job_id)


@shared_task
def schedules() -> None:
    schedule_upkeep.start_due()
    schedule_upkeep.follow_runs()


@shared_task
def read_metrics() -> None:
    catching_up.catch_up_all()


@shared_task
def tidy() -> None:
    summaries.catch_up()
    oidc.drop_lapsed_groups()
    schedule_upkeep.pause_those_without_rights()
    retention.sweep()


@shared_task
def tidy_files() -> None:
    file_upkeep.tidy()


@shared_task
def move_logs() -> None:
    log_moving.move_due()


@shared_task
def poll() -> None:
    heartbeats.beat(heartbeats.POLL)
    for cluster_id in clusters_in_use().values_list("pk", flat=True):
        poll_cluster.delay(cluster_id)
    ledger.raise_alerts()
    replays.resume_abandoned()
    admission.admit_soon()


@shared_task
def replay(replay_id: str) -> None:
    replays.play(replay_id)


@shared_task
def notify() -> None:
    outbox.make_notices()
    send_due()


@shared_task
def bill() -> None:
    statement.close_due_months()
    budgets.check()


@shared_task
def add_up_costs() -> None:
    tally.store_due_days()
    itemising.store_due()


@shared_task
def weekly_summaries() -> None:
    weekly.send_due()
