import os
import socket
import subprocess

import pytest

from tests.helpers import ROOT, free_port, wait_for
from tests.services.servers import accepts_connections

pytestmark = pytest.mark.slow


def start(port, rank, seconds):
    env = {"JOBDECK_BARRIER": f"127.0.0.1:{port}", "JOBDECK_INDEX": str(rank), "SKYPILOT_NUM_NODES": "2"}
    env |= {"JOBDECK_JOB_ID": "job", "JOBDECK_ATTEMPT": "2", "PATH": os.environ["PATH"]}
    command = ["perl", ROOT / "jobs/kinds/skypilot_barrier.pl", str(seconds)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_node_that_waits_in_vain_names_the_other(rank):
    node = start(free_port(), rank, seconds=1)
    assert (node.communicate()[0], node.returncode) == (f"No answer from node {1 - rank}\n", 1)


def test_a_silent_connection_and_an_earlier_attempt_do_not_count():
    first = start(port := free_port(), 0, seconds=60)
    wait_for(lambda: accepts_connections(port))
    with socket.create_connection(("127.0.0.1", port)), socket.create_connection(("127.0.0.1", port)) as earlier:
        earlier.sendall(b"job-1 1 10.0.0.2 10.0.0.1\n")
        assert earlier.recv(100) == b""
        second = start(port, 1, seconds=60)
        assert first.communicate()[0] == second.communicate()[0] == "127.0.0.1\n127.0.0.1\n"
