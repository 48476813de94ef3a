from datetime import timedelta

import pytest

from quotas.engine import replay
from quotas.engine.replay import PastAttempt, PastSubmission, ReplayInput
from quotas.engine.snapshot import ClusterSnapshot, Snapshot
from tests.quotas.engine.builders import NOW, node, request, tree


@pytest.mark.parametrize(
    ("is_exact", "starts"), [(False, [0, 60, 120, 180, 190, 200, 210, 220, 230]), (True, list(range(0, 90, 10)))]
)
def test_a_large_history_spaces_its_passes_only_over_a_backlog(monkeypatch, is_exact, starts):
    monkeypatch.setattr(replay, "MOST_EXACT", 8)
    submissions = [PastSubmission(request(number, cpu=1), [[PastAttempt(10)]]) for number in range(9)]
    history = ReplayInput(NOW, NOW + timedelta(minutes=replay.MOST_BACKLOG_PASSES), submissions, 3600, is_exact)
    claims = replay.replay(Snapshot(tree(node("a")), [ClusterSnapshot("c", {"cpu": 1})]), history)
    assert [(each.admitted_at - NOW).seconds for each in claims] == starts
