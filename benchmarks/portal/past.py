"""A made-up past: copies of a real job's rows. It runs with the measured portal's settings."""

import contextlib
import math
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from django.conf import settings
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from django.utils import timezone

from jobs.logs import store
from jobs.logs.parser import LogLine
from jobs.models import Attempt, Event, Job, Log, Pod, PodLog
from jobs.models.log import Cursor
from jobs.waste import itemising
from portal.core.models import Installation, User
from quotas.accounting import months, summaries
from quotas.accounting.days import DAY, last_of_month
from quotas.billing import statement, tally
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Charge, Claim, Department, Month, Summarised

DEPARTMENTS, TEAMS, USERS = 6, 5, 300
FIRST = 1000  # of the copies' ids

# Over a year, evenly. They wait up to 10 minutes and run up to an hour. Of a hundred, five fail and two are evicted.
_PAST = """
CREATE TEMPORARY TABLE past AS
SELECT *, created + wait AS admitted, created + wait + run AS ended FROM (
  SELECT n + %(first)s AS n, left(md5(n::text), 12) AS job, (%(users)s::int[])[person] AS person,
    (%(queues)s::int[])[1 + person %% %(teams)s] AS queue, (%(lineages)s::text[])[1 + person %% %(teams)s] AS path,
    now() - interval '70 minutes' - interval '364 days' * (1 - n::float / %(count)s) AS created,
    interval '10 minutes' * random() ^ 3 AS wait, interval '1 hour' * random() AS run, random() AS luck,
    person = 1 AS is_first_users
  FROM (SELECT n, 1 + floor(random() * %(people)s)::int AS person FROM generate_series(1, %(count)s) n) numbers
) times
"""
_COPIES: dict[type[Model], str] = {
    Job: """id=job; queue_id=queue; owner_id=person; created_at=created; started_at=admitted; ended_at=ended;
        name=(ARRAY['train', 'evaluate', 'export'])[1 + n % 3] || '-' || n;
        state=CASE WHEN luck < 0.05 THEN 'failed' ELSE 'succeeded' END""",
    Claim: """id=n; subject=job; department_id=queue; lineage=path; user_id=person; waiting_since=created;
        queued_at=created; admitted_at=admitted; started_at=admitted; released_at=ended;
        evicted_at=CASE WHEN luck < 0.02 THEN ended END;
        resources=jsonb_build_object('cpu', 1000 * (1 + n % 8), 'memory', 2147483648 * (1 + n % 8), 'pods', 1)""",
    # Only the pages of the first user's jobs are opened. The others' terms of admission would take 10 GB.
    Attempt: """id=n; job_id=job; claim_id=n; manifests='[]'; queued_at=created; admitted_at=admitted;
        admission=CASE WHEN is_first_users THEN real.admission ELSE '{}' END;
        running_at=admitted; stopping_at=ended; ended_at=ended; cleared_at=ended""",
    Log: "attempt_id=n; line_count=0; is_expired=ended < now() - interval '89 days'",
    Pod: "id=n; attempt_id=n",
    Event: "id=n; attempt_id=n",
    Charge: """id=n; claim_id=n; month_id=to_char(admitted, 'YYYY-MM'); since=admitted; until=ended; price=360000;
        amount=100 * extract(epoch FROM run); is_itemised=ended < now() - interval '62 days'""",
}


def add_jobs(count: int) -> None:
    settings.DATABASE_TIMEOUT_SECONDS = 0  # a million rows take minutes to insert
    admin, now = User.objects.get(username="admin"), timezone.now()
    users, queues, lineages = [User.objects.create_user(f"user-{n}").pk for n in range(USERS)], list[int](), []
    for number in range(DEPARTMENTS):
        department = actions.create_department(f"dept-{number}", quota=Quota({"cpu": 80_000}), actor=admin)
        for team in range(TEAMS):
            members = {f"user-{n}": "member" for n in range(USERS) if (n + 1) % (DEPARTMENTS * TEAMS) == len(queues)}
            name = f"team-{number}-{team}"
            queues.append(actions.create_department(name, parent=department.name, members=members, actor=admin).pk)
            lineages.append(f"/{Department.root().pk}/{department.pk}/{queues[-1]}/")
    Installation.objects.update(created_at=now - timedelta(days=366))
    like = Month.objects.filter(pk=months.current().pk).values()[0]
    for name in {f"{now - timedelta(days=days):%Y-%m}" for days in range(366)} - {like["name"]}:
        since = datetime.strptime(name, "%Y-%m").replace(tzinfo=UTC)
        until = datetime.combine(last_of_month(since.date()) + DAY, time(), UTC)
        Month.objects.create(**like | {"name": name, "since": since, "until": until})

    sizes = {"first": FIRST, "count": count, "people": USERS, "teams": len(queues)}
    with connection.cursor() as cursor:
        cursor.execute("SELECT setseed(0)")
        # For this connection alone. The copies' references hold by construction, and checking them takes longest.
        cursor.execute(
            "SET session_replication_role = replica; SET maintenance_work_mem = '2GB'; SET synchronous_commit = off"
        )
        cursor.execute(_PAST, sizes | {"users": users, "queues": queues, "lineages": lineages})
        for model, text in _COPIES.items():
            changes, table = dict(each.strip().split("=", 1) for each in text.split(";")), model._meta.db_table
            columns = [field.column or "" for field in model._meta.concrete_fields]
            values = ", ".join(changes.get(name, f"real.{name}") for name in columns)
            real = f"(SELECT * FROM {table} LIMIT 1) real"
            names = ", ".join(map(connection.ops.quote_name, columns))
            with _without_indexes(cursor, table):
                cursor.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM past, {real}")
            if changes.get("id") == "n":
                cursor.execute(f"SELECT setval('{table}_id_seq', {FIRST + count})")
        cursor.execute("DROP TABLE past; DELETE FROM quotas_spending")
        cursor.execute("""INSERT INTO quotas_spending (month_id, lineage, amount) SELECT month_id, lineage, sum(amount)
            FROM quotas_charge JOIN quotas_claim claim ON claim.id = claim_id GROUP BY 1, 2""")
        cursor.execute("VACUUM ANALYZE")
        Summarised.objects.all().delete()
        summaries.catch_up(math.inf)
        tally.store_due_days(math.inf)
        itemising.store_due(math.inf)
        statement.close_due_months()
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")


@contextlib.contextmanager
def _without_indexes(cursor: CursorWrapper, table: str) -> Iterator[None]:
    """Building them afterwards is several times quicker. Those of constraints stay."""
    own = "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = %s"
    cursor.execute(f"{own} AND indexname NOT IN (SELECT conname FROM pg_constraint)", [table])
    indexes = dict(cursor.fetchall())
    for name in indexes:
        cursor.execute(f'DROP INDEX "{name}"')
    yield
    for definition in indexes.values():
        cursor.execute(definition)


def add_lines(job_id: str, count: int) -> None:
    """Of 100 bytes, as the watcher would store them."""
    PodLog.objects.filter(log__attempt__job=job_id).update(
        is_complete=False, leased_until=timezone.now() + timedelta(1)
    )
    pod_log, stamp = PodLog.objects.get(log__attempt__job=job_id), timezone.now().isoformat()
    for first in range(0, count, 100_000):
        last = min(count, first + 100_000)
        lines = [LogLine(stamp, f"{number:099}") for number in range(first + 1, last + 1)]
        store.append(pod_log, lines, Cursor(), is_complete=last == count)
