"""`jobdeck up`: check the options, prepare the data folder, then load Django and serve."""

import ipaddress
import os
import secrets
import socket
from pathlib import Path

import django
import filelock

from jobdeck.private_files import write_private
from portal.up.options import CannotStart, UpOptions


def start(options: UpOptions) -> None:
    try:
        family, *_, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
    except OSError as error:
        raise CannotStart(f"Cannot listen on {options.host}: {error.strerror}.") from None
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    if options.kubeconfig is None and not (is_loopback or options.allow_local_runner):
        raise CannotStart(
            "Without --kubeconfig jobs run on this machine, which gives every user a shell here. "
            "Listen on loopback, or accept that with --allow-local-runner."
        )
    data = options.data.expanduser().resolve()
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = filelock.FileLock(data / "lock").acquire(blocking=False)
        if not ((key_file := data / "secret-key").exists() and key_file.stat().st_size):
            write_private(key_file, secrets.token_urlsafe(50))
    except filelock.Timeout:
        raise CannotStart(f"Another portal is using {data}. Stop it, or choose another folder with --data.") from None
    except OSError as error:
        raise CannotStart(f"Cannot use {data}: {error.strerror}.") from None
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise CannotStart(f"Cannot listen on port {options.port}: {reason}. Choose another with --port.") from None

    with lock, listener:
        if is_loopback:  # browsers take every name under it for this machine
            os.environ.setdefault("JOBDECK_APPS_DOMAIN", "localhost")
        _configure(data, allowed_hosts=f"127.0.0.1,localhost,[::1],{options.host}" if is_loopback else "*")
        django.setup()
        from portal.up import server  # it imports models

        server.serve(listener, options)


def _configure(data: Path, allowed_hosts: str) -> None:
    os.environ |= {"DJANGO_SETTINGS_MODULE": "portal.settings", "JOBDECK_DATA_DIR": str(data)}
    os.environ.pop("JOBDECK_REDIS_URL", None)  # another process's worker could not reach this one's local jobs
    os.environ.setdefault("JOBDECK_ALLOWED_HOSTS", allowed_hosts)
