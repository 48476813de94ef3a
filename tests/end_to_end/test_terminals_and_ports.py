"""`jobdeck shell`, `exec`, `stacks` and `port-forward`, on real pods and on the local runner."""

import fcntl
import hashlib
import json
import os
import random
import select
import signal
import socket
import subprocess
import termios
import time
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.sync.client import connect

from portal.text import yaml
from tests.end_to_end.inside import add_member, bearer, execute, forwarded, running_job, status_of, wait_for_line
from tests.helpers import BUSYBOX, job_manifest, pod_spec, wait_for
from tests.services.portal import BIN
from tests.services.servers import running

pytestmark = pytest.mark.slow

DATA = random.Random(1).randbytes(12 * 2**20)
# It answers with as many bytes as it is asked for.
SERVER = """
import random, socketserver, sys
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(random.Random(1).randbytes(int(self.rfile.readline())))
with socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
    print("listening", flush=True)
    server.serve_forever()
"""


@pytest.fixture(scope="module", params=["local_portal", "cluster_portal"])
def portal(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def job_id(portal, port):
    script = f"[ $JOBDECK_INDEX = 1 ] && exec sleep 600; python server.py {port}"
    with running_job(
        portal, script, pods=2, files={"server.py": SERVER}, env_vars={"PATH": "${PATH}:/added"}
    ) as job_id:
        wait_for_line(portal, job_id, "listening")
        yield job_id


def test_exec_passes_bytes_both_ways_and_the_exit_status(portal, job_id):
    done = execute(portal, job_id, r"cat; printf 'to stderr\0' >&2; exit 7", stdin=DATA)
    assert (done.returncode, done.stderr, done.stdout == DATA) == (7, b"to stderr\0", True)


def test_a_command_has_the_jobs_folder_and_variables_in_the_chosen_pod(portal, job_id):
    done = execute(portal, job_id, 'ls; echo $JOBDECK_INDEX "${PATH##*:}"', "--pod", "main-1")
    assert done.stdout == b"server.py\n1 /added\n"
    wrong = execute(portal, job_id, "true", "--pod", "head")
    assert (wrong.returncode, wrong.stderr) == (255, b"The job has no pod head. Running are: main-0, main-1.\n")


def read_slowly(read):
    """For longer than the API server takes between two pings, after the other end has sent its last."""
    received = b""
    while piece := read(2**16):
        received += piece
        time.sleep(len(piece) / len(DATA) * 12)
    return received


@pytest.mark.full
def test_a_slow_reader_gets_the_end_of_a_commands_output(portal, job_id):
    script = f"import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes({len(DATA)}))"
    command = [BIN / "jobdeck", "exec", job_id, "--", "python", "-c", script]
    with running(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=portal.client_environment()) as process:
        assert (read_slowly(process.stdout.read) == DATA, process.wait()) == (True, 0)


@pytest.mark.parametrize("is_slow", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_forwarded_port_gives_all_of_an_answer(portal, job_id, port, is_slow):
    with forwarded(portal, job_id, str(port)) as (address, _), socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        client.connect(("127.0.0.1", urlsplit(address).port))
        client.sendall(b"%d\n" % len(DATA))
        if not is_slow:
            client.shutdown(socket.SHUT_WR)
        received = read_slowly(client.recv) if is_slow else client.makefile("rb").read()
    assert hashlib.sha256(received).digest() == hashlib.sha256(DATA).digest()


def test_a_port_that_is_not_the_pods_own_is_not_reached(portal, job_id):
    with forwarded(portal, job_id, str(portal.port)) as (address, process):
        with pytest.raises(httpx.TransportError):
            httpx.get(address, trust_env=False)
        assert [process.stderr.readline() for _ in range(2)][1] == f"Nothing listens on port {portal.port}.\n"


def test_a_command_ends_with_its_connection(portal, job_id):
    script = "trap 'touch hung-up; exit' HUP; echo started; sleep 600 & wait"
    command = [BIN / "jobdeck", "exec", job_id, "--", "sh", "-c", script]
    with running(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=portal.client_environment()) as process:
        assert process.stdout.readline() == b"started\n"
    wait_for(lambda: execute(portal, job_id, "rm hung-up").returncode == 0)


def test_ctrl_c_reaches_a_command_that_has_no_terminal(portal, job_id):
    script = "import time\ntry: print('started', flush=True); time.sleep(600)\nexcept KeyboardInterrupt: exit('saved')"
    command = [BIN / "jobdeck", "exec", job_id, "--", "python", "-c", script]
    with running(command, stdout=subprocess.PIPE, env=portal.client_environment()) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"saved\n", 1)


class Screen:
    """The other side of the terminal that `jobdeck shell` runs in."""

    def __init__(self, descriptor):
        self.descriptor, self.text = descriptor, b""

    def type(self, keys, until):
        os.write(self.descriptor, keys)

        def has_appeared():
            if select.select([self.descriptor], [], [], 0)[0]:
                self.text += os.read(self.descriptor, 2**16)
            return until in self.text

        wait_for(has_appeared)
        self.text = self.text.partition(until)[2]


def test_the_shell_is_a_real_terminal(portal, job_id):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (30, 100))
    before, screen = termios.tcgetattr(theirs), Screen(ours)
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    with subprocess.Popen(
        [BIN / "jobdeck", "shell", job_id],
        env=portal.client_environment() | {"COLUMNS": "50", "LINES": "10"},
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **terminal,
    ) as process:
        try:
            screen.type(b"echo is-$((6*7)) $TERM\r", b"is-42 xterm-256color")
            screen.type(b"until [ \"$(stty size)\" = '30 100' ]; do :; done; echo size-$((1))\r", b"size-1")
            termios.tcsetwinsize(ours, (40, 120))
            screen.type(b"until [ \"$(stty size)\" = '40 120' ]; do :; done; echo size-$((2))\r", b"size-2")
            screen.type(b"sh -c 'echo asleep-$((1)); exec sleep 600'\r", b"asleep-1")
            screen.type(b"\x03", b"^C")
            screen.type(b"echo status-$?; exit 5\r", b"status-130")
            assert process.wait(60) == 5
        finally:
            process.kill()
    assert termios.tcgetattr(theirs) == before


