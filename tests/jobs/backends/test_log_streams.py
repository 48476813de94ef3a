"""Logs have an HTTP client of their own. The API server is a stand-in, and the proxy a server of the test's own."""

import asyncio
import contextlib
import json
import os
import select
import socket
import ssl

import pytest

from jobs.backends.base import Denied, Refused, Silent, Throttled, Unavailable, Unreachable
from jobs.backends.kubernetes import async_http, log_buffer
from jobs.backends.kubernetes.api import Api, connected
from jobs.backends.kubernetes.credentials import CredentialSource
from tests.jobs.backends.test_credential_plugins import Script
from tests.jobs.backends.test_throttling import throttle
from tests.services.proxy import standing_in


def read_log(api, pieces=None, read_seconds=20):
    """What came before an error is left in `pieces`."""
    pieces = [] if pieces is None else pieces

    async def read():
        async with api.open_log("/log", {"follow": "true", "sinceTime": None}, read_seconds) as stream:
            async for piece in stream:
                pieces.append(piece)

    asyncio.run(read())
    return b"".join(pieces)


def api_of(server):
    return Api(CredentialSource(str(server.kubeconfig)))


def sends(raw):
    return lambda exchange: exchange.wfile.write(raw) or True


@pytest.mark.parametrize(
    "rest",
    [b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n", b"content-length: 2\r\n\r\nab", b"\r\nab"],
)
def test_a_body_may_end_in_any_way_that_http_allows(stand_in, rest):
    stand_in.fault = sends(b"HTTP/1.1 200 OK\r\n" + rest)
    assert (read_log(api_of(stand_in)), stand_in.requests) == (b"ab", ["GET /log?follow=true"])


@pytest.mark.parametrize(("then", "error"), [("cut", Unreachable), ("hang", Silent)])
def test_what_came_before_a_break_is_given_and_is_not_taken_for_the_end(stand_in, then, error):
    stand_in.fault, pieces = lambda exchange: exchange.answer([b"a\n", b"b"], then=then), []
    with pytest.raises(error):
        read_log(api_of(stand_in), pieces, read_seconds=2)
    assert b"".join(pieces) == b"a\nb"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"", "closed the connection"),
        (b"SSH-2.0\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nA: " + b"a" * 2**20, "headers are too long"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", "closed the connection"),
    ],
    ids=["none", "other", "endless", "short"],
)
def test_a_broken_answer_is_put_in_plain_words(stand_in, answer, words):
    stand_in.fault = sends(answer)
    with pytest.raises(Unreachable, match=words):
        read_log(api_of(stand_in))


def test_a_server_that_is_down_is_unreachable(stand_in):
    stand_in.shutdown()
    stand_in.server_close()
    with pytest.raises(Unreachable, match="reached: Connection refused"):
        read_log(api_of(stand_in))


def test_a_refusal_has_the_servers_words(stand_in):
    stand_in.fault = lambda exchange: exchange.refuse(404, "no such pod")
    with pytest.raises(Refused, match="no such pod"):
        read_log(api_of(stand_in))


def test_a_throttled_read_is_repeated_a_few_times(stand_in):
    assert read_log(throttle(stand_in, "0", "0")) == b"" and len(stand_in.requests) == 3
    for waits, requests in [(["0"] * 9, 4), (["60"], 1)]:
        stand_in.requests.clear()
        with pytest.raises(Throttled):
            read_log(throttle(stand_in, *waits))
        assert len(stand_in.requests) == requests


def test_a_plugin_is_asked_again_after_a_401(stand_in):
    def accept_the_new(exchange):
        return exchange.answer([b"a"]) if exchange.headers["Authorization"] == "Bearer new" else exchange.refuse(401)

    stand_in.fault, plugin = accept_the_new, Script(stand_in.kubeconfig)
    plugin.gives(token="old")
    with pytest.raises(Denied):
        read_log(connected(plugin.source))
    plugin.gives(token="new")
    assert read_log(connected(plugin.source)) == b"a"


def test_a_slow_reader_is_read_ahead_of_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(log_buffer, "MOST_BYTES", 1000)
    left = [b"x" * 100] * 35

    async def read():
        return left.pop() if left else b""

    async def sizes():
        return [len(piece) async for piece in log_buffer.pieces(read, None)]

    assert asyncio.run(sizes()) == [1000, 1000, 1000, 500]


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """Starts an API server, and a proxy that leads only to it."""

    def start(*, server_tls, proxy_tls):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        (tmp_path / "proxy").mkdir()
        server = stack.enter_context(standing_in(tmp_path, with_tls=server_tls))
        proxy = stack.enter_context(standing_in(tmp_path / "proxy", with_tls=proxy_tls))
        server.fault = lambda exchange: exchange.answer([b"from the server"])
        proxy.fault = lambda exchange: tunnel(exchange, server) or exchange.answer([b"from the proxy"])
        config = json.loads(server.kubeconfig.read_text())
        address = f"{'https' if proxy_tls else 'http'}://127.0.0.1:{proxy.server_port}"
        config["clusters"][0]["cluster"]["proxy-url"] = address
        server.kubeconfig.write_text(json.dumps(config))
        return server, proxy

    with contextlib.ExitStack() as stack:
        yield start


def tunnel(exchange, server):
    if exchange.command != "CONNECT":
        return False
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    with socket.create_connection(server.server_address) as onward:
        other = {exchange.connection: onward, onward: exchange.connection}
        while (ready := select.select(list(other), [], [], 20)[0]) and (data := ready[0].recv(2**16)):
            other[ready[0]].sendall(data)
    return True


@pytest.mark.parametrize("proxy_tls", [False, True])
def test_https_goes_through_a_tunnel(servers, proxy_tls, tmp_path, monkeypatch):
    server, proxy = servers(server_tls=True, proxy_tls=proxy_tls)
    if proxy_tls:
        with pytest.raises(Unreachable, match="certificate verify failed"):
            read_log(api_of(server))
        monkeypatch.setattr(
            async_http, "_proxy_tls", lambda: ssl.create_default_context(cafile=tmp_path / "proxy/ca.crt")
        )
    assert read_log(api_of(server)) == b"from the server"
    assert proxy.requests == [f"CONNECT 127.0.0.1:{server.server_port}"]
    proxy.fault = lambda exchange: exchange.refuse(403)
    with pytest.raises(Unreachable, match="proxy answered with status 403"):
        read_log(api_of(server))


def test_http_is_asked_of_the_proxy_unless_no_proxy_names_the_server(servers, monkeypatch):
    server, proxy = servers(server_tls=False, proxy_tls=False)
    assert read_log(api_of(server)) == b"from the proxy"
    assert proxy.requests == [f"GET http://127.0.0.1:{server.server_port}/log?follow=true"]
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    assert read_log(api_of(server)) == b"from the server"


@pytest.mark.parametrize(
    "connect",
    [lambda api: asyncio.run(api.open_stream("/exec", [], ["v5"])), lambda api: api.execute("/exec", "main", [], [])],
    ids=["a terminal", "an upload"],
)
def test_a_socket_goes_past_the_proxy_if_no_proxy_names_the_server(servers, monkeypatch, connect):
    server, proxy = servers(server_tls=True, proxy_tls=False)
    server.fault = lambda exchange: exchange.refuse(503)
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    with pytest.raises(Unavailable):
        connect(api_of(server))
    assert (len(server.requests), proxy.requests) == (1, [])
