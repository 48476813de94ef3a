"""The colours in a line of a log."""

import re

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def without_colour(text: str) -> str:
    return COLOUR.sub("", text)
