"""`make kept-database` writes this release's database: a little of everything, mostly by really doing it."""

from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from django.contrib.auth.models import Group
from django.utils import timezone

from jobdeck.uploads.members import Member
from jobs import actions, library, tasks, team_defaults
from jobs.clusters import namespaces, use_spans
from jobs.diagnosis import ray_growth
from jobs.diagnosis.consumption import with_readings
from jobs.logs import blocks
from jobs.metrics import series
from jobs.models import (
    Attempt,
    Autoscaling,
    Consumption,
    Machines,
    MetricCursor,
    Pod,
    PodLog,
    Redraws,
    SavedFile,
    Workspace,
)
from jobs.models.autoscaling import WorkerCounts
from jobs.models.metrics import ReaderState, Track
from jobs.notices import actions as notices
from jobs.ops import old_jobs
from jobs.ray_api import actions as ray_jobs
from jobs.ray_api.request import JobSubmitRequest
from jobs.replays import actions as replays
from jobs.schedules import actions as schedules
from jobs.secrets import actions as secrets
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.submission import Inputs
from jobs.spec.templates import gallery
from jobs.submit.request import SubmitRequest
from jobs.uploads import store as uploads
from jobs.workspaces import actions as workspaces
from jobs.workspaces import idle, idle_time
from portal.core import backup
from portal.core.auth import tokens
from quotas.billing.actions import change_billing, set_rates
from quotas.departments import actions as quotas
from quotas.departments import invitations, service_tokens
from quotas.engine.tree import Quota
from quotas.forms.draft import Draft
from quotas.models import Cluster, KueueSetup
from quotas.spec.departments import Role
from tests.helpers import (
    admit,
    finish,
    job_file,
    job_manifest,
    poll_until_cleared,
    submit,
    submit_objects,
    submit_request,
)
from tests.jobs.lifecycle.test_dependencies import Run
from tests.jobs.workspaces.conftest import as_running


