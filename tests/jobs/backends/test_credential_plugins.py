"""The plugin is a script of the test's own, and the API server a stand-in."""

import json
import logging
from datetime import UTC, datetime, timedelta

import pytest

from jobs.backends.base import Denied
from jobs.backends.kubernetes import credential_plugin as plugins
from jobs.backends.kubernetes.api import connected
from jobs.backends.kubernetes.credentials import CredentialSource
from tests.helpers import at_once, wait_for


class Script:
    def __init__(self, kubeconfig, **settings):
        self.path, self.source = kubeconfig.with_name("plugin"), CredentialSource(str(kubeconfig))
        config = json.loads(kubeconfig.read_text())
        settings |= {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}
        config["users"][0]["user"] = {"exec": settings}
        kubeconfig.write_text(json.dumps(config))

    def does(self, script):
        self.path.write_text(f"#!/bin/sh\necho >>runs\n{script}\n")
        self.path.chmod(0o755)

    def gives(self, seconds=3600, **status):
        status["expirationTimestamp"] = f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
        self.path.with_name("answer").write_text(json.dumps({"kind": "ExecCredential", "status": status}))
        self.does("cat answer")

    @property
    def runs(self):
        return len(self.path.with_name("runs").read_text())

    def call(self):
        return connected(self.source).call("GET", "/version")


@pytest.fixture
def plugin(stand_in):
    """The API server answers with the token that it got."""
    stand_in.fault = lambda exchange: exchange.answer([json.dumps(exchange.headers["Authorization"]).encode()])
    return Script(stand_in.kubeconfig)


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(plugins, "PAUSE_SECONDS", 0)


def test_a_failed_run_is_named_and_tried_again(plugin, stand_in, caplog):
    plugin.does("echo for operators >&2; exit 3")
    for _ in range(5):
        with caplog.at_level(logging.WARNING), pytest.raises(Denied, match="failed with exit code 3") as failure:
            plugin.call()
    assert "for operators" in caplog.text and "for operators" not in str(failure.value)
    assert (plugin.runs, stand_in.requests) == (1, [])

    def works():
        try:
            return plugin.call()
        except Denied:
            return None

    plugin.gives(token="mended")
    assert wait_for(works, 10) == "Bearer mended"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "cannot be run: No such file"),
        ("exec sleep 60", "did not answer"),
        ("echo sesame", "neither a token nor a certificate"),
        ("""echo '{"status": {}}'""", "neither a token nor a certificate"),
    ],
)
def test_each_way_to_fail_is_put_in_words(plugin, monkeypatch, script, said):
    monkeypatch.setattr(plugins, "TIMEOUT_SECONDS", 2)
    if script:
        plugin.does(script)
    with pytest.raises(Denied, match=said):
        plugin.call()


def test_a_token_is_kept_through_its_last_minutes(plugin, no_pause):
    plugin.gives(120, token="short")
    connected(plugin.source)
    assert at_once(8, plugin.call) == ["Bearer short"] * 8
    assert plugin.runs == 1


def test_a_plugin_that_repeats_an_expiring_token_is_not_run_for_each_call(plugin, monkeypatch):
    monkeypatch.setattr(plugins, "PAUSE_SECONDS", 60)
    plugin.gives(20, token="expiring")
    assert [plugin.call(), plugin.call(), plugin.runs] == ["Bearer expiring", "Bearer expiring", 1]


def test_whoever_holds_a_connection_gets_the_next_token_and_outlasts_a_failed_renewal(plugin, no_pause):
    api = connected(plugin.source)
    plugin.gives(20, token="first")
    assert api.call("GET", "/version") == "Bearer first"
    plugin.does("exit 1")
    assert (api.call("GET", "/version"), plugin.runs) == ("Bearer first", 2)
    plugin.gives(token="second")
    assert api.call("GET", "/version") == "Bearer second"


def test_a_token_that_is_turned_away_is_replaced(plugin, stand_in):
    plugin.gives(token="revoked")
    echo, stand_in.fault = stand_in.fault, lambda exchange: exchange.refuse(401)
    with pytest.raises(Denied):
        plugin.call()
    stand_in.fault = echo
    plugin.gives(token="new")
    assert plugin.call() == "Bearer new"


def test_a_plugin_gets_its_arguments_its_variables_and_the_cluster(plugin, stand_in):
    plugin = Script(stand_in.kubeconfig, args=["one"], env=[{"name": "WORD", "value": "two"}], provideClusterInfo=True)
    plugin.does('''echo "$KUBERNETES_EXEC_INFO" >request; printf '{"status": {"token": "%s"}}' "$1-$WORD"''')
    assert plugin.call() == "Bearer one-two"
    spec = json.loads(plugin.path.with_name("request").read_text())["spec"]
    assert (spec["interactive"], spec["cluster"]["server"]) == (False, f"http://127.0.0.1:{stand_in.server_port}")
