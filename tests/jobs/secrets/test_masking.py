import json
from dataclasses import asdict
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.backends.base import ControllerStatus, Observation
from jobs.kinds.relay import MORE
from jobs.lifecycle.pod_sync import record_controller_statuses
from jobs.logs.parser import CUT_MARK, MAX_LINE_BYTES, LogParser
from jobs.models.log import Cursor
from jobs.secrets import delivery
from jobs.secrets.masking import Masker
from jobs.spec.manifests.base import Progress
from jobs.spec.manifests.supported import RAYJOB
from tests.helpers import admit, submit
from tests.jobs.secrets.conftest import NAMED, OWN, submit_with_env

VALUE = "hf_Zx81ünQ77kLm"
KEY = "-----BEGIN KEY-----\r\nMIIEvQIBADANBgkq\r\nhkiG9w0BAQEFAASC\r\n-----END KEY-----\r\n"
NOW = datetime(2031, 1, 1, tzinfo=UTC)


def stream_of(lines):
    return b"".join(b"2031-01-01T00:00:00.%09dZ %s\n" % (number, line) for number, line in enumerate(lines))


def read(*lines, values=(VALUE,), step=2**22):
    parser = LogParser(Cursor(), Masker(values))
    parser.open(NOW)
    stream = stream_of(each if isinstance(each, bytes) else each.encode() for each in lines)
    found = [line for at in range(0, len(stream), step) for line in parser.feed(stream[at : at + step])]
    return [line.text for line in found + parser.close(drained=True, is_last=True) if not line.is_drawing]


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_a_value_is_masked_however_it_is_read(step):
    assert read(f"a {VALUE} b{VALUE}{VALUE}", "hf_Zx", step=step) == ["a *** b******", "hf_Zx"]


def test_each_line_of_a_key_file_is_masked():
    assert read(*KEY.split("\n")[:-1], repr(KEY), values=[KEY]) == ["***"] * 4 + [repr("***\r\n" * 4)]


def test_a_value_is_masked_as_json_python_and_addresses_write_it():
    value = 'p@ss "wörd"\\/1'
    assert read(json.dumps(value), repr(value), quote(value, safe=""), values=[value]) == ['"***"', "'***'", "***"]


def test_colours_stay_unless_they_are_inside_a_value():
    inside = f"{VALUE[:5]}\x1b[1m{VALUE[5:8]}\x1b[0m\x1b[K{VALUE[8:]}"
    assert read(f"\x1b[31m{VALUE}\x1b[0m", f"is {inside}") == ["\x1b[31m***\x1b[0m", "is ***"]


def test_values_that_overlap_leave_nothing_over():
    assert read("-abcdefghijkl-", values=["abcdefgh", "efghijkl", "cdefgh"]) == ["-***-"]


def test_short_values_and_jobdecks_own_marks_are_left():
    lines = ["true 12345", "[jobdeck:file] a.log text", "[jobdeck:kept] 3"]
    assert read(*lines, values=["true", "12345", "", "jobdeck"]) == lines


def test_a_value_at_the_cut_of_a_long_line_leaves_no_start():
    [line] = read("x" * (MAX_LINE_BYTES - 10) + VALUE)
    assert line.lstrip("x*") == CUT_MARK.decode()


def test_an_excerpt_is_masked_where_it_cuts_a_value():
    assert read(f"[jobdeck:file] a.log {VALUE[3:]} and more") == ["[jobdeck:file] a.log *** and more"]
    assert Masker([VALUE]).mask_message(f"{VALUE[4:]}, {VALUE}, {VALUE[:-2]}") == "***, ***, ***"


def test_a_controllers_message_that_quotes_the_log_is_masked(cluster, developer, personal):
    attempt = admit(submit(developer, secrets=NAMED)).attempts.get()
    delivery.values_for(attempt)
    attempt.job.attempts.update(controller=RAYJOB)
    status = ControllerStatus(attempt.name, Progress("Failed", f"last available logs: {OWN}"), is_deleted=False)
    record_controller_statuses(cluster, attempt.namespace, RAYJOB, Observation([status], NOW))
    attempt.refresh_from_db()
    assert attempt.progress.message == "last available logs: ***"


def test_what_only_began_like_a_value_is_not_lost():
    assert read(f"\rdone: hf_{MORE}", "other") == ["done: hf_other"]
    assert read(f"\rdone: hf_{MORE}") == ["done: hf_"]


@given(st.sets(st.integers(1, len(VALUE.encode()) - 1), min_size=1), st.sampled_from([0, 5000]))
def test_a_bar_that_breaks_inside_a_value_stores_none_of_it_and_resumes(cuts, padding):
    """Each part is read by a new reader, which has only the stored cursor."""
    value, ends = VALUE.encode(), sorted(cuts)
    parts = [value[begin:end] for begin, end in zip([0, *ends], [*ends, None], strict=True)]
    parts[0] = b"\r" + b"." * padding + b"50% " + parts[0]
    lines = [part + MORE.encode() for part in parts[:-1]] + [parts[-1] + b" done", b"next"]
    cursor, seen = Cursor(), []
    for count in range(1, len(lines) + 1):
        parser = LogParser(cursor, Masker([VALUE]))
        parser.open(NOW)
        seen += parser.feed(stream_of(lines[:count])) + parser.close(drained=True)
        cursor = Cursor(**json.loads(json.dumps(asdict(parser.cursor))))
        assert cursor.unfinished in ("", "50% ")
    assert "".join(line.text for line in seen if not line.is_drawing).lstrip(".") == "50% *** donenext"
    assert {line.text.strip(". ") for line in seen if line.is_drawing} <= {"", "50%"}


def test_an_env_files_plain_numbers_are_not_masked(cluster, developer):
    variables = {"LR": "0.0001", "STEPS": "100000", "PIN": "483921", "DB_PASSWORD": "250000"}
    attempt = admit(submit_with_env(developer, variables)).attempts.get()
    delivery.values_for(attempt)
    assert delivery.masked("0.000123 1000001 483921 250000", attempt) == "0.000123 1000001 *** ***"
