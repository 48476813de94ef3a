"""Plain calls, logs and the WebSocket of an upload trust the same servers. Python 3.13 has the strictest defaults."""

import contextlib
import json
import ssl
import threading

import pytest
from kubernetes.config import incluster_config
from websockets.sync.server import serve

from jobs.backends.base import Unavailable
from jobs.backends.kubernetes import credential_plugin as plugins
from jobs.backends.kubernetes.api import Api, connected
from jobs.backends.kubernetes.credentials import CredentialSource
from tests.jobs.backends.test_credential_plugins import Script
from tests.jobs.backends.test_log_streams import read_log
from tests.services.servers import certificate

HERE = "IP:127.0.0.1"


@pytest.fixture
def ca(tmp_path):
    return certificate(tmp_path, "ca", is_ca=True, is_old=True)


@pytest.fixture
def start(tmp_path):
    """Starts a server with a certificate, and writes a kubeconfig for it. A call gives the client's own name."""

    def start(signer, address=HERE, *, client_ca=None, **cluster):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate(tmp_path, "server", signer=signer, address=address, is_old=True))
        if client_ca:
            context.load_verify_locations(client_ca[0])
            context.verify_mode = ssl.CERT_REQUIRED

        def answer(connection, request):
            name = connection.socket.getpeercert()["subject"][0][0][1] if client_ca else "anyone"
            return None if "/exec" in request.path else connection.respond(200, json.dumps(name))

        options = {"ssl": context, "process_request": answer, "subprotocols": ["v4.channel.k8s.io"]}
        server = stack.enter_context(serve(lambda socket: socket.recv(), "127.0.0.1", 0, **options))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        start.port = server.socket.getsockname()[1]
        cluster = {"server": f"https://127.0.0.1:{start.port}", "certificate-authority": "ca.crt"} | {
            key.replace("_", "-"): value for key, value in cluster.items()
        }
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "unused"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return CredentialSource(str(tmp_path / "kubeconfig"))

    with contextlib.ExitStack() as stack:
        yield start


def assert_trusted(source):
    assert connected(source).call("GET", "/version") == "anyone"
    assert read_log(connected(source)) == b'"anyone"'
    connected(source).execute("/exec", "main", ["cat"], [b"data"])


def assert_distrusted(source, why):
    with pytest.raises(Unavailable, match=why):
        connected(source).call("GET", "/version")
    with pytest.raises(Unavailable, match=why):
        read_log(connected(source))
    with pytest.raises(Unavailable, match=why):
        connected(source).execute("/exec", "main", ["cat"], [b"data"])


def test_an_older_cluster_s_certificates_are_trusted(start, ca):
    assert_trusted(start(ca))


def test_a_cluster_s_ca_need_not_be_a_root(start, ca, tmp_path):
    middle = certificate(tmp_path, "middle", signer=ca, is_ca=True)
    assert_trusted(start(middle, certificate_authority="middle.crt"))


def test_another_ca_is_trusted_only_once_it_is_in_the_file(start, ca, tmp_path):
    other = certificate(tmp_path, "other", is_ca=True)
    source = start(other)
    assert_distrusted(source, "certificate verify failed")
    other[0].replace(ca[0])
    assert_trusted(source)


def test_the_host_name_is_checked(start, ca):
    assert_distrusted(start(ca, "DNS:elsewhere.test"), "mismatch")
    assert_trusted(start(ca, "DNS:elsewhere.test", tls_server_name="elsewhere.test"))


def test_only_the_kubeconfig_turns_the_check_off(start, ca, tmp_path):
    source = start(certificate(tmp_path, "other", is_ca=True), insecure_skip_tls_verify=True)
    assert_trusted(source)
    (tmp_path / "kubeconfig").write_text((tmp_path / "kubeconfig").read_text().replace("true", "no"))
    assert_distrusted(source, "certificate verify failed")


def test_a_plugin_s_certificate_is_renewed(start, ca, tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "PAUSE_SECONDS", 0)
    source, plugin = start(ca, client_ca=ca), Script(tmp_path / "kubeconfig")
    api = Api(source)
    for name in ("first", "second"):
        public, key = certificate(tmp_path, name, signer=ca)
        plugin.gives(20, clientCertificateData=public.read_text(), clientKeyData=key.read_text())
        assert json.loads(read_log(api)) == api.call("GET", "/version") == name
        api.execute("/exec", "main", ["cat"], [b"data"])


def test_the_portal_s_own_cluster_is_never_reached_by_proxy(start, ca, tmp_path, monkeypatch, web_server):
    start(ca)
    (tmp_path / "token").write_text("unused")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(ca[0]))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(start.port))
    monkeypatch.setenv("https_proxy", web_server.url)
    monkeypatch.setenv("no_proxy", "elsewhere.test")
    monkeypatch.setattr("jobs.backends.kubernetes.api._connected", {})
    assert_trusted(CredentialSource(is_in_cluster=True))
