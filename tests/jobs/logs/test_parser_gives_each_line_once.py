from datetime import UTC, datetime, timedelta
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.logs.parser import GAP_NOTE, LATE_START_NOTE, LOST_START_NOTE, MAX_LINE_BYTES, LogParser
from jobs.models.log import Cursor

START = datetime(2026, 1, 1, tzinfo=UTC)


def stamp(milliseconds):
    return (START + timedelta(milliseconds=milliseconds)).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()


def served(records, since):
    """What the kubelet sends of a file of (milliseconds, bytes): it knows only whole seconds."""
    floor = (since.replace(microsecond=0) - START).total_seconds() * 1000 if since else -1
    return b"".join(stamp(time) + text for time, text in records if time >= floor)


def read(reader, records, *, cut_at=None, is_last=False, at_second=0):
    lines = reader.feed(served(records, reader.open(START + timedelta(seconds=at_second)))[:cut_at])
    lines += reader.close(drained=cut_at is None, is_last=is_last)
    return [line.text for line in lines if not line.is_drawing]


def test_a_cut_among_equal_timestamps_drops_and_repeats_nothing():
    records = [(400 if 400 <= n <= 410 else n, b"%d\n" % n) for n in range(1000)]
    first = LogParser(Cursor())
    lines = read(first, records, cut_at=len(served(records[:406], None)))
    lines += read(LogParser(first.cursor), records, is_last=True)
    assert lines == [str(n) for n in range(1000)]


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 700, 3000]), st.integers(0, 1)), max_size=30),
    st.lists(st.integers(0, 900)),
)
def test_any_cuts_of_a_disordered_log_give_each_line_once(steps, cuts):
    records, clock = [], 10
    for number, (step, is_late) in enumerate(steps):
        clock += 4 * step
        records.append((clock - is_late if step else records[-1][0] if records else clock, b"%d\n" % number))
    if len(records) > 3 and records[1][0] not in (records[0][0], records[2][0]) and records[2][0] != records[3][0]:
        records[2] = (records[1][0] - 1, records[2][1])  # stamped before the line above it
    reader, lines = LogParser(Cursor()), []
    for cut_at in cuts:
        lines += read(reader, records, cut_at=cut_at)
        reader = LogParser(reader.cursor)
    assert lines + read(reader, records, is_last=True) == [str(number) for number in range(len(steps))]


@given(st.lists(st.sampled_from([1, 100, 700, 3000]), min_size=1, max_size=30), st.integers(0, 900), st.booleans())
def test_a_stream_that_ends_cleanly_before_the_anchor_repeats_nothing(steps, length, is_last):
    """The API server ends it so when the node dies. After a power cut, the file itself may be shorter."""
    records = [(time, b"%d\n" % number) for number, time in enumerate(accumulate(steps))]
    first = LogParser(Cursor())
    assert len(read(first, records)) == len(records)
    reader = LogParser(first.cursor)
    lines = reader.feed(served(records, reader.open(START))[:length]) + reader.close(drained=True, is_last=is_last)
    assert lines + reader.give_up() == []
    assert read(reader, [*records, (sum(steps) + 1, b"next\n")], is_last=True) == ["next"]


def test_a_last_stream_that_ends_before_the_anchor_may_have_missed_lines():
    records = [(100 * number, b"%d\n" % number) for number in range(30)]
    for length, may_be_cut in [(20, True), (30, False)]:
        reader = LogParser(Cursor())
        read(reader, records)
        assert read(reader, records[:length], is_last=True) == []
        assert reader.may_be_cut(None) is may_be_cut


def test_a_line_cut_by_a_rotation_is_joined():
    reader = LogParser(Cursor())
    assert read(reader, [(1, b"one\n"), (5, b"tw")]) == ["one"]
    assert read(reader, [(6, b"o\n"), (7, b"three\n")]) == ["two", "three"]


def test_a_new_file_may_begin_before_the_old_one_ended():
    reader = LogParser(Cursor())
    assert read(reader, [(1000, b"one\n"), (1005, b"two\n")]) == ["one", "two"]
    assert read(reader, [(999, b"three\n"), (1006, b"four\n")]) == ["three", "four"]


