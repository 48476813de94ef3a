import pytest

from jobs.ops import bootstrap
from portal.up import server


@pytest.mark.parametrize("password", ["", "long enough 123"])
def test_up_names_the_token_file_only_if_it_wrote_one(local_cluster, monkeypatch, password):
    monkeypatch.setenv("JOBDECK_ADMIN_PASSWORD", password)
    bootstrap.ensure_first_operator()
    said = server._welcome("http://portal", local_cluster)
    assert ("admin-token" in said, "/settings/tokens/" in said) == (not password, bool(password))
