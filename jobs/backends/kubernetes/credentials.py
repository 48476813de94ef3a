"""Where a cluster's credentials come from. They stay in the operator's files, and no message repeats them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes import client, config
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from jobs.backends.base import Denied
from portal.text.terminal import clean_message

OWN_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Source:
    kubeconfig: str = ""
    context: str = ""
    is_in_cluster: bool = False  # the service account of the portal's own pod


def load(source: Source) -> Any:
    settings = client.Configuration()
    if not (source.kubeconfig or source.is_in_cluster):  # the client would fall back on ~/.kube/config
        raise Denied("The cluster has no kubeconfig.")
    with _unusable(source):
        if source.is_in_cluster:
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(source.kubeconfig, source.context or None, settings, persist_config=False)
    return settings


def context_and_namespace(source: Source) -> tuple[str, str]:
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


def files_of(source: Source) -> list[Path]:
    """The kubeconfig, and the tokens and certificates that it names."""
    named = []
    with contextlib.suppress(OSError, YAMLError, LookupError, TypeError, AttributeError, ValueError):
        for user in (each["user"] for each in _read(source.kubeconfig)["users"]):
            named += [str(user[key]) for key in ("tokenFile", "client-certificate", "client-key") if user.get(key)]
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
    return YAML(typ="safe").load(Path(kubeconfig))


@contextlib.contextmanager
def _unusable(source: Source) -> Iterator[None]:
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
