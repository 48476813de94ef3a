"""Text from programs we do not control, made safe for databases, pages and terminals."""

import re

from jobdeck.text.colour import COLOUR, without_colour

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")  # they turn round what follows, also in the next column
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_ESCAPE_OR_CONTROL = re.compile(f"{_ESCAPE.pattern}|{CONTROL.pattern}")


def _keep_colour(match: re.Match[str]) -> str:
    if COLOUR.fullmatch(match[0]):
        return match[0]
    return "\N{REPLACEMENT CHARACTER}" if match[0] == "\x00" else ""


def clean_line(line: str) -> str:
    """Keep colours and drop other control codes. A line redrawn after a carriage return keeps its last drawing."""
    if line.isprintable() or not CONTROL.search(line):  # the first is quicker
        return line
    drawings = (_ESCAPE_OR_CONTROL.sub(_keep_colour, drawing) for drawing in reversed(line.split("\r")))
    return next((drawing for drawing in drawings if without_colour(drawing)), "")


def clean_message(message: str, limit: int = 2000) -> str:
    """One plain line, for a status message."""
    return " ".join(CONTROL.sub(" ", _ESCAPE.sub("", message)).split())[:limit]
