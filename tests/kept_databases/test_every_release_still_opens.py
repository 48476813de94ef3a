"""Each file here is a backup that one release made. A released one is never written again."""

import gzip
import json
import subprocess
from pathlib import Path

import psycopg
import pytest
from django.apps import apps
from playwright.sync_api import expect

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
    "quotas.cluster": "/clusters/{name}/ /clusters/{name}/machines/",
    "quotas.month": "/costs/?month={name} /api/v1/costs/{name}/ /api/v1/costs/{name}/jobs/",
    "quotas.tenant": "/quotas/{name}/ /settings/departments/{name}/edit/",
}
SET_PASSWORD = "user = User.objects.get(username='operator'); user.set_password('only for this test'); user.save()"


def rows_of(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines][1:]


def test_the_kept_databases_hold_every_kind_of_record():
    """After adding a table, add a row to make.py, and run `make kept-database`."""
    labels = {model._meta.label_lower for model in apps.get_models(include_auto_created=True)}
    ours = {each for each in labels if each.partition(".")[0] in backup.APPS and not each.endswith("_permissions")}
    assert ours - {label for path in KEPT for label, _ in rows_of(path)} == set()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.name)
def test_it_is_migrated_and_read_whole(path, database, start_portal, sign_in, postgres_port, tmp_path):
    portal = start_portal()
    portal.data.mkdir()
    env = {"JOBDECK_SECRET_KEY": "only for this test" * 2, "JOBDECK_DATA_DIR": str(portal.data)}
    if database == "postgresql":
        with psycopg.connect(host="127.0.0.1", port=postgres_port, user="postgres", autocommit=True) as server:
            server.execute(f"CREATE DATABASE kept_{portal.port}")
        env["JOBDECK_DATABASE_URL"] = f"postgres://postgres@127.0.0.1:{postgres_port}/kept_{portal.port}"
    for command in (["restore", path], ["backup", tmp_path / "again.gz"], ["shell", "-c", SET_PASSWORD]):
        subprocess.run([BIN / "jobdeck", "manage", *command], env=clean_environment(**env), check=True)
    kept, migrated = rows_of(path), rows_of(tmp_path / "again.gz")
    for label, row in kept:  # a later release may add columns
        assert any(label == other and row.items() <= new.items() for other, new in migrated), (label, row)

    # Only the web process, so that nothing moves on.
    portal.spawn(BIN / "uvicorn", "portal.asgi:application", "--port", portal.port, **env)
    wait_for(lambda: accepts_connections(portal.port))
    page = sign_in(portal, "operator", "only for this test")
    for address in addresses(kept):
        assert page.request.get(address).status == 200, address
    page.get_by_role("link", name="reads-an-upload").click()
    expect(page.locator("#log")).to_contain_text("größe")


def addresses(rows):
    yield from ("/quotas/", "/settings/audit/", "/settings/services/", "/settings/notices/", "/settings/groups/")
    for label, row in rows:
        yield from (each.format(**row) for each in ADDRESSES.get(label, "").split())
