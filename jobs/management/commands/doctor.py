"""`jobdeck doctor`: tests what the portal depends on, and names the fix for each fault."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from redis import Redis, RedisError

from jobdeck.text.amounts import say_count, say_memory
from jobs.clusters import registry
from jobs.logs import blocks
from jobs.secrets import upkeep as secrets
from portal.core.db import health
from portal.core.files import checkup as file_checkup
from portal.core.files import storages
from portal.core.files.storages import Place, StoreError
from portal.core.workers import heartbeats
from portal.text.terminal import clean_message
from quotas.models import Cluster

_HOW_TO_FIND = {
    Place.S3: "Set JOBDECK_S3_URL to the bucket and prefix that have them, or copy their objects to the new ones.",
    Place.FOLDER: "Use the data folder that has them, or copy its folder `files` into this one.",
    Place.DATABASE: "Restore a backup.",
}


class Result(NamedTuple):
    subject: str
    fault: str = ""
    fix: str = ""
    remark: str = ""  # of what works, but could work better


class Command(BaseCommand):
    help = "Test the database, Redis, the file store, the workers and each cluster."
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
    if settings.HAS_SECRET_KEY:
        yield _secrets()
    yield from _file_store()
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


def _secrets() -> Result:
    counts = secrets.count_by_key()
    fix = "Set JOBDECK_OLD_ENCRYPTION_KEY to the former encryption key or secret key. If it is gone, store them again."
    rotate = f": {say_count(counts['old'], 'value')} still under an old key. Run `jobdeck manage rotate_secrets`."
    fault = secrets.say_lost(counts["lost"]) if counts["lost"] else ""
    return Result("Stored secrets", fault, fix, rotate if counts["old"] else "")


def _file_store() -> Iterator[Result]:
    current, sizes = storages.current_place(), file_checkup.sizes()
    try:
        file_checkup.probe()
    except StoreError as error:
        fix = f"Make room in {storages.describe(current)}, and let the portal's user write there."
        if current == Place.S3:
            fix = "Check JOBDECK_S3_URL, that its bucket exists, and that its keys may put, get and delete objects."
        yield Result("File store", str(error), fix)
        sizes[current] = 0  # which has been reported
    else:
        yield Result("File store", remark=_say_where(current, sizes))
    for place in (place for place, size in sizes.items() if size):
        try:
            file_checkup.sample(place)
        except StoreError as error:
            yield Result(f"{say_memory(sizes[place])} of files in {place.label}", str(error), _HOW_TO_FIND[place])


def _say_where(current: Place, sizes: dict[Place, int]) -> str:
    movable = {place: size for place, size in sizes.items() if size and place not in (current, Place.S3)}
    waiting = [f"{say_memory(size)} in {place.label}" for place, size in movable.items()]
    if current != Place.DATABASE and (count := blocks.unmoved().filter(line_count__gt=0).count()):
        waiting.append(say_count(count, "log"))
    rest = f"Still to be moved there: {', '.join(waiting)}." if waiting else "Nothing waits to be moved."
    return f": files are kept in {storages.describe(current)}. {rest}"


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
