import pytest

from jobdeck.errors import InputError
from portal.text import large_yaml, yaml


def load(text):
    return large_yaml.load_all(text, max_values=100, max_depth=4)


@pytest.mark.parametrize(
    "text",
    [
        "a: 007\nb: [no, 1.10, ~, 'null', '']\nc:\n---\n---\n- é\n",
        "\ufeffa:\r\n  - b: |\r\n      x\r\n",
        '{"a": {"b": null}}',
        "a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc: {<<: [*a, *b], y: 5}\nd: *a\n",
    ],
)
def test_it_reads_what_the_other_parser_reads(text):
    assert [each.data for each in load(text)] == [each.data for each in yaml.load_all(text)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: “a” is given twice; the first is on line 1"),
        ("a: 1\n b: 2", "line 2: This is not valid YAML"),
        ("a:\n\xa0\xa0b: 1", "line 2: This line has a no-break space"),
        ('a: "\\0"', "NUL"),
        ("a: \x01", "not valid YAML"),
        ("[a]: b", "plain text"),
        ("a: &a [*a]", "anchor “a”"),
        ("a: {<<: x}", "Only mappings"),
        ("a: &a [[[x]]]\nb: [*a]", "line 2: The file is nested more than 4 levels"),
        (f"a: &a {'x' * 4000}\nb: [*a, *a]", "exceeds 100 values"),
        ("# nothing", "empty"),
    ],
)
def test_a_wrong_file_is_refused_with_its_reason(text, words):
    with pytest.raises(InputError, match=words):
        load(text)


def test_text_that_another_reader_would_take_for_a_number_or_a_truth_is_quoted():
    texts = ["y", "No", "007", "1e3", "0o17", "1_0", "null", "2024-01-01"]
    assert large_yaml.dump_all([[*texts, "8Gi"]]).splitlines() == [*(f"- '{each}'" for each in texts), "- 8Gi"]
