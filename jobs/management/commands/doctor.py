"""`jobdeck doctor`: tests what the portal depends on, and names the fix for each fault."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from redis import Redis, RedisError

from jobs.clusters import registry
from portal.core.db import health
from portal.core.workers import heartbeats
from portal.text.terminal import clean_message
from quotas.models import Cluster


class Result(NamedTuple):
    subject: str
    fault: str = ""
    fix: str = ""
    remark: str = ""  # of what works, but could work better


class Command(BaseCommand):
    help = "Test the database, Redis, the workers and each cluster."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        has_faults = False
        for result in _results():
            fault = f": {clean_message(result.fault)}\n        Fix: {result.fix}" if result.fault else ""
            self.stdout.write(f"{'FAILED' if fault else 'ok':<8}{result.subject}{fault or result.remark}")
            has_faults |= bool(fault)
        sys.exit(int(has_faults))


def _results() -> Iterator[Result]:
    yield Result(
        "Secret key",
        "" if settings.HAS_SECRET_KEY else "It is missing or short.",
        "Set JOBDECK_SECRET_KEY to 32 or more random characters.",
    )
    if settings.REDIS_URL:
        yield _redis()
    yield (of_database := _database())
    if of_database.fault:
        return
    silent = f"Nothing has been heard for {heartbeats.SILENT_AFTER.seconds} s."
    start = "Start `celery -A portal.celery worker` and one `beat`, with this database and Redis."
    if not settings.REDIS_URL:
        start = "Start `jobdeck up` or, for separate processes, set JOBDECK_REDIS_URL for each."
    yield Result("Workers and beat", "" if heartbeats.is_alive(heartbeats.POLL) else silent, start)
    clusters = list(Cluster.objects.registered())
    if not clusters:
        yield Result("Clusters", "There is none.", "Run `jobdeck manage bootstrap`, or `jobdeck cluster add`.")
    for cluster in clusters:
        yield _cluster(cluster)
        is_watched = heartbeats.is_alive(heartbeats.watcher_of(cluster.name))
        yield Result(f"Watcher of {cluster}", "" if is_watched else silent, "Start `jobdeck manage watch`.")


def _redis() -> Result:
    try:
        with Redis.from_url(settings.REDIS_URL, **settings.REDIS_TIMEOUTS) as redis:
            redis.ping()
    except (RedisError, ValueError) as error:
        fix = "Check JOBDECK_REDIS_URL, and that Redis runs."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = "In JOBDECK_REDIS_URL, use its certificate's host name, and give a private CA as ?ssl_ca_certs=FILE."
        return Result("Redis", str(error), fix)
    return Result("Redis")


def _database() -> Result:
    if health.has_full_disk():
        return Result("Database", "Its disk is full.", f"Make room beside {connection.settings_dict['NAME']}.")
    connection.settings_dict["OPTIONS"].pop("pool", None)  # it would only say that it timed out
    try:
        executor = MigrationExecutor(connection)
        is_behind = executor.migration_plan(executor.loader.graph.leaf_nodes())
    except DatabaseError as error:
        return Result("Database", str(error), "Check JOBDECK_DATABASE_URL or, for `jobdeck up`, give its --data.")
    return Result("Database", "Migrations are pending." if is_behind else "", "Run `jobdeck manage migrate`.")


def _cluster(cluster: Cluster) -> Result:
    checkup, subject = registry.check_up(cluster), f"Cluster {cluster}"
    if cluster.is_local and settings.REDIS_URL:
        return Result(subject, "Only `jobdeck up` has the local runner.", "Run `jobdeck manage bootstrap`.")
    if checkup.error:
        return Result(subject, checkup.error, cluster.login_hint or "Check its address and the portal's credentials.")
    if checkup.missing_namespaces:
        return Result(subject, f"It has no namespace {', '.join(checkup.missing_namespaces)}.", "Create them.")
    lacking = "; ".join(str(each) for each in checkup.missing if each.is_required)
    optional = ", ".join(dict.fromkeys(f"{each.verb} {each.resource} {each.group}".strip() for each in checkup.missing))
    remark = optional and f", but without these optional permissions: {optional}"
    fix = "Grant the permissions that the portal lists at /manual/reference/permissions.md."
    return Result(subject, lacking and f"The portal may not {lacking}.", fix, remark)
