"""Starting a replay, playing it, and applying its draft."""

import logging
import time
from dataclasses import asdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs.lifecycle import wake
from jobs.models import Replay
from jobs.replays.comparison import COMPARISON, TREES, compare
from jobs.topics import replay_topic
from portal.core import audit
from portal.core.access import require_operator
from portal.core.live import nudge
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import store
from quotas.drafts import Draft
from quotas.engine.tree import Node
from quotas.recollection import claims_during
from quotas.revisions import Revision

logger = logging.getLogger(__name__)

DAYS = (1, 7)
MOST_ATTEMPTS, MOST_RUNNING = 50_000, 2
LEASE = timedelta(seconds=90)
REPORT_EVERY_S = 0.5


class _Superseded(Exception):
    """The lease ran out, and another worker has begun again."""


@transaction.atomic
def start(draft: Draft, days: int, *, is_exact: bool = False, actor: User) -> Replay:
    require_operator(actor)
    if days not in DAYS:
        raise InputError(Problem("A replay is of the last 1 or 7 days.", "days"))
    revision, until = draft.preview(actor), timezone.now()
    since = until - timedelta(days=days)
    if not revision.changes:
        raise InputError(Problem("Change a limit first: a replay compares the tree with your draft."))
    if (count := claims_during(since, until).count()) > MOST_ATTEMPTS:
        raise InputError(Problem(f"That time had {count:,} attempts, and a replay takes {MOST_ATTEMPTS:,}.", "days"))
    if Replay.objects.filter(state=Replay.State.RUNNING).count() >= MOST_RUNNING:
        raise InputError(Problem(f"{MOST_RUNNING} replays are running. Try again when one has ended."))
    trees = [list[Node](store.tree_of(outline)) for outline in (revision.before, revision.after)]
    replay = Replay.objects.create(
        owner=actor,
        since=since,
        until=until,
        is_exact=is_exact,
        draft=asdict(draft),
        fingerprint=revision.fingerprint,
        changes=revision.changes,
        trees=TREES.dump_python(trees, mode="json"),
    )
    audit.record(actor, "replay.start", replay, days=days)
    wake.replay(replay.pk)
    return replay


def play(replay_id: str) -> None:
    running = Replay.objects.filter(pk=replay_id, state=Replay.State.RUNNING)
    replay, reported_at = running.first(), time.monotonic()
    if replay is None or not replay.take_lease(LEASE):
        return

    def report(done: float) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            if not replay.renew_lease(LEASE):
                raise _Superseded
            running.update(progress=done)
            nudge(replay_topic(replay_id))
            reported_at = time.monotonic()

    try:
        comparison = COMPARISON.dump_python(compare(replay, report), mode="json")
        running.update(state=Replay.State.SUCCEEDED, progress=1, comparison=comparison)
    except _Superseded:
        return
    except Exception:  # or it would be taken up again for ever
        logger.exception("Replay %s failed", replay_id)
        running.update(state=Replay.State.FAILED)
    nudge(replay_topic(replay_id))


def resume_abandoned() -> None:
    for replay_id in Replay.objects.filter(Replay.unleased(), state=Replay.State.RUNNING).values_list("pk", flat=True):
        wake.replay(replay_id)


@transaction.atomic
def apply(replay: Replay, *, actor: User) -> Revision:
    """Only if the draft still makes the very changes that were replayed."""
    require_operator(actor)
    if not Replay.objects.filter(pk=replay.pk, applied_at=None).update(applied_at=timezone.now()):
        raise InputError(Problem("This draft has been applied already."))
    audit.record(actor, "replay.apply", replay)
    return Draft(**replay.draft).apply(replay.fingerprint, actor)
