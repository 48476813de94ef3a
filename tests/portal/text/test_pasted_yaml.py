import pytest

from jobdeck.errors import InputError
from portal.text import yaml


@pytest.mark.parametrize("text", ["```yaml\na: b\n```", "```\r\na: b\r\n```\r\n", "```YAML \na: b\n```\n\n"])
def test_a_code_fence_around_the_file_is_taken_off(text):
    document = yaml.load(text)
    assert (document.data, document.lines["a",]) == ({"a": "b"}, 2)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("```yaml\na: b\n", 1, "code fence"),
        ("a: b\nc: d\n```\n", 3, "code fence"),
        ("a:\n\xa0\xa0b: c\n", 2, "no-break space"),
        ("a:\xa0b\nc: d\n", 1, "no-break space"),
        ("c: d\na:\xa0b\n", 2, "no-break space"),
        ("a:\xa0b", 1, "no-break space"),
        ("a:\n  b:\xa0c", 2, "no-break space"),
        ("a:\n  -\xa0b", 2, "no-break space"),
        ("a: \xa0b", 1, "no-break space"),
        ("a:\n  b: c\n\u2003\u2003d: e", 3, "no-break space"),
    ],
)
def test_what_a_paste_brought_along_is_named(text, line, cause):
    with pytest.raises(InputError) as refusal:
        yaml.load(text)
    [problem] = refusal.value.problems
    assert (problem.line, cause in problem.message) == (line, True)


def test_inside_a_value_both_are_text():
    text = 'a: prix:\xa010\xa0€\nb: "\xa0x"\nc: |\n  ```\n  \xa0y\n  ```\n'
    assert yaml.load(text).data == {"a": "prix:\xa010\xa0€", "b": "\xa0x", "c": "```\n\xa0y\n```\n"}
