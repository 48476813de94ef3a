"""A kubeconfig's credential plugin. The official client would hide its failures, wait for it for ever, run it for
every call in a token's last five minutes, and never renew a certificate."""

import json
import logging
import math
import os
import subprocess
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from jobs.backends.base import Denied
from portal.text.terminal import clean_message

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20
RENEW_SECONDS = 30  # before a credential expires, for clocks that differ
PAUSE_SECONDS = 2  # between two runs, since a plugin may fail, or give the same credential until its very end


@dataclass(frozen=True)
class Credential:
    token: str = field(repr=False)
    certificate: str = field(repr=False)
    key: str = field(repr=False)
    expires_at: float


class Plugin:
    def __init__(self, settings: dict[str, Any], cluster: dict[str, Any], folder: Path) -> None:
        """Takes the `exec` of a kubeconfig's user, its cluster, and the kubeconfig's folder."""
        self._command = [str(word) for word in [settings["command"], *(settings.get("args") or [])]]
        self._env = {each["name"]: str(each["value"]) for each in settings.get("env") or []}
        self._env["KUBERNETES_EXEC_INFO"] = json.dumps(_request(settings, cluster))
        self._folder = folder
        self._lock = threading.Lock()
        self._credential: Credential | None = None
        self._failure, self._next_run = "", -math.inf

    def credential(self) -> Credential:
        with self._lock:
            if not self._lasts(RENEW_SECONDS) and time.monotonic() >= self._next_run:
                try:
                    self._credential, self._failure = self._run(), ""
                except Denied as error:
                    self._failure = str(error)
                self._next_run = time.monotonic() + PAUSE_SECONDS
            if self._credential is None or (self._failure and not self._lasts(0)):
                raise Denied(self._failure)
            return self._credential

    def _lasts(self, seconds: float) -> bool:
        return self._credential is not None and time.time() + seconds < self._credential.expires_at

    def _run(self) -> Credential:
        subject = f"The credential plugin {self._command[0]}"
        try:
            result = subprocess.run(
                self._command,
                cwd=self._folder,
                env=os.environ | self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except OSError as error:
            raise Denied(f"{subject} cannot be run: {error.strerror}.") from None
        except subprocess.TimeoutExpired:
            raise Denied(f"{subject} did not answer in {TIMEOUT_SECONDS} s.") from None
        if result.returncode:
            # Users see a cluster's trouble, and this text is for operators alone.
            logger.warning("%s said: %s", subject, clean_message(result.stderr.decode(errors="replace")))
            raise Denied(f"{subject} failed with exit code {result.returncode}. The portal's log has its message.")
        try:
            return _read(json.loads(result.stdout)["status"])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Denied(f"{subject} gave neither a token nor a certificate.") from None


def _request(settings: dict[str, Any], cluster: dict[str, Any]) -> dict[str, Any]:
    spec: dict[str, Any] = {"interactive": False}
    if settings.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or []}
        spec["cluster"] = {key: value for key, value in cluster.items() if key != "extensions"}
        spec["cluster"]["config"] = extensions.get("client.authentication.k8s.io/exec")
    return {"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": spec}


def _read(status: dict[str, str]) -> Credential:
    token, certificate, key = (status.get(name) or "" for name in ("token", "clientCertificateData", "clientKeyData"))
    if not (token or (certificate and key)):
        raise ValueError
    expiry = status.get("expirationTimestamp")
    return Credential(token, certificate, key, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf)
