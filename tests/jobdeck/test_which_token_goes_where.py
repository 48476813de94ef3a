import stat

import pytest

from jobdeck import Client, NotConfigured, logins

FIRST, LATEST = "https://first.example.com", "https://latest.example.com"


@pytest.fixture(autouse=True)
def signed_in_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("JOBDECK_URL", "JOBDECK_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    logins.save(FIRST, "first")
    logins.save(LATEST, "latest")


@pytest.mark.parametrize(
    ("arguments", "variables", "chosen"),
    [
        ([], {}, (LATEST, "latest")),
        ([], {"URL": "https://FIRST.example.com/"}, (FIRST, "first")),
        ([], {"TOKEN": "set"}, (LATEST, "set")),
        ([], {"URL": FIRST, "TOKEN": "set"}, (FIRST, "set")),
        ([FIRST], {"URL": LATEST, "TOKEN": "set"}, (FIRST, "first")),
        ([FIRST, "given"], {"URL": FIRST, "TOKEN": "set"}, (FIRST, "given")),
    ],
)
def test_arguments_win_over_variables_and_those_over_logins(monkeypatch, arguments, variables, chosen):
    for name, value in variables.items():
        monkeypatch.setenv(f"JOBDECK_{name}", value)
    client = Client(*arguments)
    assert (client.url, client.token) == chosen


@pytest.mark.parametrize(
    "url",
    ["https://other.example.com", "http://latest.example.com", f"{LATEST}:8443", f"{LATEST}/else", f"{LATEST}.net"],
)
def test_a_saved_token_is_for_no_other_address(monkeypatch, url):
    monkeypatch.setenv("JOBDECK_URL", url)
    with pytest.raises(NotConfigured, match=f"jobdeck login {url}"):
        Client()


def test_the_file_is_private_and_a_logout_keeps_the_other_logins():
    assert [stat.S_IMODE(path.stat().st_mode) for path in (logins.file(), logins.file().parent)] == [0o600, 0o700]
    logins.save(LATEST, None)
    assert Client().url == FIRST and "latest" not in logins.file().read_text()


def test_a_damaged_file_is_named_and_does_not_hinder_the_variables(monkeypatch):
    logins.file().write_text("[]")
    with pytest.raises(NotConfigured, match=r"logins\.json is damaged"):
        Client()
    monkeypatch.setenv("JOBDECK_URL", FIRST)
    monkeypatch.setenv("JOBDECK_TOKEN", "set")
    assert Client().token == "set"
