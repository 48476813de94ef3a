"""Starting a replay, playing or cancelling it, and applying its draft."""

import logging
import time
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import send_task
from jobs.broadcast_topics import replay_topic
from jobs.models import Replay
from jobs.models.replay import DraftFields
from jobs.replays.comparison import compare
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.broadcasts import broadcast
from portal.core.models import User
from quotas.departments import store
from quotas.departments.revisions import Revision
from quotas.engine.tree import DepartmentQuota
from quotas.engine_input.replay_input import claims_during
from quotas.forms.draft import Draft

logger = logging.getLogger(__name__)

DAYS = (1, 7)
MOST_ATTEMPTS, MOST_RUNNING = 50_000, 2
LEASE = timedelta(seconds=90)
REPORT_EVERY_S = 0.5


class _Stopped(Exception):
    """It was cancelled, or its lease ran out and another worker has begun again."""


@transaction.atomic
def start(draft: Draft, days: int, *, actor: User) -> Replay:
    require_operator(actor)
    if days not in DAYS:
        raise InputError("A replay is of the last 1 or 7 days.", "days")
    revision, until = draft.preview(actor), timezone.now()
    since = until - timedelta(days=days)
    if not revision.changes:
        raise InputError("Change a limit first: a replay compares the tree with your draft.")
    if (count := claims_during(since, until).count()) > MOST_ATTEMPTS:
        raise InputError(f"That time had {count:,} attempts, and a replay takes {MOST_ATTEMPTS:,}.", "days")
    if Replay.objects.filter(state=Replay.State.RUNNING).count() >= MOST_RUNNING:
        raise InputError(f"{MOST_RUNNING} replays are running. Wait for one, or cancel it under Settings → What if.")
    trees = [list[DepartmentQuota](store.tree_of(tree_spec)) for tree_spec in (revision.before, revision.after)]
    replay = Replay.objects.create(
        owner=actor,
        since=since,
        until=until,
        draft=DraftFields(limits=dict(draft.limits), cluster=draft.cluster, text=draft.text),
        fingerprint=revision.fingerprint,
        changes=revision.changes,
        trees=trees,
    )
    audit.record(actor, "replay.start", replay, days=days)
    send_task.replay(replay.pk)
    return replay


def play(replay_id: str) -> None:
    running = Replay.objects.filter(pk=replay_id, state=Replay.State.RUNNING)
    replay, reported_at = running.first(), time.monotonic()
    if replay is None or not replay.take_lease(LEASE):
        return

    def report(done: float) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            if not (replay.renew_lease(LEASE) and running.update(progress=done)):
                raise _Stopped
            broadcast(replay_topic(replay_id))
            reported_at = time.monotonic()

    try:
        comparison = compare(replay, report)
        running.update(state=Replay.State.SUCCEEDED, progress=1, comparison=comparison)
    except _Stopped:
        return
    except Exception:  # or it would be taken up again for ever
        logger.exception("Replay %s failed", replay_id)
        running.update(state=Replay.State.FAILED)
    broadcast(replay_topic(replay_id))


def resume_abandoned() -> None:
    for replay_id in Replay.objects.filter(Replay.unleased(), state=Replay.State.RUNNING).values_list("pk", flat=True):
        send_task.replay(replay_id)


@transaction.atomic
def cancel(replay: Replay, *, actor: User) -> None:
    """Its draft stays. One that has ended is left as it is."""
    require_operator(actor)
    if Replay.objects.filter(pk=replay.pk, state=Replay.State.RUNNING).update(state=Replay.State.CANCELLED):
        audit.record(actor, "replay.cancel", replay)
        broadcast(replay_topic(replay.pk))


@transaction.atomic
def apply(replay: Replay, *, actor: User) -> Revision:
    """Only if the draft still makes the very changes that were replayed."""
    require_operator(actor)
    if not Replay.objects.filter(pk=replay.pk, applied_at=None).update(applied_at=timezone.now()):
        raise InputError("This draft has been applied already.")
    audit.record(actor, "replay.apply", replay)
    return Draft(**replay.draft).apply(replay.fingerprint, actor)
