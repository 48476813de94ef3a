import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobdeck.errors import InputError
from jobdeck.text import files
from portal.text import yaml


def problem_of(text):
    with pytest.raises(InputError) as refusal:
        yaml.load(text)
    return refusal.value.problems[0]


def test_scalars_stay_text():
    data = yaml.load("a: 007\nb: no\nc: 1.10\nd: 2026-01-02\ne: 1:30\nf:\ng: 'null'").data
    assert data == {"a": "007", "b": "no", "c": "1.10", "d": "2026-01-02", "e": "1:30", "f": None, "g": "null"}


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfa: |\n  x\n  y\nb: [1]\n",
        b"a: |\r\n  x\r\n  y\r\nb: [1]\r\n",
        b"# a title\n---\n\na: |\n  x\n  y\n\nb: [1]  # one\n---\n",
        b'{\n\t"a": "x\\ny\\n",\n\t"b": [1]\n}',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert yaml.load(files.read_text(io.BytesIO(saved))).data == {"a": "x\ny\n", "b": ["1"]}


def test_json_escapes_make_whole_characters():
    assert yaml.load(json.dumps({"a": "🎉"})).data == {"a": "🎉"}


def test_own_keys_win_over_merged_ones():
    assert yaml.load("base: &b {x: 1, y: 2}\nuse: {y: 3, <<: *b}").data["use"] == {"x": "1", "y": "3"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "the first is on line 1"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a: 1\nb: 'open\nc: 2\n", 2, "quoted"),
        ("a: 1\nb: echo x: y", 2, "quotes"),
        ("a: 1\n---\nb: 2", 3, "second document"),
        ('a: 1\nb: "x\\0"', 2, "NUL"),
        ("a: 1\nb: \x07", 2, "control character"),
        ("a: &a [*a]", 1, "alias"),
        ("a: *nowhere", 1, "alias"),
    ],
)
def test_a_fault_names_its_line(text, line, words):
    problem = problem_of(text)
    assert (problem.line, words in problem.message) == (line, True), problem


def test_limits_are_refused():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
    assert "aliases expanded" in problem_of(bomb).message
    assert "1 MiB" in problem_of("a: " + "x" * files.MAX_BYTES).message
    assert "levels deep" in problem_of("- " * 5000).message
    assert "20,000 values" in problem_of("- 1\n" * 200_000).message


def test_another_encoding_is_named():
    with pytest.raises(InputError, match="line 2: This is not UTF-8"):
        files.read_text(io.BytesIO("a: 1\nb: é".encode("latin-1")))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text("a \n\t#:-'\""))
def test_any_text_survives_writing_and_reading(text):
    data = {"key": text, "list": [{"inner": text}]}
    assert yaml.load(yaml.dump(data)).data == data
