from types import SimpleNamespace

import pytest

from jobdeck import JobdeckError, logs


def test_following_ends_with_the_reason(monkeypatch):
    api = SimpleNamespace(get=None, retrying=lambda *_, **__: {"attempt": 1, "total": 9})
    monkeypatch.setattr(logs, "messages", lambda *_, **__: [{"lines": [], "trouble": "The file store is down."}])
    with pytest.raises(JobdeckError, match="The file store is down"):
        list(logs.follow(api, "job", None, None, None))
