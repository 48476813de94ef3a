from types import SimpleNamespace

import pytest

from portal.cli import logs
from portal.cli.client import CommandError


def test_the_command_ends_with_the_reason(monkeypatch):
    client = SimpleNamespace(get=lambda *_, **__: {"attempt_count": 1, "build": None, "total": 9})
    monkeypatch.setattr(logs, "messages", lambda *_, **__: [{"lines": [], "trouble": "The file store is down."}])
    with pytest.raises(CommandError, match="The file store is down"):
        logs.follow(client, "job", None, None, raw=False)