def test_an_unfinished_line_in_the_same_file_is_not_doubled():
    for before in ([], [(1, b"one\n")]):
        reader = LogParser(Cursor())
        read(reader, [*before, (5, b"tw")])
        read(reader, [*before, (5, b"tw")])
        assert read(reader, [*before, (5, b"two\n"), (6, b"no newline")], is_last=True) == ["two", "no newline"]


def test_a_gap_is_marked_when_it_cannot_be_ruled_out():
    behind, restarted = LogParser(Cursor()), LogParser(Cursor())
    read(behind, [(1, b"one\n")])
    read(behind, [], at_second=12)
    assert read(behind, [(15_000, b"later\n")], at_second=16) == [GAP_NOTE, "later"]
    read(restarted, [(1, b"one\n")])
    assert read(LogParser(restarted.cursor), [(2, b"soon\n")]) == [GAP_NOTE, "soon"]


def test_a_quiet_spell_after_a_rotation_is_no_gap():
    reader = LogParser(Cursor())
    read(reader, [(1, b"one\n")])
    for second in range(6, 60, 6):
        read(reader, [], at_second=second)
    assert read(reader, [(61_000, b"later\n")], at_second=60) == ["later"]


def test_bad_bytes_and_split_characters_are_stored_as_text():
    reader = LogParser(Cursor())
    reader.open(START)
    data = stamp(1) + b"a\x00b\xffc " + "é€\n".encode() + b"kubelet: too many open files\n" + stamp(2) + b"\n"
    assert [line.text for byte in data for line in reader.feed(bytes([byte]))] == ["a�b�c é€", ""]


def test_an_endless_progress_bar_is_one_line_and_an_endless_line_is_cut():
    reader = LogParser(Cursor())
    reader.open(START)
    pieces = [stamp(1), *(b"\r%d %s" % (n, b"#" * 50_000) for n in range(100)), b"\rdone\n"]
    pieces += [stamp(2), *[b"x" * MAX_LINE_BYTES] * 4, b"\n"]
    bar, long = (line.text for piece in pieces for line in reader.feed(piece) if not line.is_drawing)
    assert bar == "done"
    assert long == "x" * MAX_LINE_BYTES + " [line cut at 1 MiB]"


BEGIN = [(0, b"[jobdeck:start]\n")] * 2


def test_the_wrappers_marks_are_counted_and_left_out():
    reader = LogParser(Cursor.at_start(START, is_wrapped=True))
    assert read(reader, [*BEGIN, (1, b"a\n"), (2, b"50%\r100%\r[jobdeck:end]\n")], at_second=99) == ["a", "100%"]
    assert reader.cursor.ends_left == 1


@pytest.mark.parametrize(
    ("is_wrapped", "first_line_ms", "read_at_second", "notes"),
    [
        (True, 500, 1, [LOST_START_NOTE]),
        (False, 500, 99, []),
        (False, 5000, 6, []),
        (False, 5000, 99, [LATE_START_NOTE]),
    ],
)
def test_a_rotation_before_the_first_read_is_marked(is_wrapped, first_line_ms, read_at_second, notes):
    reader = LogParser(Cursor.at_start(START, is_wrapped))
    assert read(reader, [(first_line_ms, b"a\n")], at_second=read_at_second) == [*notes, "a"]


def test_a_log_that_was_seen_to_be_empty_has_lost_nothing():
    first = LogParser(Cursor.at_start(START, is_wrapped=False))
    assert read(first, [], at_second=1) == []
    assert read(LogParser(first.cursor), [(50_000, b"a\n")], at_second=99) == ["a"]


@pytest.mark.parametrize("clock_ahead_s", [0, 60])
@pytest.mark.parametrize(
    ("width", "came_at_s", "is_marked"),
    [(2**20, 15, True), (2**20, 2, False), (10, 15, False)],
    ids=["read late", "the job paused", "too small to be rotated"],
)
def test_a_file_that_a_slow_follow_may_have_skipped_is_marked(width, came_at_s, is_marked, clock_ahead_s):
    reader = LogParser(Cursor())
    reader.open(START)
    pieces = [(0, 0, b"first"), (2000, came_at_s, b"x" * width), (13_000, 16, b"last")]
    lines = [
        line.text[:5]
        for printed, came, text in pieces
        for line in reader.feed(stamp(printed) + text + b"\n", START + timedelta(seconds=came + clock_ahead_s))
    ]
    assert lines == ["first", "xxxxx", *[GAP_NOTE[:5]] * is_marked, "last"]
