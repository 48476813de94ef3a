"""Keeping track of the namespaces that jobs go to: their rules for pods, and what is left behind in them."""

import contextlib
import logging
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs.backends.base import BackendError, Unreachable
from jobs.clusters.connections import namespaces_of, queue_namespaces
from jobs.kinds.base import parse_attempt_name
from jobs.models import Attempt, Namespace
from jobs.sizing.namespace_policy import NamespacePolicy, PodRules
from jobs.spec import profile_limits
from jobs.spec.manifests.supported import JOB
from jobs.spec.model import JobSpec
from quotas.models import Cluster
from quotas.signals import capacity_changed
from quotas.spec.pod_profile import PodProfile

logger = logging.getLogger(__name__)

VISIT_EVERY = timedelta(seconds=30)
MOST_VISITED = 5  # at one poll
MOST_ROOT_IMAGES = 200


def record_of(cluster: Cluster, name: str) -> Namespace:
    return Namespace.objects.filter(cluster=cluster, name=name).first() or Namespace(cluster=cluster, name=name)


def rules_for(policy: NamespacePolicy, spec: JobSpec, profile: PodProfile) -> PodRules:
    return policy.rules_for(spec, has_checkpoint=bool(profile_limits.checkpoint_volume(spec, profile)))


def current_policy(cluster: Cluster, name: str, max_age: timedelta) -> NamespacePolicy:
    """It is read again if need be. Where that fails the last one serves: a refusal would say what is wrong."""
    record = record_of(cluster, name)
    if record.read_at is None or timezone.now() - record.read_at > max_age:
        try:
            record = _read(cluster, record)
        except Unreachable:
            raise
        except BackendError as error:
            logger.info("Namespace %s cannot be read: %s", name, error)
    return record.policy


@transaction.atomic
def learn(cluster: Cluster, name: str, implied: dict[str, Any]) -> NamespacePolicy:
    """From a refusal, which also overrules what was last read."""
    record, _ = Namespace.objects.select_for_update().get_or_create(cluster=cluster, name=name)
    known = record.policy.model_dump(include={*record.learned.model_dump(exclude_defaults=True), *implied})
    for key, value in implied.items():
        known[key] = [*dict.fromkeys([*known[key], *value])][-MOST_ROOT_IMAGES:] if isinstance(value, list) else value
    record.learned, record.learned_at = NamespacePolicy(**known), timezone.now()
    record.read = NamespacePolicy(**record.read.model_dump(exclude=set(implied)))
    record.save(update_fields=["learned", "learned_at", "read"])
    return record.policy


def visit_due(cluster: Cluster) -> None:
    """A few at each poll, so that a namespace for each person makes no poll slow."""
    now, names = timezone.now(), queue_namespaces(cluster)
    records = {each.name: each for each in cluster.namespaces.all()}
    never = now - 2 * VISIT_EVERY
    last = {name: (records[name].swept_at or never) if name in records else never for name in names}
    for name in sorted((name for name in names if now - last[name] > VISIT_EVERY), key=last.__getitem__)[:MOST_VISITED]:
        record, _ = Namespace.objects.update_or_create(cluster=cluster, name=name, defaults={"swept_at": now})
        with contextlib.suppress(BackendError):  # the poll puts the cluster's trouble on record
            _read(cluster, record)
            _remove_orphans(cluster, name)


def lacking(cluster: Cluster) -> list[str]:
    """The permissions that the portal was refused, in any namespace that is in use."""
    records = cluster.namespaces.exclude(lacking=[]).values_list("name", "lacking")
    in_use = queue_namespaces(cluster) if records else set()
    return sorted({permission for name, permissions in records if name in in_use for permission in permissions})


def _read(cluster: Cluster, before: Namespace) -> Namespace:
    policy, lacks = namespaces_of(cluster).read_policy(before.name)
    found = {"read": policy, "read_at": timezone.now(), "lacking": lacks}
    record, _ = Namespace.objects.update_or_create(cluster=cluster, name=before.name, defaults=found)
    if record.policy.limit_ranges != before.policy.limit_ranges:
        capacity_changed.send(Cluster)  # waiting jobs may have another size
    return record


def _remove_orphans(cluster: Cluster, name: str) -> None:
    """As after a restore. An attempt is on record before its objects exist, so none of them is taken too early."""
    namespaces = namespaces_of(cluster)
    by_attempt = namespaces.list_attempts(name, dict.fromkeys([JOB, *cluster.serves]))
    keys = {attempt_name: key for attempt_name in by_attempt if (key := parse_attempt_name(attempt_name))}
    # On any cluster, since two records may lead to the same one.
    unfinished = Attempt.objects.filter(job__in=[job for job, _ in keys.values()], cleared_at=None)
    live = set(unfinished.values_list("job", "number"))
    for attempt_name in (attempt_name for attempt_name, key in keys.items() if key not in live):
        logger.warning("Removing %s from namespace %s of cluster %s: no attempt owns it.", attempt_name, name, cluster)
        namespaces.remove(attempt_name, by_attempt[attempt_name])