def test_stacks_show_where_python_waits_or_say_what_the_image_lacks(portal, job_id):
    first, second = json.loads(portal.cli("stacks", job_id, "--json").stdout)["pods"]
    assert second == {"pod": "main-1", "processes": [], "note": "No Python process of the job runs here."}
    [process] = first["processes"]
    assert "server.py" in process["command"] and process["state"] == "waiting"
    if portal.job(job_id)["attempts"][0]["cluster"] == "local":
        assert "serve_forever" in process["threads"]
    else:
        assert (process["threads"], "pip install py-spy" in first["note"]) == ("", True)


def test_a_kept_pod_is_entered_first_and_an_open_shell_does_not_hold_up_a_cancel(portal):
    script = "[ $JOBDECK_INDEX = 0 ] && sleep 600; exit 3"
    with running_job(portal, script, pods=2, keep_failed_s=600, grace_period_s=900) as job_id:
        wait_for(lambda: "pods-kept" in str(portal.job(job_id)["findings"]))
        with portal.open_socket(f"jobs/{job_id}/exec/") as terminal:
            terminal.send(json.dumps({"tty": True}))
            terminal.send(b"\0echo index-$JOBDECK_INDEX\n")
            next(each for each in terminal if b"index-1" in each)
            portal.api.post(f"jobs/{job_id}/cancel/")
            wait_for(lambda: portal.job(job_id)["ended_at"])
            assert status_of(terminal)


@pytest.mark.full
@pytest.mark.parametrize("change", ["revoke", "disable"])
def test_taking_access_away_ends_an_open_terminal(portal, change):
    token = add_member(portal, change)
    with running_job(portal, token=token, image_uri=BUSYBOX) as job_id:
        address = f"ws://127.0.0.1:{portal.port}/ws/jobs/{job_id}/exec/"
        with connect(address, additional_headers=bearer(token), proxy=None) as terminal:
            terminal.send(json.dumps({"command": ["sh", "-c", "echo open; sleep 600"]}))
            assert terminal.recv() == b"\1open\n"
            # From another process, so that no broadcast tells the portal.
            code = {"revoke": "ApiToken.objects.filter(user__username='revoke').update(revoked_at='2020-01-01T00:00Z')"}
            code["disable"] = "User.objects.filter(username='disable').update(is_active=False)"
            env = portal.client_environment() | {"JOBDECK_DATA_DIR": str(portal.data)}
            portal.cli("manage", "shell", "-v0", "-c", code[change], env=env, check=True)
            assert json.loads(terminal.recv(60)[1:]) == {"exit_code": None, "error": "You no longer have access."}


@pytest.mark.full
def test_each_container_of_a_manifest_can_be_entered(cluster_portal):
    spec = pod_spec("sleep 600")
    spec["containers"] = [
        spec["containers"][0] | {"name": name, "env": [{"name": "WHO", "value": name}]} for name in "ab"
    ]
    job_id = cluster_portal.submit(yaml.dump(job_manifest(spec)))
    cluster_portal.wait_for_state(job_id, "running")
    said = [execute(cluster_portal, job_id, "echo $WHO", *each).stdout for each in ([], ["--pod", "main-0/b"])]
    cluster_portal.api.post(f"jobs/{job_id}/cancel/")
    assert said == [b"a\n", b"b\n"]


def test_a_teammate_is_told_why_not(portal, job_id):
    env = portal.client_environment() | {"JOBDECK_TOKEN": add_member(portal, "teammate")}
    for command in (["exec", job_id, "true"], ["port-forward", job_id, "80"], ["stacks", job_id]):
        done = portal.cli(*command, env=env, stdin=subprocess.DEVNULL)
        assert done.returncode and "Only a job's owner" in done.stderr


@pytest.mark.parametrize(
    "first, said", [("not json", "JSON"), ('{"command": "ls"}', "command"), ('{"port": 1}', "port")]
)
def test_a_wrong_first_message_is_explained(portal, job_id, first, said):
    with portal.open_socket(f"jobs/{job_id}/exec/") as stream:
        stream.send(first)
        assert said in status_of(stream)["error"]
