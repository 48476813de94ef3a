"""Pods on a node that has stopped answering. Nothing changes their own status, so the node's has to tell."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from jobs.backends.base import Observation
from jobs.broadcast_topics import job_topic
from jobs.clusters.connections import backend_for
from jobs.kinds import pod_reasons
from jobs.kinds.base import ENDED, Phase
from jobs.lifecycle.error_isolation import isolated
from jobs.lifecycle.pod_sync import record_changes
from jobs.logs import collector
from jobs.models import Attempt, Pod
from jobs.outputs import records as outputs
from portal.core.broadcasts import broadcast
from quotas.models import Cluster


def record(cluster: Cluster, down_since: Mapping[str, datetime]) -> None:
    """`down_since` has every node that is not ready, by name."""
    now, wait = timezone.now(), timedelta(seconds=settings.NODE_LOST_SECONDS)
    live = Pod.objects.filter(attempt__in=Attempt.objects.on_cluster(cluster)).exclude(phase__in=ENDED)
    for pod in live.filter(Q(node__in=down_since) | ~Q(node_down_at=None)).select_related("attempt"):
        since, attempt = down_since.get(pod.node), pod.attempt
        with isolated(attempt.job_id):
            if since != pod.node_down_at:
                Pod.objects.filter(pk=pod.pk).update(node_down_at=since)
                record_changes(attempt.pk, Observation([], now))
                broadcast(job_topic(attempt.job_id))
            if since and now - since >= wait:
                ending = {"phase": Phase.FAILED, "reason": pod_reasons.NODE_LOST, "message": "", "ready": False}
                lost = replace(pod.status(attempt.name), disrupted_at=since, finished_at=since, **ending)  # type: ignore[arg-type]
                record_changes(attempt.pk, Observation([lost], now))
                # Its attempt may go on without it, if it is a Ray worker or a manifest's controller replaces it.
                for pod_log in pod.logs.filter(is_complete=False):
                    collector.abandon(pod_log)
                backend_for(cluster).kill(attempt.namespace, [pod.name])
    dead = [name for name, since in down_since.items() if now - since >= wait]
    for output in outputs.waiting().filter(attempt__cluster=cluster, pod__node__in=dead) if dead else ():
        outputs.lose(output, outputs.NODE_WAS_LOST)
