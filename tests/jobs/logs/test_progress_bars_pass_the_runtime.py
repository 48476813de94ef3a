"""The wrapper runs here as it would in a container, with only the programs that such an image has."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobdeck.text.colour import without_colour
from jobs.kinds import relay, wrapper
from jobs.logs.parser import LogParser
from jobs.models.log import Cursor
from portal.text.terminal import clean_line
from tests.helpers import wait_for
from tests.jobs.metrics.conftest import stamped

MORE, START, END = (f"{each}\n".encode() for each in (relay.MORE, wrapper.START, wrapper.END))


@pytest.fixture(params=["perl", "python3"])
def wrapped(request, tmp_path):
    for name in ("mkfifo", "rm", "cat", "sleep", "head", "setsid", request.param):
        (tmp_path / name).symlink_to(os.path.realpath(sys.executable) if name == "python3" else shutil.which(name))

    def start(script):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            wrapper.around(["/bin/sh", "-c", script]), env={"PATH": tmp_path}, cwd=tmp_path, **streams
        )
        assert process.stdout.readline() == START
        return process

    return start


UNTIL_TOLD = "until [ -e go ]; do sleep 0.05; done"


def test_a_bar_is_passed_on_before_its_line_ends(wrapped, tmp_path):
    with wrapped(rf"printf 'half a '; sleep 0.3; echo line; printf '\r 5%%'; {UNTIL_TOLD}; echo; exit 3") as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"half a line\n", b"\r 5%" + MORE]
        (tmp_path / "go").touch()
        assert (process.stdout.read(), process.wait()) == (b"\n" + END, 3)


def test_output_passes_unchanged_and_a_daemon_does_not_hold_up_the_end(wrapped, tmp_path):
    data = bytes(range(256)).replace(b"\r", b"") * 100
    (tmp_path / "data").write_bytes(data)
    with wrapped(f"({UNTIL_TOLD}) & cat data") as process:
        assert (process.stdout.read(len(data + END)), process.wait()) == (data + END, 0)
        (tmp_path / "go").touch()


def test_a_job_that_kills_the_relay_keeps_its_output(wrapped, tmp_path):
    with wrapped(f"echo before; {UNTIL_TOLD}; echo after") as process:
        assert process.stdout.readline() == b"before\n"
        children = psutil.Process(process.pid).children(recursive=True)
        [victim] = [each for each in children if each.name().startswith(("perl", "python"))]
        victim.send_signal(signal.SIGKILL)
        wait_for(lambda: not victim.is_running())
        (tmp_path / "go").touch()
        assert (process.stdout.read(), process.wait()) == (b"after\n" + END, 0)


@given(st.lists(st.tuples(st.sampled_from(["\r", "\n", "a", "bc"]), st.booleans()), max_size=15))
def test_wherever_the_relay_breaks_lines_the_log_is_the_same(pieces):
    whole = "".join(text for text, _ in pieces) + "z\n"
    broken = "".join(text + MORE.decode() * is_broken for text, is_broken in pieces) + "z\n"
    cursor, lines = Cursor(), []
    for raw in stamped(broken.encode()).split(b"\n")[:-1]:
        parser = LogParser(cursor)
        lines += parser.feed(raw + b"\n")
        cursor = parser.cursor
    assert [line.text for line in lines if not line.is_drawing] == list(map(clean_line, whole[:-1].split("\n")))


def test_a_log_that_ends_in_the_middle_of_a_bar_keeps_its_last_drawing():
    parser = LogParser(Cursor())
    assert all(line.is_drawing for line in parser.feed(stamped(b"\r10%\r20%" + MORE + b"\r30%\r" + MORE)))
    assert [line.text for line in parser.give_up()] == ["30%"]


def test_of_the_bars_that_ray_forwards_only_the_last_drawings_are_kept():
    def forwarded(pid, text):
        return f"\x1b[36m(train pid={pid}, ip=10.0.0.7)\x1b[0m {text}\n".encode()

    def stored(*raws):
        return [without_colour(line.text) for line in parser.feed(stamped(b"".join(raws))) if not line.is_drawing]

    parser = LogParser(Cursor())
    assert stored(*(forwarded(pid, f"\r{n}%|{pid}|") for n in (1, 50) for pid in (1, 2)), b"driver\n") == ["driver"]
    assert parser.cursor.drawings == ["50%|1|", "50%|2|"]
    assert stored(forwarded(1, "\r100%|1|"), forwarded(1, "\r100%|1| again"), forwarded(1, "\r0%|next|")) == [
        "100%|1| again"
    ]
    assert stored(forwarded(2, "stopped early")) == ["50%|2|", "(train pid=2, ip=10.0.0.7) stopped early"]
    assert [line.text for line in parser.give_up()] == ["0%|next|"]
