"""`jobdeck shell`, `exec`, `stacks` and `port-forward`."""

import contextlib
import errno
import json
import os
import re
import socket
import textwrap
from typing import Annotated, Any

import typer

from jobdeck.cli import completion
from jobdeck.cli.common import REFUSED, AsJson, CommandError, say
from jobdeck.client import Client
from jobdeck.errors import JobdeckError

_KILLED = (129, 137, 143)  # by SIGHUP, SIGKILL or SIGTERM


def _job_of(text: str) -> str:
    if re.fullmatch(r"[0-9a-hjkmnp-tv-z]{12}", text.lower()):
        return text.lower()
    if not re.fullmatch(r"[-\w]+", text, re.ASCII):
        raise typer.BadParameter("Give a job's id, or the name of one of your workspaces.")
    return str(Client().get(f"workspaces/{text}/")["job"])


JobOrWorkspace = Annotated[
    str,
    typer.Argument(metavar="ID", callback=_job_of, autocompletion=completion.jobs, help="A job's id, or a workspace."),
]
Pod = Annotated[str, typer.Option(help="Such as worker-1 or main-0/CONTAINER. Default: the head, or the first.")]
Command = Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="The program and its arguments.")]


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def shell(job_id: JobOrWorkspace, pod: Pod = "") -> None:
    """Open a terminal in one of a job's pods."""
    command = [] if has_terminal() else ["/bin/sh"]
    run_attached(Client(), job_id, {"pod": pod, "command": command, "tty": has_terminal()})


def exec_command(
    job_id: JobOrWorkspace,
    command: Command,
    pod: Pod = "",
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give it a terminal, as top or vim need.")] = False,
) -> None:
    """Run a command in a job's pod, with this command's input, output and exit status."""
    run_attached(Client(), job_id, {"pod": pod, "command": command, "tty": tty})


def run_attached(client: Client, job_id: str, request: dict[str, Any]) -> None:
    from portal.cli import pod_streams  # slow to import

    exit_code = pod_streams.attach(client, f"jobs/{job_id}/exec/", request)
    with contextlib.suppress(JobdeckError):
        if exit_code in _KILLED and (job := client.get(f"jobs/{job_id}/"))["state"] != "running":
            say(f"The command was ended with its pod. {job['reason']}")
    raise typer.Exit(exit_code)


def stacks(job_id: JobOrWorkspace, as_json: AsJson = False) -> None:
    """Print what each Python process of a job is doing."""
    pods = Client().post(f"jobs/{job_id}/stacks/")
    if as_json:
        print(json.dumps({"pods": pods}))
        return
    for pod in pods:
        print(f"{pod['pod']}: {pod['note']}".rstrip())
        for process in pod["processes"]:
            print(f"  Process {process['pid']}, {process['state']}: {process['command'][:200]}")
            print(textwrap.indent(process["threads"], "    "), end="\n" * bool(process["threads"]))


def port_forward(
    job_id: JobOrWorkspace,
    port: Annotated[str, typer.Argument(metavar="PORT", help="Its number, or its name in the job file.")],
    local: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port here. Default: the same, or else a free one.")
    ] = None,
    pod: Pod = "",
) -> None:
    """Serve a port of a job's pod on this machine's loopback, until Ctrl-C."""
    import asyncio

    client = Client()
    named = client.get(f"jobs/{job_id}/ports/")
    app = next((each for each in named if port.lower() in (each["name"], str(each["port"]))), None)
    if not (app or (port.isascii() and port.isdigit() and 0 < int(port[:6]) < 2**16)):
        names = "".join(f", or {each['name']}" for each in named)
        raise CommandError(f"The port is a number from 1 to 65535{names}.", REFUSED)
    try:
        asyncio.run(_serve(client, job_id, app or {"port": int(port)}, local, pod))
    except KeyboardInterrupt:
        return


async def _serve(client: Client, job_id: str, app: dict[str, Any], local: int | None, pod: str) -> None:
    import asyncio

    from portal.cli import pod_streams

    request, token = {"pod": pod, "port": app["port"]}, ""
    job = client.get(f"jobs/{job_id}/")
    if not any(each["phase"] == "running" for each in job["attempts"][-1]["pods"]):
        raise CommandError(f"No pod of the job is running. It is {job['state']}.")
    if variable := app.get("token_variable"):
        token = (await pod_streams.run_script(client, job_id, f'printf %s "${variable}"')).stdout.decode()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await pod_streams.forward(client, job_id, request, reader, writer)
        except CommandError as error:
            say(str(error))

    listener = _listen(app["port"], local)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    async with await asyncio.start_server(connected, sock=listener) as server:
        is_jupyter = app.get("name") == "jupyter"
        print(f"{address}?token={token}" if token and is_jupyter else address, flush=True)
        if token and not is_jupyter:
            say(f"When it asks for a token, give it {token}")
        say(f"Forwarding to port {app['port']} of job {job_id}. Press Ctrl-C to stop.")
        await server.serve_forever()


def _listen(remote: int, local: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", remote if local is None else local))
    except OSError as error:
        if local is None and error.errno in (errno.EADDRINUSE, errno.EACCES):
            return _listen(remote, 0)
        raise CommandError(f"Cannot listen on port {local}: {os.strerror(error.errno or 0)}.", REFUSED) from None
