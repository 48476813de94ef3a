import pytest

from portal.text.terminal import clean_line, clean_message


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("\x1b[1;32mok\x1b[0m\tdone", "\x1b[1;32mok\x1b[0m\tdone"),
        (" 10%\r 50%\r100%", "100%"),
        ("windows line\r", "windows line"),
        ("bar 100%\r\x1b[K\x1b[0m", "bar 100%"),
        ("\x1b]0;new title\x07\x1b[2J\x1b[Atext\x07", "text"),
        ("\x1b]52;c;ZXZpbA==\x1b\\text", "text"),
        ("a\x00b", "a\N{REPLACEMENT CHARACTER}b"),
    ],
)
def test_a_line_keeps_colour_and_its_last_drawing(printed, kept):
    assert clean_line(printed) == kept


def test_a_message_is_one_plain_line():
    assert clean_message("\x1b[31mbad\x1b[0m\n  thing\x00here") == "bad thing here"
