"""Where a cluster's credentials come from. They stay in the operator's files, and no message repeats them."""

import base64
import contextlib
import os
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes import client, config
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from jobs.backends.base import Denied
from jobs.backends.kubernetes.credential_plugin import Credential, Plugin
from portal.text.terminal import clean_message

OWN_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
OWN_CA_FILE = OWN_NAMESPACE_FILE.with_name("ca.crt")


@dataclass(frozen=True)
class CredentialSource:
    kubeconfig: str = ""
    context: str = ""
    is_in_cluster: bool = False  # the service account of the portal's own pod


def plugin_of(source: CredentialSource) -> Plugin | None:
    if source.is_in_cluster or not source.kubeconfig:
        return None
    with _unusable(source):
        cluster, user = _cluster_and_user(_read(source.kubeconfig), source.context)
        if not user.get("exec") or user.get("token") or user.get("tokenFile"):
            return None
        return Plugin(user["exec"], cluster, Path(source.kubeconfig).parent)


def load(source: CredentialSource, credential: Credential | None) -> tuple[Any, ssl.SSLContext]:
    """The client's settings, with what the source's plugin gave in place of that plugin."""
    settings = client.Configuration()
    if not (source.kubeconfig or source.is_in_cluster):  # the client would fall back on ~/.kube/config
        raise Denied("The cluster has no kubeconfig.")
    with _unusable(source):
        if source.is_in_cluster:
            config.load_incluster_config(settings)
            settings.proxy = None  # HTTPS_PROXY leads out of the cluster
        else:
            data, folder = _read(source.kubeconfig), str(Path(source.kubeconfig).absolute().parent)
            _, user = _cluster_and_user(data, source.context)
            user.pop("exec", None)
            user.update(_as_user(credential) if credential else {})
            loader = config.kube_config.KubeConfigLoader(data, source.context or None, config_base_path=folder)
            loader.load_and_set(settings)
            if "auth-provider" not in user:  # it would renew nothing, but read the environment at every request
                settings.refresh_api_key_hook = None
        return settings, _tls_context(settings)


def _cluster_and_user(data: Any, context_name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    def find(kind: str, name: str | None) -> dict[str, Any]:
        """The client's loader has the words for one that is missing."""
        return next((each[kind] or {} for each in data.get(f"{kind}s") or [] if each["name"] == name), {})

    context = find("context", context_name or data.get("current-context"))
    return find("cluster", context.get("cluster")), find("user", context.get("user"))


def _as_user(credential: Credential) -> dict[str, str]:
    fields = {
        "token": credential.token,
        "client-certificate-data": base64.b64encode(credential.certificate.encode()).decode(),
        "client-key-data": base64.b64encode(credential.key.encode()).decode(),
    }
    return {name: value for name, value in fields.items() if value}


def _tls_context(settings: Any) -> ssl.SSLContext:
    """It checks the chain and the host name as kubectl does, whatever the version of Python."""
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' certificates lack key identifiers
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a cluster's CA need not be a root
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context


def context_and_namespace(source: CredentialSource) -> tuple[str, str]:
    """Of the named context, or else the current one."""
    with _unusable(source):
        if source.is_in_cluster:
            config.load_incluster_config(client.Configuration())
            return "", OWN_NAMESPACE_FILE.read_text().strip()
        data = _read(source.kubeconfig)
        contexts = {each["name"]: each["context"] for each in data["contexts"]}
        name = source.context or data.get("current-context")
        if name not in contexts:
            raise config.ConfigException(f"Name one of its contexts: {', '.join(contexts)}.")
        return name, contexts[name].get("namespace", "default")


def files_of(source: CredentialSource) -> list[Path]:
    """The kubeconfig, and the tokens and certificates that it names."""
    if source.is_in_cluster:
        return [OWN_CA_FILE]
    named = []
    with contextlib.suppress(OSError, YAMLError, LookupError, TypeError, AttributeError, ValueError):
        cluster, user = _cluster_and_user(_read(source.kubeconfig), source.context)
        named += [str(user[key]) for key in ("tokenFile", "client-certificate", "client-key") if user.get(key)]
        named += [str(cluster["certificate-authority"])]
    return (
        [Path(source.kubeconfig), *(Path(source.kubeconfig).parent / name for name in named)]
        if source.kubeconfig
        else []
    )


def versions(files: list[Path]) -> list[tuple[int, int] | None]:
    """A mounted Secret is replaced as a whole, which gives its files new inodes."""
    found: list[tuple[int, int] | None] = []
    for path in files:
        try:
            status = path.stat()
            found.append((status.st_ino, status.st_mtime_ns))
        except (OSError, ValueError):
            found.append(None)
    return found


def _read(kubeconfig: str) -> Any:
    if not Path(kubeconfig).is_file():  # a pipe or a device would never end
        raise FileNotFoundError(2, os.strerror(2))
    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)  # as for kubectl, `no` is false
    return reader.load(Path(kubeconfig))


@contextlib.contextmanager
def _unusable(source: CredentialSource) -> Iterator[None]:
    what = "The portal's own identity" if source.is_in_cluster else f"The kubeconfig {source.kubeconfig}"
    try:
        yield
    except OSError as error:
        raise Denied(f"{what} cannot be read: {error.strerror}.") from None
    except config.ConfigException as error:
        why = "The portal does not run in a pod." if source.is_in_cluster else clean_message(str(error))
        raise Denied(f"{what} cannot be used. {why}") from None
    except Exception:  # the loader raises many kinds for a malformed file, and they may quote it
        raise Denied(f"{what} is not a usable kubeconfig.") from None
