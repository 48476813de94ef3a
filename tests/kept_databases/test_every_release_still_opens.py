"""Each file here is a backup that one release made. A released one is never written again."""

import gzip
import json
import subprocess
from pathlib import Path

import psycopg
import pytest
from django.apps import apps
from playwright.sync_api import expect

from jobs.models.attempt import RayObservation
from portal.core import backup
from tests.helpers import wait_for
from tests.services.portal import BIN, clean_environment
from tests.services.servers import accepts_connections

KEPT = sorted(Path(__file__).parent.glob("*.backup.gz"))
ADDRESSES = {
    "jobs.job": "/jobs/{id}/ /api/v1/jobs/{id}/ /api/v1/jobs/{id}/events/",
    "jobs.attempt": "/jobs/{job_id}/attempts/{number}/config/ /api/v1/jobs/{job_id}/log/?attempt={number}",
    "jobs.jobset": "/job-sets/{id}/ /api/v1/job-sets/{id}/events/",
    "jobs.libraryitem": "/settings/templates/{name}/edit/",
    "jobs.replay": "/settings/what-if/{id}/ /api/v1/replays/{id}/",
    "jobs.schedule": "/schedules/{id}/ /api/v1/schedules/{id}/ /api/v1/schedules/{id}/runs/",
    "jobs.workspace": "/workspaces/{id}/ /workspaces/{id}/delete/ /api/v1/workspaces/{id}/",
    "quotas.cluster": "/clusters/{name}/ /clusters/{name}/machines/",
    "quotas.month": "/costs/?month={name} /api/v1/costs/{name}/ /api/v1/costs/{name}/jobs/ "
    "/costs/?month={name}&csv=jobs /costs/waste/?month={name}",
    "quotas.department": "/quotas/{name}/ /settings/departments/{name}/edit/ /api/v1/queues/{name}/defaults/",
}
RENAMED_COLUMNS = {
    "jobs.attempt": {"cause_data": "cause"},
    "jobs.consumption": {"data": "uses"},
    "jobs.job": {"spec_data": "spec"},
    "quotas.claim": {"route": "signature"},
}
PREPARE = """
from django.apps import apps
from portal.core.db.fields import Unreadable
for model in apps.get_models():
    for row in model._base_manager.values():
        assert not any(isinstance(value, Unreadable) for value in row.values()), (model, row)
user = User.objects.get(username="operator")
user.set_password("only for this test")
user.save()
"""


def rows_of(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [as_today(*json.loads(line)) for line in list(lines)[1:]]


def as_today(label, row):
    """A kept row, as today's release should store the same facts."""
    renamed = RENAMED_COLUMNS.get(label, {})
    row = {renamed.get(key, key.replace("tenant", "department")): value for key, value in row.items()}
    if row.get("target_type") == "quotas.tenant":
        row["target_type"] = "quotas.department"
    if label == "jobs.replay":
        row.pop("is_exact", None)  # its comparison says that
    if "ray_status" in row:
        admission = {key: row.pop(key) for key in ("sizing", "shape", "pool", "patience_s", "avoided_nodes")}
        admission["profile"] = row.pop("pod_profile")
        ray = {key: row.pop(f"ray_{key}") for key in ("status", "seen_at", "symptom")}
        ray["symptom_since"] = row.pop("ray_symptom_at")
        row |= {"admission": admission if admission["sizing"] else {}, "ray": ray if ray["status"] else None}
        row["progress"] = row["progress"] or []
    if row.get("ray"):
        row["ray"] = RayObservation(**row["ray"])  # each database spells a time in its own way
    return label.replace("tenant", "department").replace("jobs.news", "jobs.outboxentry"), row


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.full)])
def restore(request, start_portal, postgres_port, tmp_path):
    """Restores a backup, and checks that every value is there and has its type."""
    portal = start_portal()
    portal.data.mkdir()
    env = {"JOBDECK_SECRET_KEY": "only for this test" * 2, "JOBDECK_DATA_DIR": str(portal.data)}
    if request.param == "postgresql":
        with psycopg.connect(host="127.0.0.1", port=postgres_port, user="postgres", autocommit=True) as server:
            server.execute(f"CREATE DATABASE kept_{portal.port}")
        env["JOBDECK_DATABASE_URL"] = f"postgres://postgres@127.0.0.1:{postgres_port}/kept_{portal.port}"

    def run(path):
        for command in (["restore", path], ["backup", tmp_path / "again.gz"], ["shell", "-c", PREPARE]):
            subprocess.run([BIN / "jobdeck", "manage", *command], env=clean_environment(**env), check=True)
        migrated = rows_of(tmp_path / "again.gz")
        for label, row in rows_of(path):  # a later release may add columns
            assert any(label == other and row.items() <= new.items() for other, new in migrated), (label, row)
        return portal, env

    return run


def test_the_kept_databases_hold_every_kind_of_record():
    """After adding a table, add a row to make.py, and run `make kept-database`."""
    labels = {model._meta.label_lower for model in apps.get_models(include_auto_created=True)}
    ours = {each for each in labels if each.partition(".")[0] in backup.APPS and not each.endswith("_permissions")}
    assert ours - {label for path in KEPT for label, _ in rows_of(path)} == set()


@pytest.mark.full
def test_an_attempts_admission_and_ray_status_are_merged_without_loss(tmp_path, restore):
    """The released backup has no attempt with all of these, so one is given them."""
    with gzip.open(KEPT[0], "rt", encoding="utf-8") as file:
        lines = [json.loads(line) for line in file]
    attempt = next(row for label, row in lines[1:] if label == "jobs.attempt" and row["sizing"])
    status = {"job_state": "RUNNING", "workers": 1, "cpu": {"used": 0.5, "total": 2}, "gpu": None, "pending": []}
    attempt |= {"pool": "spot", "patience_s": 60, "avoided_nodes": ["a"], "pod_profile": {"limit_cpu": True}}
    attempt |= {"ray_status": status, "ray_symptom": "idle", "progress": ["Running", "", None]}
    attempt |= {"ray_seen_at": "2026-01-02 03:04:05.678901+00:00", "ray_symptom_at": "2026-01-02 03:00:00+00:00"}
    with gzip.open(tmp_path / "full.gz", "wt", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in lines)
    restore(tmp_path / "full.gz")


@pytest.mark.parametrize(
    "path", [KEPT[0], *(pytest.param(each, marks=pytest.mark.full) for each in KEPT[1:])], ids=lambda path: path.name
)
def test_it_is_migrated_and_read_whole(path, restore, sign_in):
    portal, env = restore(path)
    # Only the web process, so that nothing moves on.
    portal.spawn(BIN / "uvicorn", "portal.asgi:application", "--port", portal.port, **env)
    wait_for(lambda: accepts_connections(portal.port))
    page = sign_in(portal, "operator", "only for this test")
    if path == KEPT[0]:
        expect(page.locator("#setup")).to_be_hidden()  # it is no new installation
    for address in addresses(rows_of(path)):
        assert page.request.get(address).status == 200, address
    page.get_by_role("link", name="reads-an-upload").click()
    expect(page.locator("#log")).to_contain_text("größe")  # from the file store, if that release had one


def addresses(rows):
    yield from ("/quotas/", "/settings/audit/", "/settings/services/", "/settings/notices/", "/settings/groups/")
    for label, row in rows:
        yield from (each.format(**row) for each in ADDRESSES.get(label, "").split())
