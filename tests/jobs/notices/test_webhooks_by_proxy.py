"""The proxy is a server of the test's own, and passes nothing on."""

import base64
import os

import pytest

from jobs import tasks
from jobs.notices import actions


@pytest.fixture
def proxy(stand_in, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    stand_in.logins, stand_in.address = [], f"127.0.0.1:{stand_in.server_port}"

    def answer(exchange):
        stand_in.logins.append(exchange.headers["Proxy-Authorization"])
        return exchange.answer([], 403 if exchange.command == "CONNECT" else 200)

    stand_in.fault, exchange = answer, stand_in.RequestHandlerClass
    monkeypatch.setattr(exchange, "do_CONNECT", exchange.handle_any, raising=False)
    return stand_in


@pytest.fixture
def send(research, operator):
    def send(url):
        hook = actions.add_webhook(research, url, "chat", [], actor=operator)
        actions.test_webhook(hook, actor=operator)
        tasks.notify()
        return hook.notices.get()

    return send


def test_https_goes_through_a_tunnel_with_the_proxy_s_password(proxy, send, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://portal:p%40ss@{proxy.address}")
    notice = send("https://127.0.0.1:9/secret-path")
    assert proxy.requests == ["CONNECT 127.0.0.1:9"]
    assert proxy.logins == [f"Basic {base64.b64encode(b'portal:p@ss').decode()}"]
    assert notice.error == "The proxy did not connect to 127.0.0.1."


def test_http_has_a_proxy_of_its_own(proxy, send, web_server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    assert send(web_server.url).delivered_at and not proxy.requests
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    assert send(f"{web_server.url}/hook").delivered_at
    assert (proxy.requests, len(web_server.requests)) == ([f"POST {web_server.url}/hook"], 1)


@pytest.mark.parametrize("no_proxy", ["elsewhere.test, 127.0.0.1", "127.0.0.0/8", "*"])
def test_no_proxy_is_honoured(proxy, send, web_server, monkeypatch, no_proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert send(web_server.url).delivered_at
    assert (proxy.requests, len(web_server.requests)) == ([], 1)


@pytest.mark.parametrize(
    "value", ["socks5://portal:sesame@127.0.0.1:9", "http://portal:sesame@127.0.0.1:port", "http://["]
)
def test_a_proxy_that_cannot_be_used_is_not_passed_by(proxy, send, web_server, monkeypatch, value):
    monkeypatch.setenv("HTTP_PROXY", value)
    notice = send(web_server.url)
    assert notice.error and "sesame" not in notice.error and not web_server.requests