def test_write(local_cluster, clock, operator, developer, research, monkeypatch):
    clock.now, clock.tick = clock.now.replace(year=2026, month=10), timedelta(milliseconds=1)
    Group.objects.create(name="staff").user_set.add(developer)
    settings = {
        "members": {"developer": Role.MEMBER, "group:staff": Role.VIEWER},
        "budget": "0.01",
        "cost_centre": "R1",
    }
    quotas.change_department(research, quota=Quota({"cpu": 1000}, {"cpu": 64_000}), actor=operator, **settings)
    quotas.set_half_life(3600, actor=operator)
    set_rates(local_cluster, {"cpu": "900000", "memory": "0"}, actor=operator)
    tokens.create_token(actor=developer, name="laptop", lifetime=None)
    service_tokens.create("ci", research, Role.MEMBER, None, actor=operator)
    notices.subscribe("developer@example.com", [("succeeded", "browser"), ("failed", "browser")], actor=developer)
    notices.add_webhook(research, "http://127.0.0.1:9/", "json", ["evicted"], actor=operator)
    for name, text in {"stored": gallery()["shell"], "small": "head_node: {instance_type: m5.xlarge}"}.items():
        library.save(name, text, department=research, is_public=False, actor=operator)

    upload = uploads.save([Member.of("note.txt", "größe\n".encode())], "work", actor=developer)
    code = library.TemplateCode(uploads.save([Member.of("run.sh", b"true\n")], "tool", actor=operator).pk)
    library.save("with-code", job_file("sh run.sh"), department=research, is_public=False, code=code, actor=operator)
    team_defaults.change(research, {"env": {"TEAM": "research"}, "compute_config": "small"}, actor=operator)
    sent_link = invitations.invite("newcomer", research, Role.VIEWER, portal_url="", actor=operator)
    invitations.accept_as_new_user(sent_link.invitation, "newcomer", "only for this test")
    text = job_file(
        "tee $JOBDECK_OUTPUT_DIR/copy.txt <note.txt", name="reads-an-upload", working_dir=".", job_set="nightly"
    )
    poll_until_cleared(first := submit_request(developer, SubmitRequest(text, upload=upload.pk)))
    assert list(blocks.move(first.attempts.get().pk))  # the logs of later jobs stay rows
    clock.advance(days=3)
    tasks.bill()
    poll_until_cleared(submit(developer, "echo no; exit 3", name="fails-twice", max_retries=1, job_set="nightly"))
    tasks.bill()
    tasks.tidy()
    secrets.store("hf-token", "a personal value", actor=developer)
    secrets.store("wandb", "the team's value", "research", actor=operator)
    text = job_file("echo $HF_TOKEN", name="has-secrets", secrets={"HF_TOKEN": "hf-token", "WANDB_API_KEY": "wandb"})
    poll_until_cleared(submit_request(developer, SubmitRequest(text, secret_env={"PASSWORD": "from an env file"})))
    replays.start(Draft({"research|maximum|cpu": "8"}), 7, actor=operator)

    # From here on no task runs, so nothing is sent to this cluster, and what it would report is written by hand.
    monkeypatch.setattr("jobs.send_task._send", lambda *_: None)
    Cluster.objects.update(state=Cluster.State.DRAINED)
    cluster = Cluster.objects.create(name="main", backend="kubernetes", serves=list(MANIFEST_KINDS), autoscales=True)
    change_billing(time_zone="Europe/Berlin", actor=operator)
    for name in ("python", "ray", "pytorch"):
        admit(submit_request(developer, SubmitRequest(gallery()[name], Inputs(name), template=name)))
    groups = {"worker_nodes": [{"name": "cpu", "min_nodes": 0, "max_nodes": 3}]}
    growing = admit(submit(developer, name="autoscales", kind="ray", compute_config=groups)).attempts.get()
    obstacles = [ray_growth.at_maximum(growing.spec.groups[1])]
    Autoscaling.objects.create(attempt=growing, history=[WorkerCounts(timezone.now(), 3, 1, 0)], obstacles=obstacles)
    actions.cancel(submit(developer, name="cancelled"), actor=developer)
    finish(admit(submit(developer, name="not-yet-announced")))
    submit_objects(developer, job_manifest())
    steps = {"prepare": {}, "train": {"after": ["prepare"]}, "alert": {"after": {"prepare": "failed"}}}
    Run(developer, steps | {"report": {"after": {"train": "ended"}}}).end("prepare")
    sent = {"submission_id": "from-ray", "metadata": {"team": "a"}, "runtime_env": {"image_uri": "rayproject/ray"}}
    ray_jobs.submit(JobSubmitRequest(entrypoint="python main.py", **sent), "research", "small", actor=developer)
    forgotten = as_running(workspaces.create("forgotten", {"image": "busybox", "gpus": 1}, actor=developer))
    for _ in ("warned", "stopped"):
        clock.advance(hours=1)
        idle_time.record(Workspace.objects.get(), forgotten.job.attempts.get())
        idle.found_idle(Workspace.objects.get())
    finish(forgotten.job)
    nightly = SubmitRequest(job_file("cat note.txt", name="scheduled", working_dir="."), upload=first.upload_id)
    schedules.create(schedules.ScheduleSettings("0 2 * * *", "Europe/Berlin"), nightly, actor=developer)
    for _ in ("submitted", "skipped"):
        clock.advance(days=1)
        tasks.schedules()
    namespaces.learn(cluster, "default", {"pod_security": "restricted"})
    Machines.objects.get_or_create(cluster=cluster)
    KueueSetup.objects.create(cluster=cluster, flavors={"default": {}}, priority_classes={"high": 100})
    SavedFile.objects.create(pod=Pod.objects.last(), name="raylet.err", text="The end of a file.\n")
    use = {"main": {"cpu": list(with_readings({}, {"main": [{"cpu": 5}]})["main"]["cpu"])}}
    Consumption.objects.create(attempt=Attempt.objects.earliest("pk"), uses=use, sampled_at=timezone.now())
    readings = [use_spans.PodReading("head", 0, {"cpu": 5})]
    sampled = use_spans.Sampled(growing, timezone.now() - timedelta(seconds=15), readings, is_resting=False)
    use_spans.record(cluster, [sampled], timezone.now())
    finish(removed := admit(submit(developer, name="removed")))
    tasks.add_up_costs()
    old_jobs._remove([removed.pk])

    unread = PodLog.objects.earliest("pk")
    series.append(
        unread.pod.attempt.job_id, unread.pk, {"loss": [each for n in range(300) for each in (n, n, 1 / (n + 1))]}
    )
    MetricCursor.objects.create(pod_log=unread, state=ReaderState({"loss": Track(299, "0.1")}))
    Redraws.objects.create(pod_log=unread, last_line=1, drawings=[(0, timezone.now().isoformat(), "loss=0.5")])

    path = Path(__file__).with_name(f"{version('jobdeck')}.backup.gz")
    with path.open("wb") as file:
        backup.write(file)
