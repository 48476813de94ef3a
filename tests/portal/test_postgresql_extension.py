"""pg_trgm makes searching faster, and not every server allows it."""

import secrets
import subprocess

import psycopg
import pytest

from tests.helpers import ROOT
from tests.services.portal import BIN, clean_environment

pytestmark = pytest.mark.slow

FIRST_RELEASE = ROOT / "tests/kept_databases/0.1.0.backup.gz"
SEARCH = """from jobs.forms.job_filter import JobFilter
print(*(job.name for job in JobFilter({"search": "S-AN-UP"}, Job.objects.all()).qs))"""
MIGRATE_AS_FIRST_RELEASED = """from django.db import connection
from django.db.migrations.executor import MigrationExecutor
executor = MigrationExecutor(connection)
executor.loader.replace_migrations = False
executor.loader.build_graph()
executor.loader.replacements = {}
executor.migrate([("jobs", "0003_postgresql_indexes")])"""


class Database:
    """A new one, with a role of its own that may make tables."""

    def __init__(self, port, *, allows_extensions):
        self.port, self.name = port, f"test_{secrets.token_hex(4)}"
        with psycopg.connect(host="127.0.0.1", port=port, user="postgres", autocommit=True) as server:
            server.execute(f"CREATE ROLE {self.name} LOGIN")
            server.execute(f"CREATE DATABASE {self.name} OWNER {self.name if allows_extensions else 'postgres'}")
        self.execute(f"GRANT CREATE ON SCHEMA public TO {self.name}")

    def execute(self, statement):
        with psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", dbname=self.name) as database:
            return database.execute(statement).rowcount

    def manage(self, *command):
        url = f"postgres://{self.name}@127.0.0.1:{self.port}/{self.name}"
        env = clean_environment(JOBDECK_DATABASE_URL=url, JOBDECK_SECRET_KEY="only for this test" * 2)
        result = subprocess.run([BIN / "jobdeck", "manage", *command], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    @property
    def has_index(self):
        return bool(self.execute("SELECT FROM pg_indexes WHERE indexname = 'jobs_by_part_of_name'"))


@pytest.mark.full
@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_database_is_migrated_and_searched_with_it_or_without(postgres_port, is_allowed):
    database = Database(postgres_port, allows_extensions=is_allowed)
    restored = database.manage("restore", FIRST_RELEASE)
    assert (database.has_index, "pg_trgm" in restored.stderr) == (is_allowed, not is_allowed)
    assert "reads-an-upload" in database.manage("shell", "-c", SEARCH).stdout


@pytest.mark.full
def test_a_database_of_the_first_release_keeps_its_index(postgres_port):
    database = Database(postgres_port, allows_extensions=True)
    database.manage("shell", "-c", MIGRATE_AS_FIRST_RELEASED)
    assert database.execute("SELECT FROM django_migrations WHERE app = 'jobs' AND name LIKE '0003%'") == 1
    migrated = database.manage("migrate")
    assert "jobs.0003" not in migrated.stdout and database.has_index
